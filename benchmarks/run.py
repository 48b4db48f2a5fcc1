"""Times the value and gradient of each workload on dualarray and its peers, and checks that they agree.

python -m benchmarks.run [WORKLOAD ...] [--engines NAME ...] [--limit SECONDS] [--cold] [--others] [--chart FILE]
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import PROBLEMS, median_seconds
from benchmarks.scans import SCANNED
from benchmarks.tables import CORES, machine, number, table
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
OURS = ("dualarray.jit", "dualarray")
PEERS = ("jax", "jax.scan", "torch.compile", "torch", "autograd")
_COMPARISONS = {
    "jit, over the fastest peer": ("dualarray.jit", PEERS),
    "no jit, over the fastest peer": ("dualarray", PEERS),
    "no jit, over the eager peers": ("dualarray", ("torch", "autograd")),
}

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
    return {"TORCHINDUCTOR_CACHE_DIR": str(folder / "torch")}


def measure(engine: str, workload: str, limit: float, cold: bool, scale: int = 1) -> Measurement | str:
    """The figures, or why there are none. dualarray and JAX always start with nothing compiled."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"DUALARRAY_CACHE_DIR": scratch} | (peer_caches(Path(scratch)) if cold else peer_caches())
        result = Path(scratch) / "result.npz"
        process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.measure", engine, workload, str(scale), str(result)],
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
    _, params, data = PROBLEMS[workload](np)
    moved = sum(x.nbytes for x in (*params, *params, *data))
    parts = CORES if moved > 4_000_000 else 1
    sources, targets = ([np.ones(moved // 2 // parts, np.uint8) for _ in range(parts)] for _ in range(2))
    with ThreadPoolExecutor(parts) as pool:
        return median_seconds(
            lambda: list((pool.map if parts > 1 else map)(np.copyto, targets, sources)), 0.3
        )


def _cells(row: Row, figure: Callable[[Measurement], float]) -> list[str]:
    return [each if isinstance(each, str) else number(figure(each)) for each in row.values()]


def speed_up(row: Row, engine: str, peers: Sequence[str]) -> float:
    """Over the fastest of those peers that gave an answer. NaN if there is nothing to compare."""
    times = [row[name].median for name in peers if isinstance(row.get(name), Measurement)]
    return min(times) / row[engine].median if times and isinstance(row[engine], Measurement) else np.nan


def _agrees(row: Row) -> bool:
    answers = [each for each in row.values() if isinstance(each, Measurement)]
    ours = [row[name] for name in OURS]
    return all(isinstance(one, Measurement) and all(difference(one, x) <= 1 for x in answers) for one in ours)


def report(rows: dict[str, Row], floors: dict[str, float]) -> bool:
    """Print the tables, and say whether dualarray ran and agreed with every peer that did."""
    print(machine())
    engines = list(next(iter(rows.values())))
    times = {
        name: [
            *_cells(row, lambda m: 1e3 * m.median),
            number(1e3 * floors[name]),
            "yes" if _agrees(row) else "NO",
        ]
        for name, row in rows.items()
    }
    table("Value and gradient, median in ms", [*engines, "copy floor", "agree"], times)
    ratios = {name: [speed_up(row, *pair) for pair in _COMPARISONS.values()] for name, row in rows.items()}
    ratios["geometric mean"] = list(np.exp(np.log(list(ratios.values())).mean(axis=0)))
    table("Speed-up", list(_COMPARISONS), {name: [f"{x:.2f}x" for x in row] for name, row in ratios.items()})
    table("First call, in s", engines, {name: _cells(row, lambda m: m.first) for name, row in rows.items()})
    memory = {name: _cells(row, lambda m: m.peak / 1e6) for name, row in rows.items()}
    table("Peak memory above the inputs, in MB", engines, memory)
    return all(map(_agrees, rows.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(PROBLEMS)}")
    parser.add_argument("--engines", nargs="*", default=PEERS, choices=PEERS, help="the peers to run")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each engine and workload")
    parser.add_argument("--cold", action="store_true", help="start torch.compile with an empty cache too")
    parser.add_argument("--others", action="store_true", help="run other_workloads.py")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups into this file")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in PROBLEMS]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(PROBLEMS)}")

    rows: dict[str, Row] = {}
    floors = {}
    for workload in options.workloads or [name for name in PROBLEMS if (name in WORKLOADS) != options.others]:
        print(f"{workload} ...", file=sys.stderr, flush=True)
        rows[workload] = {
            name: measure(name, workload, options.limit, options.cold)
            if name != "jax.scan" or workload in SCANNED
            else "-"
            for name in (*OURS, *options.engines)
        }
        floors[workload] = copy_seconds(workload)
    sound = report(rows, floors)
    if options.chart:
        from benchmarks.chart import draw

        draw(
            {name: [speed_up(row, engine, PEERS) for engine in OURS] for name, row in rows.items()},
            options.chart,
        )
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
