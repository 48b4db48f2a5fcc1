"""The distributions against SciPy, inside and outside their supports, and against finite differences."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.interop.lookup import replacement_for
from tests.checks import LARGE, check_second_derivatives
from tests.numpy.scipy.calls import check_call, check_value, sp
from tests.numpy.scipy.registered import implementations
from tests.ops.cases import between, real

T = sp.stats

SHAPES = {
    **dict.fromkeys(("norm", "halfnorm", "uniform", "laplace", "logistic", "cauchy", "halfcauchy"), ()),
    **dict.fromkeys(("expon", "rayleigh", "gumbel_l", "gumbel_r"), ()),
    **dict.fromkeys(("lognorm", "skewnorm", "gamma", "invgamma", "vonmises", "invgauss"), (1.7,)),
    **dict.fromkeys(("t", "chi2", "weibull_min", "pareto", "lomax", "gompertz", "fisk"), (2.6,)),
    **dict.fromkeys(("genpareto", "genextreme"), (0.2,)),
    **dict.fromkeys(("beta", "f"), (2.5, 3.2)),
    "truncnorm": (0.1, 1.4),
}
#: The count, if any, and then the parameters that are continuous.
COUNTS = {
    "poisson": ((), (2.3,)),
    "bernoulli": ((), (0.3,)),
    "geom": ((), (0.3,)),
    "binom": ((5,), (0.3,)),
    "nbinom": ((), (2.5, 0.4)),
    "betabinom": ((5,), (1.5, 2.5)),
}


def methods(name, *wanted):
    covered = implementations("stats")[name].methods
    return [getattr(getattr(T, name), method) for method in wanted if method in covered]


def test_every_distribution_has_a_case():
    assert {*SHAPES, *COUNTS, *CALLS} == set(implementations("stats"))


@pytest.mark.parametrize("name", SHAPES)
def test_continuous(name):
    x = np.array([0.8, 1.1, 1.5]) + 2 * (name == "pareto")
    parameters = [np.array(value) for value in (*SHAPES[name], 0.2, 1.6)]

    def densities(*args):
        return np.stack([method(*args) for method in methods(name, "pdf", "logpdf")])

    def others(x, *args):
        tails = [method(x, *args) for method in methods(name, "cdf", "sf", "logcdf", "logsf")]
        quantiles = [method(x / 4, *args) for method in methods(name, "ppf", "isf")]
        numbers = [method(*args)[None] for method in methods(name, "mean", "var", "std", "entropy", "median")]
        return np.concatenate([x, *tails, *quantiles, *numbers])

    check_call(densities, (x, *parameters))
    check_second_derivatives(densities, (x, *parameters))
    check_call(others, (x, *parameters))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_edges_and_bad_parameters(name):
    x, scale = np.array([-30, -2, 0, 0.5, 1, 2, 25, np.nan]), np.array([[1.0], [-1]])
    for method in methods(name, "pdf", "logpdf", "cdf", "sf"):
        assert_allclose(
            method(xp.asarray(x), *SHAPES[name], scale=scale),
            method(x, *SHAPES[name], scale=scale),
            1e-9,
            1e-15,
        )
    for method in methods(name, "cdf", "sf", "logcdf", "logsf"):
        check_value(lambda x, method=method: method(x, *SHAPES[name]), (np.array([-np.inf, np.inf]),))
    for method in methods(name, "ppf", "isf"):
        check_value(
            lambda q, method=method: method(q, *SHAPES[name]), (np.array([-0.1, 0, 1e-3, 0.5, 1, 1.1]),), 1e-9
        )


@pytest.mark.parametrize("name", COUNTS)
def test_discrete(name):
    count, parameters = COUNTS[name]
    k = np.array([-1, 0, 0.5, 1, 2, 5, 7])
    for method in methods(name, "pmf", "logpmf", "cdf", "sf", "logcdf", "logsf"):
        check_value(lambda *args, method=method: method(k + 1, *count, *args, loc=1), np.array(parameters))

    def everything(*args):
        values = [method(k, *count, *args) for method in methods(name, "pmf", "cdf", "sf")]
        values += [method(0.4, *count, *args)[None] for method in methods(name, "ppf")]
        values += [method(*count, *args)[None] for method in methods(name, "mean", "var", "entropy")]
        return np.concatenate([*values, getattr(T, name).logpmf([1, 1], *count, *args)])

    check_call(everything, [np.array(value) for value in parameters])


def test_masses_keep_their_slopes_at_the_ends():
    assert_allclose(xp.jacrev(lambda mu: T.poisson.pmf([0, 1, 2], mu))(0.0), [-1, 1, 0])
    for p, slopes in ((0.0, [-3, 3, 0, 0]), (1.0, [0, 0, -3, 3])):
        assert_allclose(xp.jacrev(lambda p: T.binom.pmf([0, 1, 2, 3], 3, p))(p), slopes)


def test_shapes_that_pass_through_zero_and_ends_that_are_infinite():
    x, zero = np.array([0.3, 1.0, 2.0]), np.array(0.0)
    for family in (T.genextreme, T.genpareto):
        check_call(lambda c, f=family: (f.logpdf(x, c), f.cdf(x, c), f.ppf(x / 3, c)), (zero,))
    truncated = lambda mu, s: T.truncnorm.logpdf(x, -mu / s, (np.inf - mu) / s, mu, s)
    check_call(truncated, (np.array(-0.5), np.array(1.2)))
    check_call(lambda a: T.truncnorm.logpdf(40 + x, a, 50), (np.array(40.0),))


COV, POINTS, SHARES = np.array([[2.0, 0.3], [0.4, 1.0]]), real(3, 2), np.array([0.2, 0.3, 0.5])
SAMPLES = between(1, 2, 6, 2) ** 2

CALLS = {
    "multivariate_normal": [
        (lambda *args: T.multivariate_normal.logpdf(*args), POINTS, POINTS[0] / 2, COV),
        (lambda x, v: T.multivariate_normal.pdf(x, cov=v, mean=[0, 1]), POINTS[0], np.diag(COV)),
        (lambda x, v: T.multivariate_normal.pdf(x, 1.0, v), POINTS[:, 0], np.array(2.0)),
        (lambda x, c: T.multivariate_normal(cov=c, allow_singular=True).logpdf(x), real(2, 1, 2), COV),
        (lambda x: replacement_for(scipy.stats.multivariate_normal([1, 0], COV @ COV.T)).logpdf(x), POINTS),
    ],
    "multivariate_t": [
        (lambda x, c, df: T.multivariate_t([0, 1], c, df=df).logpdf(x), POINTS, COV, np.array(3.0))
    ],
    "dirichlet": [
        (lambda x, a: T.dirichlet.logpdf(x, a), SHARES[:2], SHARES * 9),
        (
            lambda a: (T.dirichlet(a).pdf(np.stack([SHARES, SHARES[::-1]], 1)), T.dirichlet(a).mean()),
            SHARES * 9,
        ),
    ],
    "multinomial": [(lambda p: T.multinomial.logpmf([[1, 2, 3], [0, 6, 0]], 6, p / p.sum()), SHARES)],
    "entropy": [(lambda p, q: (T.entropy(p), T.entropy(p, q, 2, axis=1)), SAMPLES, SAMPLES[::-1])],
    **{
        name: [(lambda x, name=name: getattr(T, name)(x), SAMPLES)]
        for name in ("zscore", "sem", "gmean", "hmean")
    },
    "rankdata": [(lambda x: T.rankdata(x) * x, SAMPLES[:, 0])],
    "skew": [(lambda x: (T.skew(x), T.skew(x, None, False)), SAMPLES)],
    "kurtosis": [(lambda x: (T.kurtosis(x), T.kurtosis(x, 0, False, False)), SAMPLES)],
    "pearsonr": [(lambda x, y: tuple(T.pearsonr(x, y)), *SAMPLES.T)],
    "linregress": [(lambda x, y: (*T.linregress(x, y), T.linregress(x, y).intercept_stderr), *SAMPLES.T)],
}


@pytest.mark.parametrize("name", CALLS)
def test_vectors_and_samples(name):
    for function, *args in CALLS[name]:
        check_call(function, args)


def test_frozen_distributions():
    held = replacement_for(scipy.stats.gamma(2.0, scale=3.0))
    prior = lambda x, s: (
        T.norm(0, 2).logpdf(x),
        held.cdf(x=x),
        T.t(3, x, scale=s).pdf(1),
        *T.norm(x, s).interval(0.9),
    )
    check_call(prior, (np.array(0.7), np.array(1.3)))
    assert (held.kwds, held.mean(), held.stats("v")) == ({"scale": 3.0}, 6, 18)
    assert pickle.loads(pickle.dumps(held)).mean() == 6
    assert xp.grad(replacement_for(scipy.stats.norm.logpdf))(2.0) == -2


def test_draws_are_those_of_scipy_and_follow_location_and_scale():
    draws = lambda mu, s: (
        T.norm(mu, s).rvs(random_state=3),
        T.gamma.rvs(2, mu, s, size=(2, 3), random_state=4),
    )
    check_call(draws, (real(3), np.array(1.5)))
    assert_array_equal(
        T.poisson.rvs(xp.asarray(SHARES), random_state=1), scipy.stats.poisson.rvs(SHARES, random_state=1)
    )


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda a: T.gamma.rvs(a), "gamma.rvs"),
        (lambda a: T.gamma(a).moment(3), "gamma"),
        (lambda a: T.rice.pdf(1.0, a), "rice.pdf"),
        (lambda a: T.multivariate_normal.cdf([a, a]), "multivariate_normal.cdf"),
        (
            lambda a: T.multivariate_normal.pdf([a, a], cov=np.ones((2, 2)), allow_singular=True),
            "multivariate_normal.pdf",
        ),
    ],
)
def test_what_has_no_derivative_is_refused(function, name):
    with pytest.raises(xp.DerivativeError, match=rf"scipy.stats.{name} .*test_stats.py:\d+.*custom_vjp"):
        xp.grad(function)(2.0)


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"gamma.pdf: needs the shape parameter a"):
        T.gamma.pdf(xp.asarray(1.0))
    with pytest.raises(TypeError, match=r"norm.pdf: the parameters are loc, scale"):
        T.norm.pdf(xp.asarray(1.0), sigma=2)


def test_a_normal_likelihood_is_one_kernel():
    loss = lambda p, x: T.norm.logpdf(x, p[0], p[1]).sum()
    assert (
        len(xp.explain(xp.value_and_grad(loss), np.array([0.5, 2]), np.linspace(-3, 3, LARGE)).kernels) == 1
    )
