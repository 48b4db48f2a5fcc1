"""The values and slopes of the special functions and distributions, against mpmath over their whole ranges.

A point counts where SciPy's own value is right. ``python -m tests.numpy.scipy.test_accuracy`` tries every point,
and the tests a sample.
"""

import itertools
import sys
import warnings

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import dualarray as xp
from dualarray.interop.lookup import replacement_for
from tests.numpy.scipy.references import DISTRIBUTIONS, SPECIAL

TOLERANCE = 1e-6
#: Beside a zero of the slope, the rounding of an argument alone moves it by this much of ``x f''``.
ROUNDING = 1e-13


def _logarithm(tail, other):
    return lambda *args: mp.log(p) if (p := tail(*args)) < 0.5 else mp.log1p(-other(*args))


def _cases():
    for name, (reference, *ranges) in SPECIAL.items():
        yield name, getattr(special, name), reference, ranges
    for name, (density, cdf, sf, *ranges) in DISTRIBUTIONS.items():
        kind = "pmf" if type(ranges[0]) is tuple else "pdf"
        methods = {f"log{kind}": density, kind: lambda *args, density=density: mp.exp(density(*args))}
        if cdf:
            methods |= {"cdf": cdf, "sf": sf, "logcdf": _logarithm(cdf, sf), "logsf": _logarithm(sf, cdf)}
        for method, reference in methods.items():
            yield f"{name}.{method}", getattr(getattr(stats, name), method), reference, ranges


CASES = {name: rest for name, *rest in _cases()}


def _slopes(reference, point, place):
    """The first and the second derivative, by differences with many digits to spare."""
    step = mp.mpf(10) ** -25 * (abs(point[place]) or 1)
    behind, here, ahead = (
        reference(*point[:place], point[place] + k * step, *point[place + 1 :]) for k in (-1, 0, 1)
    )
    if abs(ahead - here) > 1e-8 * (abs(here) + 1):
        raise ArithmeticError("the function jumps here")
    return (ahead - behind) / (2 * step), (ahead - 2 * here + behind) / step**2, abs(here) / step


def faults(name, count=None):
    """The points, of all or of an even sample, at which the value or a slope is wrong."""
    function, reference, ranges = CASES[name]
    ours, moving = replacement_for(function), tuple(i for i, each in enumerate(ranges) if type(each) is list)
    points = list(itertools.product(*ranges))
    chosen = points if count is None else np.random.default_rng(0).permutation(len(points))[:count]
    for point in points if count is None else [points[i] for i in chosen]:
        with mp.workdps(90), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            theirs, exact = function(*point), [x if type(x) is int else mp.mpf(x) for x in point]
            try:
                if not np.isfinite(theirs) or abs(theirs - (value := reference(*exact))) > 1e-7 * abs(value):
                    continue
                expected = [_slopes(reference, exact, place) for place in moving]
            except (
                ArithmeticError,
                TypeError,
                ValueError,
                mp.libmp.NoConvergence,
            ):  # no derivative, or no reference
                continue
            got, slopes = xp.value_and_grad(ours, moving)(*point)
            if not abs(got - value) <= TOLERANCE * abs(value):
                yield f"{point}: value {got} for {mp.nstr(value, 12)}"
            for place, slope, (first, second, noise) in zip(moving, slopes, expected):
                allowed = (
                    TOLERANCE * abs(first)
                    + ROUNDING * abs((point[place] or 1) * second)
                    + 1e-80 * noise
                    + 1e-300
                )
                # The terms of a log density are of the order of one, and their slopes are rounded.
                allowed += (
                    1e-15
                    * ("log" in name or theirs)
                    / (abs(point[place]) or 1)
                    * name.endswith(("pdf", "pmf"))
                )
                if abs(first) < 1e300 and not abs(slope - first) <= allowed:
                    yield f"{point}: slope {slope} in argument {place} for {mp.nstr(first, 12)}"


@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes(name):
    assert list(faults(name, 3)) == []


if __name__ == "__main__":
    found = [
        print(name, fault)
        for name in CASES
        if name.startswith(tuple(sys.argv[1:]) or "")
        for fault in faults(name)
    ]
    sys.exit(bool(found))
