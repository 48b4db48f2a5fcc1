"""The run that gives a loop's value also prepares its reverse pass."""

import gc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.loops import reverse_pass
from dualarray.loops.native.runner import NativeLoop
from tests.loops.rolling import always, check, never

START = np.linspace(0.1, 1, 500)


def counted(u, steps=300):
    for _ in range(steps):
        u = u + 1e-2 * np.sin(u)
    return u.sum()


def open_ended(u):
    while u[0] < 1:
        u = u + 1e-2 * np.sin(u)
    return u.sum()


def iterations(call):
    """How many iterations native code makes in a call, after two to settle."""
    call(), call()
    counts, run = [], NativeLoop.run

    def counting(self, start, stop, *rest):
        outcome = run(self, start, stop, *rest)
        counts.append((stop if outcome.end == start else outcome.end) - start)
        return outcome

    with mock.patch.object(NativeLoop, "run", counting):
        call()
    return sum(counts)


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("f", "trips"), [(counted, 300), (open_ended, 242)])
def test_a_gradient_runs_once_each_way(f, trips, wrap):
    check(f, START)
    step = wrap(xp.grad(f))
    with always():
        assert iterations(lambda: step(START)) == 2 * trips
    assert not reverse_pass._saved


def test_past_tape_bytes_it_runs_forward_only_once_more():
    expected = xp.grad(counted)(START, 3000)
    with always(), xp.config(tape_bytes=1 << 22):
        assert iterations(lambda: xp.grad(counted)(START, 3000)) <= 9000
        assert_allclose(xp.grad(counted)(START, 3000), expected, rtol=1e-12)


def test_a_pullback_serves_many_times_and_lets_go():
    with never():
        expected = xp.grad(counted)(START)
    with always():
        pullback = xp.vjp(counted, START)[1]
        for factor in (1.0, 2.0):
            assert_allclose(pullback(factor)[0], factor * expected, rtol=1e-12)
        pullback = xp.vjp(counted, START)[1]
    assert len(reverse_pass._saved) == 1
    del pullback
    gc.collect()
    assert not reverse_pass._saved


def test_the_tapes_of_many_loops_keep_to_tape_bytes_together():
    sizes = []

    def f(u):
        total = sum(map(counted, [u * 0.5, u, u * 1.5, u * 2]))
        sizes.append(sum(run.size for run in reverse_pass._saved.values()))
        return total

    with xp.config(tape_bytes=5 << 20):
        check(f, START)
    assert 0 < max(sizes) <= 5 << 20
