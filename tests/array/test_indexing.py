import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from tests.checks import assert_same

SHAPE = (4, 3, 5)


def random_key(rng):
    def item(n):
        bound = lambda: None if rng.random() < 0.4 else int(rng.integers(-n - 2, n + 3))
        choices = [
            int(rng.integers(-n, n + 1)),
            np.int8(rng.integers(n)),
            slice(bound(), bound(), [None, 2, -1, -3][rng.integers(4)]),
            slice(None),
            rng.integers(-n, n, [(2,), (3, 1), (), (0,)][rng.integers(4)]),
            rng.integers(0, n, 2).tolist(),
            rng.random(n) < 0.6,
            rng.random(SHAPE[1:]) < 0.1,
            bool(rng.integers(2)),
            [np.array(True), range(n), (0, n - 1), [], [[1], [0]], [None], np.ones(2, np.uint64)][
                rng.integers(7)
            ],
            None,
            ...,
        ]
        return choices[rng.integers(len(choices))]

    return tuple(item(n) for n in (*SHAPE, 2)[: rng.integers(5)])


def test_reads_and_writes_match_numpy(rng):
    for _ in range(4000):
        key, plain = random_key(rng), np.arange(60.0).reshape(SHAPE)
        ours = xp.asarray(plain)
        try:
            expected = plain[key]
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError):
                ours[key]
            continue
        own = tuple(xp.asarray(x) if isinstance(x, np.ndarray) and rng.integers(2) else x for x in key)
        got = ours[own]
        assert bool(got._kind) == np.isscalar(expected)
        assert_same(got, expected, message=str(key))
        new = -rng.random(np.shape(expected)[rng.integers(2) :])
        plain[key] = ours[own] = new
        assert_same(ours, plain, message=str(key))
        assert_same(got, expected, message=f"a view follows its base, and a copy does not: {key}")


def test_dualarrays_are_indices(path):
    plain = np.arange(12.0).reshape(3, 4)
    x = xp.asarray(plain)
    assert_same(x[xp.asarray([2, 0]), xp.asarray(1)], plain[[2, 0], 1])
    assert_same(x[x > 6], plain[plain > 6])
    assert_same(x[xp.asarray(1) :], plain[1:])
    x[x > 6] = -1
    assert_same(x, np.where(plain > 6, -1, plain))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of bounds for axis 0 with size 3"),
        ((0, [1, -5]), "index -5 is out of bounds for axis 1 with size 4"),
        (np.array([2**63], np.uint64), "out of bounds"),
        ((0, 0, 0), "too many indices"),
        (1.0, "received a float"),
        (np.array([1.0]), "array of float64"),
        (np.ones(2, bool), r"boolean index of shape \(2,\)"),
        (([0, 1], [0, 1, 2]), "shape mismatch"),
    ],
)
def test_bad_indices_are_errors_at_once_and_change_nothing(key, message, path):
    x = xp.ones((3, 4)) * 2
    with pytest.raises(IndexError, match=message):
        x[key]
    with pytest.raises(IndexError, match=message):
        x[key] = 0
    assert_array_equal(x, np.full((3, 4), 2.0))


VIEWS = [
    lambda x: x.T,
    lambda x: x.reshape(-1),
    lambda x: x.reshape(50, 4, 40)[::-2, 1],
    lambda x: x[10:].reshape(-1, 20).T[3],
    lambda x: x[:, ::2].reshape(-1),
    lambda x: x.T.reshape(-1),  # a copy in NumPy too
    lambda x: x[None, 3:90:7].squeeze(),
]


@pytest.mark.parametrize("take", VIEWS)
@pytest.mark.parametrize("key", [3, slice(2, 4), slice(1, None), [5, 1, 5]], ids=str)
def test_writes_pass_through_views_both_ways(take, key, path):
    results = []
    for x in (np.arange(8000.0).reshape(100, 80), xp.reshape(xp.arange(8000.0), (100, 80), copy=True)):
        view = take(x)
        view[key] = view[key] * -2
        x[20:40] += 0.5
        results.append((x, view, view[key]))
    for expected, got in zip(*results):
        assert_same(got, expected)
