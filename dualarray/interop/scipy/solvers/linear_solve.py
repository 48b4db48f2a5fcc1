"""A linear system that a routine on the host solves, and whose matrix is a constant.

It takes the place of the inverse Jacobian in the steps of `dualarray.transforms.implicit`, where that is too large to
form. The right-hand side of such a step is zero, so only the derivatives cost a solve.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import detached
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Data, Value
from dualarray.interop.scipy.host import each_of_stack, on_host
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.linear import with_batch
from dualarray.ops.primitive import Primitive, Pullback, count_of
from dualarray.transforms.solver_support import derivative_order, variation


class _System(NamedTuple):
    #: ``routine(b, is_transposed, *constants)`` on ndarrays. The transpose has no conjugate.
    routine: Callable[..., Any]
    is_transposed: bool
    stack: Shape


class _ConstantSolve(Primitive):
    """Linear in its first input. The others define the matrix."""

    def infer(self, inputs: Sequence[Any], params: _System) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def evaluate(self, backend: Backend, params: _System, *buffers: Buffer) -> Buffer:
        one = lambda b, *constants: (
            params.routine(b, params.is_transposed, *constants) if b.any() else b.copy()
        )
        return on_host(backend, lambda *xs: each_of_stack(one, params.stack, *xs), buffers[0].dtype, *buffers)

    def must_run_now(self, inputs: Sequence[Data], params: _System) -> bool:
        return True  # it may raise

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: _System) -> Value:
        count = count_of(inputs, batched)
        stacked = [with_batch(x, has, count) for x, has in zip(inputs, batched)]
        return self.bind(stacked, params._replace(stack=(count, *params.stack)))

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: _System
    ) -> Value | None:
        return tangents[0] and self.batch(
            [tangents[0], *inputs[1:]], [True] + [False] * len(inputs[1:]), params
        )

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: _System) -> Pullback | None:
        return (
            None
            if index
            else (_transposed, (params._replace(is_transposed=not params.is_transposed), *inputs[1:]))
        )


_CONSTANT_SOLVE = _ConstantSolve("constant_solve")


def _transposed(cotangent: Value, params: _System, *constants: Value) -> Value:
    return _CONSTANT_SOLVE.bind((cotangent, *constants), params)


def solved(b: Any, routine: Callable[..., Any], constants: Sequence[Any]) -> Any:
    """``routine(b, False, *constants)``, with the derivatives of `b`. With True the routine solves the transpose."""
    values = [b._read(), *[detached(each._read()) for each in constants]]
    return wrap(_CONSTANT_SOLVE.bind(values, _System(routine, False, ())))


def refined(
    x: Any,
    residual: Callable[[Any], Any],
    routine: Callable[..., Any],
    constants: Sequence[Any],
    skip: int = 0,
) -> Any:
    """The constant root `x` of `residual` with its derivatives, but for the highest `skip` orders.

    The routine, as for `solved`, has the Jacobian of `residual`.
    """
    error = residual(x)
    for step in range(derivative_order(error) - skip):
        x = x - solved(variation(residual(x) if step else error).astype(x.dtype), routine, constants)
    return x
