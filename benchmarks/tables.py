"""How the benchmarks print their figures."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Sequence
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def number(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.3g}"


def table(title: str, heads: Sequence[str], rows: dict[str, list[str]]) -> None:
    print(f"\n{title}\n\n| workload | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for workload, cells in rows.items():
        print(f"| {workload} | {' | '.join(cells)} |")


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
    return f"{name.strip()}, {CORES} cores; Python {platform.python_version()}, {', '.join(versions)}"
