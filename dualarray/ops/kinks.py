"""Squares that undo a kink.

``abs(x)``, ``sqrt(x)`` and a norm have no derivative at zero, and their squares are smooth there. By the chain
rule, ``abs(x) ** 2`` would have no curvature at zero. So such a result remembers its operand, and its square
takes its derivative straight from that. The value is computed as it was written.
"""

from collections.abc import Sequence
from typing import Any

from dualarray.core.values import Tracer, Value
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE


def remembering(out: Value, name: str, operand: Value) -> Value:
    """`out`, of which the primitive ``square_of_<name>(operand, out)`` gives the square."""
    if (
        isinstance(out, Tracer)
        and (out.level.differentiates or not out.level.symbolic)
        and not hasattr(operand, "origin")
    ):
        out.origin = "square_of_" + name, operand, out.primal
    return out


class Kinked(Elementwise):
    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        out = super().bind(inputs, params)
        return remembering(out, self.name, inputs[0]) if out.height else out


class Square(Elementwise):
    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        (x,) = inputs
        if (
            x.height and (origin := getattr(x, "origin", None)) and origin[2] is x.primal
        ):  # not a changed copy
            return TABLE[origin[0]].bind((origin[1], x))
        return super().bind(inputs, params)
