"""Each function against NumPy and finite differences. The primitives' own cases take every path."""

import numpy as np
import pytest

import dualarray as xp
from tests import extensions
from tests.fft.cases import CASES, NO_DERIVATIVE
from tests.ops.cases import case_id

each_case = pytest.mark.parametrize("case", CASES, ids=case_id)


def test_every_function_has_a_case():
    assert {case.primitive for case in CASES} | NO_DERIVATIVE == set(xp.fft.__all__)


@each_case
def test_value(case):
    extensions.check_value(case)


@each_case
def test_derivatives(case):
    extensions.check_derivatives(case)


@each_case
def test_batched_derivatives(case):
    extensions.check_batched_derivatives(case)


@each_case
def test_single_precision(case):
    dtype = extensions.check_single_precision(case)
    assert dtype in (np.float32, np.complex64) or case.primitive.endswith(
        "freq"
    )  # their dtype is an argument
