"""Long native runs return to Python now and then, which is when it handles Ctrl-C."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.backends.cpu import instructions, replay
from dualarray.backends.cpu.runtime import runtime


@pytest.fixture
def runs(monkeypatch):
    """The entries into native code, with pauses a thousand times as frequent."""
    for module in (instructions, replay):
        monkeypatch.setattr(module, "WORK_BETWEEN_PAUSES", 1 << 22)
    monkeypatch.setattr(instructions, "_MIN_ITEMS_BETWEEN_PAUSES", 2)
    entries, run = [], runtime().run
    monkeypatch.setattr(runtime(), "run", lambda *args: entries.append(args) or run(*args))
    return entries


def pairs(x):
    return np.sum(np.exp(-((x[:, None] - x) ** 2)))


def normalized_rows(x):
    weights = np.exp(-((x[:, None] - x) ** 2))
    return np.sum(weights / weights.sum(axis=1, keepdims=True) * x, axis=1)


def many_steps(x):
    for _ in range(40):
        x = np.cumsum(np.sin(x[:, None] * x[:9]).sum(axis=1)) / x.size
    return x


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("f", [pairs, normalized_rows])
def test_a_long_kernel_pauses(runs, f, jitted):
    x = np.linspace(0, 1, 1237)
    call = xp.jit(f) if jitted else lambda x: np.asarray(f(xp.asarray(x)))
    call(x)
    for point in (x, 2 * x):
        runs.clear()
        assert_allclose(call(point), f(point))
        assert len(runs) > 5


def test_a_long_replay_of_short_kernels_pauses(runs):
    x, jitted = np.linspace(0, 1, 1237), xp.jit(many_steps)
    jitted(x)
    runs.clear()
    assert_allclose(jitted(2 * x), many_steps(2 * x))
    assert len(runs) > 3
