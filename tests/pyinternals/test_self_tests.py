"""Each trick has a self-test, which passes on the interpreters and libraries that we support."""

import importlib
import pkgutil
import sys

import pytest

from dualarray import pyinternals
from tests.processes import python

TRICKS = [each.name for each in pkgutil.iter_modules(pyinternals.__path__, "dualarray.pyinternals.")]
#: A trick on one of these libraries has a name that starts with the library's.
OPTIONAL = {"pandas", "scipy", "xarray", "torch", "jax"}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_is_proven_here(trick):
    if (library := trick.rpartition(".")[2].partition("_")[0]) in OPTIONAL:
        pytest.importorskip(library)
    importlib.import_module(trick)
    results = {
        name: passes() for name, passes in pyinternals.SELF_TESTS.items() if name.startswith(trick + ".")
    }
    assert results, "declare one with @self_test"
    assert all(results.values()), results


def test_a_self_test_that_raises_has_failed(monkeypatch):
    monkeypatch.setattr(pyinternals, "SELF_TESTS", {})
    assert pyinternals.self_test(lambda: 1 / 0)() is False


INHERITING = """
import threading, numpy as np, dualarray as xp
from dualarray.autodiff.levels import innermost

def f(x):
    thread = threading.Thread(target=lambda: print(type(np.zeros(2)).__name__, innermost()))
    thread.start(), thread.join()
    return np.sum(x)

xp.grad(f)(np.ones(2))
"""


def test_a_thread_that_a_transform_starts_is_outside_it():
    assert python(INHERITING, PYTHON_THREAD_INHERIT_CONTEXT="1") == "ndarray None"


LAZY = """
lazy import numpy as np
lazy from math import cos, sin
lazy import no_such_module
import dualarray as xp

def f(x):
    y = np.zeros(3)
    y[0] = no_such_module.f(x) if x > 9 else sin(x)
    return np.sum(y)

print(xp.grad(f)(0.0), xp.grad(xp.elementwise(lambda x: x * cos(x)))(0.0))
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in Python 3.15")
def test_lazy_imports_are_adopted_on_the_first_call():
    assert python(LAZY) == "1.0 1.0"
