"""Each function of linalg and fft against NumPy and finite differences. Their primitives' cases take every path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import Batched, BatchLevel
from tests.checks import check_first_derivatives, check_second_derivatives
from tests.extensions import assert_close
from tests.fft import cases as fft_cases
from tests.linalg import cases as linalg_cases
from tests.ops.cases import case_id, on_device

each_case = pytest.mark.parametrize("case", linalg_cases.CASES + fft_cases.CASES, ids=case_id)


@pytest.mark.parametrize(("module", "cases"), [(xp.linalg, linalg_cases), (xp.fft, fft_cases)])
def test_every_function_has_a_case(module, cases):
    assert {case.primitive for case in cases.CASES} | cases.NO_DERIVATIVE == set(module.__all__) - {
        "LinAlgError"
    }


@each_case
def test_value(case):
    assert_close(case.function(*on_device(case.args)), case.reference(*case.args))


@each_case
def test_single_precision(case):
    """The result and both kinds of derivative stay in single precision, and agree with double."""

    def computed(args):
        out, pullback = xp.vjp(case.function, *args)
        return [out, xp.jvp(case.function, args, args)[1], *pullback(out)]

    singles = [x.astype(np.complex64 if x.dtype.kind == "c" else np.float32) for x in case.args]
    for got, expected in zip(computed(singles), computed(list(case.args))):
        assert_allclose(got, expected, atol=1e-4 * max(np.abs(expected).max(), 1))
    # The result of lstsq is joined with its integer rank, and the dtype of frequencies is an argument.
    if case.primitive not in ("lstsq", "fftfreq", "rfftfreq"):
        assert computed(singles)[0].dtype in (np.float32, np.complex64)


@each_case
def test_derivatives(case):
    check_first_derivatives(case.function, case.args, case.reference)
    check_second_derivatives(case.function, case.args)


@each_case
def test_batched_derivatives(case):
    """Both modes inside a batch give what they give for each member alone."""

    def derivatives(x):
        args = [x, *on_device(case.args[1:])]
        out, tangent = xp.jvp(case.function, args, [xp.cos(each) for each in args])
        return xp.concat([out, tangent, *xp.vjp(case.function, *args)[1](out)], axis=None)

    members = np.stack([case.args[0], case.args[0] * 0.9 + 0.01])
    with BatchLevel(2) as level:
        got = wrap(level.stack(derivatives(wrap(Batched(level, xp.asarray(members)._read())))._read()))
    assert_close(got, np.stack([np.asarray(derivatives(xp.asarray(x))) for x in members]))
