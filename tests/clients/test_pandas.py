import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import finite_difference

TABLE = pd.DataFrame({"t": [1.0, 2.0, 3.0], "y": [2.0, 4.5, 7.0], "n": [1, 2, 3]}, index=[2, 0, 1])
T, Y, GAPS = TABLE.t, TABLE.y, TABLE.y.where(TABLE.n != 2)
W = np.array([0.5, 2.5, 0.3])


def accumulate(w):
    plain, column = w * 2, w * T
    plain += T
    column *= Y
    column[0] = w[1]
    return np.sum(plain * w) + column[0] * column.iloc[0] + column[column > 0.9].var()


SCRIPTS = [
    lambda w: np.sum((Y - w[0] * np.exp(-w[1] * T)) ** 2),
    lambda w: np.mean(T * w + w / TABLE.n + T**w + np.maximum(T, w) + np.arctan2(w, Y)),
    lambda w: np.sum(np.where(w < T, w * Y, T)) + w @ T + np.dot(T, w),
    lambda w: np.sum(w * TABLE.index + w * T.astype("Float64")),
    lambda w: np.sin(w * T).std() + np.std(w * T) + (w * T).values.var(),
    lambda w: ((GAPS - w[0] * T) ** 2).mean() + np.sum(GAPS * w) + (GAPS * w).cumsum().max(),
    lambda w: (w * T)[0] + (w * T).abs().clip(0.6, 3).to_numpy()[2] + sum((w * T)[1:] * Y[1:]),
    lambda w: (
        (w * T).iloc[1:].std() * (w * T).loc[1] + np.asarray(w * T).std() + (w * T).take([0, 1]).T.std()
    ),
    lambda w: (w * T).pow(2).dot(Y) + (w * GAPS).median() + (0 in w * T),
    accumulate,
]


@pytest.mark.parametrize("f", SCRIPTS)
def test_arithmetic_with_columns_means_what_it_means_in_pandas(f):
    value, gradient = xp.value_and_grad(f)(W)
    assert_allclose(value, f(W))
    assert_allclose(gradient, [finite_difference(f, [W], [step]) for step in np.eye(3)], atol=1e-9)


def test_columns_as_arguments():
    assert_array_equal(xp.grad(lambda w, t: np.sum(w * t.shift(fill_value=0)))(W, T), [0, 1, 2])
    assert_array_equal(xp.grad(lambda w, table: np.sum(table.t * w))(W, TABLE), T)
    named = pd.Series({"rate": 2.0, "size": 3.0})
    assert_array_equal(xp.grad(lambda p: p["rate"] * p["size"])(named), [3, 2])
    assert_array_equal(xp.jvp(lambda t: t[0] * t, (T,), (Y,))[1], Y[0] * T + T[0] * Y)
    assert_array_equal(xp.vmap(np.square)(T), T**2)
    assert xp.scan(lambda total, t: (total + t, None), 0.0, T)[0] == 6
    assert_array_equal(xp.elementwise(lambda a, b: a if a > b else b)(T, W), np.maximum(T, W))


def test_constants_go_both_ways():
    x = xp.asarray(T)
    assert isinstance(x * Y, xp.DualArray)
    assert (Y * x).equals(Y * T)
    assert (x * Y).rolling(2).sum().equals((T * Y).rolling(2).sum())
    assert TABLE.assign(t=x).equals(TABLE)
    assert_array_equal(x[T > 1], [2, 3])


def test_labels_that_differ_are_never_paired_by_position():
    with pytest.raises(ValueError, match=r"different labels.*test_pandas\.py"):
        xp.grad(lambda w: np.sum(Y.sort_index() - w[0] * T))(W)
    with pytest.raises(ValueError, match="different labels"):
        xp.grad(lambda w: (w * T) @ Y.sort_index())(W)


@pytest.mark.parametrize(
    "f", [pd.Series, lambda w: TABLE @ w, lambda w: TABLE.assign(z=w).z, lambda w: (w * T).shift()]
)
def test_pandas_cannot_drop_a_derivative(f):
    with pytest.raises((xp.DerivativeError, AttributeError), match=r"drop the derivative.*test_pandas\.py"):
        xp.grad(lambda w: f(w).sum())(W)
