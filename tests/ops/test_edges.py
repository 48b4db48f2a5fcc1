"""Every elementwise primitive on every dtype, at the values where implementations differ."""

import numpy as np
import pytest

import dualarray as xp
from dualarray.ir.dtypes import KERNEL_DTYPES
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE
from tests.checks import assert_same, together
from tests.floats import float_edges

DTYPES = sorted(KERNEL_DTYPES, key=str)
UFUNCS = [
    getattr(np, name)
    for name, primitive in TABLE.items()
    if isinstance(primitive, Elementwise) and isinstance(getattr(np, name, None), np.ufunc)
]
EXACT = (
    "add subtract multiply divide negative positive square reciprocal sqrt floor_divide remainder absolute sign "
    "copysign nextafter floor ceil trunc rint"
)


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return float_edges(dtype)
    info = np.iinfo(dtype)
    numbers = {0, 1, 2, 3, 7, info.bits - 1, info.bits, info.bits + 1, info.max - 1, info.max, info.min}
    return np.array(sorted(numbers | ({-1, -2, -7, info.min + 1} if info.min else set())), dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs_match_numpy(dtype, path):
    x, y = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    ours, got, expected = (xp.asarray(x), xp.asarray(y)), [], {}
    with np.errstate(all="ignore"):
        for ufunc in UFUNCS:
            try:
                reference = ufunc(*(x, y)[: ufunc.nin])
            except (TypeError, ValueError) as error:
                with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
                    ufunc(*ours[: ufunc.nin])
                continue
            expected[ufunc.__name__] = reference
            got.append(ufunc(*ours[: ufunc.nin]))
    for result, (name, reference) in zip(together(got), expected.items()):
        if name in ("maximum", "minimum"):  # which of two zeros wins is left to the processor
            result, reference = result + dtype.type(0), reference + dtype.type(0)
        assert_same(result, reference, ulps=0 if name in EXACT.split() else 5, message=name)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy(source, path):
    got, expected = [], []
    with np.errstate(all="ignore"):
        for target in DTYPES:
            x = edges(source)
            if source.kind == "f" and target.kind in "iu":  # others are undefined
                x = np.where((x > np.iinfo(target).min - 1.0) & (x < np.iinfo(target).max), x, 0)
            got.append(xp.astype(xp.asarray(x), target))
            expected.append(x.astype(target))
    for result, reference in zip(together(got), expected):
        assert_same(result, reference)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions_match_numpy(dtype, path, rng):
    x = rng.integers(0 if dtype.kind in "bu" else -2, 3, (7, 37)).astype(dtype)
    calls = [(f, axis) for f in (np.sum, np.max, np.min, np.any, np.all) for axis in (None, 0, 1)]
    calls += [(np.prod, 0)]
    ours = xp.asarray(x)
    for result, (f, axis) in zip(together([f(ours, axis=axis) for f, axis in calls]), calls):
        assert_same(result, f(x, axis=axis), message=f"{f.__name__} {axis}")
