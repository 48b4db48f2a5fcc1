"""One way through a function, ready to be replayed."""

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Final

from dualarray.array.storage import Storage
from dualarray.backends.protocol import Buffer, Replayer
from dualarray.compiler.replay.trace import Guard
from dualarray.core.devices import CPU, Device
from dualarray.core.values import Data
from dualarray.transforms import trees
from dualarray.transforms.jit import captures, results
from dualarray.transforms.jit.signature import flattened, is_dynamic, layout, plain_buffer
from dualarray.transforms.trees import Structure, Tree

MISSED: Final = object()


@dataclass(slots=True, eq=False)
class Path:
    """The inputs of `replayer` are the dynamic arguments and then the captured storages.

    Attributes:
        captured: one that has died was replaced, under some name that `bindings` do not cover.
        written: the inputs whose new contents are the last outputs.
        converters: make a leaf of the result from each of the other outputs.
        fixed: (position, function that gives it) for the leaves that are not outputs.
    """

    replayer: Replayer
    device: Device
    guards: Sequence[Guard]
    captured: Sequence[weakref.ref[Storage]]
    layouts: list[Hashable]
    bindings: Sequence[captures.Binding]
    written: Sequence[int]
    structure: Structure
    converters: Sequence[Callable[[Buffer], Any]]
    fixed: Sequence[tuple[int, Callable[[], Any]]]

    def replay(self, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Tree:
        """The result, or `MISSED`, in which case nothing has changed."""
        storages: Sequence[Any] = ()
        if self.bindings and not captures.still_hold(self.bindings):
            return MISSED
        if self.captured:
            storages = [reference() for reference in self.captured]
            if None in storages:
                return MISSED
            buffers = [plain_buffer(storage.read(None)) for storage in storages]
            if list(map(layout, buffers)) != self.layouts:
                return MISSED
            inputs = inputs + buffers
        if self.written:
            holders = [*filter(is_dynamic, flattened(args, kwargs)[0]), *storages]
            results.require_apart(holders, self.written)
        outputs = self.replayer(inputs if self.device is CPU else results.uploaded(inputs, self.device))
        if outputs is None:
            return MISSED
        if self.written:
            for number, buffer in zip(self.written, outputs[len(self.converters) :]):
                results.commit(holders[number], Data(buffer, self.device))
        found = list(map(operator.call, self.converters, outputs))
        for position, make in self.fixed:
            found.insert(position, make())
        return trees.unflatten(self.structure, found)
