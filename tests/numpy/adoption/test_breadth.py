"""Ordinary NumPy and SciPy code at points where a derivative is easily refused, or loses its digits."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import sparse, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

import dualarray as xp


def close(got, want, rtol=1e-7, atol=1e-12):
    assert np.shape(got) == np.shape(want), f"shape {np.shape(got)}, expected {np.shape(want)}"
    assert np.allclose(got, want, rtol=rtol, atol=atol), f"got {got}, expected {want}"


def test_truncnorm_far_tail():
    """The log survival of a half-line normal 42 deviations out, and its slope in the cut."""
    value, slope = xp.value_and_grad(lambda a: stats.truncnorm.logsf(42.0, a, np.inf))(0.0)
    close([value, slope], [-885.9640270632, math.sqrt(2 / math.pi)])


def test_log_tail_near_underflow():
    """A censored gamma time whose survival is 1e-310: SciPy's logarithm is finite, and so is its slope."""
    close(xp.grad(lambda s: stats.gamma.logsf(720.0, 2, scale=s))(1.0), 720**2 / 721, rtol=1e-5)


def test_large_shape_cancels():
    """The negative binomial score in the overdispersion, next to the Poisson limit.

    It would be -1 but for the rounding of the probability. mpmath gives this at the rounded one.
    """
    score = xp.grad(lambda a: stats.nbinom.logpmf(3, 1 / a, 1 / (1 + 4 * a)))(1e-8)
    close(score, -0.9384163268, rtol=1e-6)


def test_faddeeva_far_out():
    """A Voigt line with a narrow Gaussian part: its slope in sigma is sigma times the Lorentzian's curvature."""
    curvature = 0.5 / math.pi * (6 - 2 * 0.25) / 1.25**3
    close(xp.grad(lambda s: special.voigt_profile(1.0, s, 0.5))(1e-5), 1e-5 * curvature, rtol=1e-3, atol=0)


def test_gamma_ratio_at_integers():
    """The binomial series of (1 + x)**a, in its exponent at a = 2."""
    k = np.arange(40)
    close(xp.grad(lambda a: np.sum(special.binom(a, k) * 0.25**k))(2.0), 1.25**2 * math.log(1.25))


def test_lil_array():
    """A stiffness matrix is assembled in a lil_array and solved."""

    def tip(k):
        matrix = sparse.lil_array((2, 2))
        matrix[0, 0], matrix[1, 1] = 1 + k, k
        matrix[0, 1] = matrix[1, 0] = -k
        return spsolve(matrix.tocsr(), np.array([0.0, 1.0]))[1]

    close(xp.grad(tip)(2.0), -0.25)


def test_sparse_edit():
    """A boundary row is replaced after tolil."""

    def middle(k):
        matrix = sparse.diags([k * np.ones(2), -np.ones(1)], [0, -1]).tolil()
        matrix[0, 0] = 1.0
        return spsolve(matrix.tocsr(), np.array([3.0, 1.0]))[1]

    close(xp.grad(middle)(2.0), -1)


def test_masked_data():
    """Residuals against captured observations with a masked gap."""
    observed = np.ma.array([1.0, 99.0, 4.0], mask=[0, 1, 0])
    close(xp.grad(lambda level: np.sum((observed - level) ** 2))(2.0), -2)


def test_rotation_class():
    """A point turned by a rotation vector of zero."""
    close(
        xp.grad(lambda v: Rotation.from_rotvec(v).apply([1.0, 0.0, 0.0])[1])(np.zeros(3)),
        [0, 0, 1],
        atol=1e-9,
    )


@pytest.mark.skipif(not hasattr(special, "sph_harm_y"), reason="SciPy 1.15 added it")
def test_spherical_harmonic():
    """The slope of Y(1, 0) in the polar angle."""
    close(
        xp.grad(lambda t: special.sph_harm_y(1, 0, t, 0.0).real)(0.6),
        -math.sqrt(0.75 / math.pi) * math.sin(0.6),
    )


def test_integer_point():
    """A gradient at a point that is typed without a decimal point."""
    close(xp.grad(lambda x: x**3)(2), 12)


def test_settings_among_parameters():
    """A dataclass of parameters that also holds a count."""

    @dataclasses.dataclass
    class Growth:
        rate: float
        years: int

    close(xp.grad(lambda g: np.prod([1 + g.rate for _ in range(g.years)]))(Growth(1.0, 3)).rate, 12)


def test_scaled_bessel_at_zero():
    """The von Mises score in the concentration, at the uniform distribution."""
    close(xp.grad(lambda k: stats.vonmises.logpdf([0.2, 1.0], k).sum())(0.0), math.cos(0.2) + math.cos(1))
