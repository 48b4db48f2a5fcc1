"""Measures one workload on one engine, in a process of its own: ``measure ENGINE WORKLOAD FILE``."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.workloads import WORKLOADS

_SECONDS = 1.5
_FEWEST_CALLS = 7


def median_seconds(call: Callable[[], Any], seconds: float = _SECONDS) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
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


def main(engine_name: str, workload: str, path: str) -> None:
    engine = ENGINES[engine_name]()
    # The originals stay alive, or the allocator would lend their memory to the engine uncounted.
    loss, host_params, host_data = WORKLOADS[workload](engine.namespace)
    params, data = tuple(map(engine.array, host_params)), tuple(map(engine.array, host_data))
    function = engine.prepare(loss)

    _forget_peak()
    resident, start = memory("VmRSS"), time.perf_counter()
    function(params, *data)
    first = time.perf_counter() - start
    function(params, *data)
    median = median_seconds(lambda: function(params, *data))
    peak = memory("VmHWM") - resident

    value, gradients = function(params, *data)
    np.savez(path, *map(np.asarray, (value, *gradients)), figures=[median, first, peak])


if __name__ == "__main__":
    main(*sys.argv[1:])
