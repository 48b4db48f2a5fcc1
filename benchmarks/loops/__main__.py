"""Value and gradient of long loops at a new point in every call, beside the value alone in Python and Numba.

python -m benchmarks.loops [--scale 1] [--engines jit eager python numba jax] [NAME...]

Each figure comes from a process of its own with an empty kernel cache, and all engines must agree.
"""

import argparse
import inspect
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.loops import problems
from benchmarks.measure import memory

TITLES = {
    "python": "Python, value",
    "numba": "Numba, value",
    "jit": "With `jit`",
    "eager": "Without",
    "jax": "JAX, rewritten",
}


def _prepared(engine: str, name: str, data: Sequence[Any]) -> Callable[[np.ndarray], Any] | None:
    """A function from a point to the value, and the gradient if the engine has one."""
    loss = getattr(problems, name)
    if engine == "jax":
        import jax

        from benchmarks.loops import scans

        if not hasattr(scans, name):
            return None
        static = [n for n, x in enumerate(data, 1) if not isinstance(x, np.ndarray)]
        held = [jax.numpy.asarray(x) if isinstance(x, np.ndarray) else x for x in data]
        scanned = jax.jit(jax.value_and_grad(getattr(scans, name)), static_argnums=static)
        return lambda point: jax.block_until_ready(scanned(point, *held))
    if engine == "numba":
        import numba

        for each, function in inspect.getmembers(problems, inspect.isfunction):
            setattr(problems, each, numba.njit(function))
    if engine in ("python", "numba"):
        return lambda point: (getattr(problems, name)(point, *data),)
    import dualarray as xp

    step = xp.jit(xp.value_and_grad(loss)) if engine == "jit" else xp.value_and_grad(loss)
    return lambda point: step(point, *data)


def _measure(engine: str, name: str, scale: float) -> dict[str, Any] | None:
    start, *data = problems.PROBLEMS[name](scale)
    if (step := _prepared(engine, name, data)) is None:
        return None
    points = start * np.random.default_rng(0).uniform(0.98, 1.02, (32, *start.shape))
    before, began = memory("VmHWM"), time.perf_counter()
    results = step(start)
    first, times = time.perf_counter() - began, []
    for point in itertools.cycle(points):
        began = time.perf_counter()
        step(point)
        times.append(time.perf_counter() - began)
        if len(times) >= 3 and sum(times) > 0.5:
            break
    return {
        "first": first,
        "seconds": statistics.median(times),
        "bytes": memory("VmHWM") - before,
        "results": [float(np.sum(x * start if n else x)) for n, x in enumerate(results)],
    }


def _in_a_process(engine: str, name: str, scale: float) -> Any:
    command = [sys.executable, "-m", "benchmarks.loops", name, "--scale", str(scale), "--one", engine]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"DUALARRAY_CACHE_DIR": cache}
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(problems.PROBLEMS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of iterations")
    parser.add_argument("--engines", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return print(json.dumps(_measure(options.one, options.names[0], options.scale)))

    engines, rows = options.engines, []
    print("| Problem, ms |", " | ".join(TITLES[each] for each in engines), "| First call, s | Peak MB |")
    print("|---|" + "--:|" * (len(engines) + 2))
    for name in options.names:
        rows.append({each: _in_a_process(each, name, options.scale) for each in engines})
        results = [found["results"] for found in rows[-1].values() if found]
        for result in results:
            np.testing.assert_allclose(result, max(results, key=len)[: len(result)], rtol=1e-5, atol=1e-12)
        ours = [found for each, found in rows[-1].items() if each in ("jit", "eager")]
        cells = [f"{1e3 * found['seconds']:.3g}" if found else "" for found in rows[-1].values()]
        cells.append(f"{max((x['first'] for x in ours), default=0):.1f}")
        cells.append(f"{max((x['bytes'] for x in ours), default=0) / 1e6:.0f}")
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)
    print()
    for ours, peer in [("jit", "numba"), ("jit", "python"), ("jit", "jax"), ("eager", "python")]:
        if ratios := [x[ours]["seconds"] / x[peer]["seconds"] for x in rows if x.get(ours) and x.get(peer)]:
            mean = statistics.geometric_mean(ratios)
            print(f"{TITLES[ours]} over {TITLES[peer]}: geometric mean {mean:.3g}, worst {max(ratios):.3g}")
    return None


if __name__ == "__main__":
    main()
