"""Each trick has a self-test, which passes on the interpreters and libraries that we support."""

import importlib
import pkgutil

import pytest

from dualarray import pyinternals

TRICKS = [each.name for each in pkgutil.iter_modules(pyinternals.__path__, "dualarray.pyinternals.")]


@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_is_proven_here(trick):
    importlib.import_module(trick)
    results = {
        name: passes() for name, passes in pyinternals.SELF_TESTS.items() if name.startswith(trick + ".")
    }
    assert results, "declare one with @self_test"
    assert all(results.values()), results


def test_a_self_test_that_raises_has_failed(monkeypatch):
    monkeypatch.setattr(pyinternals, "SELF_TESTS", {})
    assert pyinternals.self_test(lambda: 1 / 0)() is False
