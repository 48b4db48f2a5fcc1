"""A bad call fails at once, even on deferred arrays, and its message names the function and what it got."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import dualarray as xp

#: (the function, its call on a matrix of shape (2, 3), the exception, part of the message)
BAD_CALLS = [
    ("argmax", lambda f, x: f(x[:, :0], axis=1), ValueError, r"\(2, 0\) has no elements"),
    ("argmin", lambda f, x: f(x, axis=(0, 1)), TypeError, r"integer, received \(0, 1\)"),
    ("argsort", lambda f, x: f(x, axis=2), AxisError, "axis 2"),
    ("asarray", lambda f, x: f(x, dtype=xp.int8, copy=False), ValueError, "leave out copy=False"),
    ("asarray", lambda f, x: f([x, x[0]]), ValueError, r"\(2, 3\), \(3,\)"),
    ("asarray", lambda f, x: f([1.0], copy=False), ValueError, "a list.*leave out copy=False"),
    ("astype", lambda f, x: f(x, "U3"), TypeError, "U3 is not supported"),
    ("broadcast_shapes", lambda f, x: f((2,), (3,)), ValueError, r"\(2,\) \(3,\)"),
    ("broadcast_to", lambda f, x: f(x, (3,)), ValueError, r"\(2, 3\) does not fit"),
    ("concat", lambda f, x: f([x, x.T]), ValueError, r"\(2, 3\), \(3, 2\)"),
    ("count_nonzero", lambda f, x: f(x, axis=(0, -2)), ValueError, "repeated"),
    ("cumulative_prod", lambda f, x: f(x, axis=-3), AxisError, "axis -3"),
    ("cumulative_sum", lambda f, x: f(x), ValueError, r"\(2, 3\) needs an axis"),
    ("diff", lambda f, x: f(x, n=-1), ValueError, "n=-1"),
    ("expand_dims", lambda f, x: f(x, 3), IndexError, "axis 3"),
    ("finfo", lambda f, x: f(xp.int8), ValueError, "int8; for integers use iinfo"),
    ("from_dlpack", lambda f, x: f([1.0]), AttributeError, "list.*use asarray"),
    ("full", lambda f, x: f((3,), x), ValueError, r"shape \(2, 3\)"),
    ("iinfo", lambda f, x: f(x), ValueError, "float64; for floats use finfo"),
    ("isdtype", lambda f, x: f(x.dtype, "float"), ValueError, "'real floating'.*received 'float'"),
    ("isdtype", lambda f, x: f(x, "numeric"), TypeError, r"pass \.dtype"),
    ("matmul", lambda f, x: f(x, x), ValueError, "3 columns against 2 rows"),
    ("matrix_transpose", lambda f, x: f(x[0]), ValueError, r"shape \(3,\)"),
    ("max", lambda f, x: f(x[:0]), ValueError, "no elements"),
    ("meshgrid", lambda f, x: f(x, indexing="yx"), ValueError, "received 'yx'"),
    ("moveaxis", lambda f, x: f(x, (0, 1), 0), ValueError, "equally many"),
    ("nonzero", lambda f, x: f(x[0, 0]), ValueError, "reshape it"),
    ("permute_dims", lambda f, x: f(x, (0,)), ValueError, "each axis"),
    ("repeat", lambda f, x: f(x, -1), ValueError, "negative, received -1"),
    ("repeat", lambda f, x: f(x, [3, -2], axis=0), ValueError, "negative, received -2"),
    ("repeat", lambda f, x: f(x, [1, 2], axis=1), ValueError, r"one count or 3.*\(2,\)"),
    ("repeat", lambda f, x: f(x, 1.5), TypeError, "integers, received float64"),
    ("reshape", lambda f, x: f(x, (4, -1)), ValueError, "6 elements"),
    ("reshape", lambda f, x: f(x.T, (6,), copy=False), ValueError, "without a copy"),
    ("roll", lambda f, x: f(x, (1, 2, 3), axis=(0, 1)), ValueError, "equally many"),
    ("searchsorted", lambda f, x: f(x, 1.0), ValueError, r"vector, received shape \(2, 3\)"),
    ("searchsorted", lambda f, x: f(x[0], 1.0, side="up"), ValueError, "received 'up'"),
    ("searchsorted", lambda f, x: f(x[0], 1.0, sorter=[0, 1]), ValueError, "pass argsort"),
    ("sort", lambda f, x: f(x[0, 0]), AxisError, "dimension 0"),
    ("squeeze", lambda f, x: f(x, 0), ValueError, "does not have length one"),
    ("stack", lambda f, x: f([]), ValueError, "at least one"),
    ("take", lambda f, x: f(x, [0.5], axis=0), TypeError, "integers, received float64"),
    ("take_along_axis", lambda f, x: f(x, [0]), ValueError, "equally many axes"),
    ("tensordot", lambda f, x: f(x, x, axes=1), ValueError, "do not match"),
    ("tensordot", lambda f, x: f(x, x, axes=-1), ValueError, "received axes=-1"),
    ("tile", lambda f, x: f(x, (-1,)), ValueError, "negative"),
    ("tril", lambda f, x: f(x[0, 0]), ValueError, r"shape \(\)"),
    ("unstack", lambda f, x: f(x, axis=2), AxisError, "axis 2"),
    ("vecdot", lambda f, x: f(x, x.T), ValueError, "3 and 2"),
    ("zeros", lambda f, x: f((2.5,)), TypeError, r"received \(2\.5,\)"),
]


@pytest.mark.parametrize(("name", "call", "error", "text"), BAD_CALLS, ids=[row[0] for row in BAD_CALLS])
def test_bad_call(name, call, error, text, fused):
    with pytest.raises(error, match=f"^{name}: .*{text}"):
        call(getattr(xp, name), xp.asarray(np.ones((2, 3))) + 1)


def test_an_unknown_version_of_the_standard():
    with pytest.raises(ValueError, match=r"2025\.12.*received '2020\.10'"):
        xp.ones(1).__array_namespace__(api_version="2020.10")


def test_arange_refuses_an_end_that_carries_a_derivative():
    with pytest.raises(xp.DerivativeError, match=r"^arange.*linspace"):
        xp.grad(lambda start: xp.sum(xp.arange(start, 4.0)))(0.5)
