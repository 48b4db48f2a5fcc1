"""Each primitive against NumPy and finite differences, in both modes, fused and not."""

import numpy as np
import pytest

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.ops.primitive import TABLE, Primitive
from tests.checks import assert_same, check_first_derivatives, check_hessian_product, check_second_derivatives
from tests.fft.cases import PRIMITIVE_CASES as FFT_CASES
from tests.linalg.cases import PRIMITIVE_CASES as LINALG_CASES
from tests.numpy.scipy.cases import PRIMITIVE_CASES as SCIPY_CASES
from tests.ops import cases
from tests.ops.cases import ELSEWHERE, case_id, on_device

CASES = [*cases.CASES, *LINALG_CASES, *FFT_CASES, *SCIPY_CASES]
#: They are defined when a solver is first used, and are tested with the solvers.
OF_SOLVERS = {"constant_solve", "refuse_derivative"}


def expected_of(case, args):
    return np.asarray((case.reference or case.function)(*args))


def differentiable(case):
    return all(x.dtype.kind in "fc" for x in (*case.args, expected_of(case, case.args)))


each_case = pytest.mark.parametrize("case", CASES, ids=case_id)
each_differentiable_case = pytest.mark.parametrize("case", list(filter(differentiable, CASES)), ids=case_id)


def test_every_primitive_has_a_case():
    assert {case.primitive for case in CASES} | ELSEWHERE == TABLE.keys() - OF_SOLVERS


@each_case
def test_the_case_reaches_its_primitive(case, monkeypatch):
    primitive: Primitive = TABLE[case.primitive]
    calls, bind = [], primitive.bind
    monkeypatch.setattr(primitive, "bind", lambda *args: calls.append(1) or bind(*args))
    xp.asarray(case.function(*on_device(case.args)), copy=True)
    assert calls


@each_case
def test_value(case, path):
    assert_same(case.function(*on_device(case.args)), expected_of(case, case.args), ulps=64)


@each_differentiable_case
def test_first_derivatives(case, path):
    check_first_derivatives(case.function, case.args, case.reference or case.function)


@each_differentiable_case
def test_second_derivatives(case, path):
    (check_second_derivatives if path == "eager" else check_hessian_product)(case.function, case.args)


@each_case
def test_batching(case):
    for batched in {(0,), (len(case.args) - 1,), tuple(range(len(case.args)))}:
        second = [x * 0.99 if i in batched and x.dtype.kind in "fc" else x for i, x in enumerate(case.args)]
        with BatchLevel(2) as level:
            args = [
                wrap(Batched(level, xp.asarray(np.stack([x, y]))._read())) if i in batched else xp.asarray(x)
                for i, (x, y) in enumerate(zip(case.args, second))
            ]
            got = wrap(level.stack(case.function(*args)._read()))
        assert_same(got, np.stack([expected_of(case, case.args), expected_of(case, second)]), ulps=64)
