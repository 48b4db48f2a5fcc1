"""dualarray against array-api-strict, on random calls that are the same from run to run."""

import inspect
import operator

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from conformance import extension_calls
from conformance.calls import CALLS, NOT_COMPARED, array

#: Examples a test. A fused one waits for the compiler, so there are fewer.
_EXAMPLES = {"off": 20, "always": 5}

#: Functions that may round differently from NumPy. All others must agree exactly on real numbers.
_ROUNDED = frozenset(
    "abs acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 hypot log log10 log1p log2 "
    "logaddexp pow prod sin sinh std tan tanh var".split()
)
#: Functions for which the standard leaves open the sign of a zero in the result; and `sort`, in which
#: array-api-strict reverses equal zeros when it descends.
_EITHER_ZERO = frozenset(
    "clip matmul max maximum mean min minimum sign sort sum tensordot unique_all unique_counts "
    "unique_inverse unique_values vecdot".split()
)

_OPERATORS = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"},
    **{"remainder": "mod", "pow": "pow", "matmul": "matmul", "bitwise_and": "and_", "bitwise_or": "or_"},
    **{"bitwise_xor": "xor", "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift", "equal": "eq"},
    **{"not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"abs": "abs", "negative": "neg", "positive": "pos", "bitwise_invert": "invert"},
}

each_fusion = pytest.mark.parametrize("fusion", _EXAMPLES)
_FUNCTIONS = sorted(
    {
        prefix + name
        for prefix, module in (("", strict), ("fft.", strict.fft), ("linalg.", strict.linalg))
        for name in module.__all__
        if callable(getattr(module, name)) and "strict" not in name.lower() and not name[0].isupper()
    }
    | {"linalg.eig", "linalg.eigvals"}  # array-api-strict 2.6 has them, but not in its __all__
)
_ALL_CALLS = CALLS | extension_calls.CALLS


def _for(library, obj):
    """An argument with the library's own arrays and dtypes in it."""
    if isinstance(obj, np.ndarray):
        return library.asarray(obj.copy())
    if isinstance(obj, np.dtype):
        return getattr(library, obj.name)
    return type(obj)(_for(library, each) for each in obj) if isinstance(obj, (list, tuple)) else obj


def _assert_agree(name, got, expected):
    if isinstance(expected, tuple):
        assert isinstance(got, tuple)
        assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for ours, theirs in zip(got, expected, strict=True):
            _assert_agree(name, ours, theirs)
    elif isinstance(got, np.dtype):
        assert getattr(strict, got.name) == expected
    elif not hasattr(expected, "__array_namespace__"):
        assert (type(got), got) == (type(expected), expected)
    else:
        assert isinstance(got, xp.DualArray)
        _assert_same_elements(
            name, np.array(got), np.array(np.from_dlpack(strict.asarray(expected, copy=True)))
        )


def _assert_same_elements(name, got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if name == "unique_values":  # in any order
        got, expected = np.sort(got), np.sort(expected)
    if name in extension_calls.CALLS and expected.dtype.kind in "fc":  # errors scale with the whole array
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        assert_allclose(got, expected, rtol=0, atol=64 * np.finfo(got.dtype).eps * largest)
        return
    if expected.dtype.kind == "c":
        finite = np.isfinite(expected)
        assert_array_equal(np.isfinite(got), finite)
        eps = np.finfo(got.dtype).eps
        assert_allclose(got[finite], expected[finite], rtol=32 * eps, atol=4 * eps)
    elif expected.dtype.kind == "f" and name in _ROUNDED:
        eps = np.finfo(got.dtype).eps
        assert_allclose(got, expected, rtol=8 * eps, atol=eps if name == "logaddexp" else 0)
    else:
        assert_array_equal(got, expected)
    if expected.dtype.kind == "f" and name not in _EITHER_ZERO:
        assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


def _compare(name, fusion, calls, function):
    """``function(library, *args, **options)`` must give the same with both libraries."""

    @settings(
        max_examples=_EXAMPLES[fusion],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.composite(lambda draw: calls(draw))())
    def agree(call):
        args, options = call
        with xp.config(fusion=fusion), np.errstate(all="ignore"):
            expected, got = (
                function(
                    library, *_for(library, args), **{key: _for(library, x) for key, x in options.items()}
                )
                for library in (strict, xp)
            )
            _assert_agree(name, got, expected)

    agree()


def test_every_function_of_the_standard_is_compared():
    assert set(_FUNCTIONS) == _ALL_CALLS.keys() | NOT_COMPARED


@pytest.mark.parametrize("name", _FUNCTIONS)
def test_signature(name):
    ours, theirs = (
        inspect.signature(operator.attrgetter(name)(each)).parameters.values() for each in (xp, strict)
    )
    for own, expected in zip(ours, theirs, strict=True):
        # array-api-strict has a marker of its own for None, where it must tell whether one was passed.
        default = None if type(expected.default).__module__.startswith(strict.__name__) else expected.default
        assert (own.name, own.kind, own.default) == (expected.name, expected.kind, default)


@each_fusion
@pytest.mark.parametrize("name", sorted(_ALL_CALLS))
def test_function(name, fusion):
    _compare(
        name,
        fusion,
        _ALL_CALLS[name],
        lambda library, *args, **options: operator.attrgetter(name)(library)(*args, **options),
    )


@pytest.mark.parametrize("name", _OPERATORS)
def test_operator(name):
    _compare(name, "off", CALLS[name], lambda library, *args: getattr(operator, _OPERATORS[name])(*args))


def _key(draw, shape):
    """A mask, or an index with a place for every axis."""
    if draw(st.booleans()):
        return draw(hnp.arrays(bool, shape[: draw(st.integers(0, len(shape)))]))
    key = []
    for extent in shape:
        ends = st.none() | st.integers(-extent, max(extent - 1, 0))
        slices = st.builds(slice, ends, ends, st.sampled_from([None, 2, -1, -2]))
        key.append(draw(slices | st.integers(-extent, extent - 1) if extent else slices))
    return tuple(key)


@each_fusion
def test_reading_and_writing(fusion):
    def calls(draw):
        x = array(draw)
        return (x, _key(draw, x.shape), array(draw, [x.dtype], ())), {}

    def read_then_write(library, x, key, value):
        part = library.asarray(x[key], copy=True)
        x[key] = value
        return part, x

    _compare("indexing", fusion, calls, read_then_write)
