"""Recomputation must stay recomputation under jit, where it could be merged with the forward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.core.devices import CPU
from dualarray.ir.routine import lay_out

STEPS, SIDE = 64, 32
STATE_BYTES = SIDE * SIDE * 8


def step(c, w):
    return xp.tanh(c @ w)


def eight_steps(c, w):
    for _ in range(8):
        c = step(c, w)
    return c


def repeated(block):
    def loss(w, c):
        for _ in range(STEPS // 8):
            c = block(c, w)
        return xp.sum(c)

    return loss


def scanned(w, c):
    return xp.sum(xp.scan(lambda c, _: (step(c, w), None), c, length=STEPS, levels=2)[0])


@pytest.fixture
def planned_states(monkeypatch, rng):
    """Gives the planned memory of ``jit(grad(loss))``, in states, and checks its result."""
    routines, load = [], type(CPU.backend).load
    monkeypatch.setattr(type(CPU.backend), "load", lambda *args: routines.append(args[1]) or load(*args))
    w, c = rng.standard_normal((2, SIDE, SIDE)) / np.sqrt(SIDE)

    def measure(loss):
        assert_allclose(xp.jit(xp.grad(loss))(w, c), xp.grad(repeated(eight_steps))(w, c), rtol=1e-9)
        blocks = {place.block for action in routines[-1].actions for place in action.places}
        return lay_out(block for block in blocks if block.buffer is None)[1] / STATE_BYTES

    return measure


def test_without_recomputation_every_state_is_kept(planned_states):
    assert planned_states(repeated(eight_steps)) >= 2 * STEPS


@pytest.mark.parametrize("loss", [repeated(xp.checkpoint(eight_steps)), scanned], ids=["checkpoint", "scan"])
def test_recomputation_keeps_the_checkpoints_and_one_block(loss, planned_states):
    # Eight checkpoints, two arrays for each of the eight steps of a block, and the arguments and cotangents.
    assert planned_states(loss) <= 8 + 2 * 8 + 6
