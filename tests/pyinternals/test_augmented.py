"""``y += x`` on a plain ndarray is right, or is refused: whoever else holds `y` must see the sum."""

import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp

SAVED = pickle.dumps(np.ones(3), 4)  # an array from a later protocol does not own its memory
total = None


def plain():
    return pickle.loads(SAVED)


def add_to(total, x):
    total += x
    return total


def local(x):
    y = plain()
    y += x
    return y


def attribute(x):
    s = types.SimpleNamespace(y=plain())
    s.y += x
    return s.y


def item(x):
    d = {"y": plain()}
    d["y"] += x
    return d["y"]


def in_globals(x):
    global total
    total = plain()
    total += x
    return total


def closure(x):
    def add():
        nonlocal y
        y += x

    y = plain()
    add()
    return y


def temporary(x):
    return add_to(plain(), x)


def helper(x):
    y = plain()
    add_to(y, x)
    return y


def second_name(x):
    y = plain()
    z = y
    z += x
    return y


def renamed_parameter(x):
    def add(first):
        second = first
        second += x

    y = plain()
    add(y)
    return y


def attribute_and_local(x):
    y = plain()
    s = types.SimpleNamespace(y=y)
    s.y += x
    return y


def item_given_to_helper(x):
    d = {"y": plain()}
    add_to(d["y"], x)
    return d["y"]


def view(x):
    y = plain()
    z = y[:]
    z += x
    return y


def gradient(build):
    with xp.config(adopt=False):
        return xp.grad(lambda x: np.sum(build(x) * x))(np.array([1.0, 2, 3]))


@pytest.mark.parametrize("build", [local, attribute, item, in_globals, closure, temporary])
def test_the_only_name_is_rebound(build):
    assert_array_equal(gradient(build), [3, 5, 7])


@pytest.mark.parametrize(
    "build", [helper, second_name, renamed_parameter, attribute_and_local, item_given_to_helper, view]
)
def test_an_array_with_another_name_is_refused(build):
    with pytest.raises(xp.DerivativeError):
        gradient(build)
