"""Every public function has a checked derivative, or is declared to have none."""

import inspect

import numpy as np
import pytest

import dualarray as xp
from tests.api import cases
from tests.checks import assert_same, check_first_derivatives, check_second_derivatives, random_like
from tests.fft import cases as fft_cases
from tests.linalg import cases as linalg_cases
from tests.ops.cases import case_id, on_device


def _one_each(extension):
    """The last case of each function. The extension's own tests run them all."""
    return list({case.primitive: case for case in extension.CASES}.values())


#: Each namespace, its cases with derivatives, and the names that have none.
NAMESPACES = {
    "xp": (xp, cases.CASES, {case.primitive for case in cases.CONSTANT} | cases.NO_OPERAND),
    "linalg": (xp.linalg, _one_each(linalg_cases), linalg_cases.NO_DERIVATIVE),
    "fft": (xp.fft, _one_each(fft_cases), fft_cases.NO_DERIVATIVE),
}


def array_functions(module):
    """The public functions, apart from transforms and settings, which do not compute arrays."""
    return {
        name
        for name in module.__all__
        if callable(function := getattr(module, name))
        and not inspect.isclass(function)
        and not function.__module__.startswith(
            ("dualarray.transforms.", "dualarray.interop.bridges", "dualarray.core.")
        )
    }


def partials_of(case):
    rng = np.random.default_rng(0)
    args = [xp.dual(x, random_like(rng, x, 2)) if x.dtype.kind in "fc" else xp.asarray(x) for x in case.args]
    return xp.asarray(case.function(*args)).partials


def test_each_public_submodule_is_walked():
    assert {name for name in xp.__all__ if inspect.ismodule(getattr(xp, name))} == NAMESPACES.keys() - {"xp"}


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_each_function_has_a_case_or_a_declaration(namespace):
    module, checked, declared = NAMESPACES[namespace]
    names = {case.primitive for case in checked}
    assert array_functions(module) == names | declared
    assert not names & declared


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=f"{namespace}.{case_id(case)}")
        for namespace, (_, checked, _) in NAMESPACES.items()
        for case in checked
    ],
)
def test_first_and_second_derivatives_in_both_modes(case):
    assert xp.any(partials_of(case))
    check_first_derivatives(case.function, case.args)
    check_second_derivatives(case.function, case.args)


@pytest.mark.parametrize("case", cases.CONSTANT, ids=case_id)
def test_a_function_declared_constant_is(case):
    partials = partials_of(case)
    assert partials is None or not xp.any(partials)
    for factor in (1 - 1e-6, 1 + 1e-6):
        moved = [x * factor if x.dtype.kind == "f" else x for x in case.args]
        assert_same(case.function(*on_device(moved)), case.reference(*case.args))


@pytest.mark.parametrize("case", cases.CASES + cases.CONSTANT, ids=case_id)
def test_value_is_numpys(case, path):
    assert_same(case.function(*on_device(case.args)), case.reference(*case.args), ulps=64)
