"""``signal``, ``fft``, ``integrate``, ``spatial`` and ``ndimage`` against SciPy and finite differences."""

import itertools
import operator

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import check_second_derivatives
from tests.numpy.scipy.calls import check_call, check_value, flat, sp
from tests.numpy.scipy.registered import implementations
from tests.ops.cases import between, complex_, real

X, K, IMAGE, STAMP = real(9), real(4, seed=1), real(5, 6), real(2, 3, seed=1)
NUMERATOR, DENOMINATOR, LONG = np.array([0.4, 0.3]), np.array([1.5, -0.6, 0.2]), real(2, 20)
SOS = scipy.signal.butter(3, 0.3, output="sos")
GRID, POINTS, OTHERS = np.cumsum(between(0.5, 1, 9)), between(0.2, 2, 5, 3), between(0.3, 3, 2, 3, seed=1)
MODES, BOUNDARIES = ("full", "same", "valid"), ("reflect", "mirror", "nearest", "wrap", "constant")
METRICS = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation canberra braycurtis"


def sample(name, *args, after=(), **options):
    return pytest.param(lambda *xs: operator.attrgetter(name)(sp)(*xs, *after, **options), args, id=name)


def one(name, function, *args):
    return pytest.param(function, args, id=name)


def _signal():
    for name, mode in itertools.product(("convolve", "correlate", "fftconvolve"), MODES):
        yield sample(f"signal.{name}", X, K, mode=mode)
        yield sample(f"signal.{name}", STAMP, IMAGE + 1j * IMAGE[::-1], mode=mode)
    for name, mode, edge in zip(
        ("convolve2d", "correlate2d") * 3, sorted(MODES * 2), ("fill", "wrap", "symm") * 2
    ):
        yield sample(f"signal.{name}", IMAGE, STAMP, mode=mode, boundary=edge, fillvalue=0.5)
    yield sample("signal.correlate", X, K, mode="same", method="fft")
    yield sample("signal.oaconvolve", IMAGE, K[None], mode="valid", axes=1)
    yield sample("signal.lfilter", NUMERATOR, DENOMINATOR, X)
    yield sample("signal.lfilter", K, np.array(2.0), IMAGE, axis=0)
    for x in (IMAGE, IMAGE[:1], complex_(3, 6)):
        yield one(
            "signal.lfilter",
            lambda b, a, x, zi: sp.signal.lfilter(b, a, x, 0, zi),
            K,
            DENOMINATOR,
            x,
            real(3, 6),
        )
    yield one(
        "signal.lfilter",
        lambda a, zi: sp.signal.lfilter([1], [1, -a], X, zi=[zi]),
        np.array(0.5),
        np.array(2.0),
    )
    yield one(
        "signal.lfiltic", lambda b, a, y, x: sp.signal.lfiltic(b, [1, *a], y, x), K, NUMERATOR, X[:1], X
    )
    yield one("signal.find_peaks", lambda x: sp.signal.find_peaks(x, -9)[1]["peak_heights"], X)
    for name, *rest in (("argrelmax",), ("argrelmin",), ("argrelextrema", np.greater)):
        yield one(f"signal.{name}", lambda x, name=name, rest=rest: x[getattr(sp.signal, name)(x, *rest)], X)
    yield sample("signal.lfilter_zi", NUMERATOR, DENOMINATOR)
    for padtype in ("odd", "even", "constant", None):
        yield sample("signal.filtfilt", NUMERATOR, DENOMINATOR, LONG, padtype=padtype)
    yield one(
        "signal.sosfilt",
        lambda g, x: sp.signal.sosfilt(SOS * g ** (np.arange(6) != 3), x),
        np.array(0.9),
        LONG,
    )
    yield one("signal.sosfilt", lambda x, zi: sp.signal.sosfilt(SOS, x, zi=zi), X, real(2, 2))
    yield one("signal.sosfiltfilt", lambda x: sp.signal.sosfiltfilt(SOS, x), LONG)
    yield sample("signal.freqz", NUMERATOR, DENOMINATOR, worN=5)
    yield sample("signal.freqz", NUMERATOR, DENOMINATOR, K, fs=10)
    yield sample("signal.hilbert", X)
    yield sample("signal.hilbert", IMAGE, N=8, axis=0)
    yield sample("signal.detrend", IMAGE, axis=0)
    yield sample("signal.savgol_filter", LONG, after=(5, 2, 1, 0.5))
    yield sample("signal.savgol_filter", X, after=(4, 2), mode="mirror")


def _fft():
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        yield sample(f"fft.{name}", IMAGE, n=4, axis=0, norm="ortho", workers=1)
    for name, rank in itertools.product(("fft", "ifft", "rfft", "irfft"), "2n"):
        yield sample(f"fft.{name}{rank}", IMAGE)
    for name in ("dct", "idct", "dst", "idst"):
        for kind, norm in itertools.product((1, 2, 3, 4), (None, "ortho")):
            yield sample(f"fft.{name}", IMAGE, type=kind, norm=norm, axis=kind % 2)
        yield sample(f"fft.{name}n", IMAGE, s=(6, 3), norm="forward", orthogonalize=True)
        yield sample(f"fft.{name}", complex_(4))
    yield from (sample(f"fft.{name}", X) for name in ("fftshift", "ifftshift"))
    for name in ("fftfreq", "rfftfreq"):
        yield one(f"fft.{name}", lambda d, name=name: getattr(sp.fft, name)(5, d), np.array(0.5))


def _integrate():
    for name in ("trapezoid", "cumulative_trapezoid", "simpson", "cumulative_simpson"):
        rule = getattr(sp.integrate, name)
        for n in (2, 3, 8, 9):
            yield one(f"integrate.{name}", lambda y, x, rule=rule: rule(y, x=x), X[:n], GRID[:n])
        yield one(
            f"integrate.{name}", lambda y, x, rule=rule: rule(y, x=x, axis=0), IMAGE, np.cumsum(IMAGE + 3, 0)
        )
        yield one(f"integrate.{name}", lambda y, dx, rule=rule: rule(y, dx=dx), real(2, 4), np.array(0.5))
    yield sample("integrate.cumulative_trapezoid", IMAGE, GRID[:5], axis=0, initial=0)
    yield sample("integrate.cumulative_simpson", IMAGE, initial=2.0)
    yield sample("integrate.romb", X, np.array(0.5))
    yield one(
        "integrate.fixed_quad", lambda b, k: sp.integrate.fixed_quad(lambda t: np.sin(k * t), 0, b)[0], *K[:2]
    )
    yield one(
        "integrate.fixed_quad", lambda k: sp.integrate.fixed_quad(lambda t: np.sin(k * t), 0, 1)[0], K[0]
    )


def _spatial():
    for metric in (*METRICS.split(), "jensenshannon"):
        yield sample(f"spatial.distance.{metric}", *OTHERS)
    for metric in (*METRICS.split(), "jensenshannon", "seuclidean", "mahalanobis"):
        yield sample("spatial.distance.cdist", POINTS, OTHERS, metric=metric)
    for metric in ("euclidean", "mahalanobis", "cosine", lambda u, v: np.sin(u - v).sum()):
        yield sample("spatial.distance.pdist", POINTS, metric=metric)
    yield sample("spatial.distance.cdist", POINTS, OTHERS, metric="minkowski", p=3, w=[1, 2, 3])
    yield sample("spatial.distance.correlation", *POINTS[:3])
    yield sample("spatial.distance.seuclidean", *POINTS[:3])
    yield sample("spatial.distance.mahalanobis", *OTHERS, POINTS.T @ POINTS)
    yield sample("spatial.distance.squareform", X[:6])
    yield one(
        "spatial.distance.squareform",
        lambda x: sp.spatial.distance.squareform(sp.spatial.distance.cdist(x, x)),
        POINTS,
    )
    yield sample("spatial.distance_matrix", POINTS, OTHERS, p=1)


def _ndimage():
    for name, mode in itertools.product(("correlate", "convolve"), BOUNDARIES):
        yield sample(f"ndimage.{name}", IMAGE, STAMP, mode=mode, cval=0.5, origin=(0, 1))
    for name in ("correlate1d", "convolve1d"):
        yield sample(f"ndimage.{name}", IMAGE, K, axis=0, origin=-1)
    yield sample("ndimage.gaussian_filter1d", X, np.array(3.2), order=3)
    yield one(
        "ndimage.gaussian_filter",
        lambda x, s: sp.ndimage.gaussian_filter(x, [s, 0.7], (0, 1)),
        IMAGE,
        np.array(1.2),
    )
    yield sample("ndimage.gaussian_filter", IMAGE, sigma=1, mode="constant")
    yield sample("ndimage.uniform_filter1d", X, size=4)
    yield from (
        sample(f"ndimage.{name}", IMAGE) for name in ("uniform_filter", "laplace", "sobel", "prewitt")
    )
    yield sample("ndimage.shift", IMAGE, K[:2])
    yield sample("ndimage.shift", X, K[0], order=1, mode="nearest")
    yield sample("ndimage.center_of_mass", IMAGE + 3)
    places = between(-7, 11, 2, 30)
    for mode in ("constant", "grid-constant", "nearest", "reflect", "mirror", "grid-wrap"):
        yield sample("ndimage.map_coordinates", IMAGE, places, order=1, mode=mode, cval=0.5)
    for mode in ("constant", "mirror"):
        yield sample("ndimage.map_coordinates", IMAGE, places / 2, mode=mode)


CALLS = [*_signal(), *_fft(), *_integrate(), *_spatial(), *_ndimage()]


@pytest.mark.parametrize("package", ["signal", "fft", "integrate", "spatial", "ndimage"])
def test_every_function_has_a_case(package):
    former = {"trapz", "cumtrapz", "simps"}
    solvers = {"dblquad", "nquad", "odeint", "quad", "quad_vec", "solve_ivp", "tplquad"}  # in tests/solvers
    searches = {"ConvexHull", "Delaunay", "KDTree", "cKDTree"}  # they give indices
    assert {
        f"{package}.{name}" for name in implementations(package).keys() - former - solvers - searches
    } <= {case.id for case in CALLS}


@pytest.mark.parametrize(("function", "args"), CALLS)
@pytest.mark.filterwarnings("ignore:`(distance_matrix|minkowski_distance.*)` is deprecated")  # SciPy 1.18
def test_call(function, args):
    check_call(function, args)


@pytest.mark.parametrize(("function", "args"), [case for case in CALLS if case.id == "signal.lfilter"])
def test_second_derivatives_of_a_filter(function, args):
    check_second_derivatives(flat(function), args)


def test_a_filter_takes_as_few_operations_however_long_the_signal():
    def operations(n):
        loss = lambda b, a, x: sp.signal.lfilter(b, a, x).sum()
        return len(xp.explain(xp.grad(loss, (0, 1, 2)), NUMERATOR, DENOMINATOR, np.ones(n)).tape)

    assert operations(20) == operations(2000)


def test_convolutions_of_integers_and_of_tiny_numbers_are_exact():
    check_value(sp.signal.convolve, (np.arange(5), np.arange(3)), rtol=0)
    tiny = 1e-30 ** np.arange(5)
    assert_allclose(sp.signal.convolve(xp.asarray(tiny), tiny), np.convolve(tiny, tiny), rtol=1e-14)


@pytest.mark.parametrize(
    "options", [{}, {"metric": "minkowski", "p": 3}, {"metric": "cityblock"}, {"metric": "seuclidean"}]
)
def test_points_that_coincide_have_no_gradient_from_their_distance(options):
    points = np.array([[1.0, 2], [1, 2], [0, 5]])
    for mode in (xp.jacrev, xp.jacfwd):
        assert_array_equal(mode(lambda x: sp.spatial.distance.pdist(x, **options))(points)[0], 0)
        assert np.isfinite(mode(lambda x: sp.spatial.distance.cdist(x, x, **options))(points)).all()


def test_the_diagonal_of_cdist_leaves_a_hessian_finite():
    kernel = lambda x: np.exp(-sp.spatial.distance.cdist(x, x)).sum()
    by_pairs = lambda x: 2 * np.exp(-np.linalg.norm(x[0] - x[1]))
    assert_allclose(xp.hessian(kernel)(OTHERS), xp.hessian(by_pairs)(OTHERS))
