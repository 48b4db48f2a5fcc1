"""Elementwise primitives and their partials as functions of bare NumPy buffers.

Note [Shortcuts]. On numbers and small arrays, wrapping each intermediate result in a value costs several times
the arithmetic. So a partial is run once on symbols, and the NumPy calls that it makes are written out as one
Python function. The partial stays the only statement of the derivative.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.core.devices import CPU
from dualarray.core.values import Constant, Data, Level, Tracer, Value
from dualarray.ir.dtypes import FLOAT32, FLOAT64, DType
from dualarray.ops.broadcast import Elementwise, strong_multiply
from dualarray.ops.kinks import Kinked, Square
from dualarray.ops.powers import Power
from dualarray.ops.primitive import Primitive

#: The classes of the primitives that have shortcuts.
SHORTENED = (Elementwise, Power, Square, Kinked)

#: The function of the operands' buffers, and the entries of `Elementwise.rules` for the first and the last.
Shortcut: TypeAlias = tuple[Callable[..., Buffer], Any, Any]


class _Symbol(Tracer):
    __slots__ = ("name",)

    def __init__(self, level: Level, name: str, dtype: DType) -> None:
        blank = Data(np.empty(2, dtype), CPU)
        blank.buffer = None  # a partial that looks at its operands has no shortcut
        super().__init__(level, blank)
        self.name = name


class _Writer(Level):
    differentiates, symbolic = False, True

    def __init__(self) -> None:
        super().__init__(np.inf)
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"isnan": math.isnan}
        self.scales = False

    def _name(self, obj: Any) -> str:
        self.names[name := f"c{len(self.names)}"] = obj
        return name

    def operand(self, value: Any) -> str:
        if type(value) is Constant:
            return self._name(value.buffer)
        if type(value) is not _Symbol:
            raise TypeError("an array is captured")
        return value.name

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not isinstance(primitive, Elementwise):
            raise TypeError(f"{primitive} is not elementwise")
        operands, name = [self.operand(value) for value in inputs], f"v{len(self.lines)}"
        if primitive is strong_multiply:
            self.scales = True
            self.lines.append(f"{name} = {' * '.join(operands)}")
        else:
            general = functools.partial(primitive.evaluate, CPU.backend, params)
            plain = type(primitive) in (Elementwise, Square, Kinked)
            function = primitive.on_host[inputs[-1].dtype.kind] if plain else None
            self.lines.append(f"{name} = {self._name(function or general)}({', '.join(operands)})")
        return _Symbol(self, name, primitive.infer(inputs, params)[1])


def _written_out(rule: Callable[..., Value], count: int, dtype: DType) -> Callable[..., Buffer] | None:
    """``rule(cotangent, *saved)`` for a buffer and `count` values. It gives None if zero may have to beat NaN."""
    writer, saved = _Writer(), [f"x{index}" for index in range(count)]
    try:
        contribution = rule(
            _Symbol(writer, "t", dtype), *[_Symbol(writer, f"{x}.buffer", dtype) for x in saved]
        )
        result = writer.operand(contribution)
    except (AttributeError, TypeError):
        return None
    if contribution.dtype is not dtype or not contribution.shape:
        return None
    if writer.scales:
        # As `may_have_nan` does for small arrays.
        witness = f"(flat := {result}.ravel('K')).dot(flat) if {result}.ndim else {result}"
        writer.lines.append(f"if isnan({witness}): return None")
    writer.names["__name__"] = __name__  # so that its frames count as ours
    exec(
        "\n    ".join([f"def rule({', '.join(['t', *saved])}):", *writer.lines, f"return {result}"]),
        writer.names,
    )
    return writer.names["rule"]


class _Shortcuts(dict[Primitive, Shortcut | None]):
    """The shortcuts for one dtype, made on first use. `rules` has the written-out form of their rules."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        self.rules: dict[Callable[..., Any], Callable[..., Buffer] | None] = {}

    def __missing__(self, primitive: Any) -> Shortcut | None:
        found = None
        if evaluate := primitive.on_host["f"]:
            for rule, pick in filter(None, primitive.rules):
                self.rules[rule] = _written_out(rule, len(pick(range(4))), self._dtype)
            found = evaluate, primitive.rules[0], primitive.rules[-1]
        self[primitive] = found
        return found


SHORTCUTS = {dtype: _Shortcuts(dtype) for dtype in (FLOAT32, FLOAT64)}
