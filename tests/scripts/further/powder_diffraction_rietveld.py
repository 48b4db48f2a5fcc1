"""Weighted profile R factor of a rock-salt X-ray powder pattern with Voigt peaks."""
import itertools

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import voigt_profile

WAVELENGTH = 1.5406
FCC = np.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
SITES = np.vstack([FCC, (FCC + 0.5) % 1])
_all = [h for h in itertools.product(range(-4, 5), repeat=3) if len({i % 2 for i in h}) == 1 and 0 < np.dot(h, h) <= 20]
HKL, MULT = np.unique(np.sort(np.abs(_all), axis=1), axis=0, return_counts=True)


def pattern(p, two_theta):
    s = np.linalg.norm(HKL, axis=1) / (2 * p["a"])
    theta = np.arcsin(WAVELENGTH * s)
    form = np.repeat([10.0, 18.0], 4) * np.exp(-np.outer(s**2, np.repeat(p["B"], 4) + 3.5))
    F = (form * np.exp(2j * np.pi * HKL @ SITES.T)).sum(axis=1)
    lp = (1 + np.cos(2 * theta) ** 2) / (np.sin(theta) ** 2 * np.cos(theta))
    area = 1e-2 * p["scale"] * MULT * lp * (F.real**2 + F.imag**2)
    sigma = np.sqrt(np.polyval(p["UVW"], np.tan(theta))) / 2.355
    gamma = np.degrees(0.45 * WAVELENGTH / (p["size"] * np.cos(theta)))
    centre = np.rad2deg(2 * theta) + p["zero"]
    y = chebyshev.chebval((two_theta - 52.5) / 27.5, p["background"])
    for c, a, sg, gm in zip(centre, area, sigma, gamma):
        y += a * voigt_profile(two_theta - c, sg, gm)
    return y


def f(p, two_theta, counts):
    w = 1.0 / np.maximum(counts, 1)
    resid = counts - pattern(p, two_theta)
    rwp = 100 * np.sqrt(np.sum(w * resid**2) / np.sum(w * counts**2))
    print(f"a = {p['a']:.4f} A, Rwp = {rwp:.2f} %")
    return rwp


def args():
    p = {"a": 5.635, "scale": 0.12, "zero": 0.02, "size": 350.0, "B": [1.6, 1.3],
         "UVW": (0.08, -0.03, 0.09), "background": np.array([60.0, -15.0, 6.0])}
    two_theta = np.linspace(25, 80, 440)
    counts = np.random.RandomState(4).poisson(pattern({**p, "a": 5.6402, "scale": 0.13, "size": 420.0}, two_theta))
    return p, two_theta, counts
