"""Measures long loops, sparse Jacobians, Hessian products, and the problems of ADBench and GradBench.

python -m benchmarks.transforms [PART ...]

It fails if a result is wrong, but only reports a target that is missed.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.run import ALLOCATOR, ROOT
from benchmarks.tables import machine, number, table

_TOLERANCE = 1e-8
_PEERS = ("jax", "torch")


def _measured(job: str, argument: str = "", tuned: bool = True) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "result.pickle"
        subprocess.run(
            [sys.executable, "-m", "benchmarks.transforms.measure", job, argument, str(path)],
            cwd=ROOT,
            env=os.environ | (ALLOCATOR if tuned else {}) | {"DUALARRAY_DEVICE": "cpu"},
            check=True,
        )
        return pickle.loads(path.read_bytes())


def _difference(ours: Sequence[Any], theirs: Sequence[Any]) -> float:
    """The worst, relative to the largest entry of each array. Arrays may be sparse."""
    pairs = zip(ours, theirs, strict=True)
    return float(
        np.max([abs(a - b).max() / abs(b).max() if a.shape == b.shape else np.inf for a, b in pairs])
    )


def _against(figure: float, target: float, unit: str = "x") -> str:
    return f"{number(figure)}{unit} ({'within' if figure <= target else 'OVER'} {target}{unit})"


def scan() -> list[float]:
    one, two = (_measured("scan", levels, tuned=False) for levels in "12")
    rows = {
        f"levels={levels}": [str(each["steps"]), number(1e3 * each["seconds"]), number(each["before"] / 1e6)]
        for levels, each in ((1, one), (2, two))
    }
    rows["levels=1"] += [f"{number(one['peak'] / 1e6)} MB", "1x"]
    rows["levels=2"] += [
        _against(two["peak"] / 1e6, 300, " MB"),
        _against(two["seconds"] / one["seconds"], 2),
    ]
    heads = ["steps", "ms per step", "MB before", "peak of the process", "time per step"]
    table("The gradient of a simulation of a 256 by 256 field", heads, rows)
    return [_difference(two["check"], one["check"])]


def stencils() -> list[float]:
    found = _measured("stencils")
    rows = {
        name: [number(1e3 * plain), number(1e3 * ours), _against(ours / plain, 20)]
        for name, (plain, ours, _) in found.items()
    }
    table("A three-point stencil on a million unknowns, in ms", ["NumPy", "sparse_jacobian", "ratio"], rows)
    return [_difference(products[:1], products[1:]) for *_, products in found.values()]


def hvp() -> list[float]:
    rows = {
        name: [number(1e3 * gradient), number(1e3 * product), _against(product / gradient, 3)]
        for name, (gradient, product) in _measured("hvp").items()
    }
    table("A Hessian-vector product, in ms", ["grad", "hvp", "ratio"], rows)
    return []


def examples() -> list[float]:
    found = {engine: _measured("examples", engine) for engine in ("dualarray", "dualarray.jit", *_PEERS)}
    rows, differences = {}, []
    for name, (*_, ours) in found["dualarray.jit"].items():
        times = [each[name][:2] for each in found.values()]
        gaps = [_difference(ours, found[peer][name][2]) for peer in _PEERS]
        rows[name] = [f"{number(1e3 * f)} / {number(1e3 * d)} ({number(d / f)}x)" for f, d in times]
        rows[name] += [f"{gap:.0e}" for gap in gaps]
        differences += gaps
    heads = [*found, *(f"differs from {peer}" for peer in _PEERS)]
    table("Function / derivative in ms, and their ratio. JAX is compiled, and PyTorch is eager", heads, rows)
    print(
        "\nOn ba the peers are given the pattern and compute only the entries; dualarray builds the matrix."
    )
    return differences


def main() -> int:
    parts = {part.__name__: part for part in (scan, stencils, hvp, examples)}
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := [name for name in chosen if name not in parts]:
        parser.error(f"unknown parts {unknown}; choose from {', '.join(parts)}")
    print(machine())
    differences = [difference for name in chosen for difference in parts[name]()]
    agree = all(difference <= _TOLERANCE for difference in differences)
    print(f"\nThe results that were compared {'agree' if agree else 'DO NOT agree'} to {_TOLERANCE}.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
