"""Runs the first-contact checks, the device tests and the benchmarks on a GPU, and writes a results file."""

import argparse
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.gpu import results
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.problems import PROBLEMS
from dualarray.__main__ import info
from dualarray.core.devices import gpu
from dualarray.core.errors import DeviceError

_ROOT = Path(__file__).resolve().parents[2]
_FIRST_CONTACT = "tests/backends/cuda/test_first_contact.py"
_CAPTURE = f"{_FIRST_CONTACT}::test_a_graph_is_captured_and_replays_after_other_allocations"
#: Where the tests of the device are. The others would need packages that have no bearing on it.
DEVICE_TESTS = (
    "tests/backends/cuda",
    "tests/compiler",
    "tests/ops/test_table.py",
    "tests/test_workloads.py",
    "tests/transforms/jit",
)
#: What must be installed, and what only some engines or parallel tests need, by the names that they are imported by.
REQUIRED = ("cupy", "llvmlite", "optree", "platformdirs", "threadpoolctl", "pytest", "scipy")
_OPTIONAL = ("jax", "torch", "array_api_compat", "xdist")
#: The shares of the time that is left which the checks and the tests may take.
_CHECKS_SHARE, _TESTS_SHARE = 0.15, 0.45
_MAX_TEST_PROCESSES = 8
_LINES_KEPT = 60


def run_python(arguments: Sequence[str], seconds: float, **environment: str) -> tuple[str, str]:
    """How it ended ("passed", "failed" or "ran out of time"), and the end of what it printed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=_ROOT,
            env=os.environ | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            outcome = "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "ran out of time"
        finally:  # its children too, which would keep the GPU busy
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return outcome, "".join(output.readlines()[-_LINES_KEPT:])


def _missing(packages: Sequence[str]) -> str:
    return ", ".join(
        name for name in packages if not (sys.modules.get(name) or importlib.util.find_spec(name))
    )


def _fenced(text: str) -> str:
    return f"```\n{text.rstrip()}\n```"


class Session:
    """`sections` gives the parts of the results file as they finish, and `sound` then has the verdict."""

    def __init__(self, seconds: float, workloads: Sequence[str]) -> None:
        self._deadline, self._workloads = time.monotonic() + seconds, workloads
        self.sound = True

    def _left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def sections(self) -> Iterator[str]:
        yield f"# dualarray on a GPU\n\n{time.strftime('%Y-%m-%d')}\n\n{_fenced(info())}"
        yield self._pytest("Graph capture", [_CAPTURE], _CHECKS_SHARE)
        yield self._pytest("First-contact checks", [_FIRST_CONTACT], _CHECKS_SHARE)
        workers = min(_MAX_TEST_PROCESSES, os.cpu_count() or 1)
        parallel = ["-n", str(workers)] if not _missing(["xdist"]) else []
        chosen = [*DEVICE_TESTS, "-m", "gpu", "--ignore", _FIRST_CONTACT]
        yield self._pytest("Device tests", [*chosen, *parallel], _TESTS_SHARE)
        yield "## Benchmarks"
        with tempfile.TemporaryDirectory() as scratch:
            yield from self._benchmarks(Path(scratch))

    def _pytest(self, title: str, arguments: Sequence[str], share: float) -> str:
        outcome, output = run_python(["-m", "pytest", "-q", "--tb=line", *arguments], share * self._left())
        self.sound &= outcome == "passed"
        return f"## {title}: {outcome}\n\n{_fenced(output)}"

    def _benchmarks(self, scratch: Path) -> Iterator[str]:
        caches = {"DUALARRAY_CACHE_DIR": str(scratch), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        for position, engine in enumerate(ENGINES, 1):
            (scratch / engine).mkdir()
            arguments = ["-m", "benchmarks.gpu.measure", engine, str(scratch / engine), *self._workloads]
            # The early engines finish quickly, and what they leave goes to those that compile slowly.
            share = 1 if position == len(ENGINES) else 0.4
            outcome, output = run_python(arguments, share * self._left(), **caches)
            if outcome != "passed":
                yield f"{engine} {outcome}.\n\n{_fenced(output[-600:])}"
        found = results.collect(scratch, list(ENGINES), self._workloads)
        self.sound &= results.is_sound(found)
        yield "\n".join(results.tables(found))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(PROBLEMS)}")
    parser.add_argument("--output", type=Path, default=Path("gpu-results.md"), help="the results file")
    parser.add_argument("--limit", type=float, default=570, help="seconds for everything")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.workloads) - set(PROBLEMS)):
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(PROBLEMS)}")
    if missing := _missing(REQUIRED):
        parser.exit(2, f'not installed: {missing}. Run pip install -e ".[cuda13,test]", or cuda12.\n')
    if missing := _missing(_OPTIONAL):
        print(f"Not installed, so what needs them is left out: {missing}", flush=True)
    session = Session(options.limit, options.workloads or list(PROBLEMS))
    try:
        gpu(0)
    except DeviceError as error:  # the tests would quietly use the emulated device
        parser.exit(2, f"{error}\n")

    with options.output.open("w", encoding="utf-8") as file:
        for section in session.sections():
            for stream in (file, sys.stdout):
                print(section, end="\n\n", file=stream, flush=True)
    print(f"{'All passed' if session.sound else 'NOT all passed'}; the results are in {options.output}")
    return 0 if session.sound else 1


if __name__ == "__main__":
    sys.exit(main())
