"""ADBench's bundle adjustment: reprojection errors and their sparse Jacobian.

A camera has 11 parameters: a rotation as axis times angle, its centre, the focal length, the principal point
and two coefficients of radial distortion. Each observation has a weight w, and gives two weighted errors
and the regulariser ``1 - w**2``. The columns are the cameras, then the points, then the weights.
"""

import numpy as np

import dualarray as xp


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a, b):
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def rotated(rotation, x, xp):
    """Rodrigues' formula. At the angle zero it is ``x + rotation x x``, which has the right derivative there."""
    squared = dot(rotation, rotation)
    turns = squared > 0
    angle = xp.sqrt(xp.where(turns, squared, 1.0))
    cos = xp.where(turns, xp.cos(angle), 1.0)
    across = xp.where(turns, xp.sin(angle) / angle, 1.0)
    along = (1 - cos) / angle**2 * dot(rotation, x)
    return [cos * p + across * c + along * r for p, c, r in zip(x, cross(rotation, x), rotation)]


def reprojection_error(camera, point, weight, feature, xp=xp):
    """The arguments have their components first, so this serves one observation or many."""
    x, y, z = rotated(camera[:3], [point[i] - camera[3 + i] for i in range(3)], xp)
    u, v = x / z, y / z
    squared = u * u + v * v
    gain = camera[6] * (1 + camera[9] * squared + camera[10] * squared**2)
    errors = [weight * (gain * p + camera[7 + i] - feature[i]) for i, p in enumerate((u, v))]
    return xp.stack(errors, axis=-1)


def residuals(params, observations, features, xp=xp):
    cameras, points, weights = params
    seen = cameras[observations[:, 0]].T, points[observations[:, 1]].T
    return reprojection_error(*seen, weights, features.T, xp), 1 - weights**2


derivative = xp.sparse_jacobian(residuals)


def problem(cameras=49, points=7776, observations=31843):
    """Observation i is of point ``i % points`` by camera ``i % cameras``, as in ADBench."""
    rng = np.random.default_rng(0)
    typical = np.array([0, 0, 0, 0, 0, -10, 500, 0, 0, 0, 0])
    spread = np.array([0.2, 0.2, 0.2, 1, 1, 1, 20, 5, 5, 0.01, 0.001])
    params = (
        typical + spread * rng.standard_normal((cameras, 11)),
        rng.standard_normal((points, 3)),
        rng.uniform(0.5, 1, observations),
    )
    pairs = np.arange(observations)[:, None] % np.array([cameras, points])
    return params, pairs, 50 * rng.standard_normal((observations, 2))


def main(**sizes):
    jacobian = derivative(*problem(**sizes))
    print(f"a Jacobian of shape {jacobian.shape} with {jacobian.nnz} entries")


if __name__ == "__main__":
    main()
