"""What published packages do, each in a few lines of NumPy and SciPy. A case returns ``(loss, params)``."""

import sys

import numpy as np
import pytest

from tests.numpy.adoption.checks import installed

P = np.array([1.2, 0.7])


# Handlers and caches


def case_swallowed_by_package():
    """A package's catch-all handler would eat a refusal (fluids)."""
    lib = installed("""
        def safe_log(x):
            try:
                return math.log(x)
            except Exception:
                return 0.0
    """)
    return lambda p: lib.safe_log(p[0]) + p[1] ** 2, P


def case_swallowed_by_adopted_package():
    """A package has a handler around a solver."""
    lib = installed("""
        from scipy.integrate import quad

        def area(k):
            try:
                return quad(lambda t: np.exp(-k * t), 0, 1)[0]
            except Exception:
                return 0.0
    """)
    return lambda p: lib.area(p[0]) + p[1] ** 2, P


def case_cached_by_closeness():
    """An object reuses its result while its state is unchanged (ASE)."""

    class Model:
        state = energy = None

        def evaluate(self, x):
            if self.state is None or not np.allclose(self.state, x, rtol=0, atol=1e-15):
                self.state, self.energy = x.copy(), np.sum(x**3)
            return self.energy

    model = Model()
    return lambda p: model.evaluate(p) + p[1], P


# Conversions and tests of types


def case_conversion():
    """A package converts its argument."""
    lib = installed("def power(x): return np.sum(np.asarray(x, float) ** 2)")
    return lambda p: lib.power(p), P


def case_scalar_is_not_a_number():
    """A package's own type check rejects a scalar (impedance, control, astropy)."""
    lib = installed("""
        def turn(angle):
            if not np.isscalar(angle):
                raise ValueError("the angle must be one number")
            return np.cos(angle)
    """)
    return lambda p: lib.turn(p[0]) * p[1], P


def case_scalar_has_len():
    """A scalar has __len__, which then raises."""
    lib = installed("def total(x): return sum(x[i] for i in range(len(x))) if hasattr(x, '__len__') else x")
    return lambda p: lib.total(p[0]) * p[1], P


# Protocols


def case_package_array_protocol():
    """A package's __array__ gives a DualArray, though a constant one (ASE)."""
    lib = installed("""
        class Box:
            def __init__(self):
                self.edges = np.ones(2)

            def __array__(self, dtype=None, copy=None):
                return np.array(self.edges, dtype=dtype)

        def scaled(x):
            return np.array(x) / np.asarray(Box())
    """)
    return lambda p: np.sum(lib.scaled(p) ** 2), P


def case_assign_array_protocol():
    """Assigning an object whose __array__ gives a DualArray (ASE)."""

    class Box:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.0, 2.0], dtype=dtype)

    def loss(p):
        edges = np.zeros(2)
        edges[:] = Box()
        return edges @ p**2

    return loss, P


def case_package_float_protocol():
    """A package's __float__ gives a DualArray (xarray)."""
    lib = installed("""
        class Labelled:
            def __init__(self, data):
                self.data = data

            def __float__(self):
                return float(self.data)
    """)
    return lambda p: float(lib.Labelled(p @ p)), P


# Subclasses of ndarray


def case_ndarray_subclass():
    """A result is viewed as a subclass that only adds a label (control, astropy's Quantity)."""

    class Tagged(np.ndarray):
        tag = "output"

    return lambda p: float(np.sum(np.asarray(p**2).view(Tagged))), P


def case_refusal_becomes_not_implemented():
    """A refusal is a TypeError, which an operator turns into NotImplemented (astropy's units)."""

    class Metres(np.ndarray):
        pass

    lib = installed("""
        class Unit:
            __array_ufunc__ = None

            def __init__(self, kind):
                self.kind = kind

            def __rmul__(self, number):
                try:
                    return np.asarray(number).view(self.kind)
                except TypeError:
                    return NotImplemented
    """)
    metre = lib.Unit(Metres)
    return lambda p: float((p @ p) * metre), P


# Parts of SciPy and NumPy


def case_issparse():
    """A predicate of SciPy's, which has no derivative to lose (statsmodels' MixedLM)."""
    from scipy import sparse

    return lambda p: 0.0 if sparse.issparse(p) else p @ p, P


def case_best_blas_type():
    """A query of dtypes (statsmodels' SARIMAX, which would then have reached Cython)."""
    from scipy.linalg import blas

    return lambda p: p @ p * (blas.find_best_blas_type((p,))[0] == "d"), P


def case_sparse_eliminate_zeros():
    """A method of a sparse matrix that changes no value (scikit-fem)."""
    from scipy import sparse

    def loss(p):
        matrix = sparse.coo_matrix((p, ([0, 1], [0, 1])))
        matrix.eliminate_zeros()
        return np.sum(matrix @ np.ones(2)) ** 2

    return loss, P


def case_sparse_data():
    """The entries of a sparse matrix (topopt, which would then have reached CHOLMOD)."""
    from scipy import sparse

    return lambda p: np.sum(sparse.coo_matrix((p, ([0, 1], [0, 1]))).data ** 2), P


def case_neighbour_tree():
    """A k-d tree that is asked only for indices (ASE's neighbour lists, once __array__ works)."""
    from scipy.spatial import cKDTree

    return lambda p: np.sum(p[cKDTree(p[:, None]).query_ball_point([1.0], 0.5)] ** 2), P


def case_riccati():
    """The Riccati equation (control's lqr)."""
    from scipy.linalg import solve_continuous_are

    return lambda p: solve_continuous_are([[-p[0]]], [[1.0]], [[1.0]], [[p[1]]])[0, 0], P


def case_find_minimum():
    """SciPy's elementwise minimiser (pvlib's singlediode)."""
    pytest.importorskip("scipy.optimize.elementwise", reason="SciPy 1.15 added it")
    from scipy.optimize.elementwise import find_minimum

    return (
        lambda p: find_minimum(lambda x, a: np.exp(x) - a * x, (-2.0, 0.0, 2.0), args=(p[0],)).f_x * p[1],
        P,
    )


def case_nditer_of_objects():
    """Nditer over an object array whose elements are arrays (control's transfer functions)."""

    def loss(p):
        table = np.empty((1, 1), object)
        table[0, 0] = np.ones(3)
        return sum(cell.item().size for cell in np.nditer(table, flags=["refs_ok"])) * (p @ p)

    return loss, P


def case_einsum_by_module_name():
    """A library looks for einsum in the top module of the array's class (xarray, by opt_einsum)."""
    home = lambda x: sys.modules[x.__class__.__module__.partition(".")[0]]
    return lambda p: home(p).einsum("i,i->", p, p), P


# Under jit


def case_jit_unused_message():
    """A message that is never shown reads a value (tmm, numpy-ml)."""

    def loss(p):
        message = "bad value: " + str(p[0])
        assert p[0] > 0, message
        return np.sum(np.sin(p))

    return loss, P


def case_jit_bracketing_solver():
    """A root finder written in Python takes a new path at each point (fluids)."""

    def loss(p):
        low, high = 0.0, 2.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**3 < p[0] else (low, middle)
        return p[1] * (low - (low**3 - p[0]) / (3 * low**2))

    return loss, P
