"""Value and gradient through SciPy's solvers, beside one plain SciPy call and, for ODEs, beside diffrax.

python -m benchmarks.solvers [NAME...]

Every call is at a new point. The error is that of the gradient, relative to its largest element, against a run of
diffrax at a tolerance of 1e-11. diffrax is timed at the loosest tolerance, in steps of a factor of about 3, at which
it is as accurate as dualarray; and with the fastest of the solvers and modes that suit the problem.
"""

import argparse
import importlib.util
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import dualarray as xp
from benchmarks import solver_problems
from benchmarks.measure import median_seconds

_TOLERANCES = 10 ** -np.arange(4, 11.1, 0.5)


def _seconds(function: Callable[..., Any], points: Sequence[np.ndarray], data: Sequence[Any]) -> float:
    upcoming = itertools.cycle(points)
    return median_seconds(lambda: function(next(upcoming), *data), 0.5)


def _beside_diffrax(
    name: str, gradient: np.ndarray, points: Sequence[np.ndarray], data: Sequence[Any]
) -> str:
    from benchmarks import diffrax_problems

    variants = diffrax_problems.variants(name, data)
    exact = next(iter(variants.values()))(points[0], _TOLERANCES[-1])[1]
    error = lambda found: np.abs(found - exact).max() / np.abs(exact).max()
    timings = []
    for label, step in variants.items():
        accurate = (each for each in _TOLERANCES if error(step(points[0], each)[1]) <= error(gradient))
        tolerance = next(accurate, _TOLERANCES[-1])
        timings.append((_seconds(step, points, [tolerance]), label, tolerance))
    seconds, label, tolerance = min(timings)
    return f"{error(gradient):.0e} | {1e3 * seconds:.3g} ({label}, rtol {tolerance:.0e})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(solver_problems.PROBLEMS))
    print("| Problem | SciPy's value, ms | Value and gradient, ms | First call, s | Error | diffrax, ms |")
    print("|---|--:|--:|--:|--:|---|")
    ratios = []
    for name in parser.parse_args().names:
        loss, (start, *data) = getattr(solver_problems, name), solver_problems.PROBLEMS[name](1)
        points = start * np.random.default_rng(0).uniform(0.98, 1.02, (32, start.size))
        step, began = xp.jit(xp.value_and_grad(loss)), time.perf_counter()
        gradient = step(points[0], *data)[1]
        first = time.perf_counter() - began
        plain, ours = _seconds(loss, points, data), _seconds(step, points, data)
        ratios.append(ours / plain)
        has_peer = name in solver_problems.ODES and importlib.util.find_spec("diffrax")
        peer = _beside_diffrax(name, gradient, points, data) if has_peer else " | "
        print(f"| `{name}` | {1e3 * plain:.3g} | {1e3 * ours:.3g} | {first:.1f} | {peer} |", flush=True)
    print(
        f"\nOver SciPy's value alone: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
