"""Python's operators and the functions of ``math``, ``cmath`` and ``builtins``, on scalars of either sort."""

import ast
import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.frontend.scalars import Type, common_type, converted, is_known, truth, type_of
from dualarray.ir.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, complex_dtype, real_dtype
from dualarray.ops import gamma, math_functions
from dualarray.ops import ufuncs as ew

INT, FLOAT, COMPLEX = Type(INT64, True), Type(FLOAT64, True), Type(COMPLEX128, True)

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ON_BOOLS = (operator.and_, operator.or_, operator.xor, operator.invert, operator.eq, operator.ne)


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operator. As in Python, bools count as integers; as in NumPy, dividing by zero is no error."""
    if all(map(is_known, operands)):
        try:
            return function(*operands)
        except ArithmeticError:
            operands = tuple(converted(each, type_of(each)) for each in operands)
    if function not in _ON_BOOLS:
        operands = tuple(converted(each, INT) if type_of(each).dtype == BOOL else each for each in operands)
    result = function(*operands)
    weak = result.dtype != BOOL and common_type(*operands).weak
    return Type(result.dtype, weak).holding(result._read())


def overflows(function: Callable[..., Any], a: Any, b: Any) -> Any:
    """Whether Python's integers would give a result that an int64 cannot hold."""
    if (is_known(a) and is_known(b)) or common_type(a, b) != INT:
        return False
    if function in (operator.add, operator.sub):
        # A count, which would take years to get there.
        if any(abs(each) < 256 if is_known(each) else each.dtype == BOOL for each in (a, b)):
            return False
    elif function not in (operator.mul, operator.pow, operator.lshift) or (
        is_known(a) and abs(a) <= 1 and function is not operator.lshift
    ):
        return False
    a, b = (float(each) if is_known(each) else converted(each, FLOAT) for each in (a, b))
    return abs(a * np.exp2(b) if function is operator.lshift else function(a, b)) >= 2.0**63


def _inexact(x: Any) -> Any:
    return converted(x, type_of(x) if type_of(x).dtype.kind in "fc" else FLOAT)


def _complex(x: Any) -> Any:
    x = _inexact(x)
    return converted(x, Type(complex_dtype(x.dtype), type_of(x).weak))


def _real(x: Any) -> Any:
    if type_of(x).dtype.kind == "c":
        raise TypeError("a real number is needed, and a complex one was given; use cmath, .real or abs")
    return _inexact(x)


def _like_python(function: Callable[..., Any], prepare: Callable[[Any], Any] = _real) -> Callable[..., Any]:
    """`function` of floats. A Python number gives a Python number, and a float32 stays one."""

    def wrapped(*args: Any) -> Any:
        operands = [prepare(each) for each in args]
        result = function(*operands)
        return Type(result.dtype, result.dtype != BOOL and common_type(*operands).weak).holding(
            result._read()
        )

    return wrapped


def _to_integer(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: converted(rounding(_real(x)) if type_of(x).dtype.kind in "fc" else x, INT)


def _round(x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _to_integer(np.rint)(x)
    scale = 10.0**ndigits
    return converted(np.rint(converted(x, FLOAT) * scale) / scale, type_of(x))


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / _like_python(np.log, _inexact)(base)


def _make_complex(real: Any, imag: Any = 0.0) -> Any:
    if common_type(real, imag).dtype.kind == "c":
        return _complex(real) + _complex(imag) * 1j
    part = common_type(_inexact(real), _inexact(imag))
    return Type(complex_dtype(part.dtype), part.weak).holding(
        ew.from_parts(part.value_of(real), part.value_of(imag))
    )


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def pair(a: Any, b: Any) -> Any:
        common = common_type(a, b)
        a, b = converted(a, common), converted(b, common)
        # Python keeps the earlier of two that cannot be ordered.
        return converted(
            np.where(np.isnan(b), a, ufunc(a, b)) if common.dtype.kind == "f" else ufunc(a, b), common
        )

    return lambda *args: functools.reduce(pair, args[0] if len(args) == 1 else args)


def _fold(function: Callable[[Any, Any], Any], identity: Any) -> Callable[..., Any]:
    return lambda items, start=identity: functools.reduce(functools.partial(operate, function), items, start)


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = _inexact(a), _inexact(b)
    near = abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (near & np.isfinite(a) & np.isfinite(b))


def _ldexp(x: Any, exponent: Any) -> Any:
    """``x * 2**n`` in two steps, since the power alone may be out of range where the product is not."""
    x, half = _real(x), operate(operator.floordiv, exponent, 2)
    first, second = (np.exp2(converted(each, type_of(x))) for each in (half, exponent - half))
    return converted(x * first * second, type_of(x))


def part(name: str, x: Any) -> Any:
    """``x.real`` or ``x.imag``."""
    return converted(getattr(x, name), Type(real_dtype(x.dtype), type_of(x).weak))


_NUMPY_NAMES = {"fabs": "absolute", "pow": "power"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
_OF_BOTH = "exp sqrt log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf isfinite"
_OF_REALS = "exp2 expm1 log2 log1p cbrt atan2 pow fabs copysign nextafter degrees radians"

#: What to call in place of each function when some argument is not known.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(module, name): _like_python(getattr(np, _NUMPY_NAMES.get(name, name)), prepare)
        for module, prepare, names in ((math, _real, f"{_OF_BOTH} {_OF_REALS}"), (cmath, _complex, _OF_BOTH))
        for name in names.split()
    },
    math.log: _like_python(_log),
    cmath.log: _like_python(_log, _complex),
    cmath.phase: _like_python(lambda z: np.arctan2(z.imag, z.real), _complex),
    math.hypot: _like_python(lambda first, *others: functools.reduce(np.hypot, others, abs(first))),
    math.fmod: _like_python(lambda x, y: np.copysign(abs(x) % abs(y), x)),
    math.erf: _like_python(lambda x: wrap(math_functions.erf(x._read()))),
    math.erfc: _like_python(lambda x: wrap(math_functions.erfc(x._read()))),
    math.gamma: _like_python(gamma.gamma),
    math.lgamma: _like_python(lambda x: np.where(np.isinf(x), math.inf, gamma.gammaln(x, np))),
    math.modf: lambda x: (FUNCTIONS[math.fmod](x, 1.0), _like_python(np.trunc)(x)),
    math.ldexp: _ldexp,
    cmath.polar: lambda z: (operate(abs, _complex(z)), FUNCTIONS[cmath.phase](z)),
    cmath.rect: _like_python(lambda r, phi: _make_complex(r * np.cos(phi), r * np.sin(phi))),
    cmath.isclose: _isclose,
    math.floor: _to_integer(np.floor),
    math.ceil: _to_integer(np.ceil),
    math.trunc: _to_integer(np.trunc),
    math.isclose: _isclose,
    math.prod: _fold(operator.mul, 1),
    int: _to_integer(np.trunc),
    round: _round,
    float: _real,
    complex: _make_complex,
    bool: truth,
    abs: functools.partial(operate, abs),
    divmod: lambda x, y: (operate(operator.floordiv, x, y), operate(operator.mod, x, y)),
    max: _extreme(np.maximum),
    min: _extreme(np.minimum),
    sum: _fold(operator.add, 0),
    all: lambda items: _fold(operator.and_, True)(map(truth, items)),
    any: lambda items: _fold(operator.or_, False)(map(truth, items)),
    **{function: functools.partial(operate, function) for function in OPERATORS.values()},
}
