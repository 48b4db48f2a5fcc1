"""Every function and class of each family of ``numpy.polynomial``, against NumPy and finite differences."""

import numpy
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
import dualarray.numpy as dnp
from dualarray.interop.numpy.namespace.polynomial import FAMILIES
from tests.checks import check_first_derivatives
from tests.ops.cases import between

X, C = between(-0.9, 0.9, 6), between(0.5, 2, 4, 2, 2, seed=1)

#: By the end of a function's name: its arguments, from points and coefficients.
ARGUMENTS = {
    "val": [
        lambda x, c: (x.reshape(2, 3), c),
        lambda x, c: (x[0], [c[0, 0, 0], 2]),
        lambda x, c: (x[:2], c[:1], False),
    ],
    "val2d": [lambda x, c: (x, x[::-1], c[..., 0])],
    "val3d": [lambda x, c: (x[:2], x[2:4], [x[5], 0.5], c)],
    "valnd": [lambda x, c: ((x, x**2), c)],
    "companion": [lambda x, c: (x,), lambda x, c: (x[:2],)],
    "trim": [lambda x, c: (x * [1, 1, 1, 0, 1e-3, 0], 0.01)],
    "weight": [lambda x, c: (x,)],
    "interpolate": [lambda x, c: (lambda t: numpy.exp(t * x[0]), 3)],
    "grid2d": [lambda x, c: (x, x[:2], c)],
    "grid3d": [lambda x, c: (x[:2], x[2], x[3:], c)],
    "vander": [lambda x, c: (x.reshape(3, 2), 4), lambda x, c: (x[0], 0)],
    "vander2d": [lambda x, c: (x, x**2, [1, 2])],
    "vander3d": [lambda x, c: (x[:2], x[2:4], x[4:], [2, 0, 1])],
    "der": [lambda x, c: (c, 2, x[0]), lambda x, c: (c, 1, 1, -1), lambda x, c: (x, 7)],
    "int": [lambda x, c: (c, 2, [x[0]], x[1], x[2]), lambda x, c: (c, 1, 3, 0, 1, 1)],
    "add": [lambda x, c: (x, c[:, 0, 0])],
    "sub": [lambda x, c: ([1, x[0]], x)],
    "mul": [lambda x, c: (x, c[:, 0, 0])],
    "mulx": [lambda x, c: (x,)],
    "div": [lambda x, c: (x, c[:3, 0, 0]), lambda x, c: (x[:2], x), lambda x, c: (x, x[:1])],
    "pow": [lambda x, c: (x[:3], 3)],
    "line": [lambda x, c: (x[0], x[1])],
    "fromroots": [lambda x, c: (x[:3],)],
    "roots": [lambda x, c: (c[:, 0, 0],)],
    "fit": [
        lambda x, c: (x, c.reshape(-1, 2)[:6], 2),
        lambda x, c: (x, x**3, [0, 2], None, False, c.ravel()[:6]),
    ],
    "valfromroots": [lambda x, c: (x, c[0])],
    "2poly": [lambda x, c: (x,)],
    "poly2": [lambda x, c: (x,)],
}
#: These take only a count.
WITHOUT_DERIVATIVE = ("gauss", "pts1", "pts2")


def suffix_of(name, family):
    return "poly2" if name == f"poly2{family.prefix}" else name.removeprefix(family.prefix)


FUNCTIONS = [
    (family.module.__name__.rpartition(".")[2], name, suffix_of(name, family))
    for family in FAMILIES.values()
    for name in family.module.__all__
    if name[0].islower() and callable(getattr(family.module, name))
]


def joined(result):
    return numpy.concatenate(result) if isinstance(result, tuple) else result


def agree(case):
    expected = case(numpy, X, C)
    for x, c in ((xp.asarray(X), xp.asarray(C)), (xp.dual(X, X[None]), xp.dual(C, C[None]))):
        got = xp.asarray(case(dnp, x, c)).primal
        assert (got.shape, got.dtype) == (numpy.shape(expected), expected.dtype)
        assert_allclose(got, expected, rtol=1e-11, atol=1e-12)
    with xp.config(adopt=False):
        check_first_derivatives(lambda *xs: case(dnp, *xs), (X, C), lambda *xs: case(numpy, *xs))


@pytest.mark.parametrize(
    ("module", "name", "suffix"), [f for f in FUNCTIONS if f[2] not in WITHOUT_DERIVATIVE]
)
def test_function(module, name, suffix):
    for arguments in ARGUMENTS[suffix]:
        agree(lambda np, x, c: joined(getattr(getattr(np.polynomial, module), name)(*arguments(x, c))))  # noqa: B023


USES = [
    lambda kind, x, c: kind([c[0], 2, c[1]], [x[0] - 2, 2])(x),
    lambda kind, x, c: (
        kind([1, 2, 3]).deriv()([x[0], 1]) + kind(c, [0, 3]).integ(1, [x[0]], x[1]).deriv(1)(2)
    ),
    lambda kind, x, c: (x[0] * kind(c) ** 2 / x[1] - kind(x) // kind(c) + 1).coef,
    lambda kind, x, c: kind(c[:3])(kind(x[:2])).coef,
    lambda kind, x, c: kind.fit(x, x**4, 3).convert().coef,
    lambda kind, x, c: kind.fromroots(x[:3], [-2, 3]).coef[:3] + kind(c, [0, 3]).roots(),
]


@pytest.mark.parametrize("name", [kind.__name__ for kind in FAMILIES])
@pytest.mark.parametrize("use", USES)
def test_class(name, use):
    agree(lambda np, x, c: use(getattr(np.polynomial, name), x, c[:, 0, 0]))


@pytest.mark.parametrize("use", USES)
def test_a_script_that_imports_numpy_itself_gets_the_same(use):
    def script(x):
        assert isinstance(numpy.polynomial.Legendre(x), numpy.polynomial.Legendre)
        return abs(use(numpy.polynomial.Legendre, x, x[:4] + 2)).sum()

    assert_allclose(
        xp.grad(script)(X), xp.grad(lambda x: abs(use(dnp.polynomial.Legendre, x, x[:4] + 2)).sum())(X)
    )


def test_a_series_is_one_kernel(fused):
    assert len(xp.explain(dnp.polynomial.chebyshev.chebval, xp.asarray(X), [1, 2, 3, 4]).kernels) == 1


def test_a_trailing_zero_keeps_its_derivative():
    gradient = xp.grad(lambda c: (dnp.polynomial.Polynomial(c) * [0, 1] + 1)(2.0))(numpy.zeros(3))
    assert_allclose(gradient, [2, 4, 8])


def test_quadrature_rules_are_dualarrays():
    nodes, weights = dnp.polynomial.legendre.leggauss(3)
    assert isinstance(nodes, xp.DualArray) and abs(weights @ nodes**4 - 0.4) < 1e-15
