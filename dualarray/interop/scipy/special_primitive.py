"""The primitive behind the special functions: SciPy gives the value, and formulas give the partials."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import supported_dtype
from dualarray.array.operands import device_among, to_value
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Value
from dualarray.interop.scipy.host import on_host
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32, FLOAT64, DType, Shape
from dualarray.ops.broadcast import Elementwise, broadcast_shapes, times_partial
from dualarray.ops.primitive import Pullback


def _kind(operand: Any) -> Any:
    """What promotion sees of it: a dtype, or the type of a Python number."""
    if isinstance(operand, DualArray):
        return type(operand.dtype.type().item()) if operand._kind == WEAK else operand.dtype
    return type(operand) if type(operand) in (int, float, complex) else to_value("special", operand).dtype


@functools.cache
def _loop(ufunc: np.ufunc, *kinds: Any) -> tuple[DType, ...]:
    if all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    dtypes = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
    return tuple(supported_dtype(ufunc.__name__, dtype) for dtype in dtypes[: ufunc.nin + 1])


def operands_of(ufunc: np.ufunc, *operands: Any) -> list[Value]:
    """The operands as the ufunc would cast them."""
    device = device_among(operands)
    operands = tuple(x if np.isscalar(x) else as_operand(ufunc.__name__, x, device) for x in operands)
    dtypes = _loop(ufunc, *map(_kind, operands))
    return [to_value(ufunc.__name__, x, device, dtype) for x, dtype in zip(operands, dtypes)]


def as_operand(name: str, x: Any, device: Any) -> DualArray:
    return x if isinstance(x, DualArray) else wrap(to_value(name, x, device))


class Special:
    """A function of broadcast operands.

    Args:
        evaluate: a ufunc, or a function of ndarrays.
        name: what errors call it, if not the ufunc's name.
        like: a ufunc with the same dtypes, if `evaluate` is none. By default everything is float64.
        lower: the function in kernel instructions, for real operands.
        holomorphic: whether the partials also hold for complex operands.
        partials: by operand, in order. Each is a function of the DualArrays that it names among the operands
            and ``out``. None means that we cannot state it.
    """

    def __init__(
        self,
        evaluate: Callable[..., Any],
        name: str = "",
        /,
        like: np.ufunc | None = None,
        lower: Callable[..., Term] | None = None,
        holomorphic: bool = True,
        **partials: Callable[..., Any] | None,
    ) -> None:
        self.evaluate = evaluate
        self.name = name or evaluate.__name__
        self.like = evaluate if isinstance(evaluate, np.ufunc) else like
        self.lower = lower
        self.holomorphic = holomorphic
        self.operands = tuple(partials)
        self.rules = [partial and self._rule(partial) for partial in partials.values()]

    def __repr__(self) -> str:
        return self.name

    def _rule(self, partial: Callable[..., Any]) -> tuple[Callable[..., Value], list[int]]:
        def multiplied(t: Value, *saved: Value) -> Value:
            return times_partial(t, partial(*map(wrap, saved))._read())

        names = partial.__code__.co_varnames[: partial.__code__.co_argcount]
        return multiplied, [(*self.operands, "out").index(name) for name in names]

    def __call__(self, *operands: Any) -> Any:
        if self.like is not None:
            return wrap(_POINTWISE.bind(operands_of(self.like, *operands), self))
        device = device_among(operands)
        values = [to_value(self.name, x, device) for x in operands]
        if any(x.dtype.kind == "c" for x in values):
            raise TypeError(f"scipy.special.{self.name}: needs real numbers on DualArrays, received complex")
        return wrap(_POINTWISE.bind([to_value(self.name, wrap(x), None, FLOAT64) for x in values], self))


class Pointwise(Elementwise):
    """``params`` is a `Special`."""

    def infer(self, inputs: Sequence[Any], params: Special) -> tuple[Shape, DType]:
        shape = broadcast_shapes(params.name, *[x.shape for x in inputs])
        return shape, _loop(params.like, *[x.dtype for x in inputs])[-1] if params.like else FLOAT64

    def evaluate(self, backend: Backend, params: Special, *buffers: Buffer) -> Buffer:
        with np.errstate(all="ignore"):
            return on_host(backend, params.evaluate, self.infer(buffers, params)[1], *buffers)

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Special) -> bool:
        return params.lower is not None and dtype in (FLOAT32, FLOAT64)

    def lower(self, terms: Sequence[Term], params: Special) -> Term:
        assert params.lower is not None
        return params.lower(*terms)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Special) -> Pullback:
        rule, is_complex = params.rules[index], out.dtype.kind == "c" and not params.holomorphic
        if rule is None or is_complex:
            which = "a complex argument" if rule else f"its argument {params.operands[index]}"
            raise DerivativeError(
                f"scipy.special.{params.name} has no derivative in dualarray with respect to {which}, which "
                f"carries one, at {user_line()}. Give the derivative with custom_vjp, or pass stop_gradient(x) "
                "if the argument should count as a constant."
            )
        known = (*inputs, out)
        return rule[0], tuple(known[place] for place in rule[1])


_POINTWISE = Pointwise("special", "")
