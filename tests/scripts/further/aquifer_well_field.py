"""Drawdown at a wetland and pumping cost of a well field beside a river, by Theis superposition."""
import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.special import exp1, k0


class Aquifer:
    __slots__ = ("T", "S", "wells")

    def __init__(self, transmissivity, storativity):
        self.T, self.S = transmissivity, storativity
        self.wells = np.empty((0, 3))

    def add_well(self, x, y, rate):
        # the river along x = 0 is a recharge boundary, so each well has an image
        self.wells = np.vstack([self.wells, [x, y, rate], [-x, y, -rate]])
        return self

    def __call__(self, points, t):
        r2 = cdist(points, self.wells[:, :2], "sqeuclidean")
        np.maximum(r2, 0.15**2, out=r2)
        return exp1(r2 * self.S / (4 * self.T * t)) @ self.wells[:, 2] / (4 * np.pi * self.T)


def f(plan, transmissivity, days):
    assert isinstance(plan, np.ndarray) and plan.ndim == 2
    aquifer = Aquifer(transmissivity, 2e-3)
    for well in plan:
        aquifer.add_well(*well)
    xy, rate = plan[:, :2], plan[:, -1]
    X, Y = np.mgrid[700:900:5j, 500:650:4j]
    wetland = np.c_[X.ravel(), Y.ravel()]
    drawdown = np.dstack([aquifer(wetland, t).reshape(X.shape) for t in days])
    impact = np.trapezoid(drawdown.mean(axis=(0, 1)), days) / np.ptp(days)
    energy = np.dot(rate, 12 + aquifer(xy, days[-1])) * 9.81 / 3600 / 0.7
    leakage = np.sum(rate * k0(np.hypot(*(xy - [800, 575]).T) / 450))
    return 40 * impact + 0.15 * energy + 0.01 * leakage + 0.004 * pdist(xy).sum()


def args():
    plan = np.array([[210.0, 80.0, 900.0], [340.0, 310.0, 650.0], [160.0, 520.0, 1100.0], [450.0, -90.0, 500.0]])
    return plan, 420.0, np.logspace(-1, 2, 7)
