"""For each function of the main namespace, a case that has a derivative or the reason that there is none."""

import array_api_compat.numpy as reference
import numpy as np

import dualarray as xp
from tests.ops.cases import MASK, ROWS, Case, between, complex_, real


def case(name, *args, call=lambda f, *xs: f(*xs), **options):
    """``call(function, *args)``, with this library's function and, for reference, with NumPy's."""

    def through(module):
        return lambda *xs: call(lambda *operands: getattr(module, name)(*operands, **options), *xs)

    return Case(name, through(xp), args, through(reference))


def followed_by(*others):
    return lambda f, *xs: f(*xs, *others)


def _elementwise():
    for name in (
        "abs asinh atan conj cos cosh exp expm1 negative positive real reciprocal sin sinh "
        "square tanh".split()
    ):
        yield case(name, real(2, 3))
        yield case(name, complex_(3))
    domains = {"acos asin atanh tan": (-0.8, 0.8), "log log10 log1p log2 sqrt": (0.3, 3), "acosh": (1.2, 3)}
    for names, ends in domains.items():
        for name in names.split():
            yield case(name, between(*ends, 2, 3))
            yield case(name, complex_(3))
    for name in ("imag", "sign"):
        yield case(name, complex_(3))
    for name in (
        "add atan2 copysign divide hypot logaddexp maximum minimum multiply nextafter remainder "
        "subtract".split()
    ):
        yield case(name, real(2, 3), real(3, seed=1))
    yield case("pow", between(0.3, 2, 2, 3), real(3, seed=1))
    yield case("clip", real(3, 4), between(-1.2, -0.3, 4, seed=1), between(0.4, 1.1, 3, 1, seed=2))


def _flat(arrays):
    return arrays[0].__array_namespace__().concat(list(arrays), axis=None)


def _joined(f, *xs):
    return _flat(f(*xs))


def _listed(f, *xs):
    return f(list(xs))


def _values(f, x):
    return f(x).values


def _tied(f, x):
    """Equal elements that stay equal as `x` moves."""
    values = f(_flat([x, x[::2]]))
    return values.__array_namespace__().sort(values)  # the order is left to the library


_VECTOR, _MATRIX, _CUBE = real(4, seed=1), real(3, 4), real(2, 3, 4)

CASES = [
    *_elementwise(),
    # Creation and conversion
    case("asarray", _VECTOR, call=lambda f, x: f([[x[0], 1.0], [x[2] * x[1], x[3]]])),
    case("astype", _MATRIX, call=followed_by(np.complex128)),
    case("from_dlpack", _MATRIX),
    case("full", real(), call=lambda f, x: f((2, 3), x)),
    case("full_like", _MATRIX, real(seed=1)),
    case("linspace", real(), real(seed=1), call=followed_by(5)),
    case("linspace", complex_(), complex_(seed=1), call=followed_by(4), endpoint=False),
    case("meshgrid", real(3), _VECTOR, call=_joined),
    case("tril", _CUBE, k=1),
    case("triu", _CUBE, k=-1),
    # Indexing and searching
    case("take", _MATRIX, call=followed_by(ROWS), axis=1),
    case("take_along_axis", _MATRIX, call=followed_by(ROWS[None]), axis=0),
    case("where", real(3), real(2, 1, seed=1), call=lambda f, x, y: f(MASK, x, y)),
    # Products
    case("matmul", _CUBE, _VECTOR),
    case("matrix_transpose", _CUBE),
    case("tensordot", _CUBE, real(4, 5, 3, seed=1), axes=((1, 2), (2, 0))),
    case("vecdot", complex_(2, 3), complex_(3, seed=1)),
    # Manipulation
    case("broadcast_arrays", real(3, 1), _VECTOR, call=_joined),
    case("broadcast_to", real(3, 1), call=followed_by((2, 3, 4))),
    case("concat", _MATRIX, real(3, 2, seed=1), call=_listed, axis=1),
    case("expand_dims", _MATRIX, axis=(0, -1)),
    case("flip", _CUBE, axis=(0, 2)),
    case("moveaxis", _CUBE, call=followed_by(0, -1)),
    case("permute_dims", _CUBE, call=followed_by((2, 0, 1))),
    case("repeat", _CUBE, call=followed_by(2), axis=1),
    case("repeat", _CUBE, call=followed_by(np.array([0, 3, 0, 1])), axis=2),
    case("reshape", _CUBE, call=followed_by((4, -1))),
    case("roll", _CUBE, call=followed_by(5)),
    case("squeeze", real(3, 1), axis=1),
    case("stack", _VECTOR, real(4), call=_listed, axis=1),
    case("tile", real(2, 3), call=followed_by((2, 3, 2))),
    case("unstack", _CUBE, call=_joined, axis=1),
    # Sorting and sets
    case("sort", _CUBE, axis=1),
    case("sort", _CUBE, descending=True),
    *(case(name, _MATRIX, call=_values) for name in ("unique_all", "unique_counts", "unique_inverse")),
    case("unique_values", _MATRIX, call=_tied),
    # Statistics
    *(case(name, _CUBE, axis=(0, 2)) for name in ("max", "mean", "min", "std", "sum")),
    case("prod", _MATRIX, axis=0, keepdims=True),
    case("var", complex_(3, 4), axis=1, correction=1),
    case("cumulative_sum", _CUBE, axis=1, include_initial=True),
    case("cumulative_prod", _CUBE, axis=-1, include_initial=True),
    case("diff", _MATRIX, n=2),
]

_INTEGERS = np.arange(6).reshape(2, 3)

#: Functions that are constant between jumps, or have only integer operands. The tests check that they are.
CONSTANT = [
    *(
        case(name, _MATRIX)
        for name in (
            "all any argmax argmin argsort ceil count_nonzero floor isfinite isinf isnan "
            "logical_not ones_like round signbit trunc zeros_like".split()
        )
    ),
    *(
        case(name, _MATRIX, _VECTOR)
        for name in (
            "equal floor_divide greater greater_equal isin less less_equal logical_and logical_or "
            "logical_xor not_equal".split()
        )
    ),
    *(
        case(f"bitwise_{name}", _INTEGERS, _INTEGERS[0])
        for name in ("and", "or", "xor", "left_shift", "right_shift")
    ),
    case("bitwise_invert", _INTEGERS),
    case("empty_like", _MATRIX)._replace(reference=np.zeros_like),
    case("nonzero", _MATRIX, call=_joined),
    case("searchsorted", np.sort(_VECTOR), _MATRIX),
]

#: Functions that never see the elements of an array.
NO_OPERAND = {
    *["arange", "empty", "eye", "ones", "zeros"],
    *["__array_namespace_info__", "broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type"],
}
