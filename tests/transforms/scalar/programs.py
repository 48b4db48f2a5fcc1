"""Random scalar functions with branches, loops and jumps.

``python -m tests.transforms.scalar.programs FIRST COUNT`` checks a range of seeds, the even ones from
their bytecode alone. It makes kernels unless DUALARRAY_FUSION says otherwise.
"""

import linecache
import math
import os
import random
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import together


class Writer:
    """Floats a, b and c stay bounded, k is an integer, and every loop ends."""

    def __init__(self, seed, failing=False):
        self.failing = failing
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def number(self, depth=2):
        if not depth:
            return self.pick("a", "b", "c", "x", "y", "RATE", lambda: f"{self.random.uniform(-1, 1):.2f}")
        n = lambda: self.number(depth - 1)
        return self.pick(
            n,
            lambda: f"({n()} + {n()}) / 2",
            lambda: f"({n()} - {n()} * 0.5)",
            lambda: f"math.sin({n()} * {n()})",
            lambda: f"np.tanh({n()})",
            lambda: f"math.exp(-abs({n()}))",
            lambda: f"{self.pick('min', 'max')}({n()}, {n()})",
            lambda: f"({n()} if {self.test(0)} else {n()})",
            lambda: f"helper({n()}, {n()})",
            lambda: f"{n()} / (1 + k % 3)",
            lambda: f"TABLE[k % 3] * {n()}",
        )

    def test(self, depth=1):
        edge = f"{self.random.uniform(-0.7, 0.7):.3f}7"
        simple = [
            lambda: f"{self.number(depth)} > {edge}",
            "k % 2",
            lambda: f"-0.513 < {self.number(0)} <= {edge}",
        ]
        compound = [lambda: f"({self.test(0)} {self.pick('and', 'or')} not {self.test(0)})"] * depth
        return self.pick(*simple, *compound)

    def block(self, depth, in_loop):
        return [
            "    " + line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)
        ]

    def statement(self, depth, in_loop):
        name = self.pick("a", "b", "c")
        simple = [
            lambda: [f"{name} = math.sin({self.number()})"],
            lambda: [f"{name} *= math.cos({self.number(1)})"],
            lambda: ["a, b = b, a"],
            lambda: [f"k += {self.test(0)}"],
            lambda: [
                f"if {self.test()}:",
                f"    {self.pick(*['break', 'continue'] * 2 * in_loop, self.result)}",
            ],
        ]
        if self.failing:
            simple += [
                lambda: [f"assert k != {self.random.randint(0, 12)} or {self.test(0)}"],
                lambda: [f"{name} = (lambda v: checked(v) if k % 2 else v)({self.number(1)})"],
            ]
        compound = [
            lambda: [f"if {self.test()}:", *self.block(depth - 1, in_loop)],
            lambda: [
                f"if {self.test()}:",
                *self.block(depth - 1, in_loop),
                *self.otherwise(depth - 1, in_loop),
            ],
            lambda: self.loop(depth - 1, in_loop),
            lambda: self.loop(depth - 1, in_loop),
        ]
        return self.pick(*simple, *compound * bool(depth))

    def otherwise(self, depth, in_loop):
        middle = [f"elif {self.test()}:", *self.block(depth, in_loop)] * self.random.randint(0, 1)
        return [*middle, "else:", *self.block(depth, in_loop)]

    def loop(self, depth, in_loop):
        self.loops += 1
        i = f"i{self.loops}"
        head = self.pick(
            lambda: [f"for {i} in range(2):"],
            lambda: [f"for {i} in range({self.pick('k % 4', 'k % 5, 0, -2', 'COUNT')}):"],
            lambda: [f"{i} = 0", f"while ({i} := {i} + 1) < 4 and {self.test()}:"],
        )
        tail = ["else:", *self.block(0, in_loop)] if self.random.random() < 0.2 else []
        return [*head, f"    c = c * 0.5 + 0.1 * {i} * a", *self.block(depth, True), *tail]

    def result(self):
        return f"return {self.number(1)}, {self.number(1)}"

    def text(self):
        lines = [
            "def f(x, y, k):",
            "    a, b, c = x, y * x, 0.25",
            *self.block(3, False),
            *self.block(2, False),
        ]
        return "\n".join([*lines, "    return a + c, b * c", ""])


def helper(u, v, scale=0.5):
    if u > 0.1234:
        return scale * v
    return u * math.cos(v)


def checked(v):
    while v > 0.3:
        if v > 0.8123:
            raise AssertionError
        v -= 0.25
    return v


def compiled(text, keep_text=True, **names):
    """The function `f` of `text`, with its source kept as a notebook would keep it."""
    filename = f"<cell {hash(text)}>" if keep_text else "<stdin>"
    if keep_text:
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    names |= {"math": math, "np": np}
    exec(compile(text, filename, "exec"), names)
    return names["f"]


def check(seed, keep_text=True):
    f = compiled(Writer(seed).text(), keep_text, helper=helper, RATE=0.7, COUNT=3, TABLE=(0.3, -0.6, 0.9))
    rng = np.random.default_rng(seed)
    (x, y), k = rng.uniform(-1, 1, (2, 37)), rng.integers(0, 9, 37)

    def plain(x, y):
        return np.array([f(*point) for point in zip(x.tolist(), y.tolist(), k.tolist())]).T

    ours = xp.elementwise(f)
    first, second = ours(
        *(xp.dual(xp.asarray(v), np.eye(2)[:, [n]] + 0 * x) for n, v in enumerate((x, y))), k
    )
    total = lambda x, y: xp.sum(sum(ours(x, y, k)))
    values = together([*ours(xp.asarray(x), y, k), *xp.grad(total, (0, 1))(xp.asarray(x), xp.asarray(y))])
    assert_allclose(values[:2], plain(x, y), rtol=1e-11, atol=1e-13)

    h = 1e-6
    expected = np.stack([plain(x + h, y) - plain(x - h, y), plain(x, y + h) - plain(x, y - h)]) / (2 * h)
    assert_allclose(np.stack([first.partials, second.partials], axis=1), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(values[2:], expected.sum(axis=1), rtol=1e-5, atol=1e-7)


def check_failures(seed):
    """The call fails if Python fails for an element, and only then. Second derivatives are checked here too."""
    text = Writer(seed, failing=True).text()
    f = compiled(text, helper=helper, checked=checked, RATE=0.7, COUNT=3, TABLE=(0.3, -0.6, 0.9))
    rng, ours = np.random.default_rng(seed), xp.elementwise(f)
    (x, y), k = rng.uniform(-1, 1, (2, 37)), rng.integers(0, 9, 37)

    def fails(*point):
        try:
            f(*point)
        except AssertionError:
            return True
        return False

    bad = np.vectorize(fails)(x, y, k)
    for culprit in np.flatnonzero(bad)[:3]:
        chosen = ~bad | (np.arange(37) == culprit)
        with pytest.raises(AssertionError, match="elementwise"):
            np.asarray(ours(xp.asarray(x[chosen]), y[chosen], k[chosen])[0])
    if not bad.all():
        x, y, k = xp.asarray(x[~bad]), y[~bad], k[~bad]
        slope = xp.grad(lambda x: xp.sum(sum(ours(x, y, k))))
        expected = (np.asarray(slope(x + 1e-6)) - np.asarray(slope(x - 1e-6))) / 2e-6
        assert_allclose(xp.grad(lambda x: xp.sum(slope(x)))(x), expected, rtol=1e-5, atol=1e-7)


if __name__ == "__main__":
    start, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(start, start + count):
        try:
            with xp.config(fusion=os.environ.get("DUALARRAY_FUSION", "always")):
                check(seed, keep_text=seed % 2)
                check_failures(seed)
        except (Exception, pytest.fail.Exception) as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{count - failures} passed, {failures} failed")
    sys.exit(bool(failures))
