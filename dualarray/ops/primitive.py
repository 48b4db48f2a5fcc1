"""What a primitive is, and how a call finds its level and its speed.

Note [Cotangents]. Reverse mode transposes each linear map under the pairing Re(sum(cotangent * tangent)),
with no conjugate, so a holomorphic function has one rule for both modes. The transforms conjugate once
on the way in and once on the way out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.backends.protocol import Backend, Buffer, DeviceError
from dualarray.core import nans
from dualarray.core.devices import CPU, Device
from dualarray.core.errors import traps_errors
from dualarray.core.ownership import Cell, rewrite
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.source_lines import current_line, tracking
from dualarray.core.values import Borrowed, Data, Pending, Traced, Value, buffer_of, evaluate
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Lapack, Scan

#: Every primitive, by name.
TABLE: dict[str, Primitive] = {}

# Bounds on how far evaluation may lag behind the program. Small operations count as more depth, because
# planning them costs more than running them; they are deferred only while they wait on a large one.
_DEEPEST = 4096
_SMALL_EFFORT = 32
MAX_HELD_BYTES = 1 << 28
MAX_HELD_BUFFERS = 32

#: NumPy's limit, and one under which no offset in bytes overflows.
MAX_AXES, MAX_ELEMENTS = 64, 1 << 58


def runs_at_once(work: int, x: Any, y: Any) -> bool:
    """Whether NumPy should do an operation on this many elements now: it is small, and waits for nothing.

    `x` and `y` are data, and may be the same operand. Every short cut past the compiler asks this.
    """
    return (
        work < settings().eager_below
        and x.expression is None
        and y.expression is None
        and x.device is CPU
        and y.device is CPU
    )


class Addend(NamedTuple):
    """A cotangent that is cheaper to add than to make, such as one that is zero nearly everywhere.

    ``add(total, model, *args)`` gives the running total with it added. Where `total` is None there is none
    yet, and `model` has the shape, dtype and device.
    """

    add: Callable[..., Cell]
    args: tuple[Any, ...]


#: ``function(cotangent, *saved)`` gives an input's cotangent. It may still have to be summed over the axes
#: that the input was broadcast along, and cast to the input's dtype. The tape keeps only `saved`.
Pullback: TypeAlias = tuple[Callable[..., "Value | Addend"], tuple[Any, ...]]


class Primitive:
    """One entry of the table: shape and dtype, evaluation, batching and derivative.

    Operands arrive promoted and checked. `params` is hashable, and holds all that is not an array.
    """

    #: Whether the result may share memory with the first input.
    aliases = False
    #: Whether the result may reuse the first input's buffer. See Note [Overwriting].
    overwrites = False
    #: Whether ``params`` is a `View` of the one input, which is also the first thing that its pullback saves.
    is_view = False
    #: Whether each element of the result depends only on the operands' elements at its place.
    #: Such a primitive is not asked for its `work`, or whether it `must_run_now`.
    is_elementwise = False

    def __init__(self, name: str) -> None:
        assert name not in TABLE, name
        self.name = name
        TABLE[name] = self

    def __repr__(self) -> str:
        return self.name

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        """The shape and dtype of the result, which by default are those of the first operand."""
        return inputs[0].shape, inputs[0].dtype

    def evaluate(self, backend: Backend, params: Any, *buffers: Buffer) -> Buffer:
        """The result, through NumPy or CuPy."""
        raise NotImplementedError

    def work(self, inputs: Sequence[Any], shape: Shape, params: Any) -> int:
        """How many elements the operation touches."""
        return math.prod(shape)

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        """Whether a generated kernel can compute it. `inputs` have a shape and a dtype."""
        return False

    def native(self, params: Any) -> Scan | Lapack | None:
        """The library routine that a back end may run for it in a replay, in place of `evaluate`."""
        return None

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> Value:
        """Apply it to each slice of the inputs that have an extra first axis, and stack the results."""
        raise NotImplementedError

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: Any
    ) -> Value | None:
        """The result's tangents from the inputs', all with the direction axis first. None means zero."""
        raise NotImplementedError

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Any) -> Pullback | None:
        """How to get the cotangent of one input. None means that it is zero."""
        raise NotImplementedError

    def vjp_in_place(self, cotangent: Cell, function: Callable[..., Any], saved: tuple[Any, ...]) -> None:
        """Apply the pullback of an overwritten input to a cotangent that nothing else needs."""
        rewrite(cotangent, function, *saved)

    def bind(self, inputs: Sequence[Value], params: Any = None) -> Value:
        top: Any = inputs[0]
        for value in inputs:
            if value.height > top.height:
                top = value
        if top.height:
            return top.level.process(self, inputs, params)
        return self.apply(inputs, params)  # type: ignore[arg-type]

    def apply(self, inputs: Sequence[Data], params: Any) -> Data:
        """Evaluate at once, or defer so that the operation can fuse."""
        shape, dtype = self.infer(inputs, params)
        device, waiting = inputs[0].device, False
        for value in inputs:
            if value.device is not device:
                raise DeviceError(
                    f"{self.name}: operands are on different devices, {device} and {value.device}; "
                    f"move one with .to_device('{device}')"
                )
            if value.expression is not None:
                if type(value) is Traced:
                    return value.trace.record(self, inputs, params)
                waiting = True
        if 0 in shape:
            return Data(device.backend.empty(shape, dtype), device)
        work = math.prod(shape) if self.is_elementwise else self.work(inputs, shape, params)
        eager_below = settings().eager_below
        if not waiting and runs_at_once(work, inputs[0], inputs[0]):
            return self.run(inputs, params, device)
        if not eager_below and settings().debug_nans:
            return self._run_watched(inputs, params, device)
        must_run = not self.is_elementwise and self.must_run_now(inputs, params)
        if not work or eager_below == math.inf or must_run or traps_errors():
            evaluate(inputs, f"{self.name}, which runs at once")
            return self.run(inputs, params, device)
        effort = _SMALL_EFFORT if work < MIN_FUSED_ELEMENTS and eager_below and device is CPU else 1
        out = Pending((self, tuple(inputs), params), shape, dtype, device, effort)
        if tracking.get():
            out.line = current_line()
        if out.size > MAX_ELEMENTS or len(shape) > MAX_AXES:
            raise ValueError(
                f"{self.name}: the result would have the shape {shape}, but an array has at most {MAX_AXES} axes "
                f"and 2**{MAX_ELEMENTS.bit_length() - 1} elements; check what is broadcast against what"
            )
        if out.depth > _DEEPEST:
            evaluate((out,), "a long chain of deferred operations")
        elif out.held > MAX_HELD_BYTES and out.held > MAX_HELD_BUFFERS * out.widest:
            evaluate((out,), "the memory that deferred operations held")
        return out

    def _run_watched(self, inputs: Sequence[Data], params: Any, device: Device) -> Data:
        evaluate(inputs, "debug_nans")
        if self.aliases or not nans.is_watching():
            return self.run(inputs, params, device)
        inherited = self.inherited_nans(inputs)  # first, for it may overwrite them
        with np.errstate(invalid="ignore"):
            out = self.run(inputs, params, device)
        nans.check_result(self.name, inputs, out, inherited)
        return out

    def inherited_nans(self, inputs: Sequence[Data]) -> Any:
        """Where in the result a NaN would be owed to one in an operand."""
        return nans.in_any(inputs)

    def must_run_now(self, inputs: Sequence[Data], params: Any) -> bool:
        """Whether deferring would cost too much, or would raise an error away from the user's line."""
        return False

    def run(self, inputs: Sequence[Data], params: Any, device: Device) -> Data:
        """Evaluate on inputs that have buffers."""
        if device is CPU:
            buffer = self.evaluate(CPU.backend, params, *[value.buffer for value in inputs])
        else:
            with device.backend.current():
                buffer = self.evaluate(
                    device.backend, params, *[buffer_of(value, self.name) for value in inputs]
                )
        if self.aliases and type(inputs[0]) is Borrowed:
            buffer = copied(device.backend, buffer)
        return Data(buffer, device)


def copied(backend: Backend, buffer: Buffer) -> Buffer:
    """A C-contiguous, writable copy."""
    with backend.current():
        copy = backend.empty(buffer.shape, buffer.dtype)
        copy[...] = buffer
    return copy


def count_of(inputs: Sequence[Value], batched: Sequence[bool]) -> int:
    """The length of the batch axis."""
    return inputs[list(batched).index(True)].shape[0]
