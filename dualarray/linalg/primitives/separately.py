"""Taking forward directions one at a time, so that each gets its own basis. See Note [Repeated values]."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from dualarray.autodiff.backward import pull_back
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.tape import Tape, Taped
from dualarray.core.values import Data, Tracer, Value
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.ops.broadcast import broadcast_shapes
from dualarray.ops.linear import broadcast_to, zeros_like
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import reshape

#: From stacks of matrices, all equally stacked, to such a stack. It must not depend on a choice of basis.
Invariant: TypeAlias = Callable[..., Value]


def _equally_stacked(matrices: Sequence[Value], *others: Value) -> list[Value]:
    stack = broadcast_shapes("separately", *[x.shape[:-2] for x in (*matrices, *others)])
    return [broadcast_to(x, stack + x.shape[-2:]) for x in matrices]


class Separately(MatrixFunction):
    """Calls ``params``, an `Invariant`. Forward mode calls it on a stack with one matrix for each direction.

    The pullback of an invariant function is invariant as well, and is called in the same way.
    """

    def apply(self, inputs: Sequence[Data], params: Any) -> Data:
        return params(*_equally_stacked(inputs))

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Invariant) -> Value:
        copies = _equally_stacked(inputs, *filter(None, tangents))
        with ForwardLevel() as level:
            duals = [
                Dual(level, x, broadcast_to(tangent, (1, *x.shape))) if tangent else x
                for x, tangent in zip(copies, tangents)
            ]
            result, partials = level.split(params(*duals))
        return reshape(partials, result.shape) if partials else zeros_like(result)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Invariant) -> Pullback:
        def cotangent(seed: Value, *operands: Value) -> Value:
            return pull_back(lambda *xs: [params(*xs)], operands, [seed], Tape())[index]

        return functools.partial(separately, cotangent), tuple(inputs)


_SEPARATELY = Separately("separately")


def separately(function: Invariant, *inputs: Value) -> Value:
    return _SEPARATELY.bind(inputs, function)


def has_directions_under_tape(x: Value) -> bool:
    """Whether reverse mode is being differentiated along several directions at once, as for a Hessian."""
    taped = False
    while isinstance(x, Tracer):
        if x.level.open:
            if taped and isinstance(x, Dual) and x.partials.shape[0] > 1:
                return True
            taped = taped or isinstance(x, Taped)
        x = x.primal
    return False
