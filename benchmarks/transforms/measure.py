"""Takes one group of measurements, in a process of its own: ``measure JOB ARGUMENT FILE``."""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import dualarray as xp
from benchmarks.engines import ENGINES
from benchmarks.measure import median_seconds, memory
from benchmarks.transforms import problems
from benchmarks.workloads import WORKLOADS, normal, uniform

STEPS, SIDE, UNKNOWNS = 10_000, 256, 1_000_000
BROADCASTS = (
    "hmlstm",
    "hmlstm_rows",
    "arity10",
    "black_scholes",
    "peak_fit",
    "nbody",
    "cross_entropy",
    "kmeans",
)
_SECONDS = 0.7


def _warm(call: Any) -> float:
    call()
    return median_seconds(call, _SECONDS)


def simulation(params: Any, steps: int, levels: int) -> Any:
    """Reaction and diffusion, with a field of growth rates that the step closes over."""
    start, growth = params

    def step(u: Any, _: None) -> Any:
        around = sum(xp.roll(u, shift, axis=axis) for axis in (0, 1) for shift in (1, -1))
        return u + 0.1 * (around - 4 * u) + 0.0005 * growth * u * (1 - u), None

    return xp.sum(xp.scan(step, start, length=steps, levels=levels)[0] ** 2)


def scan(levels: str) -> dict[str, Any]:
    """One level keeps every state, which is 5 GB, so it runs a fifth of the steps."""
    steps = STEPS if int(levels) > 1 else STEPS // 5
    params = uniform(0, 0, 1, SIDE, SIDE), uniform(1, 0, 1, SIDE, SIDE)
    gradient = xp.grad(simulation)
    check = gradient(params, 30, int(levels))  # which also compiles the kernels
    resident, start = memory("VmRSS"), time.perf_counter()
    gradient(params, steps, int(levels))
    seconds = (time.perf_counter() - start) / steps
    return {"steps": steps, "seconds": seconds, "peak": memory("VmHWM"), "before": resident, "check": check}


def _bratu(u: Any) -> Any:
    r = u.copy()
    r[1:-1] = u[:-2] - 2 * u[1:-1] + u[2:] + 1e-3 * np.exp(u[1:-1])
    return r


STENCILS = {
    "second difference": lambda u: u[:-2] - 2 * u[1:-1] + u[2:],
    "Bratu, with boundary rows": _bratu,
    "periodic, with a cubic term": lambda u: np.roll(u, 1) - 2 * u + np.roll(u, -1) - u * u * u,
}


def stencils(_: str) -> dict[str, Any]:
    u, direction, found = normal(0, UNKNOWNS), normal(1, UNKNOWNS), {}
    for name, f in STENCILS.items():
        jacobian = xp.sparse_jacobian(f)
        products = jacobian(u) @ direction, xp.jvp(f, (u,), (direction,))[1]
        found[name] = _warm(lambda f=f: f(u)), _warm(lambda j=jacobian: j(u)), products
    return found


def _hvp(name: str) -> tuple[float, float]:
    loss, params, data = WORKLOADS[name](xp)
    params, data = tuple(map(xp.asarray, params)), tuple(map(xp.asarray, data))
    directions = tuple(xp.asarray(normal(9, *p.shape, dtype=p.dtype)) for p in params)
    f = lambda params: loss(params, *data)
    gradient = xp.grad(f)
    return _warm(lambda: gradient(params)), _warm(lambda: xp.hvp(f, (params,), (directions,)))


def hvp(_: str) -> dict[str, Any]:
    return {name: _hvp(name) for name in BROADCASTS}


def _problem(engine: str, name: str) -> tuple[float, float, list[Any]]:
    array, host = ENGINES[engine]().array, problems.EXAMPLES[name].problem()
    args = [tuple(map(array, arg)) if isinstance(arg, tuple) else array(arg) for arg in host]
    function, derivative = problems.PREPARE[engine](name)
    values, slopes = (problems.leaves(call(*args)) for call in (function, derivative))
    if name != "ba":
        slopes = list(map(np.asarray, slopes))
    elif not engine.startswith("dualarray"):
        slopes = [problems.bundle_matrix(np.asarray(slopes[0]), *host[:2])]
    results = [*map(np.asarray, values), *slopes]
    return (
        median_seconds(lambda: function(*args), _SECONDS),
        median_seconds(lambda: derivative(*args), _SECONDS),
        results,
    )


def examples(engine: str) -> dict[str, Any]:
    return {name: _problem(engine, name) for name in problems.EXAMPLES}


if __name__ == "__main__":
    job, argument, path = sys.argv[1:]
    jobs = {each.__name__: each for each in (scan, stencils, hvp, examples)}
    Path(path).write_bytes(pickle.dumps(jobs[job](argument)))
