"""What CuPy computes on the device: linalg, FFT, and with fusion off every primitive."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.core.values import evaluate
from tests.checks import assert_same, check_first_derivatives
from tests.extensions import assert_close
from tests.fft.cases import CASES as FFT_CASES
from tests.linalg.cases import CASES as LINALG_CASES
from tests.ops.cases import CASES, case_id, on_device
from tests.ops.test_table import differentiable, expected_of


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_primitives_without_fusion(case, gpu):
    with xp.config(fusion="off"):
        assert_same(case.function(*on_device(case.args)), expected_of(case, case.args), ulps=64)
        if differentiable(case):
            check_first_derivatives(case.function, case.args, case.reference or case.function)


@pytest.mark.parametrize("case", [*LINALG_CASES, *FFT_CASES], ids=case_id)
def test_values_and_pullbacks_stay_on_the_device(case, gpu, request):
    def results():
        out, pullback = xp.vjp(case.function, *on_device(case.args))
        arrays = [out, *pullback(out)]
        evaluate([array._read() for array in arrays], "a test")
        return arrays

    got = results()
    if "emulator" in request.fixturenames:  # single numbers are the outcomes of checks
        assert max(request.getfixturevalue("emulator").downloads, default=0) <= 16
    with xp.config(device="cpu"):
        for ours, expected in zip(got, results(), strict=True):
            assert ours.device == "cuda"
            size = max(1, float(np.abs(np.asarray(expected)).max(initial=0)))
            assert_allclose(ours, expected, rtol=0, atol=1e-10 * size, strict=True)


@pytest.mark.parametrize(
    "function",
    [xp.linalg.inv, xp.linalg.cholesky, lambda a: xp.linalg.solve(a, xp.ones(2))],
    ids=["inv", "cholesky", "solve"],
)
def test_a_singular_matrix_is_an_error(function, gpu):
    with pytest.raises(xp.linalg.LinAlgError):
        function(xp.asarray([np.eye(2), np.ones((2, 2))]))


def test_solve_broadcasts_its_stacks(gpu, rng):
    a, b = rng.standard_normal((3, 1, 4, 4)), rng.standard_normal((2, 4, 5))
    assert_close(xp.linalg.solve(xp.asarray(a), xp.asarray(b)), np.linalg.solve(a, b))
