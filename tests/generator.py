"""Writes random array programs, as Python source that runs on ndarrays and on DualArrays.

Each line is run on NumPy as it is written, which gives the shapes for the next and the expected results.
Every array carries a bound on how far rounding may move it. Where that is zero the results must be equal, and
only such arrays meet a jump: a comparison, a cast to integers, a branch.
"""

import math
import random

import numpy as np

from dualarray.core.settings import MIN_FUSED_ELEMENTS
from tests.layouts import LAYOUTS

SHORT_AXES = (1, 1, 2, 3, 3, 4, 5, 7, 17, 37)
LONG_AXES = (1, 2, 3, 5, 37, 130, 257, 4099)
INEXACT = ("float64", "float32", "float16", "complex128", "complex64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
#: Larger floats are rejected, so that no step amplifies rounding by much.
BOUND = 12

SMOOTH = (
    "np.sin({})",
    "np.cos({})",
    "np.tanh({})",
    "np.exp(-abs({} * 1) ** 2)",
    "np.log(2 + abs({} * 1) ** 2)",
)
SMOOTH += (
    "np.arctan({}.real)",
    "np.expm1({} / 4)",
    "(1.5 + abs({} * 1) ** 2) ** -1.5",
    "np.hypot({}.real, 1)",
)
ROUNDED = (
    "-{}",
    "{} * 0.75",
    "{} + 1",
    "np.square({})",
    "np.conj({})",
    "{0} / (2 + ({0} * np.conj({0})).real)",
)
KINKED = ("abs({})", "np.clip({}, -0.25, 0.5)", "np.maximum({}, 0)", "np.sqrt(abs({}) + 1)")
JUMPS = ("{} > 0", "np.floor({} * 3)", "({} * 3).astype('int32')", "np.sign({})", "{} % 0.75", "np.rint({})")
JUMPS += (
    "np.where({0} > 0.25, {0}, 1)",
    "{0} + 1 if np.max({0}) > 0.5 else {0} * 2",
    "np.argmax({}, axis=-1)",
)
JUMPS += (
    "np.argsort({}, axis=-1, kind='stable')",
    "np.sort({}, axis=0, kind='stable')",
    "np.any({} < 0, axis=0)",
)
ARITHMETIC = ("{} + {}", "{} - {}", "{} * {}")
COMPARISONS = ("{} < {}", "{} == {}", "np.where({0} >= {1}, {0}, {1})", "{0} // (2 + {1} * {1})")
BITS = (
    "{} & {}",
    "{} | {}",
    "{} ^ {}",
    "{} // {}",
    "{} % {}",
    "{} << ({} % 70)",
    "{} >> ({} % 70)",
    "~{} + {}",
)


def apart(x):
    """NumPy's own assignment mishandles some overlaps, and follows the memory order at repeated indices."""
    return x.copy() if type(x) is np.ndarray else x


def epsilon(dtype):
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0


def magnitude(x):
    return max(float(abs(x).max()), -float(x.real.min())) if x.size else 0.0


class Variable:
    """`error` is a list of one bound, which views share."""

    def __init__(self, name, value, error):
        self.name, self.value, self.error = name, value, error
        self.shape, self.ndim, self.size, self.dtype = value.shape, value.ndim, value.size, value.dtype

    def __format__(self, spec):
        return self.name


class Program:
    """Attributes:
    args: ndarrays, of which the first is a float array; `layouts` says how each should lie in memory.
    results: the variables that it returns, with NumPy's values.
    epsilon: that of its coarsest dtype.
    """

    def __init__(self, seed, large=False):
        self.seed, self.largest = seed, 8 * MIN_FUSED_ELEMENTS if large else 2000
        self.random = random.Random(seed)
        self.choose, self.rng = self.random.choice, np.random.default_rng(seed)
        self.dtypes = self.choose(
            [INEXACT[:1], INEXACT[:2] + ("int64", "bool"), INEXACT * 2 + INTEGERS + ("bool",)]
        )
        self.constants, self.scope = {"np": np, "apart": apart}, {}
        self.variables, self.lines, self.epsilon = [], [], 0.0
        shape = self.first_shape(large)
        stretched = tuple(self.choose((n, 1)) for n in shape)[self.random.randint(0, len(shape)) :]
        dtypes = [
            self.choose([d for d in self.dtypes if d[0] == "f"]),
            *self.random.choices(self.dtypes, k=2),
        ]
        self.args = [self.data(*each) for each in zip((shape, shape, stretched), dtypes)]
        self.layouts = self.random.choices(LAYOUTS, k=3)
        for x in self.args:
            self.define(x.copy(), [0.0])
        steps = [
            self.smooth,
            self.unary,
            self.binary,
            self.binary,
            self.view,
            self.view,
            self.reduce,
            self.reduce,
        ]
        steps += [self.write, self.write, self.gather, self.scatter, self.join, self.reshape, self.outer]
        steps += [self.cast, self.jump, self.along]
        with np.errstate(all="ignore"):
            for _ in range(self.random.randint(4, 18)):
                self.choose(steps)(self.choose(self.variables[-4:] + self.variables))
        self.results = self.variables[-1:] + [x for x in self.variables[:-1] if self.chance(0.3)]
        lines = [*self.lines, f"return [{', '.join(x.name for x in self.results)}]"]
        self.source = "\n    ".join(["def program(v0, v1, v2):", *lines])
        exec(self.source, self.constants)
        self.function = self.constants["program"]

    def first_shape(self, large):
        while True:
            axes = LONG_AXES if large else SHORT_AXES + (0,) * self.chance(0.15)
            shape = tuple(self.random.choices(axes, k=self.choose((0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5))))
            if (MIN_FUSED_ELEMENTS if large else -1) < math.prod(shape) < self.largest // 2:
                return shape

    def data(self, shape, dtype):
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            low, high = (
                (np.iinfo(dtype).min, np.iinfo(dtype).max)
                if self.chance(0.3)
                else (-3 * (dtype.kind == "i"), 5)
            )
            return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))
        x = self.rng.uniform(-1, 1, shape)
        if dtype.kind == "c":
            x = x + 1j * self.rng.uniform(-1, 1, shape)
        return np.asarray(x > 0 if dtype.kind == "b" else x, dtype)

    def chance(self, probability):
        return self.random.random() < probability

    # Writing lines

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = array
        return name

    def define(self, value, error):
        variable = Variable(f"v{len(self.variables)}", value, error)
        self.scope[variable.name] = value
        self.variables.append(variable)
        self.epsilon = max(self.epsilon, epsilon(value.dtype))

    def error(self, out, operands, rounds, terms):
        """`rounds` says that even equal operands need not give equal results, as in a sum of `terms`."""
        inherited = sum(x.error[0] for x in operands)
        if out.dtype.kind not in "fc" or not (rounds or inherited or out.dtype.kind == "c"):
            return inherited
        size = max(1, magnitude(out), *(magnitude(x.value) for x in operands))
        coarsest = max(epsilon(x.dtype) for x in (out, *operands))
        return terms * size * (2 * inherited + 16 * coarsest)

    def assign(self, expression, *operands, rounds=False, terms=1, view=False):
        """Add a line, unless NumPy refuses it or the result is too large."""
        try:
            out = eval(expression, self.constants, self.scope)
        except (TypeError, ValueError, OverflowError, IndexError):
            return
        if out.size > self.largest:
            return
        if (
            out.dtype.kind in "fc"
            and not view
            and not all(magnitude(x) <= BOUND for x in (out, *(x.value for x in operands)))
        ):
            return
        self.lines.append(f"v{len(self.variables)} = {expression}")
        self.define(out, operands[0].error if view else [self.error(out, operands, rounds, terms)])

    def change(self, statement, target, *operands, rounds=False, terms=1):
        if type(target.value) is np.ndarray and target.value.flags.writeable:
            try:
                exec(statement, self.constants, self.scope)
            except (TypeError, ValueError, OverflowError):
                return
            self.lines.append(statement)
            target.error[0] = self.error(target.value, (target, *operands), rounds, terms)

    # Choosing operands

    def partner(self, shape, into=None):
        """A variable that broadcasts to `shape`, and that can be written `into` an array of some dtype."""
        fits = [
            y
            for y in self.variables
            if y.ndim <= len(shape) and all(a in (1, b) for a, b in zip(y.shape[::-1], shape[::-1]))
        ]
        y = self.choose([*fits, *fits, None])
        if (
            y
            and into
            and (
                not np.can_cast(y.dtype, into, "same_kind")
                or (into.kind in "fc" and magnitude(y.value) > BOUND)
            )
        ):
            return None
        return y

    def key(self, x):
        def part(n):
            low, high = sorted(self.random.choices(range(n + 1), k=2))
            slices = [":", ":", "1:", ":-1", "::-1", f"{low}:{high}", f"{low}::2", f"{high}:{low}:-2", "::3"]
            return self.choose(slices + [str(self.random.randrange(-n, n))] if n else slices)

        parts = [part(n) for n in x.shape[: self.random.randint(1, x.ndim + 1)]]
        if x.ndim < 5 and self.chance(0.1):
            parts.insert(self.random.randint(0, len(parts)), "None")
        return ", ".join(parts) or self.choose(["...", "()"])

    def fancy_key(self, x):
        if self.chance(0.25):
            return self.constant(np.asarray(self.rng.random(x.shape[: self.random.randint(1, x.ndim)]) < 0.5))
        shape = self.choose([(3,), (2, 5), (0,), (min(x.shape[0], 1 + self.largest // x.size),)])
        dtype = self.choose(["int64", "int64", "int32"])
        taken = [
            self.constant(self.rng.integers(-n, n, shape, dtype)) if self.chance(0.6) else ":"
            for n in x.shape
        ]
        return ", ".join(taken)

    def is_stable(self, *operands):
        """Whether a kink is met on the same side by every implementation."""
        return all(x.dtype.kind != "c" and x.error[0] < 1e-10 for x in operands)

    # Steps

    def smooth(self, x):
        self.assign(self.choose(SMOOTH).format(x), x, rounds=True, terms=4 if x.dtype.kind == "c" else 2)

    def unary(self, x):
        self.assign(self.choose(ROUNDED + KINKED * self.is_stable(x)).format(x), x)

    def jump(self, x):
        if not x.error[0] and x.dtype.kind != "c" and magnitude(x.value) <= BOUND:
            self.assign(self.choose([form for form in JUMPS if x.ndim or "axis" not in form]).format(x), x)

    def cast(self, x):
        dtype = np.dtype(self.choose(self.dtypes))
        if np.can_cast(x.dtype, dtype, "same_kind") or x.dtype.kind in "iu":
            self.assign(f"{x}.astype('{dtype}')", x)

    def binary(self, x):
        y = self.partner(x.shape) or x
        forms = [*ARITHMETIC, "{0} / (2 + {1}.real * {1}.real)"]
        forms.append(
            f"np.where({self.constant(np.asarray(self.rng.random(x.shape[-1:]) < 0.5))}, {{}}, {{}})"
        )
        if self.is_stable(x, y):
            forms += ["np.maximum({}, {})", "np.minimum({}, {})"]
            forms += COMPARISONS * (not x.error[0] and not y.error[0])
        forms += BITS * (x.dtype.kind in "biu" and y.dtype.kind in "biu")
        self.assign(self.choose(forms).format(*self.choose([(x, y), (y, x)])), x, y)

    def outer(self, x):
        y = self.choose(self.variables)
        if y.ndim and y.size and x.ndim < 5 and x.size * y.shape[-1] <= self.largest:
            self.assign(f"{x}[..., None] - {y}[{'0, ' * (y.ndim - 1)}:]", x, y)

    def view(self, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        forms = [f"{x}[{self.key(x)}]"] * 6 + [f"np.transpose({x}, {order})"] * 2
        forms += [f"{x}.real", f"{x}.imag"] * (x.dtype.kind == "c")
        self.assign(self.choose([*forms, f"np.broadcast_to({x}, {(2, *x.shape)})"]), x, view=True)

    def reshape(self, x):
        # Whether NumPy gives a view depends on a memory order, which results need not share.
        self.assign(f"{x}.reshape({self.choose([(x.size,), x.shape[::-1], (1, *x.shape)])}).copy()", x)

    def reduce(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.chance(0.5))
        terms = math.prod(x.shape[axis] for axis in axes)
        names = [
            "sum",
            *["mean"] * 2 * bool(terms),
            *["max", "min"] * self.is_stable(x),
            *["prod"] * (terms < 8),
        ]
        name = self.choose(names)
        if x.dtype.itemsize == 2 and x.dtype.kind == "f" and terms > 37:  # NumPy's own sums of these drift
            return
        # NumPy adds one row after another, so its error grows with their number.
        gain = {"sum": terms, "prod": terms * 4, "mean": math.sqrt(terms)}.get(name, 1)
        call = f"np.{name}({x}, axis={axes}, keepdims={self.chance(0.5)})"
        self.assign(call, x, rounds=name not in ("max", "min"), terms=gain)

    def along(self, x):
        if x.ndim and x.shape[-1] < 40:
            matrix = self.constant(self.data((x.shape[-1], 3), x.dtype))
            forms = [
                f"np.cumsum({x}, axis=-1)",
                f"np.cumprod({x}[..., :4], axis=-1)",
                f"{x} @ {matrix}",
                f"np.diff({x})",
            ]
            self.assign(self.choose(forms), x, rounds=True, terms=x.shape[-1] + 1)

    def write(self, x):
        if type(x.value) is np.ndarray:
            self.store(x, self.key(x), ("=", "=", "+=", "-=", "*="))

    def store(self, x, key, operators):
        shape = eval(f"{x}[{key}]", self.constants, self.scope).shape
        y, operator = self.partner(shape, x.dtype), self.choose(operators)
        if x.dtype.kind in "fc" and magnitude(x.value) > BOUND:
            return
        if y is None and shape and self.chance(0.7):
            self.change(f"{x}[{key}] {operator} apart({x}[{key}][::-1])", x, x)
        elif y is None:
            self.change(f"{x}[{key}] {operator} {0.5 if x.dtype.kind in 'fc' else True}", x)
        elif shape or y.dtype == x.dtype:  # NumPy checks the range of a scalar, but not of an array
            self.change(f"{x}[{key}] {operator} apart({y})", x, y)

    def gather(self, x):
        if x.ndim and x.size:
            self.assign(f"{x}[{self.fancy_key(x)}].copy()", x)

    def scatter(self, x):
        if x.ndim and x.size:
            key = self.fancy_key(x)
            if self.chance(0.6):
                self.store(x, key, ("=", "=", "+="))
            elif x.dtype != "float16":
                key = key.replace(":", "slice(None)")
                self.change(f"np.add.at({x}, ({key},), apart({x}[{key}]))", x, rounds=True, terms=10)

    def join(self, x):
        axis, y = (
            self.random.randrange(max(x.ndim, 1)),
            self.choose([y for y in self.variables if y.shape == x.shape]),
        )
        pieces = ", ".join(each.name for each in [x, y, x, y, x][: self.choose((2, 2, 3, 5))])
        forms = [f"np.concatenate([{pieces}], {axis})", f"np.stack([{pieces}], {axis})"]
        self.assign(self.choose([*forms, f"np.roll({x}, {self.random.randint(-3, 3)}, {axis})"]), x, y)
