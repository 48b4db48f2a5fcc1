"""A Python float that passes through a transform computes as it would without one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp

SINGLES = np.ones(2, np.float32)


@pytest.mark.parametrize("s", [-2.25, 0.5, 4.0])
@pytest.mark.parametrize(
    "f",
    [
        lambda s: SINGLES * ((s > 0) * 2.0),
        lambda s: SINGLES * ((s > 0) * 2) * s,
        lambda s: SINGLES * (((s > 0) & (s < 1)) * s),
        lambda s: SINGLES * ((s > 0) + (s > 1)) * s,
        lambda s: SINGLES * ((s > 0) - (s < 0)) * s,
        lambda s: SINGLES * (-(s > 0) + (True + (s > 0)) / 4),
        lambda s: SINGLES * ((s > 0) + 1) ** -1,
        lambda s: SINGLES * s**0.5,
        lambda s: SINGLES * abs(s**1.5),
        lambda s: SINGLES * s**s,
        lambda s: SINGLES * (s**-2 + s**3.0),
    ],
)
def test_values_dtypes_and_slopes(f, s):
    expected = f(s)
    value, slope = xp.jvp(f, (s,), (1.0,))
    assert value.dtype == expected.dtype
    assert_allclose(value, expected, rtol=1e-6)

    assert_allclose(slope, (f(s + 1e-2) - f(s - 1e-2)) / 2e-2, rtol=1e-3, atol=1e-4)


def test_where_of_scalars_is_an_array_as_numpys_is():
    chosen = np.where(xp.asarray(1.0)[()] > 0, 2.0, 3.0)
    view = chosen[...]
    chosen += 1
    assert view == 3
