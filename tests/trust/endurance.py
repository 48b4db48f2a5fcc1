"""Long runs, of which the tests take short forms. ``python -m tests.trust.endurance`` needs 8 GiB."""

import gc
import resource
import sys
import time
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.backends.cache import counts
from dualarray.core.settings import MIN_FUSED_ELEMENTS


def kernels():
    return counts["compiled"] + counts["loaded"]


def resident_mebibytes():
    """Where the system does not tell the present size, the peak."""
    if (status := Path("/proc/self/statm")).exists():
        return int(status.read_text().split()[1]) * resource.getpagesize() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def optimiser(steps, marks=10):
    """Fits a curve to batches whose length, like the step size and the penalty, changes in every step.

    One batch in ten is large enough to fuse, and one in ten goes through `jit`. At each of `marks` points it
    gives the step, the kernels so far, the live Python objects and the resident memory.
    """
    rng = np.random.default_rng(0)
    times = rng.uniform(-1, 1, 2 * MIN_FUSED_ELEMENTS)
    heights = 2 * np.tanh(1.5 * times) - 0.5

    def loss(w, t, y, penalty):
        return np.mean((w[0] * np.tanh(w[1] * t) + w[2] - y) ** 2) + penalty * np.sum(w * w)

    gradient, w = xp.grad(loss), np.ones(3)
    replayed = xp.jit(gradient)
    for step in range(1, steps + 1):
        length = (
            MIN_FUSED_ELEMENTS + rng.integers(MIN_FUSED_ELEMENTS)
            if step % 10 == 0
            else rng.integers(20, 2000)
        )
        function, length = (replayed, 100 + step // 10 % 7) if step % 10 == 5 else (gradient, length)
        w = w - (0.5 + 1 / (step + 9)) * function(w, times[:length], heights[:length], 1e-3 / step)
        if step % (steps // marks) == 0:
            gc.collect()
            yield step, kernels(), sys.getallocatedblocks(), resident_mebibytes()
    assert_allclose(w, [2, 1.5, -0.5], atol=0.01)


def chain(operations, size):
    """Both modes through dependent operations, on `size` elements or on a Python float."""
    steps, decay = operations // 2, 1 - 1 / operations

    def relax(x):
        for _ in range(steps):
            x = x * decay + 0.001
        return np.sum(x)

    x = np.linspace(0, 1, size) if size else 0.5
    assert_allclose(xp.grad(relax)(x), decay**steps, rtol=1e-9)
    assert_allclose(xp.jvp(relax, (x,), (x * 0 + 1,))[1], max(size, 1) * decay**steps, rtol=1e-9)


def beyond_32_bits():
    """Loads, stores, reductions and gathers at places that a 32-bit index cannot reach, in real memory."""
    count = 2**31 + 1001
    x = xp.zeros(count, dtype=xp.int8)
    x[-3], x[5] = 7, 1
    y = x[::-1] * 2 + 1
    assert y[xp.asarray([2, count - 6, -1])].tolist() == [15, 3, 1]
    assert (int(xp.sum(y)), int(xp.max(y)), int(xp.argmax(x))) == (count + 16, 15, count - 3)
    assert xp.sum(y[1:].reshape(2, -1), axis=1).tolist() == [count // 2 + 14, count // 2 + 2]


if __name__ == "__main__":
    for mark in optimiser(100_000):
        print("step {}: {} kernels, {} objects, {:.1f} MiB".format(*mark), flush=True)
    for run, *args in (
        (chain, 10**6, 0),
        (chain, 10**6, 3),
        (chain, 10**6, MIN_FUSED_ELEMENTS),
        (beyond_32_bits,),
    ):
        start, before = time.process_time(), kernels()
        run(*args)
        print(
            f"{run.__name__}{tuple(args)}: {time.process_time() - start:.0f} s, {kernels() - before} kernels",
            flush=True,
        )
