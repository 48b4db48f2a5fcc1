"""Rotations, spherical harmonics, and the structures of ``scipy.spatial`` that are asked for indices."""

import numpy as np
import pytest
from scipy import special
from scipy.spatial import ConvexHull, Delaunay, KDTree, cKDTree
from scipy.spatial.transform import Rotation

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right

FIXED = Rotation.from_rotvec([0.3, -2.0, 0.5])
CLOUD = np.random.default_rng(0).random((8, 3))
TREE = cKDTree(CLOUD)


def weighed(x):
    return np.sum(x * np.cos(np.arange(np.size(x))).reshape(np.shape(x)))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: Rotation.from_rotvec(x),
        lambda x: Rotation.from_rotvec(x * CLOUD * 200, degrees=True),
        lambda x: Rotation.from_rotvec(x * 1e-2) * FIXED,
        lambda x: FIXED * Rotation.from_quat([x[0], -x[1], x[2], -0.5]).inv(),
        lambda x: Rotation.from_mrp(x) ** 1.5,
        lambda x: Rotation.from_euler("z", x[0]) * Rotation.from_euler("yx", x[1:]),
        lambda x: Rotation.from_euler("ZXZ", x * CLOUD)[2:5],
        lambda x: Rotation.from_matrix(Rotation.from_rotvec(2 * x).as_matrix()),
        lambda x: Rotation.concatenate([Rotation.from_rotvec(x), FIXED]),
    ],
)
def test_a_rotation(make):
    def f(x):
        r = make(x)
        forms = r.as_quat(), r.as_matrix(), r.as_rotvec(), r.as_mrp(), r.magnitude(), r.apply(x, inverse=True)
        angles = [r.as_euler(sequence) for sequence in ("xyz", "ZYX", "zxz", "YZY", "yxz")]
        return 50 + sum(map(weighed, (*forms, *angles))) * isinstance(r, Rotation)

    assert_right(f)


def test_a_rotation_is_smooth_at_the_identity():
    f = lambda v: weighed((Rotation.from_rotvec(v) * Rotation.from_rotvec(v[::-1])).as_rotvec())
    xp.check_grads(f, (np.zeros(3),), order=2)


def test_a_fixed_rotation_turns_vectors_with_derivatives():
    assert_right(lambda x: weighed(FIXED.apply(x) * Rotation.from_euler("x", 0.3).inv().apply(x * CLOUD)))


@pytest.mark.skipif(not hasattr(special, "sph_harm_y"), reason="SciPy 1.15 added it")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: weighed(special.sph_harm_y(np.arange(5)[:, None], np.arange(-3, 4), x[0], x[1]).imag),
        lambda x: weighed(special.sph_harm_y(30, 7, x * 3, x[::-1]).real),
        lambda x: weighed(special.sph_legendre_p(4, -1, x)),
        lambda x: weighed(special.lpmv([[0], [1], [-2], [3]], 4, x / 2)),
    ],
)
def test_harmonics(f):
    assert_right(lambda x: 50 + f(x))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: weighed(TREE.query(x, k=2)[0]),
        lambda x: weighed(KDTree(x * CLOUD).query(x[0] * CLOUD[:3], p=1)[0]),
        lambda x: weighed(cKDTree(x * CLOUD / 2, boxsize=1).query(CLOUD, k=3)[0]),
        lambda x: sum(
            weighed(x * CLOUD[i] - CLOUD[j]) for i, j in sorted(KDTree(x * CLOUD).query_pairs(0.6))
        ),
        lambda x: weighed((x * CLOUD)[TREE.query_ball_point(x, 1.0)]),
        lambda x: (
            weighed((x * CLOUD)[Delaunay(x * CLOUD).simplices[0]])
            + weighed((x * CLOUD)[ConvexHull(x * CLOUD).vertices])
        ),
    ],
)
def test_neighbours(f):
    assert_right(f)


def test_a_volume_is_refused():
    with pytest.raises(xp.DerivativeError, match=r"ConvexHull\.volume"):
        xp.grad(lambda x: ConvexHull(x * CLOUD).volume)(np.array(POINT))
