"""`math`, `cmath` and the built-in functions of numbers, for scalars that are DualArrays."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.conversions import number_at_hand, peek
from dualarray.array.dualarray import DualArray
from dualarray.array.text import refuse_printed
from dualarray.ir.dtypes import COMPLEX128, FLOAT64
from dualarray.numpy.adoption.standins import class_like
from dualarray.ops.broadcast import Elementwise, astype
from dualarray.ops.primitive import TABLE
from dualarray.ops.shaping import reshape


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


def _float(x: Any = 0.0, /) -> Any:
    if type(x) is not DualArray:
        if isinstance(x, str):
            refuse_printed(x)
        return float(x)
    if x.dtype.kind == "c":
        raise TypeError(f"float(): needs a real number, received {x.dtype}; take its .real or abs")
    return _number("float()", x)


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
    from dualarray.transforms.scalar.arithmetic import FUNCTIONS

    integral = {function: function for function in (math.floor, math.ceil, math.trunc)}
    gammas = {math.gamma: _elementwise("gamma"), math.lgamma: _elementwise("lgamma")}
    return {**FUNCTIONS, **integral, **gammas, math.remainder: _remainder, math.frexp: _frexp}


def _on_numbers(original: Callable[..., Any]) -> Callable[..., Any]:
    name = f"{original.__module__}.{original.__name__}"
    op = _primitive(original)

    def function(*args: Any, **kwargs: Any) -> Any:
        if DualArray not in map(type, args):
            return original(*args, **kwargs)
        known = [number_at_hand(x._read()) if type(x) is DualArray else x for x in args]
        if None not in known:
            plain = original(*known, **kwargs)  # for its errors, which a script may catch
            if isinstance(plain, int):
                return plain
        if op and len(args) == 1 and (x := args[0]._read()).dtype is FLOAT64 and not x.shape:
            return DualArray._of(op.bind((x,)), WEAK)
        operands = [x if original is math.ldexp and i else _number(name, x) for i, x in enumerate(args)]
        return _composed().get(original, original)(*operands, **kwargs)

    return function


def _primitive(original: Callable[..., Any]) -> Elementwise | None:
    """Of a function of one real number."""
    name = original.__name__
    op = TABLE.get({"fabs": "absolute"}.get(name) or (f"arc{name[1:]}" if name[0] == "a" else name))
    suits = getattr(math, name, None) is original and not name.startswith("is") and name not in _NOT_UNARY
    return op if suits and isinstance(op, Elementwise) else None


_NOT_UNARY = ("ceil", "floor", "hypot", "trunc")


def _on_sequences(original: Callable[..., Any], composed: Callable[..., Any]) -> Callable[..., Any]:
    def function(*iterables: Any) -> Any:
        lists = [list(each) for each in iterables]
        if not any(DualArray in map(type, items) for items in lists):
            return original(*lists)
        return _float(composed(*lists))

    return function


def _fsum(terms: list[Any]) -> Any:
    """Each rounding error is found exactly and summed apart: as if in twice the precision."""
    total = lost = 0.0
    for term in map(_float, terms):
        before, total = total, total + term
        share = total - before
        lost += (before - (total - share)) + (term - share)
    return total + np.where(np.isfinite(total), lost, 0.0)


def _dist(p: list[Any], q: list[Any]) -> Any:
    return functools.reduce(np.hypot, [a - b for a, b in zip(p, q, strict=True)], 0.0)


def _sumprod(p: list[Any], q: list[Any]) -> Any:
    return _fsum([a * b for a, b in zip(p, q, strict=True)])


_OF_SEQUENCES = {"fsum": _fsum, "dist": _dist, "sumprod": _sumprod}


def math_function(original: Callable[..., Any]) -> Callable[..., Any]:
    if original is math.prod:  # it only multiplies
        return original
    composed = _OF_SEQUENCES.get(original.__name__)
    return _on_sequences(original, composed) if composed else _on_numbers(original)


FLOAT = class_like(float, _float, dtype=FLOAT64)
COMPLEX = class_like(complex, _complex, dtype=COMPLEX128)
