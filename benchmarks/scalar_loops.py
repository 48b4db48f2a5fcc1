"""The cost per operation of a gradient of code that loops over numbers, beside autograd's and plain NumPy's.

python -m benchmarks.scalar_loops [--seconds SECONDS]
"""

import argparse
import functools
import gc
import importlib.util
import math
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import dualarray as xp
from benchmarks.measure import median_seconds

STEPS = 500
_RETURNS = np.random.default_rng(0).standard_t(6, STEPS)


def pendulum(np: Any, p: Any) -> Any:
    angle, speed, stiffness, drag = p[0], p[1], p[2], p[3]
    for _ in range(STEPS):
        speed = speed - 0.01 * (stiffness * np.sin(angle) + drag * speed)
        angle = angle + 0.01 * speed
    return angle


def volatility(np: Any, p: Any) -> Any:
    mean, floor, shock, memory = p[0], p[1], p[2], p[3]
    variance, loss = 1.0, 0.0
    for observed in _RETURNS:
        error = (observed - mean) ** 2
        loss += np.log(variance) + error / variance
        variance = floor + shock * error + memory * variance
    return loss


def bucket(np: Any, p: Any) -> Any:
    level, spilled = p[0], 0.0
    for rain in _RETURNS.tolist():
        level = max(level + rain * p[1], 0.0)
        if level > p[2]:
            spilled += (level - p[2]) ** p[3]
            level = p[2]
    return spilled


def small_vectors(np: Any, p: Any) -> Any:
    position, velocity = p[:2], p[2:]
    for _ in range(STEPS):
        velocity = velocity - 0.01 * position / np.sqrt(np.sum(position * position))
        position = position + 0.01 * velocity
    return position[0]


PROGRAMS = (pendulum, volatility, bucket, small_vectors)


def element_writes(p: Any, count: int) -> Any:
    """autograd cannot run this one."""
    path = np.zeros(count)
    for t in range(1, count):
        path[t] = p[0] * math.cos(path[t - 1]) + p[1]
    return np.sum(path)


def _operations(function: Callable[..., Any], p: np.ndarray) -> int:
    """How many operations the tape records."""
    from dualarray.autodiff.levels import innermost

    def counted(p: Any) -> Any:
        return function(p), len(innermost().nodes)  # type: ignore[union-attr]

    return xp.grad(counted, has_aux=True)(p)[1]


def _peak_bytes(call: Callable[[], Any]) -> int:
    gc.collect()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each figure")
    seconds = parser.parse_args().seconds
    p = np.array([0.3, 0.4, 0.2, 0.7])
    has_peer = importlib.util.find_spec("autograd") is not None

    print("| Microseconds per operation | Operations | NumPy, value only | dualarray | autograd | Kernels |")
    print("|---|--:|--:|--:|--:|--:|")
    for program in PROGRAMS:
        plain = lambda p, program=program: program(np, p)
        calls = [plain, xp.grad(plain)]
        if has_peer:
            import autograd.numpy

            calls.append(autograd.grad(functools.partial(program, autograd.numpy)))
            np.testing.assert_allclose(calls[1](p), calls[2](p), rtol=1e-9)
        count = _operations(plain, p)
        costs = [f"{1e6 * median_seconds(functools.partial(call, p), seconds) / count:.2f}" for call in calls]
        kernels = len(xp.explain(calls[1], p).kernels)
        print(
            "|",
            " | ".join(map(str, [program.__name__, count, *costs, *["-"] * (not has_peer), kernels])),
            "|",
        )

    print("\n| Element writes | Milliseconds | Peak MB |\n|--:|--:|--:|")
    for count in (100, 1_000, 10_000):
        call = functools.partial(xp.grad(element_writes), p, count)
        print(f"| {count:,} | {1e3 * median_seconds(call, seconds):.1f} | {_peak_bytes(call) / 1e6:.2f} |")


if __name__ == "__main__":
    main()
