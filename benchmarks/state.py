"""What state costs under `jit`, as ratios in one run: ``python -m benchmarks.state``.

The first table has a training step with dropout, Adam and a history of losses, beside its pure form, whose caller
draws the masks and keeps the state. The second has functions that can never be replayed, over their first 50 calls.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import dualarray as xp
from benchmarks.tables import machine, number, table

CALLS = 50


def network(width: int, batch: int) -> tuple[list[Any], Any, Any]:
    rng = np.random.default_rng(0)
    shapes = [(width, width), (width,), (width, 1), (1,)]
    return (
        [0.1 * rng.normal(size=shape) for shape in shapes],
        rng.normal(size=(batch, width)),
        rng.normal(size=(batch, 1)),
    )


def loss(params: list[Any], x: Any, y: Any, mask: Any) -> Any:
    w1, b1, w2, b2 = params
    return np.mean((np.tanh(x @ w1 + b1) * mask / 0.8 @ w2 + b2 - y) ** 2)


def adam(params: list[Any], slopes: list[Any], m: list[Any], v: list[Any], t: Any) -> tuple[list[Any], ...]:
    m = [0.9 * a + 0.1 * g for a, g in zip(m, slopes)]
    v = [0.999 * a + 0.001 * g * g for a, g in zip(v, slopes)]
    steps = [a / (1 - 0.9**t) / (np.sqrt(b / (1 - 0.999**t)) + 1e-8) for a, b in zip(m, v)]
    return [p - 1e-3 * step for p, step in zip(params, steps)], m, v


class Trainer:
    def __init__(self, params: list[Any]) -> None:
        self.params, self.m, self.v = params, [0 * p for p in params], [0 * p for p in params]
        self.t, self.rng = 0, np.random.default_rng(1)
        self.history: list[float] = []

    def step(self, x: Any, y: Any) -> Any:
        value, slopes = xp.value_and_grad(loss)(self.params, x, y, self.rng.random(x.shape) < 0.8)
        self.t += 1
        self.params, self.m, self.v = adam(self.params, slopes, self.m, self.v, self.t)
        self.history.append(float(value))
        return value


def pure_step(params: list[Any], m: list[Any], v: list[Any], t: float, x: Any, y: Any, mask: Any) -> Any:
    value, slopes = xp.value_and_grad(loss)(params, x, y, mask)
    return value, *adam(params, slopes, m, v, t)


def training_steps(width: int, batch: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
    params, x, y = network(width, batch)
    stateful, pure, held = xp.jit(Trainer(params).step), xp.jit(pure_step), Trainer(params)

    def call_pure() -> None:
        held.t += 1
        mask = held.rng.random(x.shape) < 0.8
        value, held.params, held.m, held.v = pure(held.params, held.m, held.v, float(held.t), x, y, mask)
        held.history.append(float(value))

    return lambda: stateful(x, y), call_pure


def least_seconds(calls: list[Callable[[], Any]], count: int, rounds: int = 30) -> list[float]:
    """The CPU time of one call of each. They take turns, so that a busy machine slows them alike."""
    least = [np.inf] * len(calls)
    for _, (position, call) in itertools.product(range(rounds), enumerate(calls)):
        start = time.process_time()
        for _ in range(count):
            call()
        least[position] = min(least[position], (time.process_time() - start) / count)
    return least


def relaxed(x: Any, steps: int = 100) -> Any:
    for _ in range(steps):
        x = x + 0.01 * np.sin(x[::-1]) * x
    return x


def never_replayed() -> dict[str, Callable[[Any], Any]]:
    history: list[Any] = []

    def branching(x: Any) -> Any:
        return sum(each**2 if each > 0 else np.sin(each) for each in relaxed(x))

    return {
        "a branch on each element": branching,
        "a mask that changes": lambda x: np.sum(relaxed(x)[x > 0] ** 2),
        "exact floats": lambda x: np.sum(relaxed(x)) * len(str(x[0])),
        "a clock, at the end": lambda x: (
            np.sum(relaxed(x))  # on a line of its own
            + 0 * time.perf_counter()
        ),
        "the length of its history": lambda x: history.append(1) or np.sum(relaxed(x)) / len(history),
    }


def first_calls_ratio(make: Callable[[], Callable[[Any], Any]]) -> float:
    """The time of the first calls with `jit`, over that without. It is the least of three runs of each."""
    points = np.random.default_rng(0).normal(size=(CALLS, 30))

    def run(wrap: Callable[[Any], Any]) -> None:
        f = wrap(make())
        for x in points:
            f(x)

    jitted, plain = least_seconds([lambda: run(xp.jit), lambda: run(lambda f: f)], 1, 3)
    return jitted / plain


if __name__ == "__main__":
    print(machine())
    rows = {}
    for width, batch, count in ((8, 16, 200), (64, 64, 50), (256, 256, 5)):
        stateful, pure = least_seconds(list(training_steps(width, batch)), count)
        rows[f"{batch} x {width}"] = [number(1e6 * stateful), number(1e6 * pure), number(stateful / pure)]
    table("A training step", ["with state, µs", "pure, µs", "ratio"], rows)
    warnings.simplefilter("ignore", xp.ReplayWarning)
    rows = {
        name: [
            number(first_calls_ratio(lambda name=name, wrap=wrap: wrap(never_replayed()[name])))
            for wrap in (xp.value_and_grad, lambda f: f)
        ]
        for name in never_replayed()
    }
    table(f"{CALLS} calls with jit, over {CALLS} without", ["gradient", "plain NumPy"], rows)
