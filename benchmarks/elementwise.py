"""Times `elementwise` against `where`, Numba, JAX and PyTorch: ``python -m benchmarks.elementwise``.

Each engine runs the orbit solver in a process of its own. Register counts need NVRTC.
"""

import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import scalar_problems as problems
from benchmarks.engines import ENGINES
from benchmarks.measure import median_seconds
from benchmarks.run import ALLOCATOR, ROOT, peer_caches
from benchmarks.tables import machine, table
from benchmarks.workloads import WORKLOADS, uniform

_SOLVERS = ("dualarray", "numba", "jax", "torch.compile", "torch")


def _in_turns(*calls: Callable[[], Any]) -> list[float]:
    """Median milliseconds, taken in alternation so that a drift of the machine touches all alike."""
    for call in calls:
        call()
    rounds = [[median_seconds(call, 0.1) for call in calls] for _ in range(7)]
    return [1e3 * statistics.median(times) for times in zip(*rounds)]


def hmlstm() -> None:
    import dualarray as xp

    rows = {}
    for name in ("hmlstm", "hmlstm_rows"):
        with_where, params, data = WORKLOADS[name](xp)
        args = tuple(map(xp.asarray, params)), *map(xp.asarray, data)
        first, second = (xp.value_and_grad(f) for f in (with_where, problems.hmlstm_with_if(xp)))
        np.testing.assert_allclose(first(*args)[1], second(*args)[1], rtol=1e-5)
        where, branch = _in_turns(lambda: first(*args), lambda: second(*args))  # noqa: B023
        rows[name] = [f"{where:.2f}", f"{branch:.2f}", f"{where / branch:.2f}x"]
    table("HM-LSTM, value and gradient, median in ms", ["where", "if", "speed-up"], rows)


def _registers(source: str) -> str:
    if importlib.util.find_spec("cupy") is None:
        return "no NVRTC"
    from cupy.cuda import nvrtc

    from dualarray.backends.cuda.toolchain import compile_source

    log = compile_source(nvrtc, source, "sm_90", "--ptxas-options=-v", "--no-cache").log
    patterns = (r"Used (\d+) registers", r"(\d+) bytes spill stores")
    return " / ".join(max(re.findall(pattern, log), key=int) for pattern in patterns)  # over the two passes


def arity() -> None:
    import dualarray as xp

    product = xp.elementwise(problems.product_of_branches)
    f, rows = xp.value_and_grad(lambda xs: xp.sum(product(*xs))), {}
    for count in range(1, 11):
        xs = [xp.asarray(uniform(seed, 0, 1, 1024, 1024, dtype=np.float32)) for seed in range(count)]
        (kernel,) = xp.explain(f, xs, target="cuda").kernels
        rows[f"arity {count}"] = [
            f"{1e3 * median_seconds(lambda xs=xs: f(xs), 0.4):.2f}",
            _registers(kernel.source),
        ]
    table("Arity, value and gradient on 1024 x 1024", ["CPU, ms", "sm_90 registers / bytes spilled"], rows)


def solve_with(name: str, path: str) -> None:
    """Saves the solution, its gradients, and the seconds for the value and for the value and gradient."""
    orbits = problems.orbits()
    if name == "numba":
        import numba

        solve = numba.vectorize("f8(f8, f8)", target="parallel")(problems.eccentric_anomaly_for_numba)
        np.savez(path, value=solve(*orbits).sum(), seconds=[median_seconds(lambda: solve(*orbits)), np.nan])
        return
    engine, steps = ENGINES[name](), problems.steps_needed(*orbits)
    xp, params, alone = engine.namespace, tuple(map(engine.array, orbits)), np.nan
    if name == "dualarray":
        solve = xp.elementwise(problems.eccentric_anomaly)
        np.asarray(solve(*params))
        alone = median_seconds(lambda: np.asarray(solve(*params)))
    else:

        def solve(mean: Any, e: Any) -> Any:
            anomaly = mean
            if (
                name == "jax"
            ):  # a loop compiles in a fraction of the time of its unrolled form, and runs faster
                import jax

                return jax.lax.fori_loop(
                    0, steps, lambda _, x: problems.masked_newton(xp, mean, e, x)[0], mean
                )
            for _ in range(steps):
                anomaly = problems.masked_newton(xp, mean, e, anomaly)[0]
            return anomaly

    f = engine.prepare(lambda params: xp.sum(solve(*params)))
    value, gradients = f(params)
    seconds = [alone, median_seconds(lambda: f(params))]
    np.savez(path, value=np.asarray(value), gradients=[np.asarray(g) for g in gradients], seconds=seconds)


def solver() -> None:
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in _SOLVERS:
            path = Path(scratch) / "result.npz"
            command = [sys.executable, "-m", "benchmarks.elementwise", name, str(path)]
            subprocess.run(command, cwd=ROOT, env=os.environ | ALLOCATOR | peer_caches(), check=True)
            with np.load(path) as saved:
                results[name] = dict(saved)
    ours, rows = results["dualarray"], {}
    for name, result in results.items():
        for key in result.keys() - {"seconds"}:
            np.testing.assert_allclose(result[key], ours[key], rtol=1e-6, atol=1e-9, err_msg=name)
        pairs = zip(result["seconds"], ours["seconds"])
        rows[name] = ["-" if np.isnan(own) else f"{1e3 * own:.1f} ({own / base:.1f}x)" for own, base in pairs]
    steps = problems.steps_needed(*problems.orbits())
    table(f"A million orbits, at most {steps} steps, median in ms", ["value", "value and gradient"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        solve_with(*sys.argv[1:])
    else:
        os.environ["DUALARRAY_DEVICE"] = "cpu"
        print(machine())
        hmlstm()
        arity()
        solver()
