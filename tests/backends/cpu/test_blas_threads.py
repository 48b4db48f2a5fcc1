"""The BLAS has one thread while ours call it, and all of them afterwards."""

import sys
import threading

import numpy as np
import pytest
import threadpoolctl

import dualarray as xp
from dualarray.backends.cpu import blas_threads
from dualarray.backends.cpu.blas_threads import Library, serial_blas


def threads():
    return {blas.get_threads() for blas in blas_threads.libraries()}


@pytest.fixture
def two_threads():
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        yield threads()


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def overlap(read):
    """What `read` gives in a second thread that enters after the first, and leaves after it."""
    entered, left, seen = threading.Event(), threading.Event(), []

    def hold():
        entered.set()
        left.wait()
        seen.append(read())

    thread = threading.Thread(target=serial_blas.call, args=(hold,))
    serial_blas.call(lambda: (thread.start(), entered.wait()))
    left.set()
    thread.join()
    return seen[0]


def test_any_thread_holds_the_blas(two_threads):
    assert serial_blas.call(threads) <= {1}
    assert in_a_thread(lambda: serial_blas.call(threads)) <= {1}
    assert threads() == two_threads


def test_the_last_thread_to_leave_restores_the_blas(two_threads):
    assert overlap(threads) <= {1}
    assert threads() == two_threads


def test_a_limit_that_is_each_threads_own_is_restored_in_each(monkeypatch):
    local = threading.local()
    blas = Library(lambda: getattr(local, "count", 4), lambda count: setattr(local, "count", count), False)
    monkeypatch.setattr(blas_threads, "libraries", lambda: [blas])
    assert overlap(blas.get_threads) == 1
    assert blas.get_threads() == 4


def test_a_nested_call_keeps_the_hold(two_threads):
    assert serial_blas.call(lambda: (serial_blas.call(threads), threads()))[1] <= {1}


@pytest.mark.parametrize("name", ["__enter__", "__exit__", "_leave"])
def test_ctrl_c_restores_the_blas(two_threads, name):
    w, x = np.ones((64, 48)), np.ones((3000, 64))
    product = xp.jit(lambda w, x: x @ w)
    product(w, x)

    def interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_qualname == f"_SerialBlas.{name}":
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            product(w, x)
    finally:
        sys.setprofile(None)
    assert threads() == two_threads
