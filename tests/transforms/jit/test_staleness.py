"""Ways in which something that changes between calls could become a constant of the recording."""

import collections
import dataclasses
import decimal
import gc
import math
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.transforms.jit.counting import counted


class Boxed:
    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return self.number == other.number

    def __hash__(self):
        return hash(self.number)


@dataclasses.dataclass
class Spring:
    k: float

    def __post_init__(self):
        self.double = 2 * self.k


def _with_extra(number):
    spring = Spring(1.0)
    spring.double = number
    return spring


HOLDERS = {
    "frozenset": (lambda n: frozenset({n}), min),
    "key": (lambda n: {n: None}, min),
    "tuple in a key": (lambda n: {(n, 2): None, (3, 4): None}, lambda held: min(held)[0]),
    "object": (Boxed, lambda held: held.number),
    "attribute": (_with_extra, lambda held: held.double),
    "slice": (slice, lambda held: held.stop),
    "decimal": (decimal.Decimal, lambda held: held),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_static_arguments_that_are_equal_but_not_alike(name):
    hold, take = HOLDERS[name]
    f = counted(lambda held: repr(take(held)))
    numbers = [0.0, -0.0, 1, True, 1.0]
    assert [f(hold(n)) for n in numbers * 2] == [repr(take(hold(n))) for n in numbers * 2]
    assert f.runs() <= len(numbers)


def test_an_array_that_print_converts_is_still_an_input(capsys):
    @xp.jit
    def f(x):
        y = x + 1
        print(y.__array__())
        return y * 2

    assert [f(np.full(2, s))[0] for s in (1.0, 2.0)] == [4, 6]


def test_attributes_of_a_returned_dataclass():
    f = xp.jit(lambda k: Spring(k))
    assert [float(f(k).double) for k in (1.0, 2.0)] == [2, 4]


def test_an_ndarray_in_an_attribute_of_a_dataclass():
    spring, f = Spring(np.ones(2)), xp.jit(lambda spring: spring.k + spring.double)
    assert f(spring)[0] == 3
    spring.double += 1
    assert f(spring)[0] == 4


def test_a_captured_ndarray_that_is_returned():
    table = np.arange(3.0)
    f = counted(lambda x: (x, table))
    assert [type(f(1.0)[1]) for _ in range(3)] == [np.ndarray] * 3
    assert f.runs() == 1


@pytest.mark.parametrize("inner", [lambda f: f, xp.grad], ids=["value", "gradient"])
def test_errors_of_math_can_be_caught(inner):
    def f(x):
        try:
            return math.log(x) + math.exp(x) + math.pow(x - 1, 0.5)
        except (ValueError, OverflowError):
            return 3 * x

    for points in ([2.0, 3.0, -1.0, 1e4, 0.5, 4.0], [-1.0, 2.0]):
        jitted = xp.jit(inner(f))
        assert_allclose([jitted(x) for x in points], [inner(f)(x) for x in points])


class Slotted:
    __slots__ = ("w",)


class Model:
    w = None

    def __call__(self, x):
        return x * self.w


class Reader:
    def read(self):
        return WEIGHT


WEIGHT = None


def _places():
    slotted, queue, ordered = Slotted(), collections.deque([None]), collections.OrderedDict()
    reader, hidden = Reader(), threading.local()

    def defaulted(x, *, w=None):
        return x * w

    return {
        "slot": (lambda x: x * slotted.w, lambda w: setattr(slotted, "w", w)),
        "class": (Model(), lambda w: setattr(Model, "w", w)),
        "method": (lambda x: x * reader.read(), lambda w: globals().update(WEIGHT=w)),
        "deque": (lambda x: x * queue[0], lambda w: queue.__setitem__(0, w)),
        "last": (lambda x: x * queue[-1], queue.append),
        "ordered": (lambda x: x * ordered["w"], lambda w: ordered.update(w=w)),
        "default": (defaulted, lambda w: defaulted.__kwdefaults__.update(w=w)),
        "local": (lambda x: x * hidden.w, lambda w: setattr(hidden, "w", w)),
    }


@pytest.mark.parametrize("name", _places())
def test_rebinding_wherever_the_name_is(name):
    f, bind = _places()[name]
    jitted, history = xp.jit(f), []
    for scale in (1.0, 2.0, 3.0):
        history.append(xp.full(2, scale))
        bind(history[-1])
        assert [jitted(1.0)[0], jitted(2.0)[0]] == [scale, 2 * scale]


def test_rebinding_where_no_name_can_be_followed():
    def source():
        w = None
        while True:
            sent = yield w
            w = w if sent is None else sent

    weights = source()
    next(weights)
    f = xp.jit(lambda x: x * next(weights))
    for scale in (1.0, 2.0):
        weights.send(xp.full(2, scale))
        assert f(1.0)[0] == scale


def test_a_function_that_rebinds_what_it_captures():
    total = xp.zeros(2)

    @xp.jit
    def add(x):
        nonlocal total
        total = total + x
        return total

    assert [add(1.0)[0] for _ in range(12)] == list(range(1, 13))


def test_an_array_that_the_first_call_makes_is_captured_by_the_next():
    state = {}

    @counted
    def f(x):
        if not state:
            state["w"] = xp.ones(2)
        return x * state["w"]

    for scale in (1, 2, 4, 8):
        assert f(1.0)[0] == scale
        state["w"] *= 2
    assert f.runs() == 2


@pytest.mark.parametrize("change", [lambda w: w.resize(6), lambda w: setattr(w, "shape", (2, 2))])
def test_arrays_that_change_their_shape(change):
    w, expected = xp.ones(4), xp.ones(4)
    f = xp.jit(lambda x: x * w)
    f(1.0)
    change(w)
    assert f(1.0).shape == w.shape != (4,)

    reshape = xp.jit(lambda x: setattr(x, "shape", (2, 2)))
    reshape(expected)
    assert expected.shape == (2, 2)


@pytest.mark.parametrize("use", [lambda w: w * 2, lambda w: float(w[0]) * 2])
def test_a_captured_array_that_another_thread_reads(use):
    w = xp.ones(2)

    @xp.jit
    def f(x):
        with ThreadPoolExecutor(1) as helper:
            return x * helper.submit(use, w).result()

    for scale in (2, 4, 8):
        assert_array_equal(f(np.ones(2)), scale)
        w *= 2
    assert "thread" in xp.explain(f, np.ones(2)).jit[0]


def test_threads_that_work_on_the_arguments():
    @xp.jit
    def f(x):
        with ThreadPoolExecutor(2) as helpers:
            return sum(helpers.map(lambda row: xp.sum(row * row) if row[0] > 0 else row[0], x))

    with pytest.warns(xp.ReplayWarning, match="other threads"):
        assert [f(np.full((4, 2), s)) for s in (1.0, 2.0, -1.0)] == [8, 32, -4]


def test_threads_that_call_at_once_do_not_use_up_the_paths():
    w, barrier, first = xp.ones(2), threading.Barrier(9), [True]

    @counted
    def f(x):
        if first:
            barrier.wait(5)
        return x * w if x > 0 else w

    with ThreadPoolExecutor(9) as threads:
        list(threads.map(f, [1.0] * 9))
    first.clear()
    assert [f(x)[0] for x in (2.0, -1.0, -2.0, 3.0)] == [2, 1, 1, 3]
    assert f.runs() == 11


def test_a_derivative_in_a_captured_array_is_not_dropped():
    work = xp.zeros(2)

    def listed(x):
        work[...] = x * x
        return sum(work.tolist())

    def converted(x):
        work[...] = x
        return work.__array__().sum()

    assert_array_equal(xp.jit(xp.grad(listed))(np.ones(2)), [2, 2])
    with pytest.raises(xp.DerivativeError):
        xp.jit(xp.grad(converted))(np.ones(2))


def test_writes_before_an_error_reach_the_caller():
    total = xp.zeros(1)

    @xp.jit
    def f(x):
        x += 1
        total[0] += 1
        if x[0] > 1:
            raise OverflowError

    x = np.zeros(2)
    f(x)
    with pytest.raises(OverflowError):
        f(x)
    assert (x[0], total[0]) == (2, 2)


def test_a_generator_runs_as_it_is():
    @xp.jit
    def steps(x):
        for _ in range(2):
            x += 1
            yield x[0]

    x = np.zeros(1)
    assert [*steps(x), *steps(x)] == [1, 2, 3, 4]


def test_subclasses_and_series_are_never_constants():
    pandas = pytest.importorskip("pandas")
    f = xp.jit(lambda x: np.sum(x * x))
    for make in (pandas.Series, np.ma.array, lambda x: x.view(np.recarray)):
        assert [f(make(np.full(2, s))) for s in (1.0, 2.0)] == [2, 8]


def test_rules_and_loops_that_close_over_captured_arrays(rng):
    w = xp.ones(3)

    @xp.custom_vjp
    def scaled(x):
        return x * w

    scaled.defvjp(lambda x: (x * w, x), lambda x, g: (g * w * (2 if x[0] > 0 else 3),))

    @xp.custom_jvp
    def shifted(x):
        return x + w

    shifted.defjvp(lambda primals, tangents: (shifted(*primals), tangents[0] * w))

    def f(x):
        first = w[0] * x[0]
        bent = xp.elementwise(lambda a: a * first if a > w else a - w)
        carry, _ = xp.scan(lambda c, s: (xp.sin(c * w + s * first), None), scaled(x), x, levels=2)
        inner = xp.checkpoint(lambda y: xp.cos(y * w) * (first if y[0] > 0 else 1))
        return xp.sum(xp.vmap(lambda a: a * sum(w))(inner(shifted(carry))) + bent(x))

    jitted = counted(xp.grad(f))
    for x in rng.standard_normal((8, 3)):
        w[...] = rng.standard_normal(3)
        assert_allclose(jitted(x), xp.grad(f)(x))
    assert jitted.runs() <= 4


def test_a_recording_keeps_no_arrays_of_its_call():
    @dataclasses.dataclass
    class State:
        x: np.ndarray

    f = xp.jit(lambda state: State(state.x + 1))
    gc.disable()
    try:
        state = State(np.ones(3))
        f(state)
        argument = weakref.ref(state.x)
        del state
        assert argument() is None
    finally:
        gc.enable()


def test_an_attribute_beside_a_field_that_only_the_class_has():
    @dataclasses.dataclass
    class Options:
        fixed: int = dataclasses.field(init=False, default=0)

    options, f = Options(), xp.jit(lambda options: options.extra * 2)
    for extra in (1.0, 2.0, 3.0):
        options.extra = extra
        assert f(options) == options.extra * 2
