"""A check that a user's rule is linear, which it has to be if it is to be transposed.

A rule is transposed by differentiating it at zero. Were it not linear, that would give a wrong answer quietly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.levels import Scope
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Tracer, Value
from dualarray.ops.linear import Linear

#: Linear in all operands together, or else tests that rules make to let zero win over infinity.
_HARMLESS = {
    *("add", "subtract", "negative", "positive", "conjugate", "imag", "where", "sum"),
    *("equal", "not_equal", "isnan", "isinf", "isfinite"),
}
_PRODUCTS = {"multiply", "scale", "matmul"}


class NotLinear(DerivativeError):
    pass


class _Watched(Tracer):
    __slots__ = ()
    passive = True


class Linearity(Scope):
    """Raises `NotLinear`, with `remedy`, when one of NumPy's nonlinear functions meets a watched value."""

    __slots__ = ("_remedy",)

    def __init__(self, remedy: str) -> None:
        super().__init__()
        self._remedy = remedy

    def watch(self, value: Value) -> Value:
        return _Watched(self, value)

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        watched = [value.height == self.height for value in inputs]
        if not _is_linear(primitive, watched):
            raise NotLinear(f"{primitive.name} is not linear, at {user_line()}. {self._remedy}")
        out = primitive.bind([x.primal if has else x for x, has in zip(inputs, watched)], params)
        return self.watch(out) if out.dtype.kind in "fc" else out


def _is_linear(primitive: Any, watched: Sequence[bool]) -> bool:
    name = primitive.name
    if name in _PRODUCTS:
        return not all(watched)
    if name == "divide":
        return not watched[1]
    return isinstance(primitive, Linear) or name in _HARMLESS or not hasattr(np, name)
