"""Runs a case on given arrays, and compares what comes of it."""

import ast
import functools
import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.numpy.functions.cases import FLOATS, OTHERS

_ARRAYS = (xp.DualArray, np.ndarray, np.generic)


@functools.cache
def _compiled(call):
    return compile(call, call, "eval")


def inputs(call, table=FLOATS | OTHERS):
    """Those arrays of `table` that a call names."""
    names = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    return {name: x for name, x in table.items() if name in names}


def ours(x):
    return xp.asarray(x)[()] if np.isscalar(x) else xp.asarray(x)


def run(call, arrays, namespace=np):
    """The result, and the arrays that it was given, which are copies since it may write into them."""
    copies = {name: x.copy() for name, x in arrays.items()}
    with warnings.catch_warnings(action="ignore"):
        return eval(_compiled(call), {"np": namespace, **copies}), list(copies.values())


def leaves(result):
    return (
        [leaf for item in result for leaf in leaves(item)] if isinstance(result, (list, tuple)) else [result]
    )


def as_function(call):
    """The call as a function from its float arrays to one vector of all that it gives or may write to."""
    names, fixed = list(inputs(call, FLOATS)), inputs(call, OTHERS)

    def function(*floats):
        others = {name: ours(x) if isinstance(floats[0], xp.DualArray) else x for name, x in fixed.items()}
        outcome = leaves(run(call, dict(zip(names, floats)) | others))
        vector = np.concatenate(
            [np.ravel(x) for x in outcome if isinstance(x, _ARRAYS) and x.dtype.kind in "fc"]
        )
        return np.where(np.isfinite(vector), vector, 0)

    return function, [FLOATS[name] for name in names]


def assert_alike(got, expected):
    """Equal structure, shapes and dtypes, scalars for scalars, and elements that agree to rounding."""
    if isinstance(expected, (list, tuple)):
        assert isinstance(got, list if isinstance(expected, list) else tuple)
        assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, (np.ndarray, np.generic, int, float)):
        if isinstance(got, xp.DualArray):
            assert bool(got._kind) == (not isinstance(expected, np.ndarray))
        got, expected = np.array(got), np.asarray(expected)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind in "fc":
            tolerance = 200 * np.finfo(expected.dtype).eps
            size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            assert_allclose(got, expected, rtol=tolerance, atol=tolerance * size)
        else:
            assert_array_equal(got, expected)
    else:
        assert got == expected
