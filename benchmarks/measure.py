"""Measures one workload on one engine, in a process of its own: ``measure ENGINE WORKLOAD SCALE FILE``."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import other_workloads, workloads
from benchmarks.engines import ENGINES
from benchmarks.scans import SCANNED

PROBLEMS = workloads.WORKLOADS | other_workloads.WORKLOADS

#: The workloads whose work is the square of their first size.
_SQUARE = ("hmlstm", "hmlstm_rows", "arity10", "nbody", "reaction_diffusion")

_SECONDS = 1.5
_MIN_CALLS = 7
#: Without jit, dualarray compiles a reverse pass only after it has recurred for about a second.
_WARM_UP_SECONDS = 2.5


def median_seconds(call: Callable[[], Any], seconds: float = _SECONDS) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _MIN_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def memory(field: str) -> float:
    """A line of Linux's account of this process, in bytes. NaN on other systems."""
    status = Path("/proc/self/status")
    if not status.exists():
        return np.nan
    return 1024.0 * int(status.read_text().split(f"{field}:")[1].split()[0])


def _forget_peak() -> None:
    if (control := Path("/proc/self/clear_refs")).exists():
        control.write_text("5")


def _scaled(workload: str, namespace: Any, scale: int) -> Any:
    """The workload with that many times the work."""
    make = PROBLEMS[workload]
    return make(namespace, round(make.__defaults__[0] * scale ** (0.5 if workload in _SQUARE else 1)))


def main(engine_name: str, workload: str, scale: str, path: str) -> None:
    engine = ENGINES[engine_name]()
    # The originals stay alive, or the allocator would lend their memory to the engine uncounted.
    loss, host_params, host_data = _scaled(workload, engine.namespace, int(scale))
    params, data = tuple(map(engine.array, host_params)), tuple(map(engine.array, host_data))
    function = engine.prepare(SCANNED[workload] if engine_name == "jax.scan" else loss)

    _forget_peak()
    resident, start = memory("VmRSS") - memory("RssFile"), time.perf_counter()
    function(params, *data)
    first = time.perf_counter() - start
    median_seconds(lambda: function(params, *data), _WARM_UP_SECONDS)
    median = median_seconds(lambda: function(params, *data))
    # Without the pages of shared libraries, which one engine maps at import and another on first use.
    peak = memory("VmHWM") - memory("RssFile") - resident

    value, gradients = function(params, *data)
    np.savez(path, *map(np.asarray, (value, *gradients)), figures=[median, first, peak])


if __name__ == "__main__":
    main(*sys.argv[1:])
