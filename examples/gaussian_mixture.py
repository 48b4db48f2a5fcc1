"""ADBench's Gaussian mixture model: the log posterior under a Wishart prior, and its gradient.

Component k has the weight ``softmax(alpha)[k]``, the mean ``mu[k]`` and the precision ``Q.T @ Q``, where Q is
lower triangular with ``exp(q[k])`` on its diagonal and ``lower[k]`` below it, column by column.
"""

import math

import numpy as np

import dualarray as xp


def logsumexp(x, axis):
    top = xp.stop_gradient(xp.max(x, axis=axis, keepdims=True))
    return xp.log(xp.sum(xp.exp(x - top), axis=axis)) + xp.squeeze(top, axis)


def prior_constant(d, gamma, m):
    """The logarithm of the Wishart density's normalising factor."""
    freedom = d + m + 1
    multigamma = d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma((freedom - j) / 2) for j in range(d))
    return freedom * d * math.log(gamma / math.sqrt(2)) - multigamma


def log_posterior(params, points, gamma=1.0, m=0):
    alpha, mu, q, lower = params
    (n, d), k = points.shape, len(alpha)
    transposed = xp.zeros((k, d, d), device=mu.device)
    transposed[:, *np.triu_indices(d, 1)] = lower
    transposed[:, range(d), range(d)] = xp.exp(q)
    white = (points - mu[:, None, :]) @ transposed
    scores = (alpha + xp.sum(q, axis=1))[:, None] - 0.5 * xp.sum(white**2, axis=2)
    likelihood = xp.sum(logsumexp(scores, 0)) - n * logsumexp(alpha, 0) - n * d / 2 * math.log(2 * math.pi)
    prior = -0.5 * gamma**2 * xp.sum(transposed**2) + m * xp.sum(q) + k * prior_constant(d, gamma, m)
    return likelihood + prior


derivative = xp.grad(log_posterior)


def problem(n=5000, k=25, d=20):
    rng = np.random.default_rng(0)
    shapes = [(k,), (k, d), (k, d), (k, d * (d - 1) // 2)]
    params = tuple(scale * rng.standard_normal(shape) for scale, shape in zip((1, 1, 0.1, 0.1), shapes))
    return params, rng.standard_normal((n, d))


def main(**sizes):
    params, points = problem(**sizes)
    ascend = xp.value_and_grad(log_posterior)
    for step in range(5):
        value, gradient = ascend(params, points)
        print(f"step {step}: log posterior {value:.2f}")
        params = tuple(p + 0.1 / len(points) * g for p, g in zip(params, gradient))


if __name__ == "__main__":
    main()
