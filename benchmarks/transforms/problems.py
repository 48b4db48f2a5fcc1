"""The four problems of ADBench and GradBench on each engine: the function, and its derivative."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import dualarray as xp
from benchmarks.engines import ENGINES
from benchmarks.workloads import logsumexp
from examples import bundle_adjustment, gaussian_mixture, kmeans, lstm

EXAMPLES = {"gmm": gaussian_mixture, "ba": bundle_adjustment, "lstm": lstm, "kmeans": kmeans}


class Calls(NamedTuple):
    """Both take a problem's arguments and return finished results."""

    function: Callable[..., Any]
    derivative: Callable[..., Any]


def _dualarray(name: str, jit: bool = False) -> Calls:
    functions = {
        "gmm": gaussian_mixture.log_posterior,
        "ba": bundle_adjustment.residuals,
        "lstm": lstm.loss,
        "kmeans": kmeans.cost,
    }

    def finished(function: Callable[..., Any]) -> Callable[..., Any]:
        function = xp.jit(function) if jit and name != "ba" else function
        return lambda *args: [x if sparse.issparse(x) else np.asarray(x) for x in leaves(function(*args))]

    return Calls(finished(functions[name]), finished(EXAMPLES[name].derivative))


def leaves(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _log_posterior(params: Any, points: Any, xp: Any) -> Any:
    """The example's, without writes into arrays, for ``gamma = 1`` and ``m = 0``."""
    alpha, mu, q, lower = params
    (n, d), k = points.shape, len(alpha)
    places = np.diag(np.arange(1, d + 1))
    places[np.triu_indices(d, 1)] = np.arange(d + 1, d + 1 + lower.shape[1])
    transposed = xp.concat([xp.zeros_like(q[:, :1]), xp.exp(q), lower], axis=1)[:, xp.asarray(places)]
    white = (points - mu[:, None, :]) @ transposed
    scores = (alpha + xp.sum(q, axis=1))[:, None] - 0.5 * xp.sum(white**2, axis=2)
    constant = k * gaussian_mixture.prior_constant(d, 1.0, 0) - n * d / 2 * math.log(2 * math.pi)
    return (
        xp.sum(logsumexp(xp, scores, 0))
        - n * logsumexp(xp, alpha, 0)
        - 0.5 * xp.sum(transposed**2)
        + constant
    )


def _blocks(params: Any, observations: Any, features: Any, xp: Any, vjp: Any) -> Any:
    """The Jacobian's entries, given its pattern: observations are independent, so two pullbacks find them."""
    cameras, points, weights = params
    seen = cameras[observations[:, 0]].T, points[observations[:, 1]].T, weights
    errors, pullback = vjp(lambda *x: bundle_adjustment.reprojection_error(*x, features.T, xp), *seen)
    rows = [pullback(xp.zeros_like(errors) + xp.asarray(unit)) for unit in np.eye(2)]
    blocks = xp.stack([xp.concat([c.T, p.T, w[:, None]], axis=1) for c, p, w in rows], axis=1)
    return xp.concat([xp.reshape(blocks, (-1,)), -2 * weights])


def bundle_matrix(entries: np.ndarray, params: Any, observations: np.ndarray) -> Any:
    """A peer's entries, in their places. This is not timed."""
    cameras, points, weights = (each.size for each in params)
    own = cameras + points + np.arange(weights)
    block = np.column_stack(
        [11 * observations[:, :1] + np.arange(11), cameras + 3 * observations[:, 1:] + np.arange(3), own]
    )
    columns = np.concatenate([np.repeat(block, 2, axis=0).ravel(), own])
    rows = np.concatenate([np.repeat(np.arange(2 * weights), 15), 2 * weights + np.arange(weights)])
    return sparse.csr_array((entries, (rows, columns)))


def _peer(name: str, xp: Any, transforms: Any, scan: Any) -> Calls:
    """`transforms` has JAX's `grad`, `jvp` and `vjp`."""
    function = {
        "gmm": functools.partial(_log_posterior, xp=xp),
        "ba": functools.partial(bundle_adjustment.residuals, xp=xp),
        "lstm": functools.partial(lstm.loss, xp=xp, scan=scan),
        "kmeans": functools.partial(kmeans.cost, xp=xp),
    }[name]
    gradient = transforms.grad(function)

    def newton(centres: Any, points: Any) -> Any:
        slope, curvature = transforms.jvp(lambda c: gradient(c, points), (centres,), (xp.ones_like(centres),))
        return slope / curvature

    blocks = functools.partial(_blocks, xp=xp, vjp=transforms.vjp)
    return Calls(function, {"ba": blocks, "kmeans": newton}.get(name, gradient))


def _jax(name: str) -> Calls:
    import jax

    def finished(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = jax.jit(function)
        return lambda *args: jax.block_until_ready(compiled(*args))

    return Calls(*map(finished, _peer(name, ENGINES["jax"]().namespace, jax, jax.lax.scan)))


def _torch(name: str) -> Calls:
    import torch

    def scan(step: Any, carry: Any, xs: Any) -> Any:
        ys = []
        for x in xs:
            carry, y = step(carry, x)
            ys.append(y)
        return carry, torch.stack(ys)

    engine = ENGINES["torch"]()
    calls = _peer(name, engine.namespace, torch.func, scan)
    if name in ("gmm", "lstm"):  # the plain tape is quicker than torch.func's
        both = engine.prepare(calls.function)
        return calls._replace(derivative=lambda params, *data: both([p.detach() for p in params], *data)[1])
    return calls


PREPARE = {
    "dualarray": _dualarray,
    "dualarray.jit": lambda name: _dualarray(name, True),
    "jax": _jax,
    "torch": _torch,
}
