"""Differentiate each loss in a process of its own, and print a table with a row for each package.

python -m benchmarks.packages [TEXT]

A loss is right if its value and gradient agree with the plain call and its central differences, at two points, with
and without jit. The exit status is 1 if one is wrong without an error.
"""

import collections
import importlib.metadata
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import dualarray as xp
from benchmarks.packages import losses, more_losses
from dualarray.core.cleanup import in_copied_context
from dualarray.transforms.adoption import adopted

CASES = {
    name[5:]: case
    for each in (losses, more_losses)
    for name, case in vars(each).items()
    if name[:5] == "case_"
}
#: By the start of a case's name, the distribution, where that is not its first word.
DISTRIBUTIONS = {
    "colour": "colour-science",
    "modern": "modern_robotics",
    "numpy": "numpy-financial",
    "skfem": "scikit-fem",
    "sklearn": "scikit-learn",
    "skrf": "scikit-rf",
}


def is_right(loss: Callable[[Any], Any], start: Any) -> bool:
    scale = np.maximum(np.abs(start), 0.05)
    steps = [xp.value_and_grad(loss), xp.jit(xp.value_and_grad(loss))]
    for point in (start, start * (1 + 0.02 * np.cos(np.arange(start.size)))):
        differences = [
            np.array(
                [(float(loss(point + e)) - float(loss(point - e))) / (2 * h) for e in np.diag(h * scale)]
            )
            for h in (1e-5, 1e-7)
        ]
        for step in steps:
            plain = float(loss(point.copy()))  # last, so that a cache of results is warm
            value, gradient = step(point.copy())
            error = min(np.abs(gradient * scale - d).max() / (np.abs(d).max() + 1e-300) for d in differences)
            if not (np.isclose(value, plain, rtol=1e-8, atol=1e-14) and error < 1e-4):
                return False
    return True


def _least_seconds(function: Callable[[], Any]) -> float:
    times = []
    for _ in range(20):
        start = time.thread_time()
        function()
        times.append(time.thread_time() - start)
    return min(times)


def _run(name: str) -> None:
    """Print the outcome. After "right" come the seconds of a gradient, and of adopting the loss without calling it."""
    warnings.simplefilter("ignore")
    loss, start = CASES[name]()
    try:
        if not is_right(loss, start):
            print("wrong")
            return
    except xp.DerivativeError:
        print("refused")
        return

    @in_copied_context
    def adopt() -> None:
        with adopted(loss):
            pass

    gradient = xp.grad(loss)
    print("right", _least_seconds(lambda: gradient(start)), _least_seconds(adopt))


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        return _run(sys.argv[2])
    outcomes = collections.defaultdict(list)
    for name in [each for each in CASES if "".join(sys.argv[1:]) in each]:
        done = subprocess.run(
            [sys.executable, "-m", __package__, "--one", name], capture_output=True, text=True
        )
        words = done.stdout.splitlines()[-1].split() if done.returncode == 0 else ["failed"]
        print(name, words[0], file=sys.stderr)
        outcomes[DISTRIBUTIONS.get(package := name.partition("_")[0], package)].append((name, *words))
    print("| Package | Version | Right | Others | Adoption's greatest share |\n|---|---|--:|---|--:|")
    for package, rows in sorted(outcomes.items()):
        others = [f"`{name}`: {outcome}" for name, outcome, *_ in rows if outcome != "right"]
        shares = [float(row[3]) / float(row[2]) for row in rows if row[1] == "right" and float(row[2]) > 1e-3]
        cells = (
            importlib.metadata.version(package),
            f"{len(rows) - len(others)} of {len(rows)}",
            "; ".join(others),
        )
        print(f"| {package} | {' | '.join(cells)} | {f'{max(shares):.0%}' if shares else ''} |")
    sys.exit(any(row[1] == "wrong" for rows in outcomes.values() for row in rows))


if __name__ == "__main__":
    main()
