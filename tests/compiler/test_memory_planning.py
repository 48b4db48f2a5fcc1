"""A replay's memory and copying grow with what the function holds, and not with how long it runs."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.ir.routine import Block, lay_out
from dualarray.transforms.jit import aliasing
from tests.processes import python

STEPS = 40


def blocks_of(spans):
    blocks = [Block(size, first) for size, first, _ in spans]
    for block, (_, _, last) in zip(blocks, spans):
        block.last = last
    return blocks


@pytest.mark.parametrize("seed", range(5))
def test_blocks_in_use_together_never_overlap(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 100, 300).tolist()
    blocks = blocks_of([(int(2 ** rng.uniform(0, 17)), at, at + rng.integers(0, 20)) for at in starts])
    offsets, size = lay_out(blocks)
    for a, b in itertools.combinations(blocks, 2):
        if a.first <= b.last and b.first <= a.last:
            assert offsets[a] + a.size <= offsets[b] or offsets[b] + b.size <= offsets[a]
    assert all(offsets[x] + x.size <= size and offsets[x] % (64 if x.size > 16 else 16) == 0 for x in blocks)


@pytest.mark.parametrize("unit", [100, 40_000])
@pytest.mark.parametrize("order", [1, -1])
def test_temporaries_that_grow_or_shrink_share_memory(unit, order):
    sizes = [unit * k for k in range(1, 200)][::order]
    assert lay_out(blocks_of([(size, n, n + 1) for n, size in enumerate(sizes)]))[1] < 4 * max(sizes)


def rows(x):
    table = np.zeros((STEPS, x.size))
    table[0] = x
    for t in range(1, STEPS):
        table[t] = np.tanh(table[t - 1]) + 0.1 * x
    return np.sum(table * table)


def columns(x):
    table = np.zeros((x.size, STEPS))
    for t in range(STEPS):
        table[:, t] = np.tanh(table[:, t - 1] + x) * table[:, t - 2] + x
    return np.sum(table * table)


def only_written(x):
    table = np.zeros((STEPS, x.size))
    for t in range(STEPS):
        table[t] = x = np.tanh(x)
    return np.sum(table * table)


@pytest.mark.parametrize(("f", "size"), [(rows, 500), (columns, 500), (only_written, 500), (rows, 1 << 15)])
def test_a_stored_trajectory_is_not_copied_at_each_step(f, size, monkeypatch):
    routines, load = [], CpuBackend.load
    monkeypatch.setattr(CpuBackend, "load", lambda *args: routines.append(args[1]) or load(*args))
    x, jitted = np.linspace(0, 1, size), xp.jit(xp.grad(f))
    jitted(x)
    assert_allclose(jitted(2 * x), xp.grad(f)(2 * x))
    places = [place for action in routines[-1].actions for place in action.places]
    tables = {place.block for place in places if math.prod(place.shape) >= STEPS * size}
    assert len(tables) < STEPS // 2


def test_the_order_of_a_norm_may_be_an_argument():
    x, norm = np.arange(1.0, 5.0), xp.jit(lambda x, p: np.linalg.norm(x, p))
    for order in (1.5, 2.0, 1.5, np.inf):
        assert_allclose(norm(x, order), np.linalg.norm(x, order))


def put(a, v, places):
    a[3, 1] += v
    a[5] = a[3] * 2
    a[places, 0] = v
    a[places, 1] -= 1


@pytest.mark.parametrize("order", "CF")
def test_small_writes_into_an_argument_do_not_copy_it(order, monkeypatch):
    routines, load = [], CpuBackend.load
    monkeypatch.setattr(CpuBackend, "load", lambda *args: routines.append(args[1]) or load(*args))

    def independent(a, v, places):
        row = a[3] * v
        a[3, 1] += v
        a[5] = row
        a[places, 0] = v

    for f in (put, independent):
        ours, theirs, jitted = np.ones((50_000, 2), order=order), np.ones((50_000, 2)), xp.jit(f)
        for v, places in ((1.5, [7, 9]), (2.5, [0, -1]), (3.5, [3, 3])):
            jitted(ours, v, np.array(places))
            f(theirs, v, np.array(places))
            assert_array_equal(ours, theirs)
    with pytest.raises(IndexError):
        jitted(ours, 1.0, np.array([0, 50_000]))
    assert all(math.prod(place.shape) < 10 for action in routines[-1].actions for place in action.places)


def test_writes_into_many_views_are_not_compared_in_pairs(monkeypatch):
    def decay(parameters):
        for p in parameters:
            p *= 0.5

    table, jitted = np.ones((50, 4)), xp.jit(decay)
    jitted(list(table))
    spans, span = [], aliasing._span
    monkeypatch.setattr(aliasing, "_span", lambda memory: spans.append(None) or span(memory))
    jitted(list(table))
    assert 0 < len(spans) <= 2 * len(table)
    jitted([*table[:-1], table.ravel()[2:6]])
    assert_array_equal(table[[0, 1, 2, -1]] * 16, [[2, 2, 1, 1], [1, 1, 2, 2], [2] * 4, [4] * 4])


def test_new_shapes_leave_memory_only_in_bounded_caches():
    program = """
import gc, sys, numpy as np, dualarray as xp
from dualarray.compiler.plans import plan_for
gradient, x = xp.grad(lambda x: np.sum(np.tanh(x[1:] * x[:-1])) + x.max()), np.ones(40_000)
gradient(x)
caches = [each for each in gc.get_objects() if type(each) is type(plan_for)]
for start in (33_000, 33_064):
    for length in range(start, start + 64):
        gradient(x[:length])
    for cache in caches:
        if cache.cache_info().currsize >= 64 and (cache.cache_info().maxsize or np.inf) <= 2048:
            cache.cache_clear()
    gc.collect()
    print(sys.getallocatedblocks())
"""
    before, after = map(int, python(program).split())
    assert after - before < 4 * 64
