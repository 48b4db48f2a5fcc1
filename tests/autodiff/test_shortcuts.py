"""A slope that is written out as NumPy calls gives what the slope itself does."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.autodiff.shortcuts import SHORTCUTS
from dualarray.core.devices import CPU
from dualarray.core.values import Data
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise

SLOPED = [
    op for op in dict.fromkeys(v for v in vars(ew).values() if isinstance(v, Elementwise)) if any(op.rules)
]
NUMBERS = [0.0, 0.3, -1.0, 2.5, np.inf]


@pytest.mark.parametrize("dtype", SHORTCUTS)
@pytest.mark.parametrize("op", SLOPED, ids=repr)
def test_every_slope(op, dtype):
    shortcuts = SHORTCUTS[dtype]
    for rule, pick in filter(None, op.rules) if shortcuts[op] else ():
        written = shortcuts.rules[rule]
        for numbers in itertools.product(NUMBERS, repeat=1 + len(pick(range(4)))) if written else ():
            t, *saved = (Data(np.full(2, number, dtype), CPU) for number in numbers)
            with np.errstate(all="ignore"):
                share, expected = written(t.buffer, *saved), rule(t, *saved).buffer
            if share is not None:  # or else the sweep turns to the slope itself
                assert share.dtype == dtype
                assert_allclose(share, expected, rtol=0)


def test_the_common_operations_have_shortcuts():
    for op in (ew.add, ew.multiply, ew.divide, ew.power, ew.exp, ew.log, ew.tanh, ew.sqrt, ew.maximum):
        shortcuts = SHORTCUTS[np.dtype(float)]
        assert shortcuts[op] and all(shortcuts.rules[rule] for rule, _ in op.rules)


@pytest.mark.parametrize("x", [0.0, np.zeros(2)])
def test_zero_still_wins_over_infinity(x):
    assert not np.any(xp.grad(lambda x: np.sum(0 * np.sqrt(x) + np.sqrt(x) ** 4))(x))
