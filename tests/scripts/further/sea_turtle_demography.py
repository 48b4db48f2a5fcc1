"""Growth rate, resilience and stochastic outlook of a stage-structured sea turtle population."""
import numpy as np
import numpy.linalg as la

DURATION = np.array([1, 7, 8, 6])


def projection_matrix(survival, fecundity):
    s = survival[:-1]
    graduate = s**DURATION * (1 - s) / (1 - s**DURATION)
    A = np.diag(np.append(s - graduate, survival[-1])) + np.diag(graduate, k=-1)
    A[0, -2:] += fecundity
    return A


def f(vitals, n0, years):
    survival, fecundity = (np.array(v) for v in vitals)
    assert ((0 < survival) & (survival < 1)).all()
    A = projection_matrix(survival, fecundity)
    lam, W = la.eig(A)
    rank = np.argsort(-np.abs(lam))
    growth = lam[rank[0]].real
    damping = growth / np.abs(lam[rank[1]])
    stable = np.real(W[:, rank[0]])
    stable = stable / stable.sum()
    evenness = -np.sum(stable * np.log2(stable))

    rs = np.random.RandomState(1987)
    n = np.tile(la.matrix_power(A, 5) @ n0, (20, 1))
    totals = np.empty((years, 20))
    for year in range(years):
        n = n @ A.T
        n[:, 0] *= rs.lognormal(0, 0.35, size=20)
        n.sum(axis=1, out=totals[year])
    trend = np.polyfit(np.arange(years), np.log(totals), 1)[0]
    return np.log(growth) + np.median(trend) - trend.std(ddof=1) + 0.05 * np.log(damping) + 0.01 * evenness


def args():
    return ([0.675, 0.703, 0.657, 0.682, 0.809], [4.7, 61.9]), np.array([2000, 6500, 1100, 70, 30]), 25
