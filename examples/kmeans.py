"""GradBench's k-means: Newton's method on the summed squared distance of each point to its nearest centre.

The Hessian is diagonal, so its product with a vector of ones is all of it, and one `jvp` of the gradient gives
both halves of the Newton step.
"""

import numpy as np

import dualarray as xp


def cost(centres, points, xp=xp):
    squared = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    return xp.sum(xp.min(squared, axis=1))


def derivative(centres, points):
    """The Newton step, to be subtracted from the centres. Each centre must be the nearest to some point."""
    slope, curvature = xp.jvp(lambda c: xp.grad(cost)(c, points), (centres,), (np.ones(centres.shape),))
    return slope / curvature


def problem(n=10_000, k=32, d=32):
    points = np.random.default_rng(0).random((n, d))
    return points[-k:] + 0.01, points


def main(**sizes):
    centres, points = problem(**sizes)
    for step in range(5):
        print(f"step {step}: cost {float(cost(centres, points)):.3f}")
        centres = centres - derivative(centres, points)


if __name__ == "__main__":
    main()
