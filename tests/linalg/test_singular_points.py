"""Singular and rank-deficient matrices, zeros of norms, and the entries that a function does not read."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray import linalg
from tests.checks import check_first_derivatives, check_second_derivatives, random_like
from tests.linalg import modes
from tests.linalg.cases import matrices


def leibniz(a):
    """The determinant as the polynomial that it is."""
    n = a.shape[-1]
    terms = (
        (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))
        * xp.prod(a[list(range(n)), list(order)])
        for order in itertools.permutations(range(n))
    )
    return sum(terms)


def of_rank(rng, rank, shape, kind):
    left, right = (random_like(rng, np.zeros((n, rank), kind)) for n in shape)
    return np.round(2 * left) @ np.round(2 * right).T


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("rank", range(4))
def test_det_to_the_fourth_order(rank, kind, rng):
    a = xp.asarray(of_rank(rng, rank, (3, 3), kind))
    ours, polynomial = (lambda a, f=f: xp.real((1 + 2j) * f(a)) for f in (linalg.det, leibniz))
    for mode in (modes.reverse, modes.one_direction, modes.reverse, modes.many_directions):
        direction = random_like(rng, a)
        ours, polynomial = mode(ours, direction), mode(polynomial, direction)
        assert_allclose(ours(a), polynomial(a), rtol=1e-12, atol=1e-11)


def test_det_of_a_stack_with_a_singular_member(path):
    stack = xp.asarray([[[2.0, 6], [1, 3]], [[1, 2], [3, 4]], [[0, 0], [0, 0]]])
    expected = [[[3, -1], [-6, 2]], [[4, -3], [-2, 1]], [[0, 0], [0, 0]]]
    assert_allclose(xp.grad(lambda a: xp.sum(linalg.det(a)))(stack), expected, atol=1e-14)


@pytest.mark.parametrize("diagonal", [[1e-200, 1e-200, 1], [1e200, 1e-200, 0], [1e150, 1e150, 1e150]])
def test_cofactors_survive_a_determinant_out_of_range(diagonal):
    expected = np.diag([np.prod(np.delete(diagonal, i)) for i in range(3)])
    with np.errstate(over="ignore"):
        assert_allclose(xp.grad(linalg.det)(np.diag(diagonal)), expected, rtol=1e-12)


def test_slogdet_of_a_singular_matrix_spoils_only_that_matrix(path):
    stack = xp.asarray([[[1.0, 1], [1, 1]], [[2, 0], [0, 4]]])
    both = np.asarray(xp.grad(lambda a: xp.sum(linalg.slogdet(a).logabsdet))(stack))
    assert np.isnan(both[0]).all()
    assert_allclose(both[1], [[0.5, 0], [0, 0.25]])
    assert_array_equal(xp.grad(lambda a: linalg.slogdet(a).logabsdet[1])(stack)[0], np.zeros((2, 2)))


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shape", [(4, 3), (3, 4)], ids=str)
def test_pinv_at_constant_rank(shape, kind):
    factors = [matrices(n, 2, kind=kind, seed=n) for n in shape]

    def function(left, right):
        return linalg.pinv(left @ right.mT)

    check_first_derivatives(function, factors)
    check_second_derivatives(function, factors)


@pytest.mark.parametrize(
    "a", [np.eye(4, 2), np.array([[2.0, 1], [0, 3], [0, 1], [0, 2]])], ids=["both", "first"]
)
def test_the_complement_where_qr_needs_no_reflection(a):
    def projector(a):
        rest = linalg.qr(a, mode="complete").Q[:, 2:]
        return rest @ rest.mT

    check_first_derivatives(projector, (a,))
    check_second_derivatives(projector, (a,))


def test_lstsq_leaves_no_residual_when_ill_conditioned():
    a = np.vander(np.linspace(0, 1, 40), 12)
    b = a @ np.ones(12)
    assert np.linalg.norm(a @ np.asarray(linalg.lstsq(a, b).solution) - b) < 1e-13


@pytest.mark.parametrize("dtype", [float, complex])
def test_norms_have_gradient_zero_at_zero(dtype):
    zero = np.zeros((2, 2), dtype)
    norms = [lambda x, p=p: linalg.vector_norm(x, ord=p) for p in (0, 0.5, 1, 2, 3, np.inf, -np.inf)]
    norms += [lambda x, p=p: linalg.matrix_norm(x, ord=p) for p in ("fro", "nuc", 1, 2, np.inf, -2)]
    for norm in norms:
        assert_array_equal(xp.grad(norm)(zero), zero)
        assert xp.jvp(norm, (zero,), (zero + 1,))[1] == 0


def test_a_zero_row_among_others(path):
    gradient = xp.grad(lambda x: xp.sum(linalg.vector_norm(x, axis=1)))(xp.asarray([[0.0, 0], [3, 4]]))
    assert_allclose(gradient, [[0, 0], [0.6, 0.8]])


@pytest.mark.parametrize(
    ("function", "unread"),
    [
        (linalg.cholesky, (0, 2)),
        (lambda a: linalg.cholesky(a, upper=True), (2, 0)),
        (linalg.eigvalsh, (0, 2)),
        (lambda a: linalg.eigh(a).eigenvectors, (0, 2)),
        (lambda a: np.linalg.eigvalsh(a, "U"), (2, 0)),
    ],
)
def test_the_other_triangle_is_not_read(function, unread):
    a = matrices(3, 3)
    expected = xp.value_and_grad(lambda a: xp.sum(function(a) ** 3))(a)
    a[unread] = np.nan
    value, gradient = xp.value_and_grad(lambda a: xp.sum(function(a) ** 3))(a)
    assert value == expected[0]
    assert_array_equal(gradient, expected[1])
    assert gradient[unread] == 0 != gradient[unread[::-1]]
