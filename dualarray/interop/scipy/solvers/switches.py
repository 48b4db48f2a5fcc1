"""Operations whose results jump or have kinks, such as comparisons, and how to hold them on one side.

Where a right-hand side or an integrand jumps at a place that depends on the parameters, the movement of that place
is part of the derivative. It is found from the quantity that crossed a threshold.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import detached
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Value
from dualarray.loops.structure import Loop, nested_programs
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Cast
from dualarray.ops.ordering import argmax, argmin
from dualarray.ops.primitive import TABLE
from dualarray.ops.scalar.scalar_primitive import SCALAR
from dualarray.program.equations import Equation, Program


class Switch(NamedTuple):
    """Functions of an operation's operands.

    Attributes:
        crossing: what is at a threshold where the side changes.
        side: a result that is constant between the thresholds, or None if the operation's own is.
        result: the operation's own result on a given side, which comes first.
        jumps: whether the result can jump, rather than only its slope.
    """

    crossing: Callable[..., Value]
    side: Callable[..., Value] | None
    result: Callable[..., Value]
    jumps: bool = True

    def side_of(self, out: Value, operands: Sequence[Value]) -> Any:
        """The side that the operands are on, where the operation's result is `out`."""
        return wrap(detached(self.side(*map(detached, operands)) if self.side else out))


def _first(x: Value, *others: Value) -> Value:
    return x


def _second(x: Value, y: Value) -> Value:
    return y


def _from_nearest(table: Value, queries: Value) -> Value:
    """The distance of each query from the entry of a sorted table that is nearest to it."""
    entries, x = wrap(table), wrap(queries)
    return (x - entries[np.searchsorted((entries[1:] + entries[:-1]) / 2, x)])._read()


SWITCHES: dict[Any, Switch] = {
    **{
        op: Switch(ew.subtract, None, _first) for op in (ew.less, ew.less_equal, ew.greater, ew.greater_equal)
    },
    **{
        op: Switch(_first, None, _first) for op in (ew.sign, ew.signbit, ew.floor, ew.ceil, ew.trunc, ew.rint)
    },
    ew.floor_divide: Switch(ew.divide, None, _first),
    ew.remainder: Switch(ew.divide, ew.floor_divide, lambda side, x, y: ew.subtract(x, ew.multiply(side, y))),
    ew.copysign: Switch(
        _second, lambda x, y: ew.copysign(1, y), lambda side, x, y: ew.multiply(side, ew.absolute(x))
    ),
    TABLE["searchsorted"]: Switch(_from_nearest, None, _first),
    ew.absolute: Switch(_first, lambda x: ew.copysign(1, x), ew.multiply, jumps=False),
    ew.maximum: Switch(ew.subtract, ew.greater, ew.where, jumps=False),
    ew.minimum: Switch(ew.subtract, ew.less, ew.where, jumps=False),
}


_TRUNCATION = Switch(_first, None, _first)


def switch_of(primitive: Any, operand: Value | Equation, out: Value | Equation, order: int) -> Switch | None:
    """The operation's entry, if moving its threshold changes a derivative of this order."""
    switch = (
        _TRUNCATION if isinstance(primitive, Cast) and out.dtype.kind in "iu" else SWITCHES.get(primitive)
    )
    return switch if switch and operand.dtype.kind == "f" and (switch.jumps or order > 1) else None


def refuse_unlocated(primitive: Any, params: Any) -> None:
    """Raise for an operation that can jump, but has no `Switch` by which the place could be found."""
    if primitive is argmax or primitive is argmin:
        name, remedy = primitive.name, "Choose with comparisons and where, or with if"
    elif primitive is SCALAR and any(
        switch_of(each.op, params.program.body[each.args[0]], each, 1)
        for each in params.program.body
        if each.args
    ):
        name, remedy = "an elementwise function that branches", "Call the function without elementwise"
    else:
        return
    raise DerivativeError(
        f"a solver's callback uses {name} on values that move with the parameters, at {user_line()}. Its result "
        f"may jump, and the movement of the jump would be missing from the derivative. {remedy}."
    )


def hides_switch(params: Any, order: int) -> bool:
    """Whether the bodies of a loop or a branch have a switch, other than in a loop's own test."""
    for body in nested_programs(params):
        results = Program(body.equations, body.outputs[1:] if type(params) is Loop else body.outputs)
        for equation in map(body.equations.__getitem__, results.schedule):
            operand = body.equations[equation.args[0]] if equation.args else equation
            if switch_of(equation.op, operand, equation, order) or hides_switch(equation.params, order):
                return True
    return False
