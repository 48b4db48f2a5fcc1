"""``scipy.optimize``: the entries of its solvers, and assignments."""

import scipy.optimize

from dualarray.interop.registry import register
from dualarray.interop.scipy.replacements import without_derivative
from dualarray.interop.scipy.solvers.optimization import fits, minima, roots
from dualarray.interop.scipy.solvers.optimization.calls import optimizer

_SOLVERS = (
    roots.fixed_point,
    roots.fsolve,
    roots.newton,
    roots.root,
    roots.root_scalar,
    minima.minimize,
    minima.minimize_scalar,
    fits.curve_fit,
    fits.least_squares,
    fits.leastsq,
)
register(scipy.optimize, {solver.__name__: solver for solver in _SOLVERS}, optimizer)
register(
    scipy.optimize,
    dict.fromkeys(("bisect", "brenth", "brentq", "ridder", "toms748"), roots.bracketed),
    optimizer,
)
register(
    scipy.optimize, {"linear_sum_assignment": without_derivative(scipy.optimize, "linear_sum_assignment")}
)
register(
    scipy.optimize,
    {"Bounds": minima.bounds_of_arrays, "LinearConstraint": minima.linear_constraint_of_arrays},
)
