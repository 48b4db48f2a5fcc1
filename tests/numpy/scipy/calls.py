"""SciPy with replacements, and the checks of one call. On ndarrays a replacement is SciPy's own function."""

import sys
from types import ModuleType

import numpy as np
import scipy
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.interop.lookup import replacement_for
from tests.checks import check_first_derivatives
from tests.extensions import joined, results


class Replacements:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(sys.modules[self._module], name)
        return (
            Replacements(found.__name__) if isinstance(found, ModuleType) else replacement_for(found) or found
        )


sp = Replacements("scipy")


def since(version):
    return np.lib.NumpyVersion(scipy.__version__) >= f"{version}.0"


def flat(function):
    """The function with its results as one array."""
    return lambda *args: joined(function(*args))


def check_value(function, args, rtol=1e-11):
    got, expected = function(*map(xp.asarray, args)), function(*args)
    for ours, theirs in zip(results(got), results(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(
            ours, theirs, rtol=rtol, atol=rtol * np.abs(theirs[np.isfinite(theirs)]).max(initial=0) / 100
        )


def check_call(function, args):
    """Its value is SciPy's, and both modes agree with finite differences of SciPy's."""
    check_value(function, args)
    check_first_derivatives(flat(function), args, flat(function))
