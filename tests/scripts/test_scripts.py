"""Scripts that were written for NumPy alone. Each has a function `f`, and `args` to call it with."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import dualarray as xp
from dualarray.transforms import trees

SOURCES = sorted((Path(__file__).parent / "sources").glob("*.py"))
#: From other fields, and written with no knowledge of the library.
FURTHER = sorted((Path(__file__).parent / "further").glob("*.py"))


@pytest.fixture(params=SOURCES, ids=lambda source: source.stem)
def script(request, monkeypatch):
    spec = importlib.util.spec_from_file_location(request.param.stem, request.param)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    return module


def slope(f, first, others, directions):
    """Of plain NumPy's function, by central differences."""
    leaves, structure = trees.flatten(first)

    def at(step):
        moved = [leaf + step * direction for leaf, direction in zip(leaves, directions)]
        return f(trees.unflatten(structure, moved), *others)

    return (at(1e-6) - at(-1e-6)) / 2e-6


@pytest.mark.parametrize("fusion", ["auto", "always"])
def test_gradient(script, fusion, rng):
    first, *others = script.args()
    before = dict(vars(script))
    with xp.config(fusion=fusion):
        value, gradient = xp.value_and_grad(script.f)(first, *others)
    assert vars(script).keys() == before.keys()
    assert all(vars(script)[name] is each for name, each in before.items())

    np.testing.assert_allclose(value, script.f(*script.args()), rtol=1e-10)
    leaves, structure = trees.flatten(first)
    parts = trees.flatten_like("test", "gradient", gradient, "argument", structure)
    for _ in range(3):
        directions = [rng.normal(size=np.shape(leaf)) * (np.abs(leaf) + 0.1) for leaf in leaves]
        terms = np.concatenate([np.ravel(part * each) for part, each in zip(parts, directions)])
        assert abs(terms.sum() - slope(script.f, first, others, directions)) < 1e-6 * np.abs(terms).sum()


@pytest.mark.parametrize("script", FURTHER, ids=lambda source: source.stem, indirect=True)
def test_further_scripts(script):
    xp.check_grads(lambda first: script.f(first, *script.args()[1:]), script.args()[:1])
