"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.api import creation, elementwise, manipulation
from dualarray.api.searching import where
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core import nans
from dualarray.interop.marshalling import constant_of
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import cast, double, inexact, somewhere
from dualarray.ops.ufuncs import from_parts
from dualarray.transforms.solver_support import locating_order


def _by_parts(change: Callable[[DualArray], DualArray], x: DualArray) -> DualArray:
    if x.dtype.kind != "c":
        return change(x)
    return wrap(from_parts(change(x.real)._read(), change(x.imag)._read()))


@implements("round", "around", out=2)
def _round(a: DualArray, decimals: int = 0) -> DualArray:
    unit = 10.0 ** abs(operator.index(decimals))
    if not decimals or (decimals > 0 and a.dtype.kind in "biu"):
        return elementwise.round(a)
    if decimals > 0:
        return _by_parts(lambda x: elementwise.round(x * unit) / unit, a)
    return cast(_by_parts(lambda x: elementwise.round(x / unit) * unit, a), a.dtype)


implements("fix", out=1)(lambda x: np.trunc(operand("fix", x)))


@implements("angle")
def _angle(z: DualArray, deg: bool = False) -> DualArray:
    radians = elementwise.atan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


@implements("nan_to_num")
def _nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy and isinstance(x, np.ndarray):
        return NotImplemented
    x = operand("nan_to_num", x)
    if x.dtype.kind not in "fc":
        return x.copy() if copy else x
    most = float(np.finfo(x.dtype).max)

    def finite(part: DualArray) -> DualArray:
        result = where(part == np.inf, most if posinf is None else posinf, part)
        result = where(part == -np.inf, -most if neginf is None else neginf, result)
        return cast(where(part != part, nan, result), part.dtype)

    if copy or x._kind:
        return _by_parts(finite, x)
    x[...] = _by_parts(finite, x)
    return x


@implements("real_if_close")
def _real_if_close(a: DualArray, tol: float = 100) -> DualArray:
    if a.dtype.kind != "c":
        return a
    limit = float(np.finfo(a.dtype).eps) * tol if tol > 1 else tol
    return a.real.copy() if (abs(a.imag) < limit).all() else a


# Special functions


def _series(coefficients: Sequence[float], x: DualArray) -> DualArray:
    """The polynomial with these coefficients, lowest first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


_SINC = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]


@implements("sinc")
def _sinc(x: DualArray) -> DualArray:
    """Near zero the derivatives of ``sin(y) / y`` would cancel, so there it is a series."""
    angle = inexact(x) * math.pi
    near = abs(constant_of(angle)) < 0.5
    small, large = where(near, angle, 0), where(near, 1, angle)
    return where(near, _series(_SINC, small * small), elementwise.sin(large) / large)


#: At this point both series of `i0` reach double precision with the terms below.
_I0_SWITCH = 20
_I0_NEAR = [1 / math.factorial(k) ** 2 for k in range(37)]
_I0_FAR = [math.prod(range(1, 2 * k, 2)) ** 2 / (math.factorial(k) * 8**k) for k in range(26)]


@implements("i0")
def _i0(x: DualArray) -> DualArray:
    if x.dtype.kind == "c":
        raise TypeError(f"i0: not defined for {x.dtype}; scipy.special.iv is")
    wide = double(x)
    near = abs(constant_of(wide)) <= _I0_SWITCH
    half, large = where(near, wide / 2, 0), where(near, _I0_SWITCH, abs(wide))
    far = elementwise.exp(large) / elementwise.sqrt(2 * math.pi * large) * _series(_I0_FAR, 1 / large)
    return creation.asarray(where(near, _series(_I0_NEAR, half * half), far), dtype=inexact(x).dtype)


# numpy.emath, whose results are complex if a real argument is outside the real domain


def _widened(name: str, x: DualArray, is_outside: Callable[[DualArray], DualArray]) -> DualArray:
    if x.dtype.kind == "c" or not somewhere(name, is_outside(x)):
        return x
    single = x.dtype == np.float32 or (x.dtype.kind in "iu" and x.itemsize <= 2)
    return x.astype(np.complex64 if single else np.complex128)


def _continued(name: str, function: Callable[[Any], DualArray], is_outside: Callable[[Any], Any]) -> None:
    implements(f"emath.{name}")(lambda x: function(_widened(name, operand(name, x), is_outside)))


for _name in ("sqrt", "log", "log2", "log10"):
    _continued(_name, getattr(elementwise, _name), lambda x: x < 0)
for _name in ("sin", "cos", "tanh"):
    _continued(f"arc{_name}", getattr(elementwise, f"a{_name}"), lambda x: abs(x) > 1)


@implements("emath.logn")
def _logn(n: DualArray, x: DualArray) -> DualArray:
    base, number = (elementwise.log(_widened("logn", each, lambda x: x < 0)) for each in (n, x))
    return number / base


@implements("emath.power")
def _power(x: DualArray, p: DualArray) -> DualArray:
    exponent = p * 1.0 if p.dtype.kind == "i" and somewhere("power", p < 0) else p
    return _widened("power", x, lambda x: x < 0) ** exponent


# Tests


def _is_infinity(name: str, infinity: float) -> None:
    @implements(name, out=1)
    def call(x: DualArray) -> DualArray:
        if x.dtype.kind == "c":
            raise TypeError(f"{name}: the sign of a {x.dtype} is ambiguous; test .real or .imag")
        return x == infinity


_is_infinity("isposinf", np.inf)
_is_infinity("isneginf", -np.inf)
implements("isreal")(lambda x: elementwise.imag(x) == 0)
implements("iscomplex")(lambda x: elementwise.imag(x) != 0)


@implements("isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> DualArray:
    a, b = (x if isinstance(x, (int, float, complex)) else operand("isclose", x) for x in (a, b))
    if not locating_order():
        a, b = (constant_of(x) if isinstance(x, DualArray) else x for x in (a, b))
    b = inexact(b) if isinstance(b, DualArray) else b * 1.0
    with nans.discarded():
        gap = elementwise.abs(elementwise.subtract(a, b))
        within = gap <= operand("isclose", atol) + operand("isclose", rtol) * abs(b)
    close = (within & elementwise.isfinite(b)) | elementwise.equal(a, b)
    return close | (elementwise.isnan(a) & elementwise.isnan(b)) if equal_nan else close


@implements("allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(_isclose(a, b, rtol, atol, equal_nan).all())


@implements("array_equal")
def _array_equal(a1: DualArray | None, a2: DualArray | None, equal_nan: bool = False) -> bool:
    if a1 is None or a2 is None or a1.shape != a2.shape:
        return False
    return bool(((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2).all())


@implements("array_equiv")
def _array_equiv(a1: DualArray, a2: DualArray) -> bool:
    try:
        a1, a2 = manipulation.broadcast_arrays(a1, a2)
    except ValueError:
        return False
    return _array_equal(a1, a2)
