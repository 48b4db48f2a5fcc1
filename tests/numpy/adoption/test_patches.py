"""What is rebound is put back, and no other thread can tell."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.interop.adoption import patches
from tests.numpy.adoption.checks import notebook, snapshot

SCRIPT = """
    import math
    import numpy as np
    from numpy import exp, float64, zeros

    GRID = np.arange(3.0)
    RNG = np.random.default_rng(0)

    def made():
        arrays = [np.zeros(2), zeros(2), exp([1.0]), float64([1]), 2 * GRID, GRID.copy(), GRID[1:], RNG.random(2)]
        return arrays, [float(1), math.exp(1)], type(1.0) is float, np.ndarray, np.exp

    def f(x, meanwhile):
        made()
        meanwhile()
        u = GRID.copy()
        u[0] = math.exp(float(x))
        return np.sum(u)
"""


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_nothing_behind(error):
    main = notebook(SCRIPT)
    before = snapshot(main)

    def fail():
        assert snapshot(main) != before
        raise error

    with pytest.raises(error):
        xp.grad(main.f)(1.0, fail)
    assert snapshot(main) == before
    assert not patches._installed


def test_another_thread_gets_what_numpy_gives():
    main, seen = notebook(SCRIPT), []
    thread = threading.Thread(target=lambda: seen.extend(main.made()))
    xp.grad(main.f)(1.0, lambda: (thread.start(), thread.join()))
    arrays, numbers, is_float, ndarray, exp = seen
    assert {type(array) for array in arrays} == {np.ndarray}
    assert {type(number) for number in numbers} == {float}
    assert is_float and ndarray is np.ndarray and exp is np.exp


def test_transforms_that_overlap_in_time_share_their_patches():
    main = notebook(SCRIPT)
    before = snapshot(main)
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(xp.grad(main.f), 1.0, lambda: (first_in.set(), second_in.wait(30)))
        first_in.wait(30)
        second = pool.submit(xp.grad(main.f), 2.0, lambda: (second_in.set(), first_out.wait(30)))
        assert_allclose(first.result(), math.e)
        first_out.set()
        assert_allclose(second.result(), math.e**2)
    assert snapshot(main) == before


def test_many_threads_at_once():
    main = notebook(SCRIPT)
    before, points = snapshot(main), np.linspace(0, 1, 200).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(lambda x: xp.grad(main.f)(x, tuple), points)), np.exp(points))
    assert snapshot(main) == before


def test_what_the_function_rebinds_stays_rebound():
    main = notebook(
        """
        import math, numpy as np
        class State: pass
        state = State()
        state.a, state.b = A, B = np.zeros(2), np.ones(2)
        act, steps = math.sin, [math.sin, math.cos]

        def f(x):
            global act, A
            y, act = act(x), math.cos
            A += 1
            state.a, state.b, state.c = state.b, state.a, state.a
            steps.reverse()
            return y
        """
    )
    a, b = main.A, main.B
    assert_allclose(xp.grad(main.f)(1.0), math.cos(1))
    assert main.act is math.cos and main.steps[0] is math.cos and main.steps[1] is math.sin
    assert main.A is a is main.state.b is main.state.c and main.state.a is b
    assert_allclose(a, 1)


def test_a_module_keeps_a_float_of_its_own():
    main = notebook("def float(x): return 3 * x\ndef f(x): return float(x)")
    assert xp.grad(main.f)(1.0) == 3


def test_a_cache_keeps_ndarrays():
    main = notebook("import functools, numpy as np\ngrid = functools.cache(lambda n: np.ones(n))")
    xp.grad(lambda x: (main.grid(2) * x).sum())(1.0)
    assert type(main.grid(2)) is np.ndarray
