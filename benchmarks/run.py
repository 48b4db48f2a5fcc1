"""Times the value and gradient of each workload on dualarray and its peers, and checks that they agree.

python -m benchmarks.run [WORKLOAD ...] [--engines NAME ...] [--limit SECONDS] [--cold]
"""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.measure import median_seconds
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
_OURS = "dualarray"
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

#: Without these, page faults on fresh buffers would double some peers' times.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}
#: The largest difference allowed, relative to the largest entry of the array.
_TOLERANCE = {4: 1e-4, 8: 1e-9}


class Measurement(NamedTuple):
    median: float
    first: float
    peak: float
    arrays: list[np.ndarray]


Row = dict[str, Measurement | str]


def peer_caches(folder: Path = ROOT / "benchmarks" / ".cache") -> dict[str, str]:
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "torch"),
    }


def measure(engine: str, workload: str, limit: float, cold: bool) -> Measurement | str:
    """The figures, or why there are none. dualarray always starts with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"DUALARRAY_CACHE_DIR": scratch} | (peer_caches(Path(scratch)) if cold else peer_caches())
        result = Path(scratch) / "result.npz"
        process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.measure", engine, workload, str(result)],
            cwd=ROOT,
            env=os.environ | ALLOCATOR | settings,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            errors = process.communicate(timeout=limit)[1]
        except subprocess.TimeoutExpired:
            return "timed out"
        finally:  # a compiler's child processes would disturb the next measurement
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if process.returncode:
            print(f"{engine} failed on {workload}:\n{errors[-1500:]}", file=sys.stderr)
            return "failed"
        with np.load(result) as saved:
            median, first, peak = saved["figures"]
            return Measurement(median, first, peak, [saved[f"arr_{n}"] for n in range(len(saved.files) - 1)])


def difference(ours: Measurement, theirs: Measurement) -> float:
    """The worst relative difference of the value and the gradients, as a fraction of the tolerance."""
    return float(
        np.max(
            [
                np.abs(a - b).max() / np.abs(b).max() / _TOLERANCE[a.itemsize]
                if a.shape == b.shape
                else np.inf
                for a, b in zip(ours.arrays, theirs.arrays, strict=True)
            ]
        )
    )


def copy_seconds(workload: str) -> float:
    """The time to copy, on all cores, so that as many bytes move as the inputs and gradients have."""
    _, params, data = WORKLOADS[workload](np)
    moved = sum(x.nbytes for x in (*params, *params, *data))
    parts = _CORES if moved > 4_000_000 else 1
    sources, targets = ([np.ones(moved // 2 // parts, np.uint8) for _ in range(parts)] for _ in range(2))
    with ThreadPoolExecutor(parts) as pool:
        return median_seconds(
            lambda: list((pool.map if parts > 1 else map)(np.copyto, targets, sources)), 0.3
        )


def number(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.3g}"


def table(title: str, heads: Sequence[str], rows: dict[str, list[str]]) -> None:
    print(f"\n{title}\n\n| workload | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for workload, cells in rows.items():
        print(f"| {workload} | {' | '.join(cells)} |")


def _cells(row: Row, figure: Callable[[Measurement], float]) -> list[str]:
    return [each if isinstance(each, str) else number(figure(each)) for each in row.values()]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = (
        text.split("model name")[1].split(":")[1].splitlines()[0]
        if "model name" in text
        else platform.machine()
    )
    versions = []
    for package in ("numpy", "llvmlite", "jax", "torch", "autograd"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    return f"{name.strip()}, {_CORES} cores; Python {platform.python_version()}, {', '.join(versions)}"


def report(rows: dict[str, Row], floors: dict[str, float]) -> bool:
    """Print the tables, and say whether dualarray ran and agreed with every peer that did."""
    times, ratios, sound = {}, [], True
    for workload, row in rows.items():
        ours = row[_OURS]
        peers = [each for name, each in row.items() if name != _OURS and not isinstance(each, str)]
        ratio = verdict = "-"
        if isinstance(ours, str):
            sound = False
        elif peers:
            agrees = all(difference(ours, peer) <= 1 for peer in peers)
            sound &= agrees
            verdict = "yes" if agrees else "NO"
            if agrees:
                ratios.append(min(peer.median for peer in peers) / ours.median)
                ratio = f"{ratios[-1]:.2f}x"
        times[workload] = [
            *_cells(row, lambda m: 1e3 * m.median),
            ratio,
            number(1e3 * floors[workload]),
            verdict,
        ]
    engines = list(next(iter(rows.values())))
    print(machine())
    table("Value and gradient, median in ms", [*engines, "speed-up", "copy floor", "agree"], times)
    if ratios:
        print(
            f"\nGeometric mean of the speed-ups over the fastest peer: {statistics.geometric_mean(ratios):.2f}x"
        )
    table("First call, in s", engines, {name: _cells(row, lambda m: m.first) for name, row in rows.items()})
    memory = {name: _cells(row, lambda m: m.peak / 1e6) for name, row in rows.items()}
    table("Peak resident memory above the inputs, compiler included, in MB", engines, memory)
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}")
    peers = [name for name in ENGINES if name != _OURS]
    parser.add_argument("--engines", nargs="*", default=peers, choices=peers, help="the peers to run")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each engine and workload")
    parser.add_argument(
        "--cold", action="store_true", help="start the peers with empty compilation caches too"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(WORKLOADS)}")

    rows, floors = {}, {}
    for workload in options.workloads or WORKLOADS:
        print(f"{workload} ...", file=sys.stderr, flush=True)
        engines = [_OURS, *options.engines]
        rows[workload] = {name: measure(name, workload, options.limit, options.cold) for name in engines}
        floors[workload] = copy_seconds(workload)
    return 0 if report(rows, floors) else 1


if __name__ == "__main__":
    sys.exit(main())
