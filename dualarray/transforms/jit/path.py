"""One way through a function, ready to be replayed."""

import operator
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
from dualarray.transforms.jit.signature import Unreplayable, is_dynamic, layout, plain_buffer
from dualarray.transforms.trees import Structure, Tree

MISSED: Final = object()


@dataclass(slots=True, eq=False)
class Path:
    """The inputs of `replayer` are the dynamic arguments and then the captured storages.

    Attributes:
        written: the inputs whose new contents are the last outputs.
        converters: make a leaf of the result from each of the other outputs.
        fixed: (position, function that gives it) for the leaves that are not outputs.
    """

    replayer: Replayer
    device: Device
    guards: Sequence[Guard]
    captured: Sequence[tuple[Storage, Hashable]]
    bindings: Sequence[captures.Binding]
    written: Sequence[int]
    structure: Structure
    converters: Sequence[Callable[[Buffer], Any]]
    fixed: Sequence[tuple[int, Callable[[], Any]]]

    def replay(self, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Tree:
        """The result, or `MISSED`, in which case nothing has changed."""
        if self.captured:
            buffers = [plain_buffer(storage.read(None)) for storage, _ in self.captured]
            same = all(layout(buffer) == each for buffer, (_, each) in zip(buffers, self.captured))
            if not same or not captures.still_hold(self.bindings):
                return MISSED
            inputs = inputs + buffers
        if self.written:
            leaves = trees.flatten((args, kwargs))[0]
            holders = [*filter(is_dynamic, leaves), *(storage for storage, _ in self.captured)]
            if results.is_aliased(holders, self.written):
                raise Unreplayable("it writes to an array that shares memory with another of its inputs")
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
