"""The jitted gradient of each unmodified script against one NumPy call of it: ``python -m benchmarks.scripts``."""

import contextlib
import io
import runpy
import statistics
import time

import dualarray as xp
from benchmarks.measure import median_seconds
from benchmarks.run import ROOT
from benchmarks.tables import machine, number, table
from dualarray.transforms import trees


def figures(script):
    """Whether it replays at a point nearby, and the seconds of the first call, a replay and NumPy's call."""
    gradient, runs = xp.grad(script["f"]), io.StringIO()
    jitted = xp.jit(lambda *args: print("ran") or gradient(*args))  # a replay skips nothing but printing
    first, *others = script["args"]()
    leaves, structure = trees.flatten(first)
    nearby = trees.unflatten(structure, [leaf * (1 + 1e-6) for leaf in leaves])
    with contextlib.redirect_stdout(runs):
        start = time.perf_counter()
        jitted(first, *others)
        recording = time.perf_counter() - start
        replay, plain = (median_seconds(lambda f=f: f(nearby, *others), 0.1) for f in (jitted, script["f"]))
    return runs.getvalue().split().count("ran") == 1, recording, replay, plain


if __name__ == "__main__":
    rows, ratios, firsts = {}, [], []
    for source in sorted((ROOT / "tests" / "scripts" / "sources").glob("*.py")):
        with contextlib.redirect_stdout(io.StringIO()):
            replays, first, replay, plain = figures(runpy.run_path(str(source)))
        rows[source.stem] = [
            "yes" if replays else "no",
            *map(number, (first, 1e3 * replay, 1e3 * plain, replay / plain)),
        ]
        ratios += [replay / plain] * replays
        firsts.append(first)
    print(machine())
    table("Scripts", ["replays", "first call, s", "gradient, ms", "NumPy's value, ms", "ratio"], rows)
    print(
        f"\n{len(ratios)} of {len(rows)} replay. The median ratio of those is {statistics.median(ratios):.2f}."
    )
    print(f"The median first call takes {statistics.median(firsts):.2f} s.")
