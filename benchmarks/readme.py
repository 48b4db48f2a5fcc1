"""The script on the README's first screen, and its gradient, in one run: ``python -m benchmarks.readme``."""

import re
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dualarray as xp
from benchmarks.tables import machine, number, table

README = Path(__file__).resolve().parent.parent / "README.md"


def seconds(function: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(re.findall(r"(?ms)^```python\n(.*?)^```", README.read_text("utf-8"))[0], "utf-8")
        names = runpy.run_path(str(script))
        f, params = names["flood_risk"], names["params"]
        calls = {"plain call": f, "gradient": xp.grad(f), "gradient with jit": xp.jit(xp.grad(f))}
        times = {name: statistics.median(seconds(g, params) for _ in range(9)) for name, g in calls.items()}
    rows = {name: [number(1e3 * each), number(each / times["plain call"])] for name, each in times.items()}
    table(machine(), ["ms", "Beside the plain call"], rows)


if __name__ == "__main__":
    main()
