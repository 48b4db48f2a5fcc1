"""Marginal negative log posterior of a normal-ogive item response model with missing answers."""
import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special, stats

NODES, WEIGHTS = hermegauss(15)
WEIGHTS /= WEIGHTS.sum()


def f(items, answers):
    items = np.atleast_2d(items)
    if items.shape[1] != 3:
        raise ValueError("expected columns: discrimination, difficulty, guessing")
    if np.any(items[:, 0] <= 0):
        return np.inf
    a, b, c = np.hsplit(items, 3)
    p = c + (1 - c) * stats.norm.cdf(NODES, loc=b, scale=1 / a)
    p = p.clip(1e-9, 1 - 1e-9)

    y = answers[..., np.newaxis]
    loglik = np.nansum(y * np.log(p) + (1 - y) * np.log1p(-p), axis=1)
    marginal = np.logaddexp.reduce(loglik + np.log(WEIGHTS), axis=1)

    prior = stats.lognorm.logpdf(a, 0.5).sum()
    prior += stats.t.logpdf(b.ravel(), df=5, scale=2).sum()
    prior += np.sum(special.xlogy(4, c) + special.xlog1py(16, -c) - special.betaln(5, 17))
    return -(marginal.sum() + prior) / len(answers)


def args():
    np.random.seed(12)
    ability = np.random.randn(60, 1)
    difficulty = np.linspace(-1.3, 1.4, 6)
    answers = (np.random.rand(60, 6) < 0.2 + 0.8 * special.ndtr(ability - difficulty)).astype(float)
    answers[np.random.rand(60, 6) < 0.08] = np.nan
    return np.column_stack([np.linspace(0.6, 0.9, 6), 0.8 * difficulty, np.full(6, 0.18)]), answers
