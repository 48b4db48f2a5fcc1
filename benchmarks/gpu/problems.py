"""The problems that are measured on a GPU: the workloads, and long loops in their form."""

from benchmarks.other_workloads import pendulums
from benchmarks.workloads import WORKLOADS, normal, uniform


def wave(xp, n=512, steps=400):
    """A stencil that is written in place, as a script would write it."""

    def loss(params, target):
        start, speed = params
        before, now = start.copy(), start.copy()
        for _ in range(steps):
            around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
            before[1:-1, 1:-1] = (
                2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + speed * (around - 4 * now[1:-1, 1:-1])
            )
            before, now = now, before
        return xp.sum((now - target) ** 2)

    return loss, (normal(0, n, n), uniform(1, 0.1, 0.2, n - 2, n - 2)), (normal(2, n, n),)


def ensemble(xp, n=100_000, steps=400):
    """Many small differential equations, stepped together."""
    return pendulums(xp, n, steps)


#: Only dualarray runs these, and its engines must agree. The peers would unroll them, or cannot write in place.
LOOPS = {"wave": wave, "ensemble": ensemble}
PROBLEMS = WORKLOADS | LOOPS
