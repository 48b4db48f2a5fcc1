"""Cases for every primitive. `test_table` fails for a primitive that has none.

A case is a function that runs on ndarrays and on DualArrays alike, and smooth points to call it at.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.ops import math_functions, scans, ufuncs
from dualarray.ops.broadcast import strong_multiply
from dualarray.ops.matmul import gram
from dualarray.ops.primitive import TABLE


class Case(NamedTuple):
    primitive: str
    function: Callable
    args: tuple
    #: What it should give on ndarrays, where `function` does not take them.
    reference: Callable | None = None


def between(low, high, *shape, seed=0):
    """Distinct numbers that keep away from each other, from integers and from halves."""
    count = int(np.prod(shape))
    places = (np.random.default_rng(seed).permutation(count) + 0.3183 + seed / 7.7) / (count + 1)
    return (low + (high - low) * places).reshape(shape)


def real(*shape, seed=0):
    return between(-2, 2, *shape, seed=seed)


def complex_(*shape, seed=0):
    return between(-0.9, 0.9, *shape, seed=seed) + 1j * between(0.2, 0.9, *shape, seed=seed + 2)


def internal(primitive):
    return lambda *xs: wrap(primitive(*(x._read() for x in xs)))


def assigned(key):
    def function(x, part):
        x = x.copy()
        x[key] = part
        return x

    return function


def added_at(key):
    def function(x, part):
        x = x.copy()
        np.add.at(x, key, part)
        return x

    return function


def damped(x, y):
    while abs(x) > 0.4:
        x = x * math.cos(y) / 2
    return x * y if x > 0 else math.exp(y)


def _elementwise():
    domains = {
        (
            -2,
            2,
        ): "negative positive square reciprocal cbrt absolute sign floor ceil trunc rint conjugate exp exp2 "
        "expm1 sin cos arctan sinh cosh tanh arcsinh isnan isinf isfinite signbit logical_not",
        (0.3, 3): "sqrt log log2 log10 log1p",
        (-0.8, 0.8): "tan arcsin arccos arctanh",
        (1.2, 3): "arccosh",
    }
    for (low, high), names in domains.items():
        for name in names.split():
            yield Case(name, getattr(np, name), (between(low, high, 2, 3),))
    binary = (
        "add subtract multiply divide hypot floor_divide remainder copysign maximum minimum logaddexp arctan2 "
        "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor nextafter"
    )
    for name in binary.split():
        yield Case(name, getattr(np, name), (real(2, 1, 3), real(5, 1, seed=1)))
    yield Case("power", np.power, (between(0.3, 2, 2, 3), real(3, seed=1)))
    yield Case("power", lambda x: x**3 + x**2 + x**-1 + x**-2.0 + 2.0**x, (np.array([-1.5, -0.7, 0.9, 1.8]),))
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"):
        yield Case(name, getattr(np, name), (np.arange(-3, 3).reshape(2, 3), np.arange(3)))
    yield Case("invert", np.invert, (np.arange(-3, 3),))

    smooth = (
        "negative positive square reciprocal sqrt absolute conjugate imag exp exp2 expm1 log log2 log10 log1p "
        "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh sign rint"
    )
    for name in smooth.split():
        yield Case(name, getattr(np, name), (complex_(4),))
    for name in ("add", "subtract", "multiply", "divide", "power"):
        yield Case(name, getattr(np, name), (complex_(2, 3), complex_(3, seed=1)))


def stepped(factors, terms):
    states = terms.copy()
    for i in range(1, terms.shape[1]):
        states[:, i] += factors[:, i - 1] * states[:, i - 1]
    return states


def _scans_and_orders():
    for name, function in (("cumulative_sum", np.cumsum), ("cumulative_prod", np.cumprod), ("sort", np.sort)):
        yield Case(name, function, (complex_(6),))
        for axis in (0, 1):
            yield Case(name, lambda x, f=function, axis=axis: f(x, axis=axis), (real(3, 5, 2),))
    zeros = np.array([[0.0, 2, 3, 1, 2], [3, 0, 2, 0, 1], [2, 1, 0, 0, 0]])
    yield Case("cumulative_prod", lambda x: np.cumprod(x, axis=1), (zeros,))
    recurrence = internal(lambda factors, terms: scans.recurrence(factors, terms, 1))
    yield Case("recurrence", recurrence, (real(2, 6), real(2, 7, seed=1)), stepped)
    yield Case("recurrence", recurrence, (complex_(1, 3), complex_(1, 4, seed=1)), stepped)
    others = lambda x: np.prod(x, axis=0) / x
    yield Case("products_of_others", xp.grad(lambda x: np.sum(np.prod(x, axis=0))), (real(5, 2),), others)
    pushed = lambda x, t: np.cumsum(t / x) * np.cumprod(x)
    pulled = lambda x, t: np.cumsum((t * np.cumprod(x))[::-1])[::-1] / x
    args = between(0.5, 2, 5), between(0.5, 2, 5, seed=1)
    yield Case("cumulative_prod_tangent", lambda x, t: xp.jvp(np.cumprod, (x,), (t,))[1], args, pushed)
    yield Case("cumulative_prod_cotangent", lambda x, t: xp.vjp(np.cumprod, x)[1](t)[0], args, pulled)
    for name in ("argsort", "argmax", "argmin"):
        for axis in (None, 0, 2):
            yield Case(
                name, lambda x, name=name, axis=axis: getattr(np, name)(x, axis=axis), (real(3, 5, 2),)
            )
    for side in ("left", "right"):
        search = lambda table, queries, side=side: np.searchsorted(table, queries, side)
        yield Case(
            "searchsorted",
            search,
            (np.array([1.0, 2, 2, 4, np.nan]), np.array([[2.0, 0, np.nan], [4, 5, 2]])),
        )


ROWS, COLUMNS = np.array([2, 0, 2, -1]), np.array([1, 3, 1, 0])
MASK = np.array([[True, False, True], [False, False, True]])

CASES = [
    *_elementwise(),
    *_scans_and_orders(),
    Case("where", lambda x, y: np.where(MASK, x, y), (real(3), real(2, 1, seed=1))),
    Case("erf", internal(math_functions.erf), (real(5),), np.vectorize(math.erf)),
    Case("erfc", internal(math_functions.erfc), (real(5),), np.vectorize(math.erfc)),
    Case("elementwise", xp.elementwise(damped), (real(2, 3), real(3, seed=1)), np.vectorize(damped)),
    Case(
        "cosine",
        internal(lambda x, y: ufuncs.cosine(x, y, ufuncs.hypot(x, y))),
        (real(2, 3), real(3, seed=1)),
        lambda x, y: x / np.hypot(x, y),
    ),
    *(
        Case(
            f"square_of_{name}",
            internal(lambda x, name=name: TABLE[f"square_of_{name}"](x, TABLE[name](x))),
            (x,),
            lambda x, name=name: getattr(np, name)(x) ** 2,
        )
        for name in ("absolute", "sqrt")
        for x in (between(0.5, 2, 3), complex_(3))
    ),
    Case("scale", internal(strong_multiply), (real(2, 3), real(3, seed=1)), np.multiply),
    Case("sech2", internal(ufuncs.sech2), (real(5),), lambda x: np.cosh(x) ** -2),
    Case("sech2", internal(ufuncs.sech2), (complex_(5),), lambda x: np.cosh(x) ** -2),
    Case("from_parts", internal(ufuncs.from_parts), (real(2, 3), real(3, seed=1)), lambda x, y: x + 1j * y),
    Case("cast", lambda x: x.astype(complex), (real(5),)),
    Case("cast", np.real, (complex_(5),)),
    Case("cast", lambda x, z: x * z, (real(3), complex_(2, 3))),
    Case("view", lambda x: x[1:, None, ::-2].T, (real(3, 5),)),
    Case("view", lambda x: x[-1, 2], (real(3, 5),)),
    Case("view", lambda x: x[::-1, ::-1], (real(3, 5),)),
    Case("view", lambda x: np.broadcast_to(x[:, None, 1:], (2, 3, 6, 4)), (real(3, 5),)),
    Case("reshape", lambda x: x.T.reshape(2, 6), (real(3, 4),)),
    Case("update", assigned(np.s_[1:, ::-1]), (real(3, 5), real(5, seed=1))),
    Case("update", assigned(np.s_[::2, 1]), (real(5, 3), real(3, seed=1))),
    Case("update", assigned((1, 2)), (real(3, 5), real(seed=1))),
    Case("concatenate", lambda x, y: np.concatenate([x, y, x], axis=1), (real(2, 3), real(2, 4, seed=1))),
    Case("stack", lambda x, y: xp.asarray([[x[0], y, x[2]], [x[1] * y, 2.0, y]]), (real(3), real(seed=1))),
    Case("stack", lambda x: xp.asarray([x * k for k in range(5)]), (complex_(2, 1, 3),)),
    Case("concatenate", lambda x: np.roll(x, (1, -2), axis=(0, 1)), (real(3, 5),)),
    Case("stack", lambda x: np.stack([x * k for k in range(6)], axis=-1), (complex_(3),)),
    Case("gather", lambda x: x[:, ROWS], (real(5, 3),)),
    Case("gather", lambda x: x[ROWS, :, COLUMNS], (real(3, 2, 4),)),
    Case("gather", lambda x: x[::-1, MASK], (real(4, 2, 3),)),
    Case("scatter", assigned(ROWS), (real(3, 2), real(4, 2, seed=1))),
    Case("scatter", assigned(np.s_[1:, ROWS, COLUMNS]), (real(3, 3, 4), real(4, seed=1))),
    Case("scatter", added_at((ROWS, COLUMNS)), (real(3, 4), real(4, seed=1))),
    Case("gram", internal(gram), (real(4, 3),), lambda x: x.T @ x),
    Case("gram", internal(gram), (complex_(2, 3, 2),), lambda x: x.mT @ x),
    Case("matmul", np.matmul, (real(3, 4), real(4, 2, seed=1))),
    Case("matmul", np.matmul, (real(2, 3, 4), real(4, seed=1))),
    Case("matmul", np.matmul, (real(2, 1, 3, 4), real(3, 4, 2, seed=1))),
    Case("matmul", np.matmul, (complex_(3), complex_(3, 2, seed=1))),
    Case("sum", np.sum, (complex_(2, 5),)),
    Case("prod", np.prod, (complex_(5),)),
    Case("prod", lambda x: np.prod(x, axis=1), (np.array([[0.0, 2, 3, 4, 5], [0, 2, 0, 4, 5]]),)),
    *(
        Case(name, lambda x, name=name, axis=axis: getattr(np, name)(x, axis=axis), (real(5, 3, 6),))
        for name in ("sum", "max", "min")
        for axis in (None, 0, 1, (0, 2))
    ),
    Case("prod", lambda x: np.prod(x, axis=(0, 2)), (between(0.5, 1.5, 3, 2, 3),)),
]

#: Primitives that need two devices or a recording, and are tested with the CUDA back end and with jit.
ELSEWHERE = {"to_device", "barrier"}
#: And those that occur only in loops, which have tests of their own.
ELSEWHERE |= {"check_index", "detach", "dynamic_update", "dynamic_view", "require"}


def case_id(case):
    return case.primitive + "-" + "-".join(f"{x.dtype.kind}{'x'.join(map(str, x.shape))}" for x in case.args)


def on_device(args):
    return [xp.asarray(x) for x in args]
