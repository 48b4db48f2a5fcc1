"""Compares a function that calls a solver with its closed form, under each transform."""

from contextlib import nullcontext
from unittest import mock

import numpy as np

import dualarray as xp
from dualarray.compiler.replay.trace import Trace


def _close(got, want, rtol):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * max(np.abs(want).max(), 1e-3))


def first_order(f, exact, point, rtol=1e-6):
    for got, want in zip(xp.value_and_grad(f)(point), xp.value_and_grad(exact)(point)):
        _close(got, want, rtol)


def second_order(f, exact, point, rtol=1e-6):
    """Forward mode over reverse mode, which gives the gradient too."""
    way = np.cos(np.arange(np.size(point))).reshape(np.shape(point))
    results = [xp.jvp(xp.grad(each), (point,), (way,)) for each in (f, exact)]
    for got, want in zip(*results):
        _close(got, want, rtol)


def mapped(f, exact, points, rtol=1e-6):
    for got, want in zip(xp.vmap(xp.value_and_grad(f))(points), xp.vmap(xp.value_and_grad(exact))(points)):
        _close(got, want, rtol)


def replayed(f, exact, points, rtol=1e-6):
    """`jit` must give the results at the later points without recording again."""
    step = xp.jit(xp.value_and_grad(f))
    for number, point in enumerate(points):
        with mock.patch.object(Trace, "__init__", side_effect=AssertionError) if number else nullcontext():
            results = step(point)
        for got, want in zip(results, xp.value_and_grad(exact)(point)):
            _close(got, want, rtol)


def everywhere(f, exact, point, rtol=1e-6):
    point = np.asarray(point, float)
    points = np.stack([point, 1.05 * point])
    first_order(f, exact, point, rtol)
    second_order(f, exact, point, rtol)
    mapped(f, exact, points, rtol)
    replayed(f, exact, points, rtol)
