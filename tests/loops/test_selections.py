"""Boolean masks, and ranges of columns, that change from one iteration to the next."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.loops.rolling import always, check, never

X = np.sin(np.arange(1.0, 25)).reshape(8, 3)


def means_of_rings(x):
    means = np.zeros(4)
    for i in range(4):
        inside = x[np.logical_and(i / 4 <= abs(x), abs(x) < (i + 1) / 4)]
        means[i] = inside.mean() + inside.max() * len(inside) + inside.size
    return means @ means


def centres_of_rows(x):
    total = 0.0
    for i in range(5):
        rows = x[x[:, 0] > i / 5 - 0.5]
        centred = rows - rows.mean(axis=0)
        total += (centred * rows).sum(axis=1).max() + np.linalg.norm(centred)
    return total


def singular_where_not_selected(x):
    y = x * 1.0
    for i in range(5):
        y[y > 0] = np.log(y[y > 0]) + 0.7
        y[y < -0.1 * i] *= 0.5
    return (y * x).sum()


def sometimes_empty(x):
    total = 0.0
    for i in range(6):
        above = x[x > 0.3 * i]
        if above.size:
            total += above.min()
        total += above.sum()
    return total


@pytest.mark.parametrize("f", [means_of_rings, centres_of_rows, singular_where_not_selected, sometimes_empty])
def test_a_loop_over_selections_rolls(f):
    check(f, X)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, mask: x[mask][0],
        lambda x, mask: x[mask].argmax() * x[0],
        lambda x, mask: np.cumsum(x[mask]).sum(),
        lambda x, mask: (x[mask] * x[mask[::-1]]).sum(),
        lambda x, mask: x[mask] @ x[mask].T,
        lambda x, mask: x[mask].real.sum(),
        lambda x, mask: sum(each * k for k, each in enumerate(x[mask])),
    ],
)
def test_what_needs_the_positions_of_a_selection_is_still_right(use):
    def f(x):
        total = 0.0
        for i in range(4):
            total += use(x, x > 0.2 * i)
        return total

    with never():
        expected = xp.value_and_grad(f)(X[:, 0])
    with always():
        got = xp.value_and_grad(f)(X[:, 0])
    for a, b in zip(got, expected):
        assert_allclose(a, b, rtol=1e-12)


def test_a_vector_times_the_last_columns_of_a_matrix():
    def f(x):
        out, y = np.zeros((6, 6)), x.reshape(4, 6) * 1.0
        for i in range(6):
            out[i, i:] = y[:, i] @ y[:, i:] + y[: i % 4, 0] @ y[: i % 4, i:]
            y[:, i] *= 0.5
        return (out * out.T).sum() + (out * out).sum()

    check(f, X)


def test_a_product_sees_a_write_to_the_last_columns():
    def f(x):
        total, y = 0.0, x.reshape(4, 6) * 1.0
        for i in range(6):
            last = y[:, i:]
            if i % 2:
                last *= 2
            y[0] += 1
            total += (y[:, 0] @ last).sum()
        return total

    with always():
        assert_allclose(xp.value_and_grad(f)(X)[0], f(X))
