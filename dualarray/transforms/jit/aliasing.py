"""Arrays that share memory. A write to an input must not be one that the function should have seen in another."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Storage
from dualarray.capture.history import History
from dualarray.capture.reads import Node
from dualarray.capture.source import Source
from dualarray.transforms.jit.inputs import Input


def _memory(holder: Any) -> Any:
    storage = holder._storage if type(holder) is DualArray else holder
    if isinstance(storage, Storage):
        shared = storage.shared_buffer()
        return storage if shared is None else shared
    return storage


def _span(memory: Any) -> tuple[int, int, int]:
    """Which memory an array or a storage lies in, where 0 is the host's, and the bounds of its bytes there."""
    if isinstance(memory, np.ndarray):
        return (0, *np.lib.array_utils.byte_bounds(memory)) if memory.size else (0, 0, 0)
    return id(memory.data.mem if is_cupy_array(memory) else memory), 0, 1


def _is_owner(memory: Any) -> bool:
    return not hasattr(memory, "flags") or (isinstance(memory, np.ndarray) and memory.flags.owndata)


def _overlaps(holders: Sequence[Any], written: Collection[int]) -> list[tuple[int, int]]:
    """The positions of the arrays or storages that share memory, of which the first is written to."""
    memories = list(map(_memory, holders)) if written else []
    # Two storages, or two ndarrays that own their memory, overlap only if they are the same.
    if len(set(map(id, memories))) == len(memories) and all(map(_is_owner, memories)):
        return []
    spans = sorted((*_span(memory), position) for position, memory in enumerate(memories))
    pairs, unfinished = [], list[tuple[int, int, int, int]]()
    for span in spans:
        unfinished = [each for each in unfinished if each[0] == span[0] and each[2] > span[1]]
        pairs += [(span[3], each[3]) for each in unfinished if span[1] < span[2]]
        unfinished.append(span)
    targets = set(written)
    return [pair for n, m in pairs for pair in ((n, m), (m, n)) if pair[0] in targets]


def _may_be_written(holders: Sequence[Any], written: Collection[int]) -> bool:
    """Whether a replay can write to some of these arrays without that showing in the others."""
    for position in written:
        target = holders[position]
        if type(target) is np.ndarray:
            if not target.flags.writeable:
                return False
        elif type(target) is DualArray and not target._whole().writable:
            return False
    if all(type(each) is np.ndarray and each.base is None for each in holders):
        return len(set(map(id, holders))) == len(holders)
    return not _overlaps(holders, written)


class Aliasing:
    """The arrays of one recording: its inputs, and then its constants. `written` has the sources of some."""

    def __init__(self, inputs: Sequence[Input], constants: Sequence[Node], written: Collection[str]) -> None:
        arrays = [each for each in inputs if not np.isscalar(each.holder)]
        self._inputs = len(arrays)
        self._names = [each.name for each in arrays] + [node.name for node in constants]
        self._nodes = [each.node for each in arrays] + list(constants)
        self._written = [position for position, name in enumerate(self._names) if name in written]
        holders = [each.holder for each in arrays] + [node.obj for node in constants]
        self._pairs = _overlaps(holders, self._written)

    def has_hidden_write(self) -> bool:
        """Whether the function has missed a write. Between two constants, NumPy has shown it."""
        return any(min(pair) < self._inputs for pair in self._pairs)

    def learn(self, history: History) -> bool:
        """Have the next recording make one input of arrays that overlap. False if that cannot help."""
        involved = [self._nodes[position] for pair in self._pairs for position in pair]
        routes = {node.way.route for node in involved if node}
        can_help = None not in involved and not routes <= history.shared
        history.shared |= routes
        (history.written if can_help else history.constants).update(routes)
        return can_help

    def add_guard(self, source: Source) -> None:
        if self._written:
            source.require(
                source.call(_may_be_written, f"[{', '.join(self._names)}]", source.constant(self._written))
            )
