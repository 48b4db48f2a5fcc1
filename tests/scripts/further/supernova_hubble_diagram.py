"""Chi-square of type Ia supernova distances in a curved w0-wa cosmology."""
from collections import namedtuple

import numpy as np
from scipy.integrate import cumulative_trapezoid, simpson
from scipy.linalg import cho_factor, cho_solve

C_KMS = 299792.458
Cosmology = namedtuple("Cosmology", "h Om Ok w0 wa")


def efunc(z, c):
    de = (1 - c.Om - c.Ok) * np.exp(3 * (1 + c.w0 + c.wa) * np.log1p(z) - 3 * c.wa * z / (1 + z))
    return np.sqrt(c.Om * (1 + z) ** 3 + c.Ok * (1 + z) ** 2 + de)


def distance_modulus(z, c):
    grid = np.linspace(0, 1.05 * z.max(), 200)
    chi = np.interp(z, grid, cumulative_trapezoid(np.reciprocal(efunc(grid, c)), grid, initial=0))
    if not np.isclose(c.Ok, 0):
        k = np.sqrt(abs(c.Ok))
        chi = (np.sinh if c.Ok > 0 else np.sin)(k * chi) / k
    return 5 * np.log10((1 + z) * chi * C_KMS / (100 * c.h)) + 25


def f(theta, z, mu, sigma):
    *background, scatter = theta
    c = Cosmology(*background)
    cov = 0.02**2 * np.exp(-np.abs(np.subtract.outer(z, z)) / 0.2)
    np.fill_diagonal(cov, cov.diagonal() + np.hypot(sigma, scatter) ** 2)
    factor = cho_factor(cov, lower=True)
    r = mu - distance_modulus(z, c)
    chi2 = r @ cho_solve(factor, r) + 2 * np.log(np.diag(factor[0])).sum()
    a = np.linspace(0.01, 1, 101)
    age = 9.778 / c.h * simpson(1 / (a * efunc(1 / a - 1, c)), x=a)
    return chi2 + ((age - 13.6) / 0.5) ** 2


def args():
    rng = np.random.default_rng(1998)
    z = np.sort(rng.uniform(0.02, 1.3, 40))
    sigma = 0.08 + 0.06 * z
    mu = rng.normal(distance_modulus(z, Cosmology(0.7, 0.3, 0, -1, 0)), sigma)
    return np.array([0.68, 0.33, 0.03, -0.9, 0.2, 0.07]), z, mu, sigma
