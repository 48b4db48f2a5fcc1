"""Runs array-api-tests on this checkout of dualarray, once for each device and fusion setting.

    python -m conformance.run path/to/array-api-tests [--device cpu] [--fusion auto] [-- pytest arguments]

No test is skipped or expected to fail on dualarray's account. The exit status is 0 if every run passes.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

_ROOT = Path(__file__).resolve().parent.parent


class Outcome(NamedTuple):
    device: str
    fusion: str
    status: int
    counts: Counter[str]
    seconds: float

    def __str__(self) -> str:
        counts = ", ".join(f"{self.counts[name]} {name}" for name in ("passed", "failed", "skipped"))
        ending = "" if self.status in (0, 1) else f"; pytest stopped with status {self.status}"
        return f"device={self.device} fusion={self.fusion}: {counts} in {self.seconds:.0f} s{ending}"


def _counts(report: Path) -> Counter[str]:
    """How many tests of a JUnit report passed, failed and were skipped."""
    counts: Counter[str] = Counter()
    for test in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in test}
        counts["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    return counts


def run_suite(suite: Path, device: str, fusion: str, examples: int, extra: list[str]) -> Outcome:
    """One run, in a process of its own because the settings are read on import."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        environment = {
            **os.environ,
            "ARRAY_API_TESTS_MODULE": "dualarray",
            "DUALARRAY_DEVICE": device,
            "DUALARRAY_FUSION": fusion,
            "HYPOTHESIS_STORAGE_DIRECTORY": scratch,
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_ROOT), os.environ.get("PYTHONPATH")))),
        }
        command = [
            *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--junitxml={report}"),
            *("-o", "testpaths=array_api_tests", f"--max-examples={examples}"),
            "--disable-deadline",  # an example may have to wait for the compiler
            *(f"--skips-file={os.devnull}", f"--xfails-file={os.devnull}"),  # not the checkout's own lists
            *extra,
        ]
        start = time.monotonic()
        status = subprocess.run(command, cwd=suite, env=environment, check=False).returncode
        return Outcome(device, fusion, status, _counts(report), time.monotonic() - start)


def _usable_devices() -> list[str]:
    import dualarray as xp

    return [str(device) for device in xp.__array_namespace_info__().devices()]


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        "python -m conformance.run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", type=Path, help="a checkout of array-api-tests, with its submodule")
    parser.add_argument("--device", action="append", help="may be repeated; by default, each usable device")
    parser.add_argument(
        "--fusion",
        action="append",
        choices=("auto", "always", "off"),
        help="may be repeated; by default, auto and always",
    )
    parser.add_argument("--examples", type=int, default=100, help="examples a test (default: 100)")
    options = parser.parse_args(arguments[:split])
    if not (options.suite / "array_api_tests").is_dir():
        parser.error(f"{options.suite} has no array_api_tests folder; give the root of the suite's checkout")
    if not (options.suite / "array-api" / "src").is_dir():
        parser.error(f"{options.suite} lacks the standard; run 'git submodule update --init' there")

    runs = itertools.product(options.device or _usable_devices(), options.fusion or ("auto", "always"))
    outcomes = [
        run_suite(options.suite, device, fusion, options.examples, arguments[split + 1 :])
        for device, fusion in runs
    ]
    print(*outcomes, sep="\n")
    return int(any(outcome.status for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
