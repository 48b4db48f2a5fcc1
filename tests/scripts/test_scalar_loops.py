"""Short loops over numbers: right, compiled never, and linear in memory."""

import numpy as np
import pytest

import dualarray as xp
from tests.checks import peak_bytes
from tests.scripts import scalar_loops

POINT = np.array([0.3, 0.4, 0.2, 0.7])


@pytest.mark.parametrize("program", scalar_loops.PROGRAMS)
def test_a_loop_over_numbers_never_waits_for_the_compiler(program):
    f = lambda p: program(np, p)
    assert not xp.explain(xp.grad(f), POINT).kernels
    xp.check_grads(f, (POINT,), modes=["rev"])


def test_ten_times_the_writes_take_ten_times_the_memory():
    gradient = xp.grad(scalar_loops.element_writes)
    gradient(POINT, 10)
    short, long = (peak_bytes(lambda count=count: gradient(POINT, count)) for count in (400, 4000))
    assert long < 20 * short
