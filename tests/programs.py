"""Random programs of broadcasts, views, writes, indices and reductions, which run on NumPy and on DualArrays.

``python -m tests.programs FIRST COUNT`` checks a range of seeds.
"""

import sys

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.core.settings import SMALL
from tests.checks import together

SHORT_AXES = (1, 2, 3, 4, 5, 7, 17, 37)
LONG_AXES = (1, 2, 3, 5, 37, 130, 257, 4099)


class Program:
    """The choices depend on the seed and on shapes alone, so every run makes the same ones."""

    def __init__(self, seed, large=False):
        self.seed = seed
        self.largest = 16 * SMALL if large else 3000
        rng = np.random.default_rng(seed)
        while True:
            shape = tuple(rng.choice(LONG_AXES if large else SHORT_AXES, rng.integers(1, 5)).tolist())
            if (SMALL if large else 0) < np.prod(shape) < self.largest // 2:
                break
        stretched = tuple(n if rng.random() < 0.5 else 1 for n in shape)[rng.integers(len(shape)) :]
        self.args = [rng.uniform(-1, 1, each) for each in (shape, shape, stretched)]

    def __call__(self, *args):
        self.rng = np.random.default_rng(self.seed + 1)
        self.arrays = [x.copy() for x in args]
        steps = [self.unary, self.binary, self.binary, self.view, self.view, self.reduce, self.reduce]
        steps += [self.write, self.write, self.gather, self.scatter, self.join, self.reshape, self.outer]
        for _ in range(self.rng.integers(3, 16)):
            result = self.choose(steps)(self.choose(self.arrays[-4:] + self.arrays))
            if result is not None and result.size <= self.largest:
                self.arrays.append(result if result.ndim else result.reshape(1).copy())
        return self.arrays[-1:] + [x for x in self.arrays[:-1] if self.rng.random() < 0.3]

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def partner(self, shape):
        """An array that broadcasts to `shape`, or a number."""
        fits = [
            y
            for y in self.arrays
            if y.ndim <= len(shape) and all(a in (1, b) for a, b in zip(y.shape[::-1], shape[::-1]))
        ]
        return self.choose([*fits, *fits, 0.75])

    def key(self, x):
        def part(n):
            low, high = sorted(self.rng.integers(n + 1, size=2).tolist())
            ordinary = [slice(None), slice(1, None), slice(-1), slice(None, None, -1), slice(low, high)]
            return self.choose(
                [
                    *ordinary,
                    slice(None),
                    slice(low, None, 2),
                    slice(high, low, -2),
                    *[low % max(n, 1)] * (n > 0),
                ]
            )

        return tuple(part(n) for n in x.shape[: self.rng.integers(1, x.ndim + 1)])

    def unary(self, x):
        functions = [
            np.sin,
            np.tanh,
            np.cos,
            np.negative,
            lambda x: np.exp(-x * x),
            lambda x: np.log(2 + x * x),
        ]
        return self.choose(functions)(x)

    def binary(self, x):
        functions = [np.add, np.subtract, lambda x, y: np.tanh(x) * y, lambda x, y: x / (2 + y * y)]
        functions += [lambda x, y: np.where(self.rng.random(x.shape[-1:]) < 0.5, x, y)]
        return self.choose(functions)(x, self.partner(x.shape))

    def outer(self, x):
        y = self.choose(self.arrays)
        if x.size * y.shape[-1] <= self.largest and x.ndim < 4 and y.size:
            return np.sin(x[..., None] - y[(0,) * (y.ndim - 1)])
        return None

    def view(self, x):
        if self.rng.random() < 0.3:
            return np.transpose(x, self.rng.permutation(x.ndim).tolist())
        return x[self.key(x)]

    def reshape(self, x):
        # Whether NumPy gives a view depends on a memory order, which results need not share.
        return x.reshape(self.choose([(x.size,), x.shape[::-1], (1, *x.shape)])).copy()

    def reduce(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.5)
        function = self.choose([np.mean, np.mean, np.max, np.min])
        return function(x, axis=axes, keepdims=self.rng.random() < 0.5) if x.size else np.sum(x, axis=axes)

    def write(self, x):
        key = self.key(x)
        part = self.partner(np.shape(x[key])) if np.ndim(x[key]) else 0.5
        if self.rng.random() < 0.5:
            x[key] = part * 1  # NumPy's own assignment mishandles some overlaps
        else:
            x[key] += part

    def indices(self, x):
        count = self.choose([(3,), (2, 5), (x.shape[0],)])
        taken = [self.rng.integers(-n, n, count) for n in x.shape]
        return tuple(each if self.rng.random() < 0.6 else slice(None) for each in taken)

    def gather(self, x):
        return x[self.indices(x)].copy() if x.size and x.size * x.shape[0] < 4 * self.largest else None

    def scatter(self, x):
        if x.size and x.size * x.shape[0] < 4 * self.largest:
            key = self.indices(x)
            part = np.cos(x[key]) * self.rng.random(np.shape(x[key]))
            if self.rng.random() < 0.5:
                np.add.at(x, key, part)
            else:
                x[key] = part

    def join(self, x):
        if self.rng.random() < 0.5:
            return np.roll(x, int(self.rng.integers(-3, 4)), axis=self.axis(x))
        return self.choose([np.concatenate, np.stack])(
            [x, np.sin(x), x][: self.rng.integers(2, 4)], axis=self.axis(x)
        )

    def joined(self, *args):
        """All results as one number each, so that the derivatives of every one are checked."""
        rng = np.random.default_rng(self.seed)
        return np.stack([np.sum(x * rng.uniform(0, 1, x.shape)) / max(x.size, 1) for x in self(*args)])


def check_values(program):
    expected = program(*program.args)
    for got, reference in zip(together(program(*map(xp.asarray, program.args))), expected, strict=True):
        assert got.shape == reference.shape
        assert_allclose(got, reference, rtol=1e-11, atol=1e-12)


def check_derivatives(program):
    """Both modes on the current path, against forward mode evaluated eagerly on the CPU."""
    rng = np.random.default_rng(0)
    directions = [rng.standard_normal((2, *x.shape)) for x in program.args]

    def forward():
        partials = program.joined(*map(xp.dual, program.args, directions)).partials
        return (
            0 * program.joined(*program.args)[None].repeat(2, 0) if partials is None else np.asarray(partials)
        )

    with xp.config(device="cpu", fusion="off"):
        expected = forward()
    assert_allclose(forward(), expected, rtol=1e-9, atol=1e-11)
    partials = ("auto", "store", "recompute")[program.seed % 3]
    loss = lambda *args: np.sum(program.joined(*args))
    gradients = together(xp.grad(loss, (0, 1, 2), partials=partials)(*map(xp.asarray, program.args)))
    reverse = [sum(np.vdot(g, d[k]) for g, d in zip(gradients, directions)) for k in (0, 1)]
    assert_allclose(reverse, expected.sum(axis=1), rtol=1e-9, atol=1e-11)


def check(seed, large):
    with xp.config(fusion="auto" if large else "always"):
        check_values(Program(seed, large))
        check_derivatives(Program(seed, large))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed, large=seed % 4 == 0)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:200]}", flush=True)
    print(f"{count - failures} passed, {failures} failed")
    sys.exit(bool(failures))
