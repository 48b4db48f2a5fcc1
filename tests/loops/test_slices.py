"""Slices whose length changes, at equal and at different offsets."""

import random

import numpy as np
import pytest

from tests.loops.rolling import check, defined, native_operations

#: Each has the length k, of an axis of length n.
SLICES = [
    "[:k]",
    "[n - k :]",
    "[1 : k + 1]",
    "[k:0:-1]",
    "[:k][::-1]",
    "[n - k - 1 :][1:]",
    "[: n - k - 1 : -1]",
]
STATEMENTS = [
    "total += np.sin(u{a} @ v{b})",
    "u{w} = np.sin(u{a} * v{b} + 0.5)",
    "v{w} = 0.5 * v{a} + 0.1 * M[k]{b}",
    "total += np.sin((M{a}[:, 2:5].T @ u{b}).sum())",
    "total += np.sin(np.outer(u{a}, v{b}).mean(axis=0) @ M[:, k]{c})",
    "total += (u{a} - v{b}).max() + 0.1 * np.argmin(v{c} * 2)",
    "w = u{a} * 0.5; w[0] = total; total = np.sin(w @ v{b})",
    "M[:, k]{w} = np.cos(M[k]{b})",
    "u{w} = np.sin(v{a} @ M{b}.T{c})",
    "M[n - k :, n - k :] -= 0.1 * np.outer(u{a}, v{b})",
]


def random_program(seed, n):
    choose = random.Random(seed).choice
    lines = [
        choose(STATEMENTS).format(**{key: choose(SLICES) for key in "abc"}, w=choose(SLICES[:4]))
        for _ in range(3)
    ]
    text = "\n".join(
        [
            "def f(x):",
            f"    n, total, u, v = {n}, 0.0, x * 1.0, np.cos(3 * x)",
            "    M = np.sin(np.outer(x, x + 1)) / n",
            f"    for k in range(1, n - 1, {1 + n // 12}):",
            *(f"        {line}" for line in lines),
            "    return total + u @ v + (M * M).sum()",
        ]
    )
    return defined(text + "\n", f"<slices {seed} {n}>", {"np": np})["f"]


@pytest.mark.parametrize("n", [7, 40, 270])
@pytest.mark.parametrize("seed", range(6))
def test_slices_meet_as_they_do_in_python(seed, n):
    check(random_program(seed + n, n), np.sin(np.arange(1.0, n + 1)))


def test_slices_at_one_offset_move_no_elements():
    def back_substitution(b):
        upper, x = np.triu(np.outer(b, b)) + 5 * np.eye(40), b * 0.0
        for i in range(39, -1, -1):
            x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
        return x @ x

    with native_operations() as operations:
        check(back_substitution, np.sin(np.arange(40.0)))
    assert "matmul" in operations
    assert not {"gather", "scatter", "concatenate"} & set(operations)
