"""Each special function against SciPy and finite differences, and its slopes in the tails against mpmath."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE, check_second_derivatives
from tests.numpy.scipy.calls import check_call, check_value, flat, sp
from tests.numpy.scipy.registered import implementations
from tests.ops.cases import between, complex_, real

S = sp.special
REAL, POSITIVE, UNIT, OTHER = real(5), between(0.4, 5, 5), between(0.1, 0.9, 5), between(0.6, 4, 5, seed=1)
DEGREES = np.arange(5)


def each(names, *args, before=()):
    return [
        pytest.param(lambda *xs, name=name: getattr(S, name)(*before, *xs), args, id=name)
        for name in names.split()
        if hasattr(S, name)
    ]


def one(name, function, *args):
    return pytest.param(function, args, id=name)


CALLS = [
    *each(
        "erf erfc erfcx erfi dawsn wofz ndtr log_ndtr fresnel expit log_expit softplus rgamma exprel", REAL
    ),
    *each("j0 j1 i0 i1 i0e i1e airy expm1 exp2 exp10 cosm1 cbrt logsumexp softmax log_softmax", REAL),
    *each("erfcx gamma gammaln loggamma psi rgamma entr factorial log1p lambertw exp1 expi sici", POSITIVE),
    *each("y0 y1 k0 k1 k0e k1e", POSITIVE),
    *each("gamma gammaln psi", np.array([-2.5, -1.4, -0.6])),
    *each("erfinv erfcinv ndtri logit ellipk ellipe", UNIT),
    *each("ndtri_exp ellipk ellipe", -POSITIVE),
    *each("erf erfcx wofz lambertw exp1 dawsn logsumexp", complex_(3) + 0.5j),
    *each("beta betaln poch xlogy xlog1py rel_entr kl_div huber pseudo_huber", POSITIVE, OTHER),
    *each("binom comb perm", POSITIVE + 4, OTHER),
    *each("boxcox boxcox1p", POSITIVE, REAL),
    *each("voigt_profile", REAL, POSITIVE, OTHER),
    *each(
        "jv yv iv kv jve yve ive kve hankel1 hankel2 jvp yvp ivp kvp h1vp h2vp hyp0f1",
        POSITIVE + 1,
        before=[1.3],
    ),
    *each("jv iv kv kve hankel1", complex_(3) + 1, before=[0.7]),
    *each("yn kn expn polygamma spherical_yn spherical_kn", POSITIVE + 2, before=[DEGREES]),
    *each("spherical_jn spherical_in", POSITIVE, before=[DEGREES]),
    *each("polygamma zeta", POSITIVE, before=[2]),
    *each("hyp1f1", REAL, before=[0.5, 1.7]),
    *each("hyp2f1", UNIT, before=[0.5, 1.2, 2.1]),
    *each(
        "eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre",
        REAL,
        before=[DEGREES],
    ),
    *each("eval_genlaguerre eval_gegenbauer", REAL, before=[DEGREES, 0.7]),
    *each("eval_jacobi", REAL, before=[DEGREES, 0.7, 1.5]),
    *each("gammainc gammaincc chdtr chdtrc stdtr", POSITIVE, before=[2.5]),
    *each("gammaincinv gammainccinv stdtrit", UNIT, before=[2.5]),
    *each("betainc betaincc betaincinv betainccinv", UNIT, before=[2.5, 1.5]),
    one("multigammaln", lambda a: S.multigammaln(a, 3), POSITIVE + 1),
    one("lambertw", lambda z: S.lambertw(z, -1), -UNIT / 4),
    one("spherical_jn", lambda z: S.spherical_jn([0, 1, 2, 3, 4], z, derivative=True), POSITIVE),
    one("comb", lambda n: S.comb(n, 3, repetition=True), POSITIVE + 1),
    one("logsumexp", lambda a, b: S.logsumexp(a, 1, b, True, True), real(2, 3), real(3, seed=1)),
    one("logsumexp", lambda a: S.logsumexp([a[0], 1.0, a[2]]), REAL),
    one("logsumexp", lambda a: S.logsumexp(a, axis=(0, 2)), real(2, 3, 2)),
    one("softmax", lambda a: S.softmax(a, axis=0), real(2, 3)),
    one("erf", lambda a: S.erf([a[0], a[1]]), REAL),
    one("ellipkinc", lambda phi: S.ellipkinc(phi, 0.6), 3 * REAL),
    one("ellipeinc", lambda phi: S.ellipeinc(phi, 0.6), 3 * REAL),
]

#: Their derivatives in a parameter cannot be differentiated in a parameter again.
ONCE = [
    *each("gammainc gammaincc chdtr", POSITIVE, OTHER),
    *each("stdtr", POSITIVE, REAL),
    *each("gammaincinv gammainccinv stdtrit", POSITIVE + 1, UNIT),
    *each("betainc betaincc betaincinv betainccinv", POSITIVE, OTHER, UNIT),
    *each("ellipkinc ellipeinc", 3 * REAL, UNIT - 0.3),
]

#: The harmonics are in test_geometry, and the steps in `test_steps_are_constant`.
ELSEWHERE = {"gammasgn", "lpmv", "round", "sph_harm", "sph_harm_y", "sph_legendre_p"}


@pytest.mark.parametrize("name", ["gammasgn", "round"])
def test_steps_are_constant(name):
    x = np.array([-3.5, -2.5, -0.7, 0.2, 4.0])
    value, slope = xp.jvp(getattr(S, name), (x,), (np.ones(5),))
    assert value.tolist() == getattr(S, name)(x).tolist() and not slope.any()


def test_every_function_has_a_case():
    assert {getattr(S, case.id) for case in CALLS} == {
        getattr(S, name) for name in implementations("special").keys() - ELSEWHERE
    }


@pytest.mark.parametrize(("function", "args"), CALLS)
def test_call(function, args):
    check_call(function, args)
    check_second_derivatives(flat(function), args)


@pytest.mark.parametrize(("function", "args"), ONCE)
def test_derivatives_in_a_parameter(function, args):
    check_call(function, args)
    by_first = lambda x: xp.grad(lambda a: function(a, *args[1:-1], x).sum())(xp.asarray(args[0]))
    by_last = lambda m: xp.grad(lambda phi: function(phi, m).sum())(xp.asarray(args[0]))
    check_call(by_last if args[0].min() < 0 else by_first, args[-1:])
    with pytest.raises(xp.DerivativeError, match="once differentiated"):
        xp.hessian(lambda *xs: function(*xs).sum(), argnums=tuple(range(len(args))))(*args)


@pytest.mark.parametrize("name", ["gamma", "loggamma", "rgamma"])
def test_gamma_functions_of_complex_numbers(name):
    check_call(getattr(S, name), (complex_(3) + 0.5j,))


EDGES = np.array([-np.inf, -800, -1, -0.0, 0, 1e-300, 0.5, 0.5 + 1e-12, 1, 2, 800, np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_that_fuse_at_the_edges(dtype, path):
    names = (
        "erf",
        "erfc",
        "ndtr",
        "expit",
        "log_expit",
        "logit",
        "entr",
        "gammaln",
        "psi",
        "erfcx",
        "log_ndtr",
    )
    x = EDGES.astype(dtype)
    check_value(lambda x: np.stack([getattr(S, name)(x) for name in names]), (x,), 8 * np.finfo(dtype).eps)
    check_value(
        lambda x: np.stack([S.xlogy(x[:, None], x), S.xlog1py(x[:, None], x)]), (x,), 8 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("gammaln", lambda x: mpmath.loggamma(x).real),
        ("psi", mpmath.digamma),
        ("erfcx", lambda x: mpmath.exp(x * x) * mpmath.erfc(x)),
        ("log_ndtr", lambda x: mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))),
    ],
)
def test_the_kernels_of_our_own_keep_their_digits(name, exact, dtype, fused):
    """Near the zeros of psi, and those of gammaln below zero, the error is absolute."""
    x = np.r_[
        between(-9, 11, 150), np.geomspace(1e-30, 1e8, 40), 0.5, 1, 1.5, 2, 2.5, 2 + 1e-6, 9.5, -1e-20
    ].astype(dtype)
    with mpmath.workdps(40):
        expected = np.array([float(exact(mpmath.mpf(float(each)))) for each in x])
    sizes = abs(expected) + {"psi": 1 + 2 * (x < 0), "gammaln": 2 * (x < 0)}.get(name, np.finfo(dtype).tiny)
    sizes *= 1 + (name == "log_ndtr") * (x > 0) * np.minimum(x, 40) ** 2 / 4  # as rounding x moves it
    assert (
        abs(np.asarray(getattr(S, name)(xp.asarray(x))) - expected) <= 6 * np.finfo(dtype).eps * sizes
    ).all()


@pytest.mark.parametrize("name", ["rel_entr", "kl_div", "huber", "boxcox", "comb", "perm"])
def test_compositions_at_the_edges(name):
    x = np.array([-1, 0, 1e-9, 0.5, 1, 3, np.nan])
    check_value(getattr(S, name), (x[:, None], x))


def test_logsumexp_at_the_edges():
    a = np.array([[-np.inf, -np.inf], [-np.inf, 1], [1000, 1000], [np.inf, 0]])
    check_value(lambda a: S.logsumexp(a, axis=1), (a,))
    assert_allclose(xp.grad(lambda a: S.logsumexp(a, axis=1).sum())(a[1:3]), [[0, 1], [0.5, 0.5]])
    assert_allclose(xp.grad(lambda a: S.logsumexp(a, b=[0, 2]))(np.array([1e4, 0])), [0, 1])
    assert_allclose(xp.grad(lambda b: S.logsumexp([1.0, 0], b=b))(np.array([0.0, 1])), [np.e, 1])


TAILS = [
    (S.erfcx, lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [-3, 1.9, 2.1, 30, 1e6]),
    (S.log_ndtr, lambda x: mpmath.log(mpmath.ncdf(x)), [-1e4, -40, -3, 0, 9]),
    (S.expit, lambda x: 1 / (1 + mpmath.exp(-x)), [-60, 0.5, 60]),
    (S.log_expit, lambda x: -mpmath.log1p(mpmath.exp(-x)), [-60, 0, 60]),
    (S.gammaln, mpmath.loggamma, [1e-8, 1, 1e9]),
    (S.rgamma, mpmath.rgamma, [-3, 0, 0.5]),
    (S.exprel, lambda x: mpmath.hyp1f1(1, 2, x), [-50, 0, 1e-9, 50]),
    (S.ellipk, mpmath.ellipk, [-50, 0, 1e-9, 0.999]),
    (S.ellipe, mpmath.ellipe, [-50, 0, 1e-9, 0.999]),
    (S.j1, mpmath.j1, [0, 1e-9, 40]),
    (S.i1, lambda x: mpmath.besseli(1, x), [0, 1e-9, 40]),
    (lambda x: S.lambertw(x).real, mpmath.lambertw, [0, 1e-9, 1e9]),
    (
        lambda x: S.boxcox(3.0, x),
        lambda x: mpmath.log(3) * mpmath.hyp1f1(1, 2, x * mpmath.log(3)),
        [0, 1e-9, 2],
    ),
    (lambda x: S.gammainc(2.0, x), lambda x: 1 - (1 + x) * mpmath.exp(-x), [0, 1e-9, 90]),
    (lambda x: S.betainc(2.0, 2.0, x), lambda x: x * x * (3 - 2 * x), [0, 0.2, 1]),
    (lambda x: S.xlogy(x, 3.0), lambda x: x * mpmath.log(3), [0, 1]),
]


@pytest.mark.parametrize(("function", "exact", "points"), TAILS)
def test_slopes_keep_their_digits(function, exact, points):
    with mpmath.workdps(120):
        for order, derivative in enumerate((xp.grad(function), xp.grad(xp.grad(function))), 1):
            expected = [
                float(mpmath.diff(exact, mpmath.mpf(x), order, h=mpmath.mpf(10) ** -30)) for x in points
            ]
            assert_allclose([derivative(float(x)) for x in points], expected, rtol=2e-12, atol=1e-50)


def test_slopes_in_shape_parameters_keep_their_digits():
    def check(function, exact, at):
        expected = float(mpmath.diff(exact, mpmath.mpf(at), h=mpmath.mpf(10) ** -20))
        assert_allclose(xp.grad(function)(at), expected, rtol=1e-10)

    with mpmath.workdps(150):
        for a, x in ((1e-3, 1e-8), (1.0, 5.0), (3.0, 200.0), (50.0, 2.0), (900.0, 901.5), (900.0, 899.0)):
            check(
                lambda a, x=x: S.gammainc(a, x), lambda a, x=x: mpmath.gammainc(a, 0, x, regularized=True), a
            )
        for a, b, x in ((0.01, 2.0, 1e-9), (3.0, 1.0, 0.999), (1.0, 80.0, 0.6), (200.0, 300.0, 0.4)):
            exact = lambda a, b, x=x: mpmath.betainc(a, b, 0, x, regularized=True)
            check(lambda a, b=b, x=x: S.betainc(a, b, x), lambda a, b=b, exact=exact: exact(a, b), a)
            check(lambda b, a=a, x=x: S.betainc(a, b, x), lambda b, a=a, exact=exact: exact(a, b), b)
        for df, t in ((3.0, -1e-9), (3.0, -1e4), (500.0, -2.0)):
            exact = lambda n, t=t: (
                mpmath.betainc(n / 2, 0.5, 0, n / (n + mpmath.mpf(t) ** 2), regularized=True) / 2
            )
            check(lambda df, t=t: S.stdtr(df, t), exact, df)


@pytest.mark.parametrize("mode", [xp.grad, xp.jacfwd])
def test_an_argument_without_a_derivative_is_refused(mode):
    with pytest.raises(
        xp.DerivativeError, match=r"scipy.special.kv .* argument v.*test_special.py:\d+.*custom_vjp"
    ):
        mode(lambda v: S.kv(v, 2.0))(1.5)
    with pytest.raises(xp.DerivativeError, match=r"ive .* complex"):
        mode(lambda x: S.ive(1, x * 1j).imag)(1.5)


def test_a_logistic_loss_is_one_kernel():
    loss = lambda x: (S.xlogy(S.ndtr(x), S.expit(x)) + S.log_expit(x)).sum()
    assert len(xp.explain(xp.value_and_grad(loss), np.linspace(-3, 3, LARGE)).kernels) == 1


def test_integers_and_single_precision_follow_scipy():
    for x in (np.arange(1, 4), np.float32([1, 2, 3])):
        check_value(
            lambda x: (S.gammaln(x), S.jv(1, x), S.xlogy(2, x), S.eval_legendre(2, x), S.logsumexp(x)),
            (x,),
            1e-6,
        )
    assert xp.grad(lambda x: S.gammaln(x).sum())(np.float32([2, 3])).dtype == np.float32
