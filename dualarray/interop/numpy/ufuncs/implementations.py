"""What computes each ufunc when it is called with its operands alone."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import linear_algebra
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import copy_in
from dualarray.array.operands import call, promoted, resolved
from dualarray.core.values import Value, constant, is_active
from dualarray.interop.registry import entry_of, register
from dualarray.ir.dtypes import FLOAT16, FLOAT64, INT64, UINT64
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype, broadcast_shapes
from dualarray.ops.indexed import gather
from dualarray.ops.linear import broadcast_to
from dualarray.ops.primitive import TABLE
from dualarray.ops.reductions import max_over
from dualarray.pyinternals.library_names import CLIP


def _primitive(op: Elementwise, *inputs: Any) -> DualArray:
    return wrap(call(op, *inputs))


for _name, _op in TABLE.items():
    if isinstance(_op, Elementwise) and isinstance(getattr(np, _name, None), np.ufunc):
        register(np, {_name: functools.partial(_primitive, _op)})
register(np, {"matmul": linear_algebra.matmul, "vecdot": linear_algebra.vecdot})


def _composed(*ufuncs: np.ufunc) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a formula, which gets values of the dtypes of NumPy's loop and gives one for each result."""

    def called(ufunc: np.ufunc, formula: Callable[..., Any], *inputs: Any) -> Any:
        values, dtypes = resolved(ufunc.__name__, ufunc, inputs)
        broadcast_shapes(ufunc.__name__, *[value.shape for value in values])
        results = formula(*values)
        if ufunc.nout == 1:
            return wrap(astype(results, dtypes[0]))
        return tuple([wrap(astype(result, dtype)) for result, dtype in zip(results, dtypes)])

    def decorate(formula: Callable[..., Any]) -> Callable[..., Any]:
        for ufunc in filter(None, ufuncs):
            entry_of(ufunc).implementation = functools.partial(called, ufunc, formula)
        return formula

    return decorate


_composed(np.fabs)(ew.absolute)
_composed(np.float_power)(ew.power)
_composed(np.deg2rad, np.radians)(lambda x: ew.multiply(x, math.pi / 180))
_composed(np.rad2deg, np.degrees)(lambda x: ew.multiply(x, 180 / math.pi))
_composed(np.divmod)(lambda x, y: (ew.floor_divide(x, y), ew.remainder(x, y)))
# What ``ndarray.clip`` calls, which reaches us when a bound is a DualArray.
_composed(CLIP)(lambda x, low, high: ew.minimum(ew.maximum(x, low), high))


def past_nans(choose: Callable[[Value, Value], Value], x: Value, y: Value) -> Value:
    """`choose` of the two, or the one that is not NaN."""
    return ew.where(ew.isnan(y), x, ew.where(ew.isnan(x), y, choose(x, y)))


_composed(np.fmax)(functools.partial(past_nans, ew.maximum))
_composed(np.fmin)(functools.partial(past_nans, ew.minimum))


@_composed(np.heaviside)
def _heaviside(x: Value, at_zero: Value) -> Value:
    step = ew.where(ew.isnan(x), math.nan, astype(ew.greater(x, 0), x.dtype))
    return ew.where(ew.equal(x, 0), at_zero, step)


@_composed(np.logaddexp2)
def _logaddexp2(x: Value, y: Value) -> Value:
    # The larger is chosen by `where`, so that the formula stays smooth through a tie.
    ahead, tied = ew.greater(x, y), ew.logical_and(ew.isinf(x), ew.equal(x, y))
    larger, smaller = ew.where(ahead, x, y), ew.where(ahead, y, x)
    gap = ew.subtract(ew.where(tied, 0, smaller), ew.where(tied, 0, larger))
    return ew.add(ew.where(tied, ew.maximum(x, y), larger), ew.divide(ew.log1p(ew.exp2(gap)), math.log(2)))


def _side(x: Value) -> Value:
    """1 or -1. A product with it is the magnitude, which unlike `abs` keeps its slope at zero."""
    return ew.where(ew.signbit(x), -1, constant(1, x.dtype, x.device))


@_composed(np.fmod)
def _fmod(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        side = _side(x)
        return ew.multiply(side, ew.remainder(ew.multiply(side, x), ew.absolute(y)))
    rest = ew.remainder(x, y)
    crossed = ew.logical_and(ew.not_equal(rest, 0), ew.not_equal(ew.less(x, 0), ew.less(y, 0)))
    return ew.subtract(rest, ew.where(crossed, y, 0))


@_composed(np.modf)
def _modf(x: Value) -> tuple[Value, Value]:
    side = _side(x)
    size = ew.where(ew.isinf(x), 0, ew.multiply(side, x))
    return ew.multiply(side, ew.subtract(size, ew.trunc(size))), ew.trunc(x)


@_composed(np.spacing)
def _spacing(x: Value) -> Value:
    # For float16 alone, NumPy steps upwards from a negative number too.
    away: Value = constant(math.inf, x.dtype, x.device)
    away = away if x.dtype == FLOAT16 else ew.where(ew.less(x, 0), -math.inf, away)
    finite = ew.where(ew.isinf(x), math.nan, x)
    return ew.subtract(ew.nextafter(finite, away), finite)


# Exponents

_LEAST, _GREATEST = -1022, 1023
#: A table, because exp2 is not promised to be exact.
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(_LEAST, _GREATEST + 1))


@_composed(np.ldexp)
def _ldexp(x: Value, exponent: Value) -> Value:
    """Three factors span every exponent that matters. The most extreme is last, so only it can round."""
    table, left, factors = copy_in(_POWERS_OF_TWO, x.device), astype(exponent, INT64), []
    for _ in range(3):
        taken = ew.minimum(ew.maximum(left, _LEAST), _GREATEST)
        factors.append(gather(table, [ew.subtract(taken, _LEAST)]))
        left = ew.subtract(left, taken)
    return functools.reduce(ew.multiply, reversed(factors), astype(x, FLOAT64))


@_composed(np.frexp)
def _frexp(x: Value) -> tuple[Value, Value]:
    x = astype(x, FLOAT64)
    size = ew.where(ew.logical_and(ew.isfinite(x), ew.not_equal(x, 0)), ew.absolute(x), 0.5)
    # The logarithm may round across an integer, and the mantissa then shows which way.
    guess = ew.add(astype(ew.floor(ew.log2(size)), INT64), 1)
    mantissa = _ldexp(size, ew.negative(guess))
    error = ew.subtract(astype(ew.greater_equal(mantissa, 1), INT64), astype(ew.less(mantissa, 0.5), INT64))
    exponent = ew.add(guess, error)
    return _ldexp(x, ew.negative(exponent)), exponent


# Integers


def _magnitude(x: Value) -> Value:
    """As uint64, which has room for that of the most negative integer."""
    return astype(x if x.dtype.kind != "i" else ew.absolute(astype(x, INT64)), UINT64)


@_composed(np.gcd)
def _gcd(x: Value, y: Value) -> Value:
    shape, most_steps = broadcast_shapes("gcd", x.shape, y.shape), 12 * x.dtype.itemsize  # Lamé's bound
    x, y = (broadcast_to(_magnitude(each), shape) for each in (x, y))
    for _ in range(most_steps if x.size else 0):
        going = ew.not_equal(y, 0)
        if not is_active(going) and not peek(max_over(going, tuple(range(len(shape)))), "gcd"):
            break
        x, y = ew.where(going, y, x), ew.remainder(x, ew.maximum(y, 1))
    return x


@_composed(np.lcm)
def _lcm(x: Value, y: Value) -> Value:
    return ew.multiply(ew.floor_divide(_magnitude(x), ew.maximum(_gcd(x, y), 1)), _magnitude(y))


@_composed(np.bitwise_count)
def _bitwise_count(x: Value) -> Value:
    """Add neighbouring fields of 1, 2, 4, ... bits."""
    counts = _magnitude(x)
    for width in (1, 2, 4, 8, 16, 32):
        fields = (2**64 - 1) // (2**width + 1)
        counts = ew.add(ew.bitwise_and(counts, fields), ew.bitwise_and(ew.right_shift(counts, width), fields))
    return counts


# Products of matrices and vectors


def _matrix_and_vector(name: str, matrix: Any, vector: Any) -> tuple[DualArray, DualArray]:
    matrix, vector = (wrap(value) for value in promoted(name, matrix, vector))
    if matrix.ndim < 2 or not vector.ndim:
        raise ValueError(
            f"{name}: needs a matrix and a vector, received shapes {matrix.shape} and {vector.shape}"
        )
    return matrix, vector


def _matvec(x1: Any, x2: Any) -> DualArray:
    matrix, vector = _matrix_and_vector("matvec", x1, x2)
    return (matrix @ vector[..., None])[..., 0].copy()


def _vecmat(x1: Any, x2: Any) -> DualArray:
    matrix, vector = _matrix_and_vector("vecmat", x2, x1)
    return ((vector.conj() if vector.dtype.kind == "c" else vector)[..., None, :] @ matrix)[..., 0, :].copy()


register(np, {"matvec": _matvec, "vecmat": _vecmat})
