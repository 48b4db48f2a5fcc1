"""Every elementwise primitive on every dtype, at the values where implementations differ."""

import numpy as np
import pytest

import dualarray as xp
from dualarray.ir.dtypes import FUSED_DTYPES, KERNEL_DTYPES
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE
from tests.checks import assert_same, together
from tests.floats import float_edges
from tests.ops.plans import library_calls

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
            if (
                ufunc is np.floor_divide and dtype.kind == "f"
            ):  # the standard's choice, where NumPy's is Python's
                reference = np.where(np.isinf(x) | np.isinf(y), x / y, reference)
            expected[ufunc.__name__] = reference
            got.append(ufunc(*ours[: ufunc.nin]))
        if dtype.kind == "i":  # negative exponents were refused
            expected["power"] = x ** np.maximum(y, 0)
            got.append(ours[0] ** xp.maximum(ours[1], 0))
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


@pytest.mark.parametrize(
    "compare", [xp.less, xp.less_equal, xp.greater, xp.greater_equal, xp.equal, xp.not_equal]
)
def test_int64_and_uint64_compare_exactly(compare, path):
    x, y = np.meshgrid(edges(np.dtype("int64")), [*edges(np.dtype("uint64")), np.uint64(2**63 - 1)])
    reference = getattr(np, compare.__name__)
    got = together([compare(xp.asarray(x), xp.asarray(y)), compare(xp.asarray(y), xp.asarray(x))])
    assert_same(got, [reference(x, y), reference(y, x)])


def test_clip_takes_python_bounds_beyond_the_dtype(path):
    x = np.array([0, 7, 255], np.uint8)
    for low, high in ((-1, 300), (-1, 9), (3, 2**70)):
        assert_same(
            xp.clip(xp.asarray(x), low, high), np.array([max(low, min(high, int(n))) for n in x], x.dtype)
        )


@pytest.mark.parametrize("dtype", sorted(FUSED_DTYPES, key=str), ids=str)
def test_every_ufunc_fuses(dtype):
    """Except in float16, which NumPy gives for small integers, and in the order of complex numbers."""
    x = np.ones(3, dtype)
    ordering = {np.less, np.less_equal, np.greater, np.greater_equal, np.maximum, np.minimum}
    for ufunc in set(UFUNCS) - (ordering if dtype.kind == "c" else set()):
        try:
            dtypes = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
        except TypeError:
            continue
        if np.dtype("float16") not in dtypes:
            assert not library_calls(ufunc, *[x] * ufunc.nin), ufunc
