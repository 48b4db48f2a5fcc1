"""Cases for the functions of `dualarray.linalg` and for its primitives, at points where they are smooth."""

import numpy as np

import dualarray as xp
from dualarray.linalg.primitives import determinants, gaps
from dualarray.linalg.primitives.separately import separately
from dualarray.ops.matmul import matmul
from dualarray.ops.primitive import TABLE
from tests.extensions import joined
from tests.ops.cases import Case, between, internal, real

NO_DERIVATIVE = {"matrix_rank"}


def matrices(*shape, kind=float, seed=0):
    """Well conditioned, with singular values and eigenvalues well apart."""
    rng = np.random.default_rng(seed)
    noise = rng.uniform(-0.5, 0.5, shape) + (1j * rng.uniform(-0.5, 0.5, shape) if kind is complex else 0)
    return noise + np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))


def _complex_eig(x):
    """NumPy's `eig` gives real results where it can."""
    return joined(np.linalg.eig(x)).astype(complex)


def case(name, *args, reference=None, **options):
    def calling(module):
        return lambda *xs: joined(getattr(module, name)(*xs, **options))

    return Case(name, calling(xp.linalg), args, reference or calling(np.linalg))


def _least_squares(a, b):
    x, _, rank, s = np.linalg.lstsq(a, b)
    return joined((x, np.sum(abs(a @ x - b) ** 2, axis=0), rank, s))


def _function_cases(kind):
    def of(*shape, seed=0):
        return matrices(*shape, kind=kind, seed=seed)

    stack, tall, wide, vector = of(2, 3, 3), of(4, 2), of(2, 2, 3), of(1, 3, seed=1)[0]
    for name in ("cholesky", "det", "slogdet", "inv", "eigh", "eigvalsh", "trace"):
        yield case(name, stack)
    yield case("cholesky", stack, upper=True)
    turning = stack + 3 * np.array([[0, 1, 0], [-1.5, 0, 0], [0, 0, 0]])
    yield case("eig", turning, reference=_complex_eig)
    yield case("eigvals", turning)
    yield case("solve", stack, vector)
    yield case("solve", stack[0], of(2, 3, 2, seed=1))
    yield case("solve", stack[:, None], of(3, 3, 2, seed=1))
    yield case("svd", stack)
    for x in (tall, wide):
        yield case("svd", x, full_matrices=False)
        for name in ("svdvals", "qr", "pinv"):
            yield case(name, x)
    yield case("qr", tall, mode="complete")
    yield case("pinv", stack, rtol=0.55)
    yield case("lstsq", tall, of(4, 3, seed=1), reference=_least_squares)
    yield case("lstsq", wide[0], vector[:2], reference=_least_squares)
    for n in (-2, 0, 5):
        yield Case(
            "matrix_power",
            lambda x, n=n: xp.linalg.matrix_power(x, n),
            (stack / 4,),
            lambda x, n=n: np.linalg.matrix_power(x, n),
        )
    for order in ("fro", "nuc", 1, 2, np.inf, -1, -2, -np.inf):
        yield case("matrix_norm", wide, ord=order)
    for order in (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf):
        yield case("vector_norm", wide, ord=order, axis=(0, 2), keepdims=True)
    for offset in (1, -1):
        yield case("diagonal", wide, offset=offset)
    yield case("cross", wide, vector)
    yield case("outer", vector, tall[0])
    yield case("matmul", wide, vector)
    yield case("vecdot", wide, vector)
    yield case("tensordot", wide, stack[0], axes=1)
    yield case("matrix_transpose", wide)


CASES = [*_function_cases(float), *_function_cases(complex), case("svd", matrices(3, 2))]


def _cofactors(a):
    return np.linalg.det(a) * np.linalg.inv(a).T


def _values_of_marked(x):
    """The entry that takes the mark is not part of the data."""
    padded = xp.concat([x, xp.zeros_like(x)], axis=1)
    return internal(lambda value: TABLE["use_flag"].bind((value,), 3))(padded)[:, 0]


_SMALL = np.array([[2.0, 0.7], [0.9, 4.5]])

PRIMITIVE_CASES = [
    *(case(name, _SMALL) for name in ("cholesky", "det", "slogdet", "inv", "eigh", "qr", "svd", "pinv")),
    case("eig", _SMALL, reference=_complex_eig),
    case("solve", _SMALL, real(2, 2)),
    Case("cofactors", internal(determinants.cofactors), (_SMALL,), _cofactors),
    Case("quotient", internal(gaps.quotient), (real(2, 2), between(1, 2, 2, 2)), np.divide),
    Case("separately", internal(lambda *xs: separately(matmul, *xs)), (_SMALL, real(2, 2, 1)), np.matmul),
    Case("use_flag", _values_of_marked, (_SMALL,), lambda x: x[:, 0]),
]
