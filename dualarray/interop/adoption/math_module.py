"""`math`, `cmath` and the built-in functions of numbers, for scalars that are DualArrays."""

import functools
import math
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from dualarray.array import float_errors
from dualarray.array.base import SCALAR, WEAK
from dualarray.array.conversions import number_at_hand, peek
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed
from dualarray.array.operands import to_value
from dualarray.array.rows import ends_in_rows
from dualarray.array.storage import recordings
from dualarray.array.text import refuse_printed
from dualarray.capture.libraries import is_adopted
from dualarray.core.values import Traced, primal_data
from dualarray.frontend import routines
from dualarray.interop import xarray
from dualarray.interop.ndarray_subclasses import Shell
from dualarray.interop.proxy import class_proxy
from dualarray.ir.dtypes import COMPLEX128, FLOAT64
from dualarray.ops.broadcast import Elementwise, astype
from dualarray.ops.primitive import TABLE
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import reshape
from dualarray.transforms.solver_support import locating_order

#: The rows of an array that `total` adds one by one, as Python does.
_MAX_ADDED_ROWS = 64
_PLAIN = frozenset((DualArray, bool, complex, float, int, np.float64))


def _number(name: str, x: Any) -> Any:
    """A DualArray as Python would convert it: a double, of the weak kind."""
    if type(x) is not DualArray:
        return x
    value = x._read()
    if value.shape:
        if value.size != 1:
            raise TypeError(
                f"{name}: an array of shape {value.shape} is not one number; index or reduce it first"
            )
        value = reshape(value, ())
    return DualArray._of(astype(value, COMPLEX128 if value.dtype.kind == "c" else FLOAT64), WEAK)


def _unboxed(x: Any) -> Any:
    """The number of an object whose ``__float__`` is written in Python, and so may give a DualArray."""
    if isinstance(x, Boxed) and type(x).__float__ is Shell.__float__:
        x = x._array
    if isinstance(x := xarray.unlabelled(x), DualArray):  # or a matrix or a column
        return x if type(x) is DualArray else DualArray._of(x._read())
    convert = getattr(type(x), "__float__", None)
    is_users = type(convert) is FunctionType and is_adopted(convert.__globals__)
    return convert(x) if convert and is_users else x


def _float(x: Any = 0.0, /) -> Any:
    if type(x) is not DualArray:
        if isinstance(x, str):
            refuse_printed(x)
        elif type(x) not in _PLAIN and type(x := _unboxed(x)) is DualArray:
            return _float(x)
        return float(x)
    if x.dtype.kind == "c":
        raise TypeError(f"float(): needs a real number, received {x.dtype}; take its .real or abs")
    value = x._read()
    if not value.height and (number := number_at_hand(value)) is not None:
        return float(number)
    return _number("float()", x)


def reading_text(convert: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's float types, which parse text as ``float`` does."""
    return lambda x=0, /: convert(_float(x) if isinstance(x, str) else x)


def _complex(*args: Any, **kwargs: Any) -> Any:
    if DualArray not in map(type, (*args, *kwargs.values())):
        return complex(*args, **kwargs)
    parts = {"real": 0.0, **dict(zip(("real", "imag"), args)), **kwargs}
    return _composed()[complex](**{key: _number("complex()", part) for key, part in parts.items()})


def _elementwise(name: str) -> Callable[..., Any]:
    from dualarray.transforms.elementwise import elementwise

    compiled = functools.cache(lambda: elementwise(getattr(math, name)))
    return lambda x: _float(compiled()(x))


def _remainder(x: Any, y: Any) -> Any:
    return x - _composed()[float](np.rint(x / y)) * y


def _frexp(x: Any) -> tuple[Any, int]:
    exponent = math.frexp(peek(x._read(), "math.frexp").item())[1]
    return _composed()[math.ldexp](x, -exponent), exponent


@functools.cache
def _composed() -> dict[Any, Callable[..., Any]]:
    """The functions on DualArrays, most of which `elementwise` has. Few programs need its front end."""
    from dualarray.frontend.python_operators import FUNCTIONS

    gammas = {math.gamma: _elementwise("gamma"), math.lgamma: _elementwise("lgamma")}
    others = {key: each for key, each in FUNCTIONS.items() if key not in (math.floor, math.ceil, math.trunc)}
    return {**others, **gammas, math.remainder: _remainder, math.frexp: _frexp}


def _on_numbers(original: Callable[..., Any]) -> Callable[..., Any]:
    name = f"{original.__module__}.{original.__name__}"
    op = _primitive(original)

    def function(*args: Any, **kwargs: Any) -> Any:
        if not _PLAIN.issuperset(map(type, args)):
            args = tuple(map(_unboxed, args))
        if DualArray not in map(type, args):
            return original(*args, **kwargs)
        values = [x._read() if type(x) is DualArray else None for x in args]
        known = [x if value is None else number_at_hand(value) for x, value in zip(args, values)]
        if None not in known:
            plain = original(*known, **kwargs)  # for its errors, which a script may catch
            is_final = isinstance(plain, int) and not locating_order()  # a solver must see the operation
            if is_final or not any(value and value.height for value in values):
                return plain
        elif recordings and original.__name__.startswith(_MAY_RAISE):
            with np.errstate(all="ignore"):
                result = on_values(args, values, kwargs)
            if type(result) is DualArray and type(primal_data(result._read())) is Traced:
                float_errors.raise_as_python(original, args, result._read())
            return result
        return on_values(args, values, kwargs)

    def on_values(args: Any, values: list[Any], kwargs: Any) -> Any:
        if op and len(args) == 1 and (x := values[0]) and x.dtype is FLOAT64 and not x.shape:
            return DualArray._of(op.bind((x,)), WEAK)
        if original in _OF_INTEGERS or original not in _composed():  # or it takes arrays as they are
            return original(*args, **kwargs)
        operands = [x if original is math.ldexp and i else _number(name, x) for i, x in enumerate(args)]
        return _composed()[original](*operands, **kwargs)

    return function


#: How the names start of the functions that refuse some finite numbers.
_MAY_RAISE = ("acos", "asin", "atanh", "cosh", "exp", "fmod", "gamma", "lgamma", "log", "pow", "sinh", "sqrt")


def _primitive(original: Callable[..., Any]) -> Elementwise | None:
    """Of a function of one real number."""
    name = original.__name__
    op = TABLE.get({"fabs": "absolute"}.get(name) or (f"arc{name[1:]}" if name[0] == "a" else name))
    suits = getattr(math, name, None) is original and not name.startswith("is") and name not in _NOT_UNARY
    return op if suits and isinstance(op, Elementwise) else None


_OF_INTEGERS = (math.comb, math.factorial, math.gcd, math.isqrt, math.lcm, math.perm)
_NOT_UNARY = ("ceil", "floor", "hypot", "trunc")


def _on_sequences(
    original: Callable[..., Any], count: int, composed: Callable[..., Any]
) -> Callable[..., Any]:
    """Its first `count` arguments are iterables."""

    def function(*args: Any, **kwargs: Any) -> Any:
        lists = [list(each) for each in args[:count]]
        if not any(DualArray in map(type, items) for items in lists):
            return original(*lists, *args[count:], **kwargs)
        return _float(composed(*lists, *args[count:], **kwargs))

    return function


def total(items: Any, /, start: Any = 0) -> Any:
    """Python's `sum`, in one operation where the items are many rows of one array."""
    is_array = type(items) is DualArray and items.ndim and len(items) > _MAX_ADDED_ROWS
    if not is_array and not (type(items) in (list, tuple) and ends_in_rows(items)):
        return sum(items, start)
    stack = to_value("sum", items)
    if stack.dtype.kind not in "fc":
        return sum(items, start)
    is_weak = not is_array and all(getattr(item, "_kind", WEAK) == WEAK for item in (items[0], items[-1]))
    return start + DualArray._of(sum_over(stack, (0,)), WEAK if is_weak else SCALAR)


def extreme(builtin: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Python's `min` or `max`, without a comparison for each where the items are many numbers of one array."""
    items: Any = args[0] if len(args) == 1 and not options else ()
    is_array = type(items) is DualArray and items.ndim == 1 and len(items) > _MAX_ADDED_ROWS
    if not is_array and not (type(items) in (list, tuple) and ends_in_rows(items)):
        return builtin(*args, **options)
    stack = DualArray._of(to_value(builtin.__name__, items))
    if stack.ndim != 1 or stack.dtype.kind != "f":
        return builtin(items)
    # Python keeps the first of equal items, and a NaN only if that comes first.
    ranks = np.where(np.isnan(stack), -np.inf, stack if builtin is max else -stack)
    found = stack[np.where(np.isnan(stack[0]), 0, np.argmax(ranks))]
    return DualArray._of(found._read(), SCALAR if is_array else getattr(items[-1], "_kind", WEAK))


def _fsum(terms: list[Any]) -> Any:
    return routines.fsum(tuple(map(_float, terms)))


def _dist(p: list[Any], q: list[Any]) -> Any:
    return functools.reduce(np.hypot, [a - b for a, b in zip(p, q, strict=True)], 0.0)


def _sumprod(p: list[Any], q: list[Any]) -> Any:
    return _fsum([a * b for a, b in zip(p, q, strict=True)])


def _mean(data: list[Any], weights: Any = None) -> Any:
    weights = [1.0] * len(data) if weights is None else list(weights)
    return _sumprod(data, weights) / _fsum(weights)


def _spread(less: int, power: float, data: list[Any], *given: Any, **named: Any) -> Any:
    centre = next((each for each in (*given, *named.values()) if each is not None), None)
    centre = _mean(data) if centre is None else centre
    return (_fsum([(x - centre) ** 2 for x in data]) / (len(data) - less)) ** power


#: Of `math` and `statistics`.
_OF_SEQUENCES: dict[str, tuple[int, Callable[..., Any]]] = {
    "dist": (2, _dist),
    "fsum": (1, _fsum),
    "sumprod": (2, _sumprod),
    "fmean": (1, _mean),
    "mean": (1, _mean),
    "pstdev": (1, functools.partial(_spread, 0, 0.5)),
    "pvariance": (1, functools.partial(_spread, 0, 1)),
    "stdev": (1, functools.partial(_spread, 1, 0.5)),
    "variance": (1, functools.partial(_spread, 1, 1)),
}


def replacement_for(original: Any) -> Callable[..., Any] | None:
    """The replacement for an object of `math`, `cmath` or `statistics`. ``math.prod`` needs none."""
    if type(original) in (BuiltinFunctionType, FunctionType) and original.__name__ in _OF_SEQUENCES:
        return _on_sequences(original, *_OF_SEQUENCES[original.__name__])
    return (
        _on_numbers(original) if type(original) is BuiltinFunctionType and original is not math.prod else None
    )


def float_method(original: Any) -> Callable[..., Any] | None:
    """The replacement for an unbound method of `float`, such as ``float.__add__``, or None if it needs none."""
    if not callable(getattr(DualArray, original.__name__, None)):
        return None

    def method(x: Any, /, *args: Any) -> Any:
        if DualArray not in map(type, (x, *args)):
            return original(x, *args)
        return getattr(DualArray._of(to_value("float", _float(x)), WEAK), original.__name__)(*args)

    return method


FLOAT = class_proxy(float, _float, dtype=FLOAT64)
COMPLEX = class_proxy(complex, _complex, dtype=COMPLEX128)
