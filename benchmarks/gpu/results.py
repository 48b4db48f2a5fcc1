"""Turns the files that `measure` leaves into the tables of the results file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.gpu.engines import OURS, OURS_JIT
from benchmarks.run import Measurement, difference


class Result(NamedTuple):
    measurement: Measurement
    figures: dict[str, float]


#: By workload and then by engine: the result, or a traceback, or None if there is neither.
Results = dict[str, dict[str, Result | str | None]]


def _read(folder: Path, workload: str) -> Result | str | None:
    if (error := folder / f"{workload}.error").exists():
        return error.read_text()
    if not (path := folder / f"{workload}.npz").exists():
        return None
    with np.load(path) as saved:
        figures = {name: float(saved[name]) for name in saved.files if not name.startswith("arr_")}
        arrays = [saved[f"arr_{n}"] for n in range(len(saved.files) - len(figures))]
    return Result(Measurement(figures["median"], figures["first"], np.nan, arrays), figures)


def collect(folder: Path, engines: Sequence[str], workloads: Sequence[str]) -> Results:
    """Each engine has left its files in the subfolder of its name."""
    return {name: {engine: _read(folder / engine, name) for engine in engines} for name in workloads}


def _disagreeing(row: dict[str, Result | str | None]) -> list[str]:
    done = {engine: each.measurement for engine, each in row.items() if isinstance(each, Result)}
    return [engine for engine, each in done.items() if OURS in done and not difference(done[OURS], each) <= 1]


def is_sound(results: Results) -> bool:
    """Whether dualarray ran every workload, with and without `jit`, and agreed with each engine that ran it too."""
    ran = all(isinstance(row.get(engine), Result) for row in results.values() for engine in (OURS, OURS_JIT))
    return ran and not any(map(_disagreeing, results.values()))


def _cell(each: Result | str | None, figure: str, scale: float) -> str:
    return f"{scale * each.figures[figure]:.4g}" if isinstance(each, Result) else "failed" if each else "-"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _heading(title: str, *columns: str) -> str:
    return f"\n### {title}\n\n{_row('workload', *columns)}\n|---|{'--:|' * len(columns)}"


def tables(results: Results) -> Iterator[str]:
    engines = list(next(iter(results.values())))
    yield "A dash marks an engine that lacks the workload, is not installed, or ran out of time."
    yield _heading(
        "Value and gradient, median of one call in µs", *engines, "speed-up", "with jit", "disagree"
    )
    for name, row in results.items():
        times = {engine: each.figures["median"] for engine, each in row.items() if isinstance(each, Result)}
        peers = [seconds for engine, seconds in times.items() if not engine.startswith(OURS)]
        comparable = times if peers and not _disagreeing(row) else {}
        ratios = [
            f"{min(peers) / times[ours]:.2f}x" if ours in comparable else "-" for ours in (OURS, OURS_JIT)
        ]
        cells = [_cell(each, "median", 1e6) for each in row.values()]
        yield _row(name, *cells, *ratios, ", ".join(_disagreeing(row)) or "none")

    columns = ("MB", "copy, µs", "copy, GB/s", "kernels, µs", "kernels reach", "the call reaches")
    yield _heading("dualarray beside a copy of as many bytes as the inputs and gradients have", *columns)
    for name, row in results.items():
        if isinstance(ours := row[OURS], Result):
            moved, copy, kernels, call = (ours.figures[key] for key in ("bytes", "copy", "kernels", "median"))
            numbers = (moved / 1e6, copy * 1e6, moved / copy / 1e9, kernels * 1e6)
            yield _row(name, *(f"{x:.4g}" for x in numbers), f"{copy / kernels:.0%}", f"{copy / call:.0%}")

    yield _heading("First call, in s", *engines)
    for name, row in results.items():
        yield _row(name, *(_cell(each, "first", 1) for each in row.values()))
    for name, row in results.items():
        for engine, each in row.items():
            if isinstance(each, str):
                yield f"\n{engine} failed on {name}:\n\n```\n{each[-1500:]}```"
