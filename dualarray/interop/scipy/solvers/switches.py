"""Operations whose results jump or have kinks, such as comparisons, and how to hold them on one side.

Where a right-hand side or an integrand jumps at a place that depends on the parameters, the movement of that place
is part of the derivative. It is found from the quantity that crossed a threshold.

Note [Jumps at kinks]. A later operation can make a jump of a kink, as in ``clip(u, -1, 1) == u`` and ``v / abs(v)``.
It has no threshold of its own. So it only shows where to look, and there the kink is held on one side like any switch.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import detached
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Value
from dualarray.ir.dtypes import INT64
from dualarray.loops.structure import Loop, nested_programs
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Cast, astype
from dualarray.ops.lines import picked, positions, sliced
from dualarray.ops.ordering import argmax, argmin, argsort
from dualarray.ops.primitive import TABLE
from dualarray.ops.reductions import max_over, min_over, sum_over
from dualarray.ops.scalar.scalar_primitive import SCALAR
from dualarray.ops.shaping import move_axis, reshape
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


def _angle_on(side: Value, y: Value, x: Value) -> Value:
    """``arctan2``, continued across its cut from the half-plane in which `y` has this sign."""
    is_across = ew.logical_and(ew.less(x, 0), ew.not_equal(ew.copysign(1, y), side))
    return ew.add(ew.arctan2(y, x), ew.where(is_across, ew.multiply(side, 2 * np.pi), 0))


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
    ew.arctan2: Switch(_first, lambda y, x: ew.copysign(1, y), _angle_on),
    TABLE["searchsorted"]: Switch(_from_nearest, None, _first),
    ew.absolute: Switch(_first, lambda x: ew.copysign(1, x), ew.multiply, jumps=False),
    ew.maximum: Switch(ew.subtract, ew.greater, ew.where, jumps=False),
    ew.minimum: Switch(ew.subtract, ew.less, ew.where, jumps=False),
}


_TRUNCATION = Switch(_first, None, _first)
_EQUALITIES = (ew.equal, ew.not_equal, ew.logical_and, ew.logical_or, ew.logical_xor, ew.logical_not)
_PAIRWISE = {max_over: ew.maximum, min_over: ew.minimum}
#: The longest line that is sorted by comparing all its pairs.
_MAX_RANKED = 256


def _chooses(primitive: Any, operand: Value | Equation, order: int) -> bool:
    """Whether the operation compares many elements in a way that matters to a derivative of this order."""
    has_kinks = primitive in _PAIRWISE or primitive is TABLE["sort"]
    return operand.dtype.kind == "f" and (primitive is TABLE["argsort"] or (has_kinks and order > 1))


def through_switches(primitive: Any, inputs: Sequence[Value], params: Any, order: int) -> Value | None:
    """An extreme or a sort, written in operations that have a `Switch`. None for any other, or if it is too long."""
    x = inputs[0]
    if not _chooses(primitive, x, order):
        return None
    if primitive in _PAIRWISE:
        for axis in params:
            while (length := x.shape[axis]) > 1:  # the halves of an odd length share its middle
                half = (length + 1) // 2
                x = _PAIRWISE[primitive](sliced(x, axis, slice(half)), sliced(x, axis, slice(-half, None)))
        return reshape(x, primitive.infer(inputs, params)[0])
    rank, axis = len(x.shape), params[0] % len(x.shape)
    if x.shape[axis] > _MAX_RANKED:
        return None
    lines = move_axis(x, axis, rank - 1)
    own, other = (
        reshape(lines, (*lines.shape[:-1], *each)) for each in ((x.shape[axis], 1), (1, x.shape[axis]))
    )
    square = own.shape[-2], own.shape[-2]
    later = ew.less(positions(square, 0, x.device), positions(square, 1, x.device))
    swaps = astype(ew.logical_and(later, ew.less(other, own)), INT64)
    moves = ew.subtract(sum_over(swaps, (rank,)), sum_over(swaps, (rank - 1,)))
    places = move_axis(argsort(ew.add(positions(lines.shape, -1, x.device), moves), -1), rank - 1, axis)
    return places if primitive is TABLE["argsort"] else picked(x, places, axis)


def hides_jump_at_kink(program: Program) -> bool:
    """Whether the program tests for equality, and has an extreme or a sort that is not written in switches."""
    equations = [program.equations[position] for position in program.schedule]
    steps = [(each.op, program.equations[each.args[0]], each) for each in equations if each.args]
    return any(tests_equality(*step) for step in steps) and any(_chooses(op, x, 2) for op, x, _ in steps)


def switch_of(primitive: Any, operand: Value | Equation, out: Value | Equation, order: int) -> Switch | None:
    """The operation's entry, if moving its threshold changes a derivative of this order."""
    switch = (
        _TRUNCATION if isinstance(primitive, Cast) and out.dtype.kind in "iu" else SWITCHES.get(primitive)
    )
    return switch if switch and operand.dtype.kind == "f" and (switch.jumps or order > 1) else None


def tests_equality(primitive: Any, operand: Value | Equation, out: Value | Equation) -> bool:
    """Whether the operation compares floats exactly, with each other or with zero. See Note [Jumps at kinks]."""
    is_test = primitive in _EQUALITIES or (isinstance(primitive, Cast) and out.dtype.kind == "b")
    return is_test and operand.dtype.kind == "f"


def refuse_unlocated(primitive: Any, operand: Value | Equation, params: Any, order: int) -> None:
    """Raise for an operation that can jump, but has no `Switch` by which the place could be found."""
    if primitive is argmax or primitive is argmin:
        name, remedy = primitive.name, "Choose with comparisons and where, or with if"
    elif _chooses(primitive, operand, order):
        name, remedy = primitive.name, f"Sort at most {_MAX_RANKED} elements, or sort outside the callback"
    elif primitive is SCALAR and any(
        switch_of(each.op, params.program.body[each.args[0]], each, order)
        for each in params.program.body
        if each.args
    ):
        name, remedy = (
            "an elementwise function with a branch or a kink",
            "Call the function without elementwise",
        )
    else:
        return
    raise DerivativeError(
        f"a solver's callback uses {name} on values that move with the parameters, at {user_line()}. Its result "
        f"or its slope may jump, and the movement of the jump would be missing from the derivative. {remedy}."
    )


def hides_switch(params: Any, order: int) -> bool:
    """Whether the bodies of a loop or a branch have a switch, other than in a loop's own test."""
    for body in nested_programs(params):
        results = Program(body.equations, body.outputs[1:] if type(params) is Loop else body.outputs)
        for equation in map(body.equations.__getitem__, results.schedule):
            operand = body.equations[equation.args[0]] if equation.args else equation
            has_switch = switch_of(equation.op, operand, equation, order) or equation.op in (argmax, argmin)
            if has_switch or _chooses(equation.op, operand, order) or hides_switch(equation.params, order):
                return True
    return False
