"""Compares random programs with NumPy, forward mode with reverse, fused with eager, and `jit` with none.

``python -m tests.programs FIRST COUNT`` checks a range of seeds, and prints the source of each that fails.
"""

import argparse
import faulthandler
import math
import sys
from collections import Counter
from contextlib import contextmanager

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.core import settings
from tests.checks import together
from tests.generator import Program
from tests.layouts import laid_out


@contextmanager
def deferred():
    """Small arrays are deferred and planned as large ones are, but the steps of the plan are NumPy's calls."""
    token = settings._current.set(settings.settings()._replace(fusion="auto", eager_below=1))
    try:
        yield
    finally:
        settings._current.reset(token)


def assert_near(got, expected, tolerance, what):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), f"{what}: {got.dtype}{got.shape}"
    if (got == expected).all():  # many times quicker than what follows
        return
    if tolerance:
        assert_allclose(got, expected, rtol=0, atol=tolerance, err_msg=what)
    else:
        assert_array_equal(got, expected, err_msg=what)


def arguments(program, args=None):
    return [laid_out(x, layout) for x, layout in zip(args or program.args, program.layouts)]


def check_values(program):
    results = together(program.function(*map(xp.asarray, arguments(program))))
    for got, variable in zip(results, program.results, strict=True):
        assert_near(got, np.asarray(variable.value), variable.error[0], variable.name)


class Derivatives:
    """Of a weighted sum of all results, with respect to every argument that has a derivative."""

    def __init__(self, program):
        self.program = program
        rng = np.random.default_rng(program.seed)

        def like(x):
            real = rng.uniform(-1, 1, x.shape)
            return np.asarray(
                real + 1j * rng.uniform(-1, 1, x.shape) if x.dtype.kind == "c" else real, x.dtype
            )

        self.directions = {n: like(x) for n, x in enumerate(program.args) if x.dtype.kind in "fc"}
        self.weights = {n: like(x) for n, x in enumerate(program.results) if x.dtype.kind in "fc"}
        self.rounding = 64 * program.epsilon + 4 * max(x.error[0] for x in program.variables)
        self.terms = max(1, *(x.size for x in program.variables))
        options = {"partials": ("auto", "store", "recompute")[program.seed % 3]}
        self.gradient = xp.grad(self.loss, tuple(self.directions), **options)

    def loss(self, *args):
        results = self.program.function(*args)
        return sum(np.sum((results[n] * w.conj()).real, dtype=float) for n, w in self.weights.items())

    def forward(self):
        args = [xp.asarray(x) for x in self.program.args]
        count = 1 + self.program.seed % 2
        for n, direction in self.directions.items():
            args[n] = xp.dual(args[n], np.stack([2 * direction, direction][-count:]))
        results = self.program.function(*args)
        partials = [results[n].partials for n in self.weights]
        return together(0 * w if p is None else p[-1] for p, w in zip(partials, self.weights.values()))

    def reverse(self):
        return self.gradient(*arguments(self.program))

    def check_modes(self):
        """Returns what the two modes gave."""
        tangents, gradients = self.forward(), self.reverse()
        pushed, pulled = (
            np.concatenate(
                [[0], *(np.multiply(a.conj(), b, dtype=complex).real.ravel() for a, b in zip(*pair))]
            )
            for pair in ((self.weights.values(), tangents), (gradients, self.directions.values()))
        )
        noise = (
            64
            * self.program.epsilon
            * (np.linalg.norm(pushed) + np.linalg.norm(pulled) + math.sqrt(self.terms))
        )
        assert abs(pushed.sum() - pulled.sum()) <= noise, f"forward {pushed.sum()}, reverse {pulled.sum()}"
        return [*tangents, *gradients]

    def assert_agree(self, results, references, what):
        for n, (got, expected) in enumerate(zip(results, references, strict=True)):
            scale = float(abs(expected).max(initial=0)) + math.sqrt(self.terms / max(expected.size, 1))
            assert_near(got, expected, self.rounding * scale, f"{what} {n}")


def check_derivatives(program):
    """The two modes against each other, and on the current path against the eager one."""
    derivatives = Derivatives(program)
    with xp.config(device="cpu", fusion="off"):
        expected = derivatives.check_modes()
    if settings.settings().fusion != "off":
        derivatives.assert_agree([*derivatives.forward(), *derivatives.reverse()], expected, "derivative")


def check_jit(program):
    """The call that records, then replays at that point and at another, where branches may go another way."""
    derivatives = Derivatives(program)
    values, gradient = xp.jit(program.function), xp.jit(derivatives.gradient)
    other = [np.flip(x) * x.dtype.type(-0.875) if x.dtype.kind in "fc" else np.flip(x) for x in program.args]
    for point in (program.args, list(map(np.array, other))) * 2:
        ours, numpys = ([x.copy() for x in point] for _ in range(2))
        results, references = values(*ours), program.function(*numpys)
        errors = [4 * x.error[0] for x in program.results + program.variables[:3]]
        for n, (got, expected, error) in enumerate(
            zip(results + ours, references + numpys, errors, strict=True)
        ):
            assert_near(np.asarray(got), np.asarray(expected), error, f"result or argument {n} of jit")
        with xp.config(device="cpu", fusion="off"):
            expected = derivatives.gradient(*point)
        derivatives.assert_agree(gradient(*arguments(program, point)), expected, "gradient under jit")


def check_nesting(program):
    """`checkpoint` and `vmap` against none, and forward over reverse mode against reverse over reverse."""
    derivatives, args = Derivatives(program), program.args
    moved, directions = tuple(derivatives.directions), tuple(derivatives.directions.values())
    gradient = xp.grad(derivatives.loss, moved)
    expected = gradient(*args)
    derivatives.assert_agree(xp.grad(xp.checkpoint(derivatives.loss), moved)(*args), expected, "checkpoint")
    if " if " not in program.source:
        mapped = xp.vmap(
            lambda *slices: gradient(*map(xp.asarray, slices))
        )  # a scalar could not be written to
        stacked = mapped(*(np.stack([np.flip(x), x]) for x in args))
        derivatives.assert_agree([each[1] for each in stacked], expected, "vmap")

    def of_moved(*variables):
        given = dict(zip(moved, variables))
        return gradient(*(given.get(n, x) for n, x in enumerate(args)))

    primals = [args[n] for n in moved]
    pushed, pulled = xp.jvp(of_moved, primals, directions)[1], xp.vjp(of_moved, *primals)[1](directions)
    derivatives.assert_agree(pushed, pulled, "second derivative")


COMPARISONS = {
    "eager": (lambda: xp.config(fusion="off", adopt=False), check_values, check_derivatives),
    "deferred": (deferred, check_values),
    "fused": (lambda: xp.config(fusion="always"), check_values, check_derivatives),
    "large": (lambda: xp.config(fusion="auto"), check_values, check_derivatives),
    "nested": (lambda: xp.config(fusion="off"), check_nesting),
    "jit": (lambda: xp.config(fusion="auto"), check_jit),
}


def compare(program, name):
    context, *checks = COMPARISONS[name]
    try:
        with context(), np.errstate(all="ignore"):
            for each in checks:
                each(program)
    except Exception as error:
        arrays = ", ".join(f"{x.dtype}{x.shape} {layout}" for x, layout in zip(program.args, program.layouts))
        error.add_note(f"seed {program.seed}, {name}, on {arrays}:\n{program.source}")
        raise


def check(seed, large):
    compare(Program(seed, large), "large" if large else "fused")


def comparisons_of(seed, every):
    """All programs get the cheap comparisons. One in `every` gets the nested, and one that compiles."""
    turn, rest = divmod(seed, every)
    costly = [("fused", "jit", "fused", "large")[turn % 4], "nested"]
    return ["eager", "deferred", *costly * (not rest)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--every", type=int, default=25, help="compile one program in so many (default: 25)")
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, help="give every program these comparisons")
    options = parser.parse_args()
    faulthandler.enable()
    counts, failures = Counter(), 0
    for done, seed in enumerate(range(options.first, options.first + options.count), 1):
        names = options.only or comparisons_of(seed, options.every)
        program = Program(seed, large="large" in names)
        for name in names:
            counts[name] += 1
            try:
                compare(program, name)
            except Exception as error:
                failures += 1
                print(
                    f"{type(error).__name__}: {' '.join(str(error).split())[:300]}",
                    error.__notes__[-1],
                    sep="\n",
                )
        if done % 1000 == 0 or done == options.count:
            print(f"seeds {options.first} to {seed}: {dict(counts)}, {failures} failed", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
