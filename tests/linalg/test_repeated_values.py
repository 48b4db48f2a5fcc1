"""At repeated values each mode gives the right derivative or NaN, and the right one where docs/linalg.md says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray import linalg
from tests.checks import check_first_derivatives, random_like
from tests.linalg import modes
from tests.linalg.cases import matrices

WEIGHTS = np.cos(np.arange(49.0) ** 2).reshape(7, 7)


def weighed(x):
    return xp.sum(xp.real(x * (1 + 0.5j)) * WEIGHTS[: x.shape[0], : x.shape[1]])


def product(u, scales, v):
    return weighed((u * scales) @ xp.conj(v).mT)


def of_eigh(f):
    return lambda a: f(*linalg.eigh(a))


def of_svd(f, full=False):
    def function(a):
        u, s, vh = linalg.svd(a, full_matrices=full)
        return f(u, s, xp.conj(vh).mT)

    return function


ALL_FIRST = set(modes.FIRST)
EVERY = ALL_FIRST | set(modes.SECOND)
ONE_DIRECTION = {"jvp", "reverse"}
HESSIAN = ALL_FIRST | {"hvp", "dual of reverse"}

#: The function, the values of the matrix, and the modes that must be right.
HERMITIAN = {
    "spectrum": (lambda a: xp.sum(xp.exp(linalg.eigvalsh(a))), [1, 1, 1, 4], HESSIAN),
    "spectrum of eigh": (of_eigh(lambda w, v: xp.sum(w**3)), [1, 1, 2, 2], ALL_FIRST | {"hvp"}),
    "simple value": (lambda a: linalg.eigvalsh(a)[-1] ** 2, [0, 0, 0, 4], HESSIAN | {"jvp of jvp"}),
    "simple pair": (
        of_eigh(lambda w, v: product(v[:, 3:], w[3:], v[:, 3:])),
        [0, 0, 1, 4],
        ALL_FIRST | {"hvp"},
    ),
    "simple vector and spectrum": (
        of_eigh(lambda w, v: product(v[:, 3:], xp.sum(w**2), v[:, 3:])),
        [1, 1, 1, 4],
        ALL_FIRST | {"hvp"},
    ),
    "eigenspace": (
        of_eigh(lambda w, v: product(v[:, :2], 1, v[:, :2])),
        [1, 1, 3, 4],
        {"reverse", "jvp", "hvp"},
    ),
    "matrix function": (of_eigh(lambda w, v: product(v, xp.exp(w), v)), [1, 1, 1, 2], ONE_DIRECTION),
    "matrix function off the diagonal": (
        of_eigh(lambda w, v: xp.real(((v * xp.exp(w)) @ xp.conj(v).mT)[0, 1])),
        [1, 1, 1, 1],
        ONE_DIRECTION,
    ),
}

SINGULAR = {
    "nuclear norm": (lambda a: linalg.matrix_norm(a, ord="nuc"), [2, 2, 2], HESSIAN),
    "spectrum": (lambda a: xp.sum(linalg.svdvals(a) ** 4), [2, 2, 1], HESSIAN),
    "simple triple": (of_svd(lambda u, s, v: product(u[:, :1], s[:1], v[:, :1]), True), [3, 1, 1], ALL_FIRST),
    "rank one": (of_svd(lambda u, s, v: product(u[:, :1], s[:1], v[:, :1])), [3, 0, 0], ALL_FIRST),
    "polar factor": (of_svd(lambda u, s, v: product(u, 1, v)), [1, 1, 1], {"reverse", "jvp", "hvp"}),
    "matrix function": (of_svd(lambda u, s, v: product(u, xp.exp(s), v)), [2, 1, 1], ONE_DIRECTION),
    "completion": (
        of_svd(lambda u, s, v: product(u[:, 3:], 1, u[:, 3:]) + product(v[:, 3:], 1, v[:, 3:]), True),
        [3, 2, 1],
        {"reverse"},
    ),
    "pseudo-inverse": (lambda a: weighed(linalg.pinv(a)), [1, 1, 1], EVERY),
    "pseudo-inverse with a cutoff": (lambda a: weighed(linalg.pinv(a, rtol=1e-6)), [1, 1, 1], EVERY),
    "least squares": (lambda a: weighed(linalg.lstsq(a, WEIGHTS[: a.shape[0]])[0]), [1, 1, 1], EVERY),
}


def basis(rng, n, kind, exact):
    """With the identity, values repeat exactly; with another basis, only to rounding."""
    return np.eye(n, dtype=kind) if exact else np.linalg.qr(random_like(rng, np.zeros((n, n), kind)))[0]


def check(f, a, must_be_right, rng):
    directions = random_like(rng, a, 2) / 2
    first, second = modes.differences(f, a, *directions)
    for mode, got in modes.derivatives(f, a, *directions).items():
        if mode in must_be_right or not np.isnan(got):
            assert_allclose(got, first if mode in ALL_FIRST else second, rtol=1e-6, atol=1e-7, err_msg=mode)


each_basis = pytest.mark.parametrize("exact", [True, False], ids=["exact", "rounded"])
each_shape = pytest.mark.parametrize(
    ("shape", "kind"), [((3, 3), float), ((5, 3), float), ((3, 5), complex)], ids=str
)
each_kind = pytest.mark.parametrize("kind", [float, complex])


@each_basis
@each_kind
@pytest.mark.parametrize("name", HERMITIAN)
def test_eigh(name, kind, exact, rng):
    f, values, must_be_right = HERMITIAN[name]
    v = basis(rng, len(values), kind, exact)
    check(f, (v * values) @ v.conj().T, must_be_right, rng)


@each_basis
@each_shape
@pytest.mark.parametrize("name", SINGULAR)
def test_svd(name, shape, kind, exact, rng):
    f, values, must_be_right = SINGULAR[name]
    u, v = (basis(rng, n, kind, exact)[:, :3] for n in shape)
    check(f, (u * values) @ v.conj().T, must_be_right, rng)


@each_shape
@pytest.mark.parametrize("values", [[2, 1, 0], [2, 0, 0], [2, 1, 1]], ids=str)
def test_a_zero_gradient_does_not_hide_curvature(values, shape, kind, rng):
    """The slope of the summand is exactly zero at the last singular value, where the vectors are singular."""

    def energy(a):
        return xp.sum((linalg.svdvals(a) ** 2 - values[-1] ** 2) ** (2 if values[-1] else 1))

    a = np.eye(shape[0], 3, dtype=kind) * values @ np.eye(3, shape[1])
    directions = random_like(rng, a, 2)
    slope, curvature = modes.differences(energy, a, *directions)
    for mode in modes.FIRST.values():
        assert_allclose(mode(energy, directions[0])(xp.asarray(a)), slope, rtol=1e-7)
        got = float(mode(modes.reverse(energy, directions[0]), directions[1])(xp.asarray(a)))
        assert not np.isfinite(got) or got == pytest.approx(curvature, rel=1e-6)


def test_the_hessian_of_an_energy_at_rest(path):
    def energy(a):
        return xp.sum((linalg.eigvalsh((a + a.mT) / 2) - 1) ** 2)

    basis = np.eye(4).reshape(4, 2, 2)
    hessian = xp.grad(energy)(xp.dual(xp.eye(2), basis)).partials
    assert_allclose(hessian, basis + basis.swapaxes(1, 2), atol=1e-14)


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_third_derivatives_through_separate_directions(values, rng):
    a, (first, second) = matrices(2, 3, 3, kind=complex), rng.standard_normal((2, 2, 3, 3))
    slope = modes.reverse(lambda a: xp.sum(xp.sin(values(a))), first)
    check_first_derivatives(modes.reverse(slope, second), (a,))


def logarithm(a):
    w, v = linalg.eigh(a)
    return (v * xp.log(w)[..., None, :]) @ v.mT


def along_symmetric(weights):
    """The gradient of ``sum(weights * a)`` for the matrix that the lower triangle stands for."""
    return np.tril(weights) + np.tril(weights.T, -1)


@each_basis
@pytest.mark.parametrize("transform", [xp.grad, xp.jacfwd, lambda f: xp.jit(xp.grad(f))])
@pytest.mark.parametrize("f", [xp.log, lambda w: w - 1, lambda w: (w * w - 1) / 2])
def test_a_matrix_function_that_is_zero_at_the_repeated_value(f, transform, exact, rng):
    v = basis(rng, 4, float, exact)
    gradient = transform(of_eigh(lambda w, v: product(v, f(w), v)))
    for _ in range(2):
        assert_allclose(gradient(v @ v.T), along_symmetric(WEIGHTS[:4, :4]), atol=1e-12)


@each_basis
@each_shape
@pytest.mark.parametrize("values", [[2, 0, 0], [2, 1, 0], [0, 0, 0], [1, 1, 0]], ids=str)
def test_a_matrix_put_together_from_its_singular_values(values, shape, kind, exact, rng):
    u, v = (basis(rng, n, kind, exact)[:, :3] for n in shape)
    a = (u * values) @ v.conj().T
    assert_allclose(xp.grad(of_svd(product))(a), xp.grad(weighed)(a), atol=1e-12)


def test_limits_beside_other_transforms(path):
    one, weights = xp.eye(3), WEIGHTS[:3, :3]
    expected, kept = along_symmetric(weights), []

    def loss(a):
        kept.append(xp.sum(logarithm(a) * weights))
        return kept[-1]

    assert_allclose(xp.grad(lambda a: loss(a) + xp.checkpoint(loss)(2 * a))(one), 2 * expected)
    assert float(kept[0]) == 0
    stack = xp.stack([one, 2 * one])
    assert_allclose(xp.vmap(xp.grad(loss))(stack), [expected, expected / 2])
    assert_allclose(xp.grad(lambda a: xp.sum(xp.vmap(loss)(a)))(stack), [expected, expected / 2])
    assert_allclose(xp.jacrev(logarithm)(one), xp.jacfwd(logarithm)(one), atol=1e-15)
    pullback = xp.vjp(loss, one, partials="store")[1]
    for scale in (1.0, 2.0):
        assert_allclose(pullback(scale)[0], scale * expected)


def test_values_that_are_equal_only_beside_a_far_greater_one_are_not_taken_for_a_limit():
    assert np.isnan(xp.grad(lambda a: logarithm(a)[1, 0])(np.diag([1e-20, 1e-15, 1]))).any()


def test_one_direction_at_a_zero_of_the_function(rng):
    direction = rng.standard_normal((3, 3))
    direction += direction.T
    assert_allclose(xp.jvp(logarithm, (np.eye(3),), (direction,))[1], direction, atol=1e-14)


def test_a_vector_of_a_repeated_value_has_no_gradient():
    gradient = xp.grad(lambda a: linalg.eigh(a).eigenvectors[1, 0])(np.diag([1.0, 1, 4]))
    assert np.isnan(gradient[1, 0])


def test_each_matrix_of_a_stack_is_on_its_own(path):
    def total(a):
        w, v = linalg.eigh(a)
        return xp.sum((v * w[..., None, :] ** 2) @ v.mT)

    gradient = np.asarray(xp.grad(total)(xp.asarray(np.stack([np.eye(2), np.diag([1.0, 2])]))))
    assert_allclose(gradient[0], [[2, 0], [4, 2]])
    assert_allclose(gradient[1], [[2, 0], [6, 4]])


@pytest.mark.parametrize("kind", [float, complex])
def test_the_basis_is_adapted_on_every_path(kind, path, rng):
    def rebuilt(a):
        (w, v), (u, s, vh) = linalg.eigh(a), linalg.svd(a)
        return (v * w) @ xp.conj(v).mT + (u * s) @ vh

    direction = random_like(rng, np.zeros((2, 2), kind))
    direction += direction.conj().T
    _, tangent = xp.jvp(rebuilt, (xp.eye(2, dtype=kind),), (xp.asarray(direction),))
    assert_allclose(tangent, 2 * direction, atol=1e-14)


def test_a_defective_matrix_has_no_derivative():
    jordan = np.array([[1.0, 1], [0, 1]])
    assert np.isnan(xp.grad(lambda a: xp.real(linalg.eigvals(a)[0]))(jordan)).any()


@each_basis
def test_eig(exact, rng):
    def matrix_function(a):
        w, v = linalg.eig(a)
        return weighed((v * xp.exp(w)) @ linalg.inv(v))

    v = np.eye(3) + (0 if exact else rng.uniform(-0.3, 0.3, (3, 3)))
    a = (v * [1, 1, 3]) @ np.linalg.inv(v)
    check(lambda a: xp.real(xp.sum(xp.exp(linalg.eigvals(a)))), a, ALL_FIRST, rng)
    check(matrix_function, a, set(), rng)


@pytest.mark.parametrize("rates", [[-2.0, -2], [-2.0, -2, -1], [0.0, 0], [1.0, 1, 1]])
def test_eig_where_the_cotangents_of_the_vectors_cancel(rates):
    def leaked(a):
        w, v = np.linalg.eig(a)
        return (v @ (np.exp(w) * np.linalg.solve(v, np.eye(len(a))[1])))[0].real

    a = np.diag(rates)
    expected = np.zeros_like(a)
    expected[0, 1] = np.exp(rates[0])
    np.testing.assert_allclose(xp.grad(leaked)(a), expected, atol=1e-12)
    for slope in (xp.jacfwd(leaked)(a), xp.jvp(xp.grad(leaked), (a,), (a,))[0]):
        assert np.isnan(slope[0, 1]) or np.isclose(slope[0, 1], expected[0, 1])


def test_eig_of_a_simple_value_and_its_vector_beside_repeated_ones():
    def dominant(a):
        w, v = np.linalg.eig(a)
        return (w[2] * v[0, 2] / v[2, 2]).real

    xp.check_grads(lambda c: dominant(np.diag([1.0, 1, 3]) + c * np.outer([1, 2, 1], [0, 0, 1])), (0.5,))
