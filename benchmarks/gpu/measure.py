"""Measures one engine, in a process of its own: ``measure ENGINE FOLDER WORKLOAD ...``.

Each workload leaves a file as soon as it is done, so a process that runs out of time loses only the rest.
"""

import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.gpu.engines import ENGINES, OURS, Engine
from benchmarks.gpu.problems import PROBLEMS

_SAMPLES = 15
#: Work that takes the host little time is queued this often between two events, so that the GPU never waits.
_QUEUED = 20


def median_seconds(call: Callable[[], Any], queued: int = 1) -> float:
    """Between events on the default stream. With one call between them, it includes the host's delays."""
    import cupy

    times = []
    for _ in range(_SAMPLES):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(queued):
            call()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3 / queued)
    return statistics.median(times)


def copy_seconds(moved: int) -> float:
    """The time of a copy on the device that reads and writes `moved` bytes in all."""
    import cupy

    source, target = cupy.zeros(moved // 2, np.uint8), cupy.empty(moved // 2, np.uint8)
    return median_seconds(lambda: cupy.copyto(target, source), _QUEUED)


def kernel_seconds(call: Callable[[], Any]) -> float:
    """The time of the generated kernels of a call, launched again without the Python that planned them."""
    from dualarray.backends.cuda.launch import PreparedLaunch

    run = PreparedLaunch.__call__
    with mock.patch.object(PreparedLaunch, "__call__", autospec=True, side_effect=run) as spy:
        call()
    launches = [each.args for each in spy.call_args_list]

    def replay() -> None:
        for arguments in launches:
            run(*arguments)

    return median_seconds(replay, _QUEUED)


def measure(engine: Engine, workload: str, path: Path, ours: bool, **sizes: int) -> None:
    """Save the value, the gradients and the times, unless the engine lacks the workload."""
    loss, host_params, host_data = PROBLEMS[workload](engine.namespace, **sizes)
    function = engine.prepare(workload, loss)
    if function is None:
        return
    params, data = tuple(map(engine.array, host_params)), tuple(map(engine.array, host_data))
    call = lambda: function(params, *data)

    start = time.perf_counter()
    value, gradients = call()
    arrays = [engine.to_host(value)]
    figures = {"first": time.perf_counter() - start, "median": median_seconds(call)}
    arrays += map(engine.to_host, gradients)
    if ours:
        moved = sum(x.nbytes for x in (*host_params, *host_params, *host_data))
        figures |= {"bytes": moved, "copy": copy_seconds(moved), "kernels": kernel_seconds(call)}
    draft = path.with_suffix(".draft.npz")
    np.savez(draft, *arrays, **figures)
    draft.replace(path)


def main(engine_name: str, folder: str, *workloads: str) -> None:
    engine = ENGINES[engine_name]()
    for workload in workloads:
        try:
            measure(engine, workload, Path(folder, f"{workload}.npz"), engine_name == OURS)
        except Exception:  # one workload that an engine cannot run must not cost the others
            Path(folder, f"{workload}.error").write_text(traceback.format_exc())


if __name__ == "__main__":
    main(*sys.argv[1:])
