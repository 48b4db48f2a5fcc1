"""Random stateful programs, run side by side with and without `jit`.

usage: python -m tests.transforms.jit.stateful_programs [FIRST_SEED] END_SEED

A program is the text of a module, with state in globals, a closure, attributes, slots, a class, a dict, a list and its
arguments. Its function reads, writes, draws and branches. Between calls the state is changed from outside. After each
call the two copies must have equal results, errors, state and generators.
"""

import logging
import random
import sys
import warnings
from collections import deque

import numpy as np

import dualarray as xp

PRELUDE = """
import collections, dataclasses, functools, math, random, types
import numpy as np
import scipy.stats

class Base:
    shared, table = 0.5, np.array([1.0, 2.0, 3.0])

class Box(Base):
    def __init__(self):
        self.f, self.n, self.a, self.history = 1.5, 1, np.array([0.5, -1.0, 2.0]), []
        self.rng, self.pair, self.mode = np.random.default_rng(1), (np.ones(3), 0.25), "up"
    @property
    def doubled(self):
        return 2 * self.f
    def bump(self, amount):
        self.f = 0.5 * self.f + amount
        return self.f

class Slim:
    __slots__ = ("f", "a")
    def __init__(self):
        self.f, self.a = -0.5, np.array([3.0, 1.0, 2.0])

@dataclasses.dataclass
class Fields:
    f: float
    n: int
    a: np.ndarray
    history: list

F, N, A, B, HISTORY = 2.0, 3, np.array([1.0, 0.0, -1.0]), np.arange(6.0), []
VIEW = B[1:4]
box, other, slim, space = Box(), Box(), Slim(), types.SimpleNamespace(f=0.1, a=np.zeros(3))
D = {"f": 0.75, "n": 2, "a": np.ones(3), "history": []}
L = [0.2, np.array([2.0, 2.0, 1.0]), 4]
RECENT, LOGS = collections.deque(maxlen=3), collections.defaultdict(list)
RNG, LEGACY, PYTHONS = np.random.default_rng(2), np.random.RandomState(3), random.Random(4)
given, fields, options = Box(), Fields(0.3, 5, np.ones(3), []), {"f": 1.25, "n": 0, "a": np.ones(3)}

def helper(v, scale=0.5):
    return scale * v

def record(history, value):
    history.append(value)

PARTIAL = functools.partial(np.add, A)

def make():
    f, n, a = 0.9, 7, np.array([0.1, 0.2, 0.3])
    def step(x, k, given, fields, options):
        global F, N, A
        nonlocal f, n, a
        y, s = x * 1.0, 0.5
{body}
    def outside(line):
        nonlocal f, n, a
        variables = {"f": f, "n": n, "a": a}
        exec("global F, N, A, box, other, helper, HISTORY, RNG, given, fields; " + line, globals(), variables)
        f, n, a = variables["f"], variables["n"], variables["a"]
        return variables
    return step, outside

step, outside = make()
"""

FLOATS = "F f box.f other.f slim.f space.f D['f'] L[0] Base.shared given.f fields.f options['f']".split()  # noqa: SIM905
INTEGERS = "N n box.n other.n D['n'] L[2] given.n fields.n options['n']".split()  # noqa: SIM905
ARRAYS = "A a box.a other.a slim.a space.a D['a'] L[1] Base.table given.a fields.a options['a']".split()  # noqa: SIM905
LISTS = "HISTORY box.history D['history'] RECENT LOGS['loss'] given.history fields.history".split()  # noqa: SIM905
GENERATORS = ("RNG", "box.rng", "given.rng", "LEGACY", "np.random")

STATEMENTS = (
    "y = np.tanh(y * {f} + {a})",
    "y = y + {a} / (1 + {f} ** 2)",
    "s = math.sin(s + {f}) + 0.01 * {n}",
    "s = float(np.cos(y @ {a})) + 0.9 ** ({n} % 50)",
    "y = helper(y) + box.doubled + box.shared",
    "y = y * box.pair[0] + box.pair[1]",
    "y = y + VIEW",
    "y = y * (1 + k % 3)",
    "y = y + 0.01 * k",
    "s = box.bump(s)",
    "y = y + getattr(box, 'extra', 0.0)",
    "y = -y if box.mode == 'down' else y",
    "y = y + sum(v for v in D.values() if isinstance(v, float))",
    "s = s + len({l}) / 100",
    "{f} = 0.5 * {f} + s",
    "{f} = 1.5",
    "{f} = y.sum().item()",
    "{n} += 1",
    "{n} = 0",
    "{n} = ({n} * 6364136223846793005 + 1) % 1009",
    "{a} = 0.5 * {a} + y",
    "{a} = {a}",
    "{a} = x",
    "{a} = np.zeros(3)",
    "{a} *= 0.5",
    "{a}[1] = s",
    "{a}[:] = np.sin(y)",
    "{a}[{n} % 3] += 1",
    "box.a, other.a = other.a, box.a",
    "box.pair = (np.cos(y), s)",
    "box.extra = s",
    "box.mode = 'down' if box.mode == 'up' else 'up'",
    "B[2] = s",
    "s = PYTHONS.gauss(s, 0.5) + PYTHONS.choice((1, 2.5))",
    "y = y + B[{n} % 4 : {n} % 4 + 3] + {a}[k % 3]",
    "part = B[k % 3 : k % 3 + 3]; B[k % 6] = s; y = y + part",
    "y = y + np.outer({a}, y)[{g}.choice(3)]",
    "y = y + scipy.stats.norm.rvs(y, size=3, random_state=RNG)",
    "VIEW[:] += y",
    "x[0] = s",
    "space.last = {{'y': y, 'both': [s, y[1:]]}}",
    "{l}.append(s)",
    "record({l}, s)",
    "s = s + ({l}[-1] if {l} and isinstance({l}[-1], float) else 0)",
    "len(HISTORY) > 4 and HISTORY.pop()",
    "y = PARTIAL(y)",
    "{l}.append((k, y.copy()))",
    "{l}.extend([float(y[0]), 1])",
    "y = y + {g}.normal(size=3)",
    "y = y * ({g}.random(3) > 0.3)",
    "y = {g}.normal(y, 0.1)",
    "s = {g}.uniform() + s",
    "y = y[{g}.permutation(3)]",
    "y = y + {g}.poisson(np.abs(y) % 5)",
    "{g}.shuffle({a})",
    "y = y + np.random.default_rng(5).normal(size=3)",
    "np.random.seed(4)",
    "s = s / ({n} % 4)",
    "text = f'{{s:.3f}}'; LOG.debug(text)",
    "y = GRAD(lambda v: np.sum(np.sin(v * {a}) * {f}))(y)",
)
CONDITIONS = ("y[0] > 0", "{n} % 2", "{f} > 0.6", "{g}.random() < 0.5", "k < 4", "{a}[0] > {f}")
CHANGES = (
    "{f} = {number}",
    "{n} = {integer}",
    "{a} = np.full(3, {number})",
    "{a}[2] = {number}",
    "{a} = {a}",
    "B[:] += 1",
    "box = Box()",
    "given = Box()",
    "given = box",
    "other = box",
    "box.extra = {number}",
    "box.shared = {number}",
    "box.mode = 'down'",
    "box.pair = (np.full(3, {number}), 2.0)",
    "helper = lambda v: v * {number}",
    "helper.__defaults__ = helper.__defaults__ and ({number},)",
    "Box.doubled = property(lambda self: {number})",
    "D['more'] = {number}",
    "HISTORY = []",
    "{l}.clear()",
    "{g}.random()",
    "RNG = np.random.default_rng({integer})",
    "step(np.ones(3), 1, given, fields, options)",
)
WATCHED = "F N A B HISTORY box other slim space D L RECENT LOGS RNG LEGACY PYTHONS given fields options"


class _Blanks(dict):
    """Fills each blank of a template anew, from a few places, so that a program's statements meet."""

    def __init__(self, chooser):
        pools = {"f": FLOATS, "n": INTEGERS, "a": ARRAYS, "l": LISTS, "g": GENERATORS}
        self.pools, self.chooser = {key: chooser.sample(pool, 3) for key, pool in pools.items()}, chooser

    def __missing__(self, key):
        if key == "number":
            return round(self.chooser.uniform(-2, 2), 2)
        return self.chooser.randrange(9) if key == "integer" else self.chooser.choice(self.pools[key])


def _body(chooser, blanks):
    lines = []
    for _ in range(chooser.randint(2, 7)):
        statement = chooser.choice(STATEMENTS).format_map(blanks)
        match chooser.randrange(12):
            case 0 | 1:
                lines += [f"if {chooser.choice(CONDITIONS).format_map(blanks)}:", f"    {statement}"]
            case 2:
                lines += ["for _ in range(2):", f"    {statement}"]
            case 3 if chooser.random() < 0.3:
                lines += [statement, "if y[1] > 1:", "    raise ValueError('large')"]
            case _:
                lines.append(statement)
    lines.append(chooser.choice(("return y", "return y.sum() + s", "return {'y': y, 's': s, 'k': k}")))
    return "\n".join(" " * 8 + line for line in lines)


def _described(obj, seen):
    """Nested lists of the classes, the numbers and the sharing of an object, which can be compared."""
    kind = type(obj).__name__
    if isinstance(obj, (float, int, str, np.generic, type(None))):
        return [kind, obj]
    if isinstance(obj, tuple):
        return [kind, *(_described(each, seen) for each in obj)]
    if id(obj) in seen:
        return ["again", list(seen).index(id(obj))]
    seen[id(obj)] = obj
    if isinstance(obj, np.ndarray):
        return [kind, str(obj.dtype), *obj.tolist()]
    if isinstance(obj, np.random.Generator):
        return [kind, str(obj.bit_generator.state)]
    if isinstance(obj, random.Random):
        return [kind, hash(obj.getstate()[1]), obj.getstate()[2]]
    if isinstance(obj, np.random.RandomState):
        return [kind, *(hash(np.asarray(each).tobytes()) for each in obj.get_state())]
    if isinstance(obj, (list, deque)):
        return [kind, *(_described(each, seen) for each in obj)]
    slots = {name: getattr(obj, name) for name in getattr(obj, "__slots__", ())}
    items = obj if isinstance(obj, dict) else slots or vars(obj)
    return [kind, *([key, _described(value, seen)] for key, value in items.items())]


def _require_close(got, expected, where):
    if isinstance(expected, list):
        assert isinstance(got, list) and len(got) == len(expected), f"{where}: {got} for {expected}"
        for position, pair in enumerate(zip(got, expected)):
            _require_close(
                *pair, f"{where}/{expected[0] if position and type(expected[0]) is str else position}"
            )
    elif isinstance(expected, (float, np.floating)):
        assert np.isclose(got, expected, rtol=1e-7, atol=1e-9, equal_nan=True), (
            f"{where}: {got} for {expected}"
        )
    else:
        assert got == expected, f"{where}: {got!r} for {expected!r}"


class _Side(logging.Handler):
    """One copy of a program, with its own state of ``np.random``, and a count of its runs in Python."""

    def __init__(self, text, wrap):
        super().__init__()
        self.names = {"__name__": "program", "LOG": logging.Logger("program", logging.INFO), "GRAD": xp.grad}
        self.names["LOG"].addHandler(self)
        exec(compile(text, "<program>", "exec"), self.names)
        self.step, self.runs, self.x = wrap(self.names["step"]), 0, np.zeros(3)
        self.state = np.random.RandomState(0).get_state()

    def emit(self, record):
        self.runs += 1

    def _attempt(self, action):
        try:
            return action()
        except (IndexError, ValueError, ZeroDivisionError) as error:
            return type(error).__name__

    def turn(self, changes, x, k):
        names = self.names
        np.random.set_state(self.state)
        runs = self.runs
        for line in changes:
            self._attempt(lambda line=line: names["outside"](line))
        self.runs, self.x = runs, x.copy()
        result = self._attempt(
            lambda: self.step(self.x, k, *(names[each] for each in ("given", "fields", "options")))
        )
        self.state = np.random.get_state()
        state = {name: names[name] for name in WATCHED.split()} | names["outside"]("pass")
        state |= {
            "x": self.x,
            "class": (names["Base"].shared, names["Base"].table),
            "global": np.random.random.__self__,
        }
        # Results are copies, so what they share with the state is not compared.
        return [_described(result, {}), _described(state, {})]


def check_program(seed, calls=14):
    """Raise AssertionError if `jit` changes what a program does. Gives how many of the calls were replays."""
    chooser = random.Random(seed)
    blanks = _Blanks(chooser)
    body = _body(chooser, blanks)
    text = PRELUDE.replace("{body}", " " * 8 + "LOG.info('run')\n" * (seed % 4 > 0) + "\n" + body)
    plain, jitted = _Side(text, lambda f: f), _Side(text, xp.jit)
    counts, story, saved = chooser.random() < 0.5, [], np.random.get_state()
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", xp.ReplayWarning)
            for call in range(calls):
                changes = [
                    chooser.choice(CHANGES).format_map(blanks) for _ in range(chooser.choice((0, 0, 0, 1, 2)))
                ]
                x, k = np.array([chooser.uniform(-1, 1) for _ in range(3)]), call if counts else 2
                story += [*changes, f"call {call}"]
                expected = plain.turn(changes, x, k)
                _require_close(jitted.turn(changes, x, k), expected, "")
    except Exception as error:
        error.add_note(f"seed {seed}\n{body}\n" + "; ".join(story))
        raise
    finally:
        np.random.set_state(saved)
    return plain.runs - jitted.runs


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:]))
    replays, failures = 0, 0
    for seed in seeds:
        try:
            replays += check_program(seed)
        except Exception as error:
            failures += 1
            print(f"{type(error).__name__}: {error}"[:300], *error.__notes__, sep="\n", flush=True)
    print(f"{len(seeds)} programs, {failures} failures, {replays} replays counted")
    sys.exit(bool(failures))
