"""Times the gradients of NPBench's kernels: their NumPy text on dualarray, beside their authors' JAX rewrites.

python -m benchmarks.npbench CHECKOUT [KERNEL ...] [--preset S] [--limit SECONDS]

CHECKOUT is a clone of spcl/npbench. The loss is the sum of squares of a kernel's first floating-point result, and it
is differentiated in every floating-point array argument. Each engine runs in a process of its own, with nothing
compiled. A gradient is right if its derivative along one direction agrees with NumPy's differences or with JAX.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.measure import memory
from benchmarks.run import ALLOCATOR, ROOT
from benchmarks.tables import machine, number, table

#: Their results are integers, or counts of iterations.
_WITHOUT_DERIVATIVE = {"compute", "crc16", "floyd_warshall", "mandelbrot1", "mandelbrot2", "nussinov"}
_UNDECLARED_OUTPUTS = {"doitgen": ["A"], "scattering_self_energies": ["Sigma"]}
_OURS = "dualarray.jit"


class Figures(NamedTuple):
    """The loss, its derivative along the direction, seconds for the first call and the median, and peak bytes."""

    value: float
    derivative: float
    first: float
    median: float
    peak: float

    def agrees(self, other: "Figures | str") -> bool:
        return isinstance(other, Figures) and bool(np.allclose(self[:2], other[:2], rtol=2e-3))


def _problem(
    checkout: Path, name: str, preset: str, dialect: str
) -> tuple[Callable[..., Any], list[np.ndarray]]:
    """The loss as a function of a sequence of arrays, and those arrays."""
    sys.path.insert(0, str(checkout))
    info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
    module = f"npbench.benchmarks.{info['relative_path'].replace('/', '.')}.{info['module_name']}"
    data = dict(info["parameters"][preset])
    np.random.seed(0)
    if init := info.get("init"):
        made = getattr(importlib.import_module(module), init["func_name"])(*map(data.get, init["input_args"]))
        data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made]))
    kernel = getattr(importlib.import_module(f"{module}_{dialect}"), info["func_name"])
    arguments = {key: data[key] for key in info["input_args"]}
    written = _UNDECLARED_OUTPUTS.get(name, info["output_args"])
    names = [key for key, x in arguments.items() if isinstance(x, np.ndarray) and x.dtype.kind in "fc"]

    def loss(arrays: Any) -> Any:
        given = arguments | {key: x.copy() for key, x in zip(names, arrays)}
        result = kernel(*given.values())
        results = [
            *(result if isinstance(result, tuple | list) else [result]),
            *(given[key] for key in written),
        ]
        first = next(x for x in results if hasattr(x, "dtype") and x.dtype.kind in "fc")
        return (first.real**2 + first.imag**2).sum() if first.dtype.kind == "c" else (first * first).sum()

    return loss, [arguments[key] for key in names]


def _derivative(engine: str, loss: Callable[..., Any], arrays: list[np.ndarray], gradients: Any) -> float:
    """The derivative along one fixed direction: from the gradients, or for NumPy by central differences."""
    rng = np.random.default_rng(0)
    direction = [(x * rng.uniform(0.5, 1, x.shape)).astype(x.dtype) for x in arrays]
    if engine == "numpy":
        step = 1e-3 if any(x.dtype.itemsize == 4 for x in arrays) else 1e-6
        up, down = (float(loss([x + s * v for x, v in zip(arrays, direction)])) for s in (step, -step))
        return (up - down) / (2 * step)
    paired = np.asarray if engine == "jax" else np.conj  # JAX's complex gradient is the conjugate of ours
    return float(
        sum(np.sum(paired(np.asarray(g)) * v, dtype=complex).real for g, v in zip(gradients, direction))
    )


def _measure_here(checkout: Path, name: str, preset: str, engine_name: str) -> Figures:
    warnings.simplefilter("ignore")
    engine = None if engine_name == "numpy" else ENGINES[engine_name]()
    loss, arrays = _problem(checkout, name, preset, "jax" if engine_name == "jax" else "numpy")
    step = engine.prepare(loss) if engine else lambda arrays: (loss(arrays), ())
    placed = list(map(engine.array, arrays)) if engine else arrays
    resident, start = memory("VmRSS"), time.perf_counter()
    value, gradients = step(placed)
    first, peak = time.perf_counter() - start, memory("VmHWM") - resident
    derivative = _derivative(engine_name, loss, arrays, gradients)
    del gradients
    times: list[float] = []
    while sum(times) < 0.5 or (len(times) < 3 and times[-1] < 2):
        start = time.perf_counter()
        step(placed)
        times.append(time.perf_counter() - start)
    return Figures(float(value), derivative, first, statistics.median(times), peak)


def _measure(checkout: Path, name: str, preset: str, engine: str, limit: float) -> Figures | str:
    """The figures, or why there are none."""
    command = [
        sys.executable,
        "-m",
        "benchmarks.npbench",
        str(checkout),
        name,
        "--preset",
        preset,
        "--here",
        engine,
    ]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ALLOCATOR | {"DUALARRAY_CACHE_DIR": cache}
        try:
            done = subprocess.run(
                command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=limit
            )
        except subprocess.TimeoutExpired:
            return "timed out"
    if done.returncode and engine == _OURS:
        print(done.stderr[-1500:], file=sys.stderr)
    return "failed" if done.returncode else Figures(*json.loads(done.stdout.splitlines()[-1]))


def _report(rows: dict[str, list[Figures | str]]) -> bool:
    """Print the table, and say whether all of dualarray's gradients are right."""
    cells, ratios, firsts = {}, {}, []
    for name, (plain, ours, jax) in rows.items():
        if isinstance(ours, str) or not (ours.agrees(plain) or ours.agrees(jax)):
            cells[name] = [ours if isinstance(ours, str) else "WRONG", *[""] * 5]
            continue
        firsts.append(ours.first)
        theirs = jax if isinstance(jax, str) else "differs"
        if isinstance(jax, Figures) and ours.agrees(jax):
            ratios[name], theirs = jax.median / ours.median, number(1e3 * jax.median)
        cells[name] = [
            number(1e3 * ours.median),
            theirs,
            f"{ratios[name]:.2f}x" if name in ratios else "",
            number(ours.median / plain.median) if isinstance(plain, Figures) else plain,
            number(ours.first),
            number(ours.peak / 1e6),
        ]
    print(machine())
    heads = ["dualarray, ms", "JAX, ms", "speed-up", "over NumPy's value", "first call, s", "memory, MB"]
    table("Value and gradient with jit", heads, cells)
    print(
        f"\n{len(firsts)} of {len(rows)} are right. The longest first call takes {max(firsts, default=0):.1f} s."
    )
    if ratios:
        worst, mean = min(ratios, key=ratios.__getitem__), statistics.geometric_mean(ratios.values())
        print(f"Over JAX on {len(ratios)}: geometric mean {mean:.2f}x, least {ratios[worst]:.2f}x ({worst}).")
    return len(firsts) == len(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("checkout", type=lambda text: Path(text).resolve(), help="a clone of spcl/npbench")
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="by default, all that have a derivative")
    parser.add_argument("--preset", default="S", choices=("S", "M", "L", "paper"), help="NPBench's size")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each engine and kernel")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    known = sorted({path.stem for path in options.checkout.glob("bench_info/*.json")} - _WITHOUT_DERIVATIVE)
    if not known:
        parser.error(f"{options.checkout} has no bench_info/*.json; give the root of a clone of spcl/npbench")
    if unknown := [name for name in options.kernels if name not in known]:
        parser.error(f"unknown kernels {unknown}; choose from {', '.join(known)}")
    if options.here:
        print(json.dumps(_measure_here(options.checkout, options.kernels[0], options.preset, options.here)))
        return 0
    rows = {}
    for name in options.kernels or known:
        print(f"{name} ...", file=sys.stderr, flush=True)
        rows[name] = [
            _measure(options.checkout, name, options.preset, engine, options.limit)
            for engine in ("numpy", _OURS, "jax")
        ]
    return 0 if _report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
