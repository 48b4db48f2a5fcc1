"""Interruptions, failed allocations, threads, processes and long runs leave results and the library intact."""

import gc
import itertools
import math
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.autodiff.levels import innermost
from dualarray.backends.cpu import pool
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from tests.checks import LARGE
from tests.trust import endurance

PACKAGE = os.path.dirname(xp.__file__)


def energy(x):
    ends = np.zeros(2)
    ends[0] = x[0] * math.exp(0.0)
    y = x * 2
    y[3] = 5
    return np.sum(np.sin(y) * x) + np.sum(ends)


def slope_of_energy(x):
    slope = np.sin(2 * x) + 2 * x * np.cos(2 * x)
    slope[0], slope[3] = slope[0] + 1, np.sin(5)
    return slope


def is_interrupted(call, moment):
    """Raises KeyboardInterrupt at one of the places in the library where Python looks for signals."""
    clock = itertools.count()

    def watch(frame, event, argument):
        code = frame.f_code
        if event in ("call", "c_return") and code.co_filename.startswith(PACKAGE) and next(clock) == moment:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(clock) > moment


@pytest.mark.parametrize("name", ["grad", "jvp", "vmap", "jit"])
def test_ctrl_c_at_any_moment(name, monkeypatch):
    monkeypatch.setattr(
        sys, "unraisablehook", lambda report: None
    )  # Python drops an interrupt in a finalizer
    x = np.linspace(0, 1, MIN_FUSED_ELEMENTS)
    rows, replayed = x.reshape(2, -1).copy(), xp.jit(xp.grad(energy))
    call = {
        "grad": lambda: xp.grad(energy)(x),
        "jvp": lambda: xp.jvp(energy, (x,), (x,))[1],
        "vmap": lambda: xp.vmap(energy)(rows),
        "jit": lambda: replayed(x),
    }[name]

    def state():
        return (
            settings(),
            np.geterr(),
            innermost(),
            x.flags.writeable,
            rows.flags.writeable,
            type(np),
            type(math),
        )

    expected, before = call(), state()
    for moment in itertools.count(step=1 if name in ("grad", "jit") else 5):
        if not is_interrupted(call, moment):
            break
        assert state() == before, moment
        assert_array_equal(call(), expected)
    assert moment > 10
    other = threading.Thread(target=call, daemon=True)  # it would wait for a lock that this thread has kept
    other.start()
    other.join(120)
    assert not other.is_alive()


def test_a_failed_allocation_leaves_arrays_intact(monkeypatch):
    plain = np.linspace(0, 1, LARGE)
    take = pool._pool.take
    for allowed in itertools.count():
        x, budget = xp.asarray(plain), iter(range(allowed))
        pending = np.cumsum(x * 2) + 1

        def scarce(size, budget=budget):
            if next(budget, None) is None:
                raise MemoryError
            return take(size)

        with monkeypatch.context() as patch:
            patch.setattr(pool._pool, "take", scarce)
            try:
                x[5] = 7
                float(xp.grad(energy)(plain)[0] + pending[-1])
                break
            except MemoryError:
                pass
        assert_array_equal(np.delete(np.asarray(x), 5), np.delete(plain, 5))
        assert_allclose(pending, np.cumsum(plain * 2) + 1)
        assert_allclose(xp.grad(energy)(plain), slope_of_energy(plain))
        assert plain.flags.writeable
    assert allowed >= 3


def test_more_than_the_machine_has_is_a_memory_error():
    x = xp.arange(10**7, dtype=xp.float64)
    with pytest.raises(MemoryError):
        np.asarray(x[:, None] * x)
    assert x[-1] == 10**7 - 1


def test_threads_run_every_transform_at_once():
    replayed, barrier = xp.jit(xp.grad(energy)), threading.Barrier(4)

    def work(number):
        barrier.wait()
        for size in (7, LARGE, 8, LARGE, 7):
            x = np.linspace(number, 1, size)
            with xp.config(fusion=("auto", "off")[number == 3], threads=1 + number):
                for got in (xp.grad(energy)(x), replayed(x), xp.vjp(energy, x)[1](1.0)[0]):
                    assert type(got) is np.ndarray
                    assert_allclose(got, slope_of_energy(x), atol=1e-12)
                assert_allclose(xp.jvp(energy, (x,), (x,))[1], slope_of_energy(x) @ x)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)


def in_a_worker(x):
    with xp.config(threads=2):
        return xp.grad(energy)(x)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_processes_started_while_another_thread_computes(method):
    x, done = np.linspace(0, 1, 10 * LARGE), threading.Event()

    def churn():
        while not done.wait(0.001):
            in_a_worker(x)

    in_a_worker(x)
    with ThreadPoolExecutor(1) as thread:
        busy = thread.submit(churn)
        try:
            with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as processes:
                for got in processes.map(in_a_worker, [x, xp.asarray(x) + 0], timeout=120):
                    assert_allclose(got, slope_of_energy(x), atol=1e-12)
        finally:
            done.set()
        busy.result()


def test_an_optimiser_stops_compiling():
    first, last = endurance.optimiser(1000, marks=2)
    assert last[1] == first[1]


def test_repeated_calls_keep_no_objects():
    x, gradient = np.linspace(0, 1, LARGE), xp.grad(lambda x, scale: energy(x) * scale)

    def objects_after(calls):
        for _ in range(calls):
            gradient(x, 2.0)
            gradient(x[:9], 2.0)
        gc.collect()
        return sys.getallocatedblocks()

    before = objects_after(50)
    assert objects_after(300) - before < 100


@pytest.mark.parametrize(("operations", "size"), [(50_000, 0), (20_000, 3), (6_000, MIN_FUSED_ELEMENTS)])
def test_a_long_chain_differentiates(operations, size):
    before = endurance.kernels()
    endurance.chain(operations, size)
    assert endurance.kernels() - before <= 24
