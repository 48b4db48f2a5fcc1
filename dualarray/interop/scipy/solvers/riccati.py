"""The algebraic Riccati equations. Their Jacobians are the Lyapunov operators of the closed loop."""

import functools
from typing import Any

import numpy as np
import scipy.linalg

from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import register
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import array
from dualarray.interop.scipy.solvers.linear_solve import refined


def _adjoint(matrix: Any) -> Any:
    return matrix.conj().T


def _hermitian(matrix: Any) -> Any:
    return (matrix + _adjoint(matrix)) / 2


def _lyapunov(is_discrete: bool, change: Any, is_transposed: bool, closed: Any, e: Any) -> Any:
    """``z`` with ``closed^H z e + e^H z closed = change``, or in discrete time ``closed^H z closed - e^H z e``."""
    inverse = np.linalg.inv(e)
    loop, outer = (
        (np.conj(inverse @ closed), inverse.conj())
        if is_transposed
        else (_adjoint(inverse @ closed), _adjoint(inverse))
    )
    change = outer @ change @ _adjoint(outer) if is_transposed else change
    if is_discrete:
        solution = scipy.linalg.solve_discrete_lyapunov(loop, -change)
    else:
        solution = scipy.linalg.solve_continuous_lyapunov(loop, change)
    return solution if is_transposed else outer @ solution @ _adjoint(outer)


def _riccati(
    is_discrete: bool, a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True
) -> Any:
    original = scipy.linalg.solve_discrete_are if is_discrete else scipy.linalg.solve_continuous_are
    optional = {key: each for key, each in (("e", e), ("s", s)) if each is not None}
    a, b, q, r, *given = arrays = [
        np.atleast_2d(x) for x in inexact(original.__name__, a, b, q, r, *optional.values())
    ]
    if any(x.ndim > 2 for x in arrays):
        return NotImplemented
    solve = lambda *xs: original(*xs[:4], **dict(zip(optional, xs[4:])), balanced=balanced)
    x = host_call(solve, [array(x) for x in arrays], (), q.shape, q.dtype)
    named = dict(zip(optional, given))
    e, s = named.get("e", np.zeros_like(a) + np.eye(len(a), dtype=a.dtype)), named.get("s", 0.0)
    q, r = _hermitian(q), _hermitian(r)

    def coupling_and_gain(x: Any) -> tuple[Any, Any]:
        coupling = _adjoint(a if is_discrete else e) @ x @ b + s
        return coupling, np.linalg.solve(r + _adjoint(b) @ x @ b if is_discrete else r, _adjoint(coupling))

    def residual(x: Any) -> Any:
        coupling, gain = coupling_and_gain(x)
        drift = _adjoint(a) @ x @ a - _adjoint(e) @ x @ e if is_discrete else 2 * _adjoint(a) @ x @ e
        return _hermitian(drift - coupling @ gain + q)

    return refined(
        x, residual, functools.partial(_lyapunov, is_discrete), [a - b @ coupling_and_gain(x)[1], e]
    )


register(
    scipy.linalg,
    {
        "solve_continuous_are": functools.partial(_riccati, False),
        "solve_discrete_are": functools.partial(_riccati, True),
    },
)
