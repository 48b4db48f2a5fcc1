"""A reverse pass that recurs is planned once, and gives what the interpreted one does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.autodiff import planned_sweeps

RNG = np.random.default_rng(0)
CALLS = 6


@pytest.fixture(autouse=True)
def sweeps(monkeypatch):
    """The sweeps that Python has run, of tapes that are planned at their third."""
    monkeypatch.setattr(planned_sweeps, "MIN_REPEATS", 2)
    monkeypatch.setattr(planned_sweeps, "MIN_SWEPT_NODES", 0)
    monkeypatch.setattr(planned_sweeps, "_histories", {})
    runs, sweep = [], planned_sweeps.sweep
    monkeypatch.setattr(planned_sweeps, "sweep", lambda *a, **k: runs.append(None) or sweep(*a, **k))
    return runs


def interpreted(f, *args):
    with xp.config(fusion="off"):
        return xp.grad(f)(*args)


def recurrent(w):
    h = np.ones((2, 4))
    for _ in range(3):
        h = np.tanh(h @ w + w[0])
    return np.sum(h * h)


def written(w):
    table = np.zeros_like(w)
    for row in range(1, 4):
        table[row] = np.sin(table[row - 1] + w[:, row]) * w[row, row]
    return table.max()


PROGRAMS = {
    "recurrent": recurrent,
    "written": written,
    "gathered": lambda w: np.sum(np.sort(w[0]) * w.ravel()[np.argsort(w[1])] ** 3),
    "solved": lambda w: np.sum(np.linalg.solve(w + 4 * np.eye(4), w[0])),
    "complex": lambda w: abs(np.sum(np.exp(1j * w) * w)),
    "zero beside infinity": lambda w: np.sum(np.where(w > 0.5, np.sqrt(np.maximum(w - 0.5, 0)), 0)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_recurring_sweep_runs_without_python(name, sweeps):
    f = PROGRAMS[name]
    for _ in range(CALLS):
        w = RNG.random((4, 4))
        expected = interpreted(f, w)
        sweeps.clear()
        assert_allclose(xp.grad(f)(w), expected, atol=1e-13)
    assert not sweeps


def test_tapes_of_one_length_are_told_apart():
    def f(x, function=np.sin, factor=2.0, start=0, swap=False):
        a, b = x[start : start + 3], x[2:5]
        return np.sum(function(a * factor) * (a if swap else b) * b)

    x = RNG.random(5)
    for options in ({"function": np.cos}, {"factor": 1.0}, {"start": 1}, {"swap": True}):
        for _ in range(CALLS):
            xp.grad(f)(x)
        other = lambda x, options=options: f(x, **options)
        assert_allclose(xp.grad(other)(x), interpreted(other, x))
    for y in (x.astype(np.float32), RNG.random(6), RNG.random((5, 2))):
        assert_allclose(xp.grad(f)(y), interpreted(f, y), strict=True)


def test_captured_values_are_never_stale(sweeps):
    weights = RNG.random(4)
    f = lambda x: np.sum(np.exp(x * weights))
    for _ in range(CALLS):
        sweeps.clear()
        weights += 1
        assert_allclose(xp.grad(f)(np.ones(4)), weights * np.exp(weights))
    assert not sweeps


def test_pullbacks_and_outer_transforms():
    x = RNG.random(3)
    pullback = xp.vjp(lambda x, unused: np.sin(x) * x, x, x)[1]
    for _ in range(CALLS):
        seed = RNG.random(3)
        assert_allclose(pullback(seed), [seed * (np.cos(x) * x + np.sin(x)), 0 * x])
    f = lambda x: np.sum(np.sin(x))
    for _ in range(CALLS):
        xp.grad(f)(x)
    assert_allclose(xp.hvp(f, (x,), (x,)), -np.sin(x) * x)
    assert_allclose(xp.vmap(xp.grad(f))(x[None]), [np.cos(x)])
    assert_allclose(xp.jit(xp.grad(f))(2 * x), np.cos(2 * x))


def test_a_tape_that_keeps_changing_is_compared_ever_more_rarely(monkeypatch):
    looks, take_apart = [], planned_sweeps._taken_apart
    monkeypatch.setattr(planned_sweeps, "_taken_apart", lambda *a: looks.append(None) or take_apart(*a))
    monkeypatch.setattr(planned_sweeps, "_planned", None)
    for step in range(200):
        assert_allclose(xp.grad(lambda x, c: np.sum(x * c))(np.ones(2), step + 2.0), step + 2)
    assert len(looks) < 20


def test_a_custom_rule_runs_in_every_call():
    calls, f = [], xp.custom_vjp(lambda x: 2 * x)
    f.defvjp(lambda x: (2 * x, None), lambda _, g: (calls.append(None) or 2 * g,))
    for _ in range(CALLS):
        assert xp.grad(lambda x: f(x * x))(3.0) == 12
    assert len(calls) == CALLS
