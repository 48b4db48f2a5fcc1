"""How time and memory grow with ten times the work: ``python -m benchmarks.growth [WORKLOAD ...]``."""

import sys

from benchmarks.run import measure
from benchmarks.tables import machine, number, table
from benchmarks.workloads import WORKLOADS

if __name__ == "__main__":
    rows = {}
    for workload in sys.argv[1:] or WORKLOADS:
        small, large = (measure("dualarray.jit", workload, 300, False, scale) for scale in (1, 10))
        if isinstance(small, str) or isinstance(large, str):
            sys.exit(f"{workload} did not finish")
        figures = (1e3 * large.median, large.median / small.median, large.peak / 1e6, large.peak / small.peak)
        rows[workload] = list(map(number, figures))
    print(machine())
    table("Ten times the work, with jit", ["ms", "times as long", "MB", "times the memory"], rows)
