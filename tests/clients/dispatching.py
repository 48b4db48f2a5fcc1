"""SciPy's and scikit-learn's own array-agnostic code. `test_agnostic` runs this with ``SCIPY_ARRAY_API=1``."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import fft, signal, special, stats
from scipy.cluster import hierarchy, vq
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import dualarray as xp
from tests.checks import LARGE, check_first_derivatives

X = np.random.default_rng(0).uniform(1, 2, (24, 3))
LABELS = np.arange(24) % 3


def labels(x):
    return x.__array_namespace__().asarray(LABELS)


DIFFERENTIABLE = {
    "zscore": lambda x: stats.zscore(x),
    "skew": lambda x: stats.skew(x),
    "kurtosis": lambda x: stats.kurtosis(x, bias=False),
    "gmean": lambda x: stats.gmean(x),
    "sem": lambda x: stats.sem(x),
    "circmean": lambda x: stats.circmean(x, axis=0),
    "variation": lambda x: stats.variation(x),
    "tmean": lambda x: stats.tmean(x, (1.2, 1.8)),
    "logsumexp": lambda x: special.logsumexp(x, axis=0),
    "softmax": lambda x: special.softmax(x, axis=1),
    "rfft": lambda x: fft.rfft(x, axis=0),
    "ifftn": lambda x: fft.ifftn(fft.fftshift(x)),
    "fftconvolve": lambda x: signal.fftconvolve(x, x[:4]),
    "hilbert": lambda x: signal.hilbert(x, axis=0),
    "whiten": lambda x: vq.whiten(x),
    "PCA": lambda x: PCA(2, svd_solver="full").fit_transform(x),
    "Ridge": lambda x: make_pipeline(MinMaxScaler(), Ridge(solver="svd")).fit(x, x[:, 0] ** 2).predict(x),
    "LDA": lambda x: LinearDiscriminantAnalysis().fit(x, labels(x)).predict_proba(x),
    "rbf_kernel": lambda x: metrics.pairwise.rbf_kernel(x, x[:5] + 1),
    "errors": lambda x: metrics.mean_squared_error(x, x**2, multioutput="raw_values"),
}
#: These call compiled code on an ndarray, and hand the result back to the namespace.
COMPILED = {
    "dct": lambda x: fft.dct(x),
    "convolve2d": lambda x: signal.convolve2d(x, x[:2]),
    "linkage": lambda x: hierarchy.linkage(x),
    "vq": lambda x: vq.vq(x, x[:3])[1],
}


@pytest.fixture(autouse=True)
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.mark.parametrize("name", DIFFERENTIABLE | COMPILED)
def test_results_are_dualarrays_with_numpys_values(name):
    f = (DIFFERENTIABLE | COMPILED)[name]
    result = f(xp.asarray(X))
    assert isinstance(result, xp.DualArray)
    assert_allclose(result, f(X), atol=1e-12)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("adopt", [False, True])
def test_derivatives_pass_through(name, adopt):
    with xp.config(adopt=adopt):
        check_first_derivatives(DIFFERENTIABLE[name], [X], DIFFERENTIABLE[name])


@pytest.mark.parametrize("f", [*COMPILED.values(), lambda x: metrics.r2_score(x, x**2)])
def test_a_conversion_is_an_error_at_the_users_line(f):
    with xp.config(adopt=False), pytest.raises(xp.DerivativeError, match=r"dispatching\.py"):
        xp.grad(lambda x: xp.sum(f(x)))(X)


def test_a_function_that_scipy_cannot_differentiate_is_named():
    with pytest.raises(xp.DerivativeError, match=r"scipy\.cluster\.linkage.*dispatching\.py"):
        xp.grad(lambda x: xp.sum(hierarchy.linkage(x)))(X)


def test_tests_and_scores():
    x = xp.asarray(X)
    assert_allclose(stats.ttest_ind(x, x**2).pvalue, stats.ttest_ind(X, X**2).pvalue)
    assert_allclose(stats.pearsonr(x[:, 0], x[:, 1]), stats.pearsonr(X[:, 0], X[:, 1]))
    assert metrics.r2_score(x, x + 0.1) == pytest.approx(metrics.r2_score(X, X + 0.1))
    assert metrics.accuracy_score(labels(x), labels(x) % 2) == pytest.approx(2 / 3)


def test_scipys_code_fuses():
    x = np.linspace(0, 1, LARGE)
    assert any(
        {"subtract", "exp", "sum"} <= set(k.operations) for k in xp.explain(special.softmax, x).kernels
    )
