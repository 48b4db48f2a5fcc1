"""Spherical harmonics and associated Legendre functions, by recurrences in the degree, which hold at the poles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sc

from dualarray.interop.marshalling import any_active, inexact
from dualarray.interop.numpy.functions.support import on_host
from dualarray.interop.registry import implements


def _normalised(n: int, m: int, cosine: Any, sine: Any) -> Any:
    """The spherical harmonic of degree `n` and order `m` at azimuth zero."""
    order = abs(m)
    if order > n:
        return 0 * cosine
    size = math.sqrt(math.prod((2 * k + 1) / (2 * k) for k in range(1, order + 1)) / (4 * math.pi))
    before, value, ratio = 0.0, (-1) ** max(m, 0) * size * sine**order + 0 * cosine, 1.0
    for degree in range(order + 1, n + 1):
        factor = math.sqrt((4 * degree**2 - 1) / (degree**2 - order**2))
        before, value, ratio = value, factor * (cosine * value - before / ratio), factor
    return value


def _for_each_pair(name: str, n: Any, m: Any, function: Callable[[int, int], Any]) -> Any:
    """``function(n, m)``, for degrees and orders that may be arrays of whole numbers which broadcast."""
    if any_active([n, m]):
        return NotImplemented
    n, m = np.broadcast_arrays(on_host(name, n), on_host(name, m))
    if (n % 1).any() or (m % 1).any() or (n < 0).any() or not n.size:
        return NotImplemented
    pairs = sorted({(int(a), int(b)) for a, b in zip(n.flat, m.flat)})
    if not n.ndim:
        return function(*pairs[0])
    return sum(np.where((n == a) & (m == b), function(a, b), 0) for a, b in pairs)


@implements(sc, "sph_legendre_p")
def _sph_legendre_p(n: Any, m: Any, theta: Any) -> Any:
    (theta,) = inexact("sph_legendre_p", theta)
    found = _sph_harm_y(n, m, theta, 0.0)
    return found if found is NotImplemented else found.real[None]


@implements(sc, "sph_harm_y")
def _sph_harm_y(n: Any, m: Any, theta: Any, phi: Any) -> Any:
    theta, phi = inexact("sph_harm_y", theta, phi)
    # SciPy takes the sine as that of an angle from 0 to pi.
    cosine, sine = np.cos(theta), np.sin(theta)
    sine = np.where(sine < 0, -sine, sine)
    return _for_each_pair(
        "sph_harm_y", n, m, lambda n, m: _normalised(n, m, cosine, sine) * np.exp(1j * m * phi)
    )


@implements(sc, "sph_harm")
def _sph_harm(m: Any, n: Any, theta: Any, phi: Any) -> Any:
    return _sph_harm_y(n, m, phi, theta)


@implements(sc, "lpmv")
def _lpmv(m: Any, v: Any, x: Any) -> Any:
    (x,) = inexact("lpmv", x)

    def one(n: int, m: int) -> Any:
        if abs(m) > n:
            return 0 * x + sc.lpmv(m, n, 0.5)
        scale = math.sqrt(4 * math.pi / (2 * n + 1) * (math.factorial(n + m) / math.factorial(n - m)))
        # Even powers of the sine are polynomials, which have a derivative at the ends.
        sine = ((1 - x) * (1 + x)) ** (abs(m) / 2 if m % 2 else abs(m) // 2)
        return np.where((abs(x) > 1) & (m != 0), np.nan, scale * sine * _normalised(n, m, x, 1.0))[()]

    return _for_each_pair("lpmv", v, m, one)
