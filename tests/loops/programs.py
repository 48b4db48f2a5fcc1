"""Random programs of loops, against plain Python and against the derivative that Python's own loop gives.

``python -m tests.loops.programs FIRST COUNT`` checks seeds from FIRST on, until COUNT programs have been rolled.
"""

import random
import sys
import traceback
import warnings

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from tests.loops.rolling import always, defined, never

PRELUDE = """\
import math
import types
import numpy as np

def helper(x, y):
    if x > y:
        return x * 0.5 - y * 0.25
    for _ in range(5):
        y = 0.7 * y + 0.1 * x
    return y

def program(p):
    a, b, c, k, m = p[0], p[1] * 0.5, 0.25, 1, 2
    u, v = np.sin(p[2] + np.arange({n})), np.linspace(0.1, 1, {n})
    M = np.cos(np.outer(np.arange(1.0, {n} + 1), np.arange({n})) * p[3])
    kept, xs, state = u, [0.5], types.SimpleNamespace(x=p[1])
"""
EPILOGUE = """\
    u[0] += 1
    total = a + 2 * b + 3 * c + k + m + state.x + np.sum(np.array(xs) * np.arange(1, len(xs) + 1))
    return total + u @ np.arange(1.0, {n} + 1) + np.sum(v * v) + np.sum(M * M.T) + np.sum(kept)
"""
NUMBERS = ("a", "b", "c", "state.x")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = lambda *options: self.random.choice(options)
        self.n = self.pick(3, 4, 7, 11)
        self.counters = []
        self.serial = 0

    def one_of(self, *makers):
        return self.pick(*makers)()

    def integer(self):
        name = self.pick("k", "m", *self.counters, *self.counters)
        return self.pick(
            name,
            name,
            f"({name} + {self.pick(1, 2, 'k')})",
            f"({name} * 2 - m)",
            f"int({self.pick(*NUMBERS)} * 2.7)",
        )

    def index(self):
        if self.random.random() < 0.03:  # it may be out of range
            return self.integer()
        return self.pick(
            f"{self.integer()} % {self.n}",
            f"-1 - {self.integer()} % {self.n}",
            str(self.random.randrange(self.n)),
        )

    def span(self):
        i, j = self.integer(), self.integer()
        return self.pick(
            f":{i} % {self.n}",
            f"{i} % {self.n}:",
            f"{i}:{j}",
            f"{i} % 2:{i} % 2 + 2",
            f"{i} % {self.n}::-1",
            f"::{self.pick(2, -1)}",
        )

    def number(self, depth=2):
        if depth <= 0:
            return self.one_of(
                lambda: self.pick(*NUMBERS, *NUMBERS, "0.37", "p[0]", "xs[-1]"),
                lambda: self.pick(*NUMBERS),
                lambda: f"{self.pick('u', 'v')}[{self.index()}]",
                lambda: self.pick("M[{}, {}]", "M[{}][{}]").format(self.index(), self.index()),
            )
        x, y = (lambda: self.number(depth - self.pick(1, 2)),) * 2
        return self.one_of(
            lambda: f"({x()} {self.pick('+', '-', '*')} {y()})",
            lambda: f"({x()} * 0.3 + {y()})",
            lambda: f"{self.pick('math.sin', 'np.cos', 'math.tanh', 'abs')}({x()})",
            lambda: f"{self.pick('min', 'max', 'helper')}({x()}, {y()} + 0.01)",
            lambda: f"({x()} if {self.test(0)} else {y()})",
            lambda: f"{x()} / (1.5 + {y()} ** 2)",
            lambda: f"{self.pick('np.sum', 'np.mean', 'np.max', 'sum')}({self.vector(depth - 1)})",
            lambda: f"({self.vector(depth - 1)} @ {self.vector(0)})",
            lambda: "np.dot({0}[{2}], {1}[{2}])".format(self.vector(0), self.vector(0), self.span()),
            lambda: f"{self.vector(0)}[{self.span()}].sum()",
            lambda: f"sum(w * {x()} for w in {self.vector(0)})",
            lambda: self.pick(
                f"math.log({x()} + 1.9)", f"{self.integer()} * 0.1", f"xs[{self.integer()} % len(xs)]"
            ),
        )

    def vector(self, depth=2):
        if depth <= 0:
            return self.pick("u", "v", "u", "v", f"M[{self.index()}]", f"M[:, {self.index()}]", "v[::-1]")
        x = lambda: self.vector(depth - 1)
        return self.one_of(
            lambda: f"({x()} {self.pick('+', '-', '*')} {x()})",
            lambda: f"({x()} * {self.number(0)})",
            lambda: f"np.{self.pick('sin', 'tanh', 'cumsum')}({x()})",
            lambda: self.pick("(M @ {})", "({} @ M)", "np.roll({}, 1)", "np.maximum({}, 0.123)").format(x()),
            lambda: f"np.where({x()} > 0.2, {x()}, {self.number(0)})",
        )

    def test(self, depth=1):
        simple = lambda: self.one_of(
            lambda: f"{self.number(depth)} {self.pick('<', '>')} {self.pick(0.31, -0.17, 0.77)}",
            lambda: f"{self.integer()} % {self.pick(2, 3, 5)} == {self.pick(0, 1)}",
        )
        return self.pick("{}", "{}", "{}", "{} and {}", "{} or not {}").format(simple(), simple())

    def simple(self):
        name, vector = self.pick(*NUMBERS), self.pick("u", "v")
        bounded = lambda: f"np.tanh({self.vector()})"
        span = self.span()
        return self.one_of(
            lambda: f"{name} = math.sin({self.number()})",
            lambda: f"{name} = 0.5 * {name} + np.tanh({self.number()})",
            lambda: f"{name} += 0.1 * math.cos({self.number()})",
            lambda: self.pick("k += 1", "m = (m * 3 + k) % 7", "a, b = b, a", f"k = {self.integer()} % 5"),
            lambda: f"{vector}[{self.index()}] {self.pick('=', '+=', '*=')} math.sin({self.number()})",
            lambda: f"M[{self.index()}, {self.index()}] {self.pick('=', '-=')} math.sin({self.number()})",
            lambda: f"{vector} {self.pick('=', '=', '*=', '-=')} {bounded()}",
            lambda: (
                f"{self.pick('M[{}]', 'M[:, {}]').format(self.index())} {self.pick('=', '*=')} {bounded()}"
            ),
            lambda: f"{vector}[{span}] {self.pick('=', '*=')} np.sin({self.vector(1)}[{span}])",
            lambda: self.pick(
                f"{vector}[1:] = {vector}[:-1] * 0.9",
                "u, v = v, u",
                "u, v = v, u",
                "kept = v",
                "v = u.copy()",
                f"v = M[{self.index()}]",
            ),
            lambda: f"row = M[{self.index()}]; row[{self.index()}] = math.cos({self.number(1)})",
            lambda: self.pick(
                f"row = u if {self.test()} else M[1]; row[{self.index()}] = math.cos({self.number(1)})",
                f"row = {vector}[{self.integer()} % 2:]; row[0] = math.cos(row[-1])",
                f"row = {vector}[{self.integer()} % 2:] * 0.5; row[0] = {name}; c = math.sin(row.sum())",
                f"c = np.tanh(np.sum({vector}[{vector} > {name}]))",
            ),
            lambda: self.pick(f"xs.append(math.sin({self.number()}))", f"xs[0] = math.sin({self.number(1)})"),
        )

    def loop(self, depth):
        self.serial += 1
        name, count = f"i{self.serial}", self.pick(2, 5, 6, 9)
        head = self.one_of(
            lambda: [f"for {name} in range({count}):"],
            lambda: [f"for {name} in {self.pick('range({}, 0, -1)', 'reversed(range({}))').format(count)}:"],
            lambda: (
                [f"for {name} in range({self.integer()} % 3, {self.integer()} % 7):"]
                if self.counters
                else [f"for {name} in range(1, 8, 2):"]
            ),
            lambda: [f"for {name}, w in enumerate({self.pick('u', 'v')}):", "    c = 0.5 * c + math.sin(w)"],
            lambda: [f"for {name}, line in zip(range({count}), M):", "    b = math.sin(b + line[1])"],
            lambda: [
                f"{name} = 0",
                f"while {name} < {count} and {self.pick('True', 'a < 0.93', 'abs(b) > 0.02')}:",
                f"    {name} += 1",
            ],
        )
        self.counters.append(name)
        body = self.block(depth - 1, self.pick(1, 2, 3))
        self.counters.pop()
        return head + body + (["else:", f"    {self.simple()}"] if self.random.random() < 0.1 else [])

    def block(self, depth, count):
        lines = []
        for _ in range(count):
            chance = self.random.random() if depth else 1
            if chance < 0.2:
                lines += self.loop(depth)
            elif chance < 0.38:
                lines += [f"if {self.test()}:", *self.block(depth - 1, self.pick(1, 2))]
                lines += ["else:", *self.block(depth - 1, 1)] if self.random.random() < 0.5 else []
            elif chance < 0.5:
                jump = self.pick(
                    "break",
                    "break",
                    "continue",
                    "continue",
                    "return a * b + u[1]",
                    "str(id(a))",
                    "raise KeyError",
                )
                lines += [f"if {self.test()}{' and k % 4 == 3' * jump.startswith('r')}:", f"    {jump}"]
            else:
                lines.append(self.simple())
        return [f"    {line}" for line in lines]

    def source(self):
        loop = "".join(f"    {line}\n" for line in self.loop(3))
        return PRELUDE.format(n=self.n) + loop + EPILOGUE.format(n=self.n)


def compiled(seed):
    source = Writer(seed).source()
    return defined(source, f"<loop program {seed}>", {})["program"], source


def outcome(f, p):
    """What a call returns, or else the class of its error and the program's line that raised it."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return f(p.copy())
    except (ArithmeticError, LookupError, ValueError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        return type(error), next(frame.lineno for frame in frames if frame.filename.startswith("<loop"))


def is_chaotic(f, p, plain):
    """Whether rounding decides plain Python's own result, so that it is no reference."""
    nearby = outcome(f, p * (1 + 1e-15))
    if isinstance(plain, tuple) or isinstance(nearby, tuple):
        return False
    return abs(nearby - plain) > 1e-10 * (1 + abs(plain))


def check(seed):
    """Whether the program's loop was rolled. Each seed takes one transform, and some a small tape."""
    f, source = compiled(seed)
    p, direction = np.random.default_rng(seed).uniform(0.2, 1, (2, 4))
    gradient = xp.value_and_grad(f)
    transformed = {
        0: lambda p: xp.jvp(f, (p,), (direction,)),
        1: lambda p: (f(p), xp.hvp(f, (p,), (direction,))[0]),
    }.get(seed % 10, gradient)
    try:
        plain = outcome(f, p)
        if is_chaotic(f, p, plain):
            return False
        with never():
            expected = outcome(transformed, p)
        if seed % 10 == 2:  # it is recorded at another point
            transformed = xp.jit(gradient)
            with always():
                outcome(transformed, direction)
        settings = {"tape_bytes": 64} if seed % 10 == 3 else {"fusion": "off"} if seed % 10 == 4 else {}
        with always() as reports, xp.config(**settings):
            got = outcome(transformed, p)
        if isinstance(plain, tuple):
            assert got == plain
        else:
            assert_allclose(got[0], plain, rtol=1e-8, atol=1e-9)
            assert_allclose(got[1], expected[1], rtol=1e-7, atol=1e-8 * np.abs(expected[1]).max())
    except BaseException as error:
        error.add_note(f"seed {seed}:\n{source}")
        raise
    return any(rolled for line, rolled, _ in reports if line > PRELUDE.count("\n"))


def main(first, count):
    seed, rolled, failures = first, 0, []
    while rolled < count:
        try:
            rolled += check(seed)
        except Exception:
            failures.append(seed)
            traceback.print_exc()
        seed += 1
        if (seed - first) % 100 == 0 or rolled == count:
            print(f"{seed - first} programs, {rolled} rolled, failures: {failures}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
