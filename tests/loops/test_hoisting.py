"""Products of one row of an invariant are made for all rows, before the loop."""

import numpy as np
import pytest

import dualarray as xp
from tests.loops.rolling import assert_rolls_unseen, check, defined, native_operations

X = np.sin(np.arange(70 * 40.0)).reshape(70, 40)


def summed(product, trips=40):
    text = f"""def f(x):
    w, total = np.cos(x[:40, :40]), 0.0
    stack = np.cos(x.ravel()[:2400].reshape(40, 2, 30)[:, :, np.arange(40) % 30])
    for t in range({trips}):
        total = 0.5 * total + np.sin({product}).sum()
    return total
"""
    return defined(text, f"<{product} {trips}>", {"np": np})["f"]


@pytest.mark.parametrize(
    "product",
    [
        "x[t] @ w",
        "w @ x[t + 3]",
        "x[::-1][t] @ w",
        "x[:, t] @ x",
        "x @ x[t]",
        "x[:, t] @ x[:, t:]",
        "stack[t] @ w",
        "w @ stack[39 - t].T",
        "np.dot(x[t * t % 70], w[:, :30])",
    ],
)
def test_no_product_is_left_in_the_body(product):
    with native_operations() as operations:
        check(summed(product), X)
    assert "sin" in operations
    assert "matmul" not in operations


def test_other_transforms_see_the_hoisted_product():
    f = summed("x[:, t] @ x")
    assert_rolls_unseen(lambda x: xp.hvp(f, (x,), (np.cos(x),)), X)
    assert_rolls_unseen(xp.vmap(xp.grad(f)), np.stack([X, 0.5 * X]))


def test_a_few_rows_of_many_stay_in_the_body():
    with native_operations() as operations:
        check(summed("x[t] @ w", trips=10), X)
    assert "matmul" in operations


def test_an_infinity_in_a_row_that_is_not_used_spoils_nothing():
    x = X.copy()
    x[60] = np.inf
    with np.errstate(all="ignore"):
        assert np.isfinite(assert_rolls_unseen(xp.grad(summed("x[t] @ w")), x)).all()
