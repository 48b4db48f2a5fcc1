"""`jit(f)` is `f`: each program runs with and without `jit`, and must give the same. Most must also replay."""

import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import itertools
import json
import logging
import math
import os
import pickle
import random
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.transforms import trees
from tests.transforms.jit.counting import counted, runs_of

CALLS = 12
PROGRAMS = {}

pytestmark = pytest.mark.usefixtures("only_thread")


def program(replays=True):
    """Register a function that makes ``(f, between)``. That is called with each call's number and result."""

    def register(make):
        PROGRAMS[make.__name__] = make, replays
        return make

    return register


class Adam:
    def __init__(self):
        self.m, self.v, self.t = np.zeros(3), np.zeros(3), 0

    def step(self, w, g):
        self.t += 1
        self.m, self.v = 0.9 * self.m + 0.1 * g, 0.999 * self.v + 0.001 * g * g
        return w - 0.1 * self.m / (1 - 0.9**self.t) / (np.sqrt(self.v / (1 - 0.999**self.t)) + 1e-8)


@program()
def training_step():
    rng, adam, history, model = np.random.default_rng(0), Adam(), [], {"w": np.ones(3)}

    def loss(w, x):
        return np.sum((w * x * (rng.random(3) > 0.3) - 1) ** 2)

    def step(x):
        value, gradient = xp.value_and_grad(loss)(model["w"], x)
        model["w"] = adam.step(model["w"], gradient)
        history.append(value.item())
        return value

    return step, lambda n, _: (vars(adam), history, model, rng.random())


@program()
def layers_updated_in_place():
    @dataclasses.dataclass
    class Trainer:
        layers: list
        rate: float = 0.1
        losses: list = dataclasses.field(default_factory=list)

        def step(self, x):
            value, slopes = xp.value_and_grad(lambda ws: sum(np.sum((w * x - b) ** 2) for w, b in ws))(
                self.layers
            )
            for (w, _), (dw, _) in zip(self.layers, slopes):
                w -= self.rate * dw
            self.rate *= 0.99
            self.losses.append(float(value))

    trainer = Trainer([(np.ones(3), 0.5), (np.zeros(3), 1.5)])
    return trainer.step, lambda n, _: vars(trainer)


@program()
def moments_made_by_the_first_call():
    state = types.SimpleNamespace(m=None)

    def f(x):
        state.m = {"sum": x * 1} if state.m is None else {"sum": state.m["sum"] + x}
        return state.m["sum"]

    return f, lambda n, _: vars(state)


@program()
def data_that_are_replaced_and_edited():
    data, scale = np.ones(3), 1.0

    def between(n, _):
        nonlocal data, scale
        data[0] += 1
        data, scale = data * (1 + n % 2), scale + 0.5

    return xp.grad(lambda x: scale * np.sum((x - data.mean()) ** 2 * data)), between


@program()
def large_data_that_are_edited():
    data = np.ones((20_000, 3))
    return lambda x: np.sum(data @ x), lambda n, _: data.__setitem__((n * 1000, 1), n)


@program()
def views_of_one_buffer():
    flat = np.arange(6.0)
    first, second = flat[:3], flat[3:]

    def f(x):
        first[:] += x
        flat[:] *= 0.5
        return second * first

    return f, lambda n, _: flat


@program()
def a_work_array_under_grad():
    work = np.zeros(4)
    inside = work[1:]

    def loss(x):
        work[:] = 1
        inside[:] *= np.exp(x)
        return work @ work

    return xp.grad(loss), lambda n, _: work


@program()
def a_counter_that_outgrows_64_bits():
    state = [1]

    def f(x):
        state[0] = state[0] * 3 + 1
        return x * (state[0] % 7)

    return (
        f,
        lambda n, _: state.__setitem__(0, 1 << 61 if n == 6 else 5 if n == 7 else state[0]) or str(state),
    )


@program()
def class_attributes_and_function_attributes():
    class Counter:
        total = 0.0

    def f(x):
        Counter.total += x[0]
        f.calls += 1
        return x * f.calls

    f.calls = 0
    return f, lambda n, _: (Counter.total, f.calls)


@program()
def logs_of_several_kinds():
    log, recent = collections.defaultdict(list), collections.deque([0.5, 1.5, 2.5, 3.5], maxlen=4)
    plain = {"loss": [], "last": None}
    add = log["bound"].append

    def f(x):
        log["sum"].append(x.sum())
        losses = plain["loss"]
        losses.append({"x": x * 2, "note": "a"})
        plain["last"] = x[0]
        recent.append(x[1])
        add(x[2])

    return f, lambda n, _: (dict(log), list(recent), plain)


@program()
def logs_that_pass_through_other_hands():
    log, smoothed, holder = {"a": [], "b": []}, [], types.SimpleNamespace(rows=[])

    def record(history, value):
        history.append(value)

    def f(x):
        for name, value in zip("ab", x):
            record(log.setdefault(name, []), value)
        holder.rows += [x * 2]
        smoothed.append(0.9 * smoothed[-1] + x[0] if smoothed else x[0])
        print(f"step {x[0]} of {smoothed[-1]}")
        return smoothed[-1]

    return f, lambda n, _: (log, smoothed, holder.rows)


@program()
def defaults_and_partials():
    data, more = np.ones(3), np.ones(3)

    def f(data, x, total=np.zeros(3), *, more):  # noqa: B008
        total += x * data + more
        return total * 1

    return functools.partial(f, data, more=more), lambda n, _: (data.fill(n), more.fill(-n))


@program()
def the_global_generator():
    np.random.seed(3)
    return (
        lambda x: x * np.random.rand(3) + np.random.normal(x, 2) + np.random.randint(9),
        lambda n, _: np.random.rand(),
    )


@program()
def seeding_itself():
    def f(x):
        np.random.seed(1)
        return x * np.random.rand(3) * np.random.default_rng(2).normal(size=3)

    return f, lambda n, _: np.random.rand(n)


@program()
def minibatches():
    rng, data = np.random.default_rng(0), np.arange(30.0).reshape(10, 3)

    def f(x):
        rows = (
            data[rng.integers(10, size=4)]
            + data[rng.choice(10, 4, replace=False)]
            + rng.permutation(data)[:4]
        )
        return rows @ x + data[rng.integers(10)] @ x

    return f, lambda n, _: rng.random()


@program()
def indices_that_follow_a_counter():
    data, losses, state = np.arange(120.0).reshape(40, 3), np.zeros(CALLS), {"t": 0}

    def f(x):
        t = state["t"]
        slope = xp.grad(lambda w: np.sum((data[2 * t : 2 * t + 2] @ w) ** 2) + w[t % 3] * data[t, 1])(x)
        losses[t] = slope @ data[-t]
        state["t"] += 1
        return slope

    return f, lambda n, _: losses


@program(replays=False)
def a_row_that_is_written_through():
    table, state = np.zeros((CALLS, 3)), [0]

    def f(x):
        row = table[state[0]]
        table[:] += 1
        row += x
        state[0] += 1
        return row * 1

    return f, lambda n, _: table


@program()
def draws_whose_parameters_vary():
    rng = np.random.default_rng(0)

    def f(x):
        counts = rng.poisson(np.exp(x))
        return rng.binomial(counts + 3, 0.5) + rng.normal(size=3) + rng.gamma(1 + x**2, 2.0)

    return f, lambda n, _: rng.random()


@program()
def a_long_loop_over_state():
    model = types.SimpleNamespace(rate=0.01, forcing=np.linspace(0, 1, 3000), calls=0, table=[0.5])

    def pull(y, t):
        return model.forcing[t] - y * model.table[0] if y > -9 else model.rate

    def loss(x):
        y = x[0]
        for t in range(3000):
            y = y + model.rate * pull(y, t) * x[1]
        model.calls += 1
        return y

    def between(n, _):
        model.rate *= 1.1
        model.forcing[-1] += 1
        model.table[0] += n == 3
        return model.calls

    return xp.grad(loss), between


@program()
def a_metropolis_step():
    rng, state = np.random.default_rng(5), {"x": np.zeros(3), "accepted": 0}

    def f(x):
        proposal = state["x"] + rng.normal(size=3)
        if math.log(rng.random()) < np.sum(state["x"] ** 2 - proposal**2) / 8:
            state["x"] = proposal
            state["accepted"] += 1
        return state["x"] * x

    return f, lambda n, _: (state, rng.random())


@program()
def scipy_draws():
    rng, frozen = np.random.default_rng(0), scipy.stats.gamma(2.0, scale=3.0)
    np.random.seed(0)

    def f(x):
        y = scipy.stats.norm.rvs(loc=x, scale=2.0, random_state=rng) + scipy.stats.t.rvs(3, size=3)
        y += scipy.stats.multivariate_normal(np.zeros(3)).rvs(random_state=rng)
        return y + frozen.rvs(3) + scipy.stats.poisson(4).rvs(size=3) + scipy.stats.norm.rvs(random_state=1)

    return f, lambda n, _: (rng.random(), np.random.rand())


@program()
def pythons_own_draws():
    own = random.Random(1)
    random.seed(2)
    return (
        lambda x: x * random.random() + own.gauss(0, 1) + random.randint(1, 9),
        lambda n, _: random.random(),
    )


@program()
def a_data_frame():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "name": list("abc")})

    def between(n, _):
        if n in (2, 4):
            frame.loc[0, "a"] += 1
        if n == 5:
            frame["a"] = frame["a"] * 2

    return lambda x: x * frame["a"].to_numpy(), between


@program()
def scipy_objects():
    matrix, spline = (
        scipy.sparse.eye(3, format="csr"),
        scipy.interpolate.CubicSpline([-9, 0, 1, 9], [0, 1, 0, 2]),
    )

    def between(n, _):
        matrix.data[0] += n == 3
        spline.c[:] *= 1 + (n == 5)

    return lambda x: matrix @ x + spline(x), between


@program()
def reflection_and_wrappers():
    class Mode(enum.Enum):
        UP = 1
        DOWN = -1

    options = types.SimpleNamespace(a=1.0, b=2.0, mode=Mode.UP)

    @functools.singledispatch
    def scaled(x):
        return x * options.mode.value

    @contextlib.contextmanager
    def doubled():
        options.a *= 2
        yield
        options.a /= 2

    def f(x):
        with doubled():
            return scaled(x) * sum(getattr(options, name) for name in "ab") + functools.partial(np.add, 1)(x)

    def between(n, _):
        options.b += 1
        options.mode = Mode.DOWN if n > 4 else Mode.UP

    return f, between


@program()
def what_packages_are_made_of():
    class lazy(property):
        def __get__(self, instance, owner=None):
            return self.fget(instance) * self.factor

    class Model:
        options = types.MappingProxyType({"scale": [1.0]})
        parts = np.array([np.ones(1), np.ones(2)], object)
        scale = lazy(lambda self: self.options["scale"][0] * self.parts[1].sum())

    model, descriptor = Model(), vars(Model)["scale"]
    descriptor.factor = 2.0

    def f(x):
        previous = np.seterr(divide="ignore")
        x = x * model.scale
        np.seterr(**previous)
        return x

    def between(n, _):
        descriptor.factor += n == 1
        model.options["scale"][0] += n == 3
        model.parts[1][0] += n == 5

    return f, between


@program()
def cached_functions():
    table = {"scale": 2.0}

    @functools.lru_cache
    def grid(n):
        return np.arange(n) * table["scale"]

    def between(n, _):
        if n == 3:
            grid(3)[0] = 5
        if n == 5:
            table["scale"] = 3.0
            grid.cache_clear()

    return lambda x: x * grid(3), between


@program()
def what_elementwise_reads():
    options = types.SimpleNamespace(limit=0.1)

    def floor():
        return options.limit

    @xp.elementwise
    def clipped(x):
        return x if x > floor() else floor()

    return lambda x: np.asarray(clipped(x)), lambda n, _: setattr(options, "limit", n / 10)


@program()
def a_dataclass_that_grad_opens():
    @dataclasses.dataclass
    class Weights:
        w: np.ndarray
        unnamed: float

    held = Weights(np.ones(3), 1.0)

    def between(n, _):
        held.unnamed += 1

    return lambda x: trees.flatten(
        xp.grad(lambda p: np.sum(x) * math.prod(map(np.sum, trees.flatten(p)[0])))(held)
    )[0], between


@program()
def errors_of_python_numbers():
    state = {"n": 0, "d": 1.0}

    def f(x):
        state["n"] += 1
        try:
            return x / (1 / state["d"]) + 6 // (state["n"] - 8)
        except ZeroDivisionError:
            return -x

    return f, lambda n, _: state.update(d=float(5 - n))


@program()
def text_that_is_only_printed():
    log, steps = logging.getLogger("tests.quiet"), [0]

    def show(text, prefix=""):
        print(prefix, text)

    def describe(y):
        return "first " + format(y[0], ".2f")

    def f(x):
        message = f"sum {x.sum():.3f}"
        longer = message.upper() + "!"
        unused = "%.2f" % x[0]  # noqa: F841, UP031
        log.warning(longer)
        log.warning("at %s and %f", x, x[0])
        show(f"{x[1]}")
        steps[0] += 1
        print("step", steps[0], f"{steps[0]:3d}")
        print(describe(x), ", ".join(f"{each:.1f}" for each in x))
        return x * 2

    return f, lambda n, _: None


@program(replays=False)
def text_that_is_kept():
    lines = []

    def note(text):
        lines.append(text)

    def f(x):
        message = f"{x[0]:.3f}"
        print(message)
        note(message)
        note(f"{x[1]:.3f}")

    return f, lambda n, _: lines


@program(replays=False)
def a_history_that_is_read():
    history = []

    def f(x):
        history.append(x[0])
        return x * len(history) + history[0]

    return f, lambda n, _: history


@program(replays=False)
def an_iterator():
    numbers, seen = itertools.count(), [0]

    def f(x):
        seen[0] += 1
        x += 1
        return x * next(numbers)

    return f, lambda n, _: seen


@program(replays=False)
def the_environment():
    os.environ["STATE_TEST"] = "1"
    return lambda x: x * float(os.environ["STATE_TEST"]), lambda n, _: os.environ.update(STATE_TEST=str(n))


@program(replays=False)
def a_copy_of_a_generator():
    rng = np.random.default_rng(0)
    return lambda x: x * copy.deepcopy(rng).random(), lambda n, _: rng.random()


@program(replays=False)
def draws_that_are_not_numbers():
    rng, names, seen = np.random.default_rng(0), ["a", "bb", "ccc"], set()

    def f(x):
        rng.shuffle(names)
        seen.add(float(len(seen)))
        return x * len(rng.choice(names)) * len(names[0])

    return f, lambda n, _: (names, sorted(seen))


@program(replays=False)
def draws_by_pandas():
    frame = pd.DataFrame({"a": np.arange(9.0)})
    np.random.seed(0)
    return lambda x: x * frame.sample(3)["a"].to_numpy(), lambda n, _: None


@program(replays=False)
def serialising_its_state():
    adam, saved = Adam(), []

    def f(x):
        y = adam.step(x, x)
        saved.append(json.dumps({"t": adam.t, "y": float(y[0])})[:14])
        return pickle.loads(pickle.dumps(adam)).m

    return f, lambda n, _: saved


def _run(make, wrap):
    f, between = make()
    f, seen = wrap(f), []
    for n, x in enumerate(np.random.default_rng(1).uniform(-1, 1, (CALLS, 3))):
        runs = runs_of(lambda x=x: seen.append(copy.deepcopy([f(x), x])))
        seen.append(copy.deepcopy(between(n, seen[-1])))
    return trees.flatten(seen), runs


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, monkeypatch):
    monkeypatch.setenv("STATE_TEST", "")
    make, replays = PROGRAMS[name]
    (expected, structure), _ = _run(make, lambda f: f)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", xp.ReplayWarning)
        (got, own), last_runs = _run(make, xp.jit)
    assert own == structure
    for each, reference in zip(got, expected):
        assert type(each) is type(reference)
        if isinstance(reference, str):
            assert each == reference
        else:
            assert_allclose(each, reference, rtol=1e-10, atol=1e-13)
    assert ([str(each.message) for each in warned], last_runs) == ([], 0) if replays else len(warned) == 1


@pytest.mark.parametrize(
    ("outside", "reason"),
    [
        (lambda path: time.perf_counter(), "time.perf_counter"),
        (lambda path: datetime.datetime.now(), "datetime.now"),
        (lambda path: np.datetime64("now"), "clock"),
        (lambda path: np.loadtxt(str(path)), "file"),
        (lambda path: pd.read_csv(path), "file"),
        (lambda path: open(path).close(), "open"),
        (lambda path: np.random.default_rng().random(), "without a seed"),
        (lambda path, dot=scipy.linalg.blas.ddot: dot([1.0], [1.0]), "compiled code"),
        (lambda path: __import__("time"), "__import__"),
    ],
)
def test_what_cannot_be_guarded_is_said_once(outside, reason, tmp_path):
    (tmp_path / "data").write_text("1")
    path, calls = str(tmp_path / "data"), []

    @xp.jit
    def f(x):
        calls.append(x * 2)
        outside(path)
        return x + 1

    with pytest.warns(xp.ReplayWarning, match=reason) as warned:
        assert [f(float(n)) for n in range(9)] == list(range(1, 10))
    assert calls == [2.0 * n for n in range(9)]
    assert len(warned) == 1 and f"at {__file__}:" in str(warned[0].message)


def test_a_path_that_saves_a_file_leaves_the_others_replaying(tmp_path):
    adam, path = Adam(), str(tmp_path / "m")

    @counted
    def step(x):
        x = adam.step(x, x)
        if adam.t % 50 == 0:
            np.save(f"{path}{adam.t}", adam.m)
        return x

    with pytest.warns(xp.ReplayWarning, match="file"):
        for _ in range(200):
            step(np.ones(3))
    assert_allclose(np.load(f"{path}200.npy"), adam.m)
    assert (adam.t, step.runs()) == (200, 6)


def test_objects_and_generators_as_arguments():
    @counted
    def step(adam, rng, x):
        return adam.step(x, rng.normal(size=3))

    adams, rngs = [Adam(), Adam()], [np.random.default_rng(0), np.random.default_rng(0)]
    for _ in range(9):
        got = step(adams[0], rngs[0], np.ones(3))
        assert_allclose(got, adams[1].step(np.ones(3), rngs[1].normal(size=3)))
        adams, rngs = copy.deepcopy((adams, rngs))
    assert step.runs() == 2


@pytest.mark.parametrize("kind", [int, np.int64])
def test_integers_that_keep_changing_become_inputs(kind):
    f, g = counted(lambda x, t: x * 0.9**t + t), counted(lambda state: (state[0] * 2, state[1] + 1))
    state = (np.ones(2), kind(0))
    for t in range(30):
        assert_allclose(f(np.ones(2), kind(t)), 0.9**t + t)
        state = g(state)
    assert (state[1], type(state[1]), f.runs(), g.runs()) == (30, kind, 3, 4)


def test_integers_that_are_sizes_stay_in_the_key():
    f = counted(lambda x, n: x[:n].sum())
    assert [f(np.ones(20), n) for n in [*range(12)] * 3] == [*range(12)] * 3
    assert f.runs() == 13


def test_a_list_and_a_dict_as_arguments_are_written_to():
    def step(x, state, history):
        state["total"] = state["total"] + x
        history.append(state["total"].sum())

    jitted, state, history = xp.jit(step), {"total": np.zeros(2)}, []
    runs = [runs_of(lambda: jitted(np.ones(2), state, history)) for _ in range(6)]
    assert history == [2, 4, 6, 8, 10, 12] and type(state["total"]) is np.ndarray
    assert runs[2:] == [0] * 4


def test_a_data_frame_as_an_argument():
    f, frame = counted(lambda x, frame: x * frame["a"].sum()), pd.DataFrame({"a": [1.0, 2.0]})
    assert [f(x, frame) for x in (1.0, 2.0)] == [3, 6]
    frame.iloc[0, 0] = 5.0
    assert ([f(x, frame) for x in (1.0, 2.0)], f.runs()) == ([7, 14], 2)


def test_a_redefined_helper_and_new_code_in_place():
    names = {}
    exec("def helper(x): return x + 1\ndef f(x): return helper(x)", names)
    f = xp.jit(names["f"])
    assert f(1.0) == 2
    exec("def helper(x): return x + 2", names)
    assert f(1.0) == 3
    names["helper"].__code__ = (lambda x: x + 3).__code__
    assert f(1.0) == 4


def test_a_substitution_that_begins_and_ends():
    def helper(x):
        return x + 1

    f, offset = counted(lambda x: helper(x)), [5.0]
    assert f(1.0) == 2
    with xp.substitute(helper, lambda x: x + offset[0]):
        assert [f(1.0), f(2.0), offset.__setitem__(0, 6.0), f(1.0)] == [6, 7, None, 7]
    assert (f(1.0), f.runs()) == (2, 3)


def test_threads_that_share_a_function_and_its_large_data():
    data = np.arange(60_000.0).reshape(-1, 3)
    f, barrier = xp.jit(xp.grad(lambda w: np.sum(data @ w**2))), threading.Barrier(3)

    def work(scale):
        barrier.wait()
        return [f(np.full(3, scale)) for _ in range(20)]

    with ThreadPoolExecutor(3) as threads:
        for scale, slopes in zip((1, 2, 3), threads.map(work, (1.0, 2.0, 3.0))):
            assert {type(each) for each in slopes} == {np.ndarray}
            assert_allclose(slopes, [2 * scale * data.sum(axis=0)] * 20)
    assert runs_of(lambda: f(np.ones(3))) == 0


def test_a_jitted_function_in_a_custom_rule_replays():
    table = np.array([1.0, 2.0])
    inner = counted(lambda x: np.cos(x) * table)

    @xp.custom_vjp
    def f(x):
        return np.sin(x) * table

    f.defvjp(lambda x: (f(x), x), lambda x, g: (g * inner(x),))
    for x in np.arange(8.0).reshape(4, 2):
        assert_allclose(xp.grad(lambda x: np.sum(f(x)))(x), np.cos(x) * table)
    assert inner.runs() == 1


def test_inside_grad_a_captured_derivative_is_kept():
    box = types.SimpleNamespace()
    inner = xp.jit(lambda n: box.w * n)

    def f(w):
        box.w, made = w, xp.jit(lambda: np.zeros(2))()
        made[0] = inner(np.float64(3))
        return made.sum()

    assert [xp.grad(f)(w) for w in (1.0, 2.0, 3.0)] == [3, 3, 3]


def test_code_that_refuses_dual_arrays_runs_as_it_is():
    data = np.ones(40_000)

    def strict(array):
        if isinstance(array, xp.DualArray):
            raise TypeError("expected an ndarray")
        return array[0]

    f, g = counted(lambda x: x * strict(data)), xp.jit(lambda x: strict(x))
    assert ([f(float(n)) for n in range(5)], f.runs()) == ([0, 1, 2, 3, 4], 3)
    with pytest.warns(xp.ReplayWarning, match="expected an ndarray"):
        assert g(np.ones(2)) == 1


def test_a_function_that_never_replays_is_soon_left_alone():
    recorded = []
    f = xp.jit(lambda x: recorded.append(isinstance(x, xp.DualArray)) or hash(x[0]) % 2)
    with pytest.warns(xp.ReplayWarning, match=r"hash\(\)"):
        for x in np.random.default_rng(0).random((50, 2)):
            f(x)
    assert sum(recorded) == 1


def test_explain_says_whether_a_recording_will_hold():
    history, x = {}, np.full(2, 0.3)
    status = lambda f: xp.explain(xp.jit(f), x).jit[0]
    assert "holds at any point" in status(lambda x: x * 2)
    assert "takes the same branches" in status(lambda x: x if x[0] > 0 else -x)
    assert "will not hold at another point" in status(lambda x: x * hash(x[0]))
    assert "will not hold in the next call" in status(lambda x: history.update({len(history): 1}))
    assert "because it uses time.time" in status(lambda x: time.time())
