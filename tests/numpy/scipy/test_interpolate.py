"""Interpolants against SciPy and finite differences, in their samples and in the points."""

import numpy as np
import pytest
import scipy.interpolate

import dualarray as xp
from dualarray.interop.lookup import replacement_for
from tests.numpy.scipy.calls import check_call, check_value, sp
from tests.ops.cases import between, real

P = sp.interpolate
X, Y, TABLE = np.cumsum(between(0.5, 1, 6)), real(6), real(2, 6, seed=1)
INSIDE, AROUND = between(1, 4, 2, 2), between(-1, 6, 7)
KNOTS = np.array([0, 0, 0, 1.5, 3, 5, 5, 5])


def spline(count=6, **options):
    return lambda x, y, at: P.CubicSpline(x[:count], y[:count], **options)(at)


def table(kind, **options):
    return lambda x, y, at: P.interp1d(x[::-1], y, kind, **options)(at)


CALLS = [
    *((spline(count), X, Y, AROUND) for count in (2, 3, 4, 6)),
    *(
        (spline(bc_type=ends), X, TABLE.T, AROUND)
        for ends in ("natural", "clamped", ("not-a-knot", (2, [1.5, 2])))
    ),
    (spline(3, bc_type=("natural", "not-a-knot"), extrapolate=False), X, Y, INSIDE / 4 + 0.8),
    (lambda y, s: P.CubicSpline(X, y, bc_type=((1, s), (2, s)))(AROUND, 2), Y, np.array(0.5)),
    (lambda x, y, at: P.CubicSpline(x, np.append(y, y[0]), bc_type="periodic")(at), X, Y[1:], AROUND),
    (lambda y: P.CubicSpline(X, np.append(y, y[0]), bc_type="periodic").integrate(-3.0, 9.0), Y[1:]),
    (lambda y, at: P.CubicSpline(X, y, axis=1).derivative()(at), TABLE, INSIDE),
    (
        lambda x, y, b: (P.CubicSpline(x, y).antiderivative(2)(b), P.CubicSpline(x, y).integrate(1, b)),
        X,
        Y,
        INSIDE[0, 0],
    ),
    (lambda y: P.CubicSpline(X, y).c, TABLE.T),
    (lambda x, y, at: P.CubicHermiteSpline(x, *y)(at), X, TABLE, AROUND),
    (lambda x, y, at: P.PchipInterpolator(x, y)(at), X, np.stack([Y, np.sort(Y) ** 3], 1), AROUND),
    (lambda x, y, at: (P.make_interp_spline(x, y)(at), P.make_interp_spline(x, y, k=1)(at)), X, Y, AROUND),
    (lambda x, y, at: P.InterpolatedUnivariateSpline(x, y)(at), X, Y, AROUND),
    (lambda c, at: P.BSpline(KNOTS, c, 2)(at), Y[:5], AROUND),
    *((table(kind), X, TABLE, INSIDE) for kind in ("linear", "cubic", "nearest", "previous", "next")),
    (table("linear", fill_value="extrapolate"), X, Y, AROUND),
    (lambda y: P.interp1d(X, y, axis=0, bounds_error=False, fill_value=(y[0], 2))(AROUND), TABLE.T),
    (lambda x, v, at: P.RegularGridInterpolator(([5, 0], x), v)(at), X, TABLE, INSIDE),
    (lambda v, at: P.interpn((X,), v, (at,), bounds_error=False, fill_value=0.5), TABLE.T, AROUND),
    (lambda y: P.splev(AROUND, P.splrep(X, y, s=0)), Y),
    (lambda at: P.splev(at, scipy.interpolate.splrep(X, Y), der=1), AROUND),
]


@pytest.mark.parametrize("case", CALLS)
def test_call(case):
    check_call(case[0], case[1:])


CONSTANT = [
    lambda P: P.CubicSpline(X, TABLE, axis=1),
    lambda P: P.Akima1DInterpolator(X, Y).derivative(),
    lambda P: P.make_interp_spline(X, TABLE, k=2, axis=1),
    lambda P: P.UnivariateSpline(X, Y, k=2, s=1),
    lambda P: P.interp1d(X, TABLE),
    lambda P: P.interp1d(X, Y, "cubic", fill_value="extrapolate"),
    lambda P: P.interp1d(X[2:], Y[2:], bounds_error=False, fill_value=(1, 2)),
    lambda P: P.RegularGridInterpolator(([0, 5], X), TABLE),
]


@pytest.mark.parametrize("make", CONSTANT)
def test_an_interpolant_of_constants_takes_points_with_derivatives(make):
    check_call(make(P), (INSIDE,))
    check_call(replacement_for(make(scipy.interpolate)), (INSIDE,))


def test_samples_without_derivatives_keep_all_of_scipy():
    check_value(lambda y: P.CubicSpline(X, y).roots(), (Y,))


def test_errors():
    with pytest.raises(ValueError, match="interp1d: a point is outside"):
        xp.grad(lambda y: P.interp1d(X, y)(9.0))(Y)
    with pytest.raises(ValueError, match="CubicSpline: x must be strictly increasing"):
        xp.grad(lambda y: P.CubicSpline(X[::-1], y)(2.0))(Y)
    with pytest.raises(xp.DerivativeError, match=r"scipy.interpolate.UnivariateSpline .*custom_vjp"):
        xp.grad(lambda y: P.UnivariateSpline(X, y)(2.0))(Y)
    with pytest.raises(AttributeError, match=r"not roots, at .*test_interpolate.py"):
        xp.grad(lambda y: P.CubicSpline(X, y).roots())(Y)
