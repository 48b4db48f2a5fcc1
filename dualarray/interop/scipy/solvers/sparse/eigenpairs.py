"""``eigsh``. An eigenpair is a root of ``A v - w M v`` and of a normalisation, whose Jacobian is a bordered matrix.

The Rayleigh quotient is stationary, so an eigenvalue has one more order of derivatives than its vector. First
derivatives of eigenvalues therefore take no solve.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import linalg

from dualarray.core.errors import DerivativeError, UnsupportedError, user_line
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import Variable, double, is_variable, plain
from dualarray.interop.scipy.solvers.linear_solve import refined
from dualarray.interop.scipy.solvers.sparse.operators import Operators, for_attempt
from dualarray.transforms.solver_support import constant, variation

#: An eigenvector that moves this many times faster than the matrix belongs to a repeated eigenvalue.
_MAX_GROWTH = 1e11


def _bordered(
    build: Callable[..., dict[str, Any]],
    line: str,
    b: Any,
    is_transposed: bool,
    value: Any,
    border: Any,
    *arrays: Any,
) -> Any:
    """Solves with ``[[A - value M, -border], [-border^H, 0]]``, which is Hermitian."""
    operators, size, b = build(*arrays), len(border), b.conj() if is_transposed else b
    a, m = operators["A"], operators.get("M", scipy.sparse.identity(size))
    times: Callable[..., Any] = lambda z: np.append(
        a @ z[:-1] - value * (m @ z[:-1]) - border * z[-1], -np.vdot(border, z[:-1])
    )
    z = None
    if not any(isinstance(each, linalg.LinearOperator) for each in (a, m)):
        shifted = scipy.sparse.csc_array(a) - value * scipy.sparse.csc_array(m)
        with contextlib.suppress(RuntimeError):  # exactly singular
            z = linalg.splu(
                scipy.sparse.bmat([[shifted, -border[:, None]], [-border.conj()[None], None]], "csc")
            ).solve(b)
    probe = np.random.default_rng(0).standard_normal(size + 1)
    limit = _MAX_GROWTH * np.linalg.norm(b) * np.linalg.norm(probe) / np.linalg.norm(times(probe))
    if z is None or not np.linalg.norm(z) < limit:
        # Where a change keeps equal eigenvalues equal the system is singular, but these find a solution.
        method = linalg.gmres if b.dtype.kind == "c" else linalg.minres
        z = method(
            linalg.LinearOperator((size + 1,) * 2, times, dtype=b.dtype), b, rtol=1e-14, maxiter=10 * size
        )[0]
        if not (np.linalg.norm(z) < limit and np.linalg.norm(times(z) - b) <= 1e-7 * np.linalg.norm(b)):
            raise DerivativeError(
                f"eigsh: the Jacobian of an eigenpair is singular, in the call at {line}. Its eigenvalue "
                f"{value:.6g} is repeated, or nearly so; break the symmetry, or use eigh on the dense matrix."
            )
    return z.conj() if is_transposed else z


def _pair(operators: Operators, value: Any, vector: Any, with_vector: bool) -> tuple[Any, Any]:
    a = operators.each["A"].times
    m = operators.each["M"].times if "M" in operators.each else lambda x: x
    border = constant(m(vector))
    residual = lambda z: np.concatenate([a(z[:-1]) - z[-1] * m(z[:-1]), -np.vdot(border, z[:-1])[None]])
    solve = functools.partial(_bordered, operators.builder(), user_line())
    start, constants = np.concatenate([vector, value[None]]), [value, border, *operators.arrays]
    lower = refined(start, residual, solve, constants, skip=1)[:-1]
    value = value + variation(np.vdot(lower, a(lower)).real / np.vdot(lower, m(lower)).real)
    if not with_vector:
        return value, None
    moved = refined(start, residual, solve, constants)[:-1]
    square = np.vdot(moved, m(moved)).real
    return value, vector + variation(moved * np.sqrt(constant(square) / square))


def eigsh(original: Any, A: Any, *args: Any, **options: Any) -> Any:
    names = (
        "k",
        "M",
        "sigma",
        "which",
        "v0",
        "ncv",
        "maxiter",
        "tol",
        "return_eigenvectors",
        "Minv",
        "OPinv",
        "mode",
    )
    options = dict(zip(names, args)) | options
    matrices = {"A": A} | {key: options.pop(key, None) for key in ("M", "Minv", "OPinv")}
    starts = {key: double(each) for key in ("sigma", "v0") if (each := options.pop(key, None)) is not None}
    options = {key: plain(each) for key, each in options.items()}
    if not is_variable(starts):
        with contextlib.suppress(Variable):
            given = {key: for_attempt(each) for key, each in (matrices | starts).items()}
            return original(given.pop("A"), **given, **options)
    operators, with_vectors = Operators("eigsh", float, **matrices), options.pop("return_eigenvectors", True)
    if any(operators.each[key].times is None for key in operators.each.keys() & {"A", "M"}):
        raise UnsupportedError(
            f"eigsh: an operator that is compiled code cannot meet derivatives, at {user_line()}"
        )
    if "rng" in inspect.signature(original).parameters and options.get("rng") is None:
        options["rng"] = 0  # any start will do, and a fixed one makes the call repeatable
    size, build, keys = operators.each["A"].shape[0], operators.builder(), list(starts)
    count = min(options.get("k", 6), size)

    def solve(*arrays: Any) -> Any:
        given = build(*arrays[len(keys) :]) | {key: np.array(x)[()] for key, x in zip(keys, arrays)}
        matrix = given.pop("A")
        values, vectors = original(matrix, **given, **options)
        if not with_vectors:  # SciPy orders the values differently without their vectors
            order = original(matrix, **given, **options, return_eigenvectors=False) if count > 1 else values
            places = np.argsort(values)[np.argsort(np.argsort(order))]
            values, vectors = values[places], vectors[:, places]
        return np.column_stack([values, vectors.T])

    found = host_call(solve, [*starts.values(), *operators.arrays], (), (count, size + 1), operators.dtype)
    values, vectors = zip(*[_pair(operators, row[0].real, row[1:], with_vectors) for row in found])
    return (np.stack(values), np.stack(vectors, axis=1)) if with_vectors else np.stack(values)
