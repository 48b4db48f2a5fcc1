"""Draws whose parameters a routine computes, such as ``rng.poisson(rates)``. The routine stops for each.

Each takes the generator's previous such draw as one more operand, which keeps them in order.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Data
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.primitive import Primitive
from dualarray.transforms import draws

#: The generators of the replay that this thread is running.
_generators: ContextVar[Sequence[Any]] = ContextVar("dualarray_replayed_generators")


class Site:
    """One draw of a recording.

    Attributes:
        kinds: by the position or keyword of each argument that is an operand, the kind of its DualArray.
        stream: the generator's position among those of the replay.
        recorded: what the recording drew, until the operation has given it.
    """

    def __init__(self, request: draws.Draw, stream: int, recorded: Any) -> None:
        arguments = request.arguments()
        self.kinds = {key: each._kind for key, each in arguments.items() if type(each) is DualArray}
        self.request = request._replace(generator=None).with_arguments(arguments | dict.fromkeys(self.kinds))
        self.stream = stream
        self.recorded: Any = np.asarray(recorded)
        self.shape, self.dtype = self.recorded.shape, self.recorded.dtype

    def draw(self, operands: Sequence[Any]) -> Any:
        if self.recorded is not None:
            result, self.recorded = self.recorded, None
            return result
        given = {key: draws.as_numpy(x, kind) for (key, kind), x in zip(self.kinds.items(), operands)}
        request = self.request.with_arguments(self.request.arguments() | given)
        result = np.asarray(request.perform(_generators.get()[self.stream]))
        if result.shape != self.shape:
            raise ValueError("the draw has another shape than the one that was recorded")
        return result


class _HostDraw(Primitive):
    def __init__(self) -> None:
        self.name = "draw"  # not in the table: only a trace has it

    def infer(self, inputs: Sequence[Any], params: Site) -> tuple[Shape, DType]:
        return params.shape, params.dtype

    def must_run_now(self, inputs: Sequence[Data], params: Site) -> bool:
        return True

    def evaluate(self, backend: Backend, params: Site, *buffers: Buffer) -> Buffer:
        return backend.from_host(params.draw([backend.to_host(each) for each in buffers]))


HOST_DRAW = _HostDraw()


def run_with(generators: Sequence[Any], run: Callable[[Any], Any], inputs: Any) -> Any:
    """Run a routine, whose draws come from these generators."""
    token = _generators.set(generators)
    try:
        return run(inputs)
    finally:
        _generators.reset(token)


def rehearse(run: Callable[[Any], Any], inputs: Any) -> Any:
    """``run(inputs)``, after which the generators of the running replay are as they were."""
    states = [(generator, draws.state_of(generator)) for generator in _generators.get(())]
    try:
        return run(inputs)
    finally:
        for generator, state in states:
            draws.set_state(generator, state)
