"""``cg``, ``gmres`` and their relatives. The derivatives solve with the same method, matrix and tolerance."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import linalg

from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import Variable, array, double, is_variable, plain
from dualarray.interop.scipy.solvers.linear_solve import refined, solved
from dualarray.interop.scipy.solvers.sparse.operators import Operators, for_attempt
from dualarray.transforms.implicit import UNCONVERGED
from dualarray.transforms.solver_support import any_slice, constant, refusing_derivative, variation

#: The methods for Hermitian matrices, whose transposes are their conjugates.
_HERMITIAN = ("cg", "minres")
_REFINEMENTS = 8


def _for_derivatives(
    original: Any, build: Callable[..., dict[str, Any]], options: dict[str, Any]
) -> Callable[..., Any]:
    name, line = original.__name__, user_line()
    # An absolute tolerance and a limit that a good start makes do with would not suit another right-hand side.
    options = {
        key: each
        for key, each in options.items()
        if key not in ("atol", "callback", "maxiter", "callback_type")
    }
    options["rtol"] = options.get("rtol", 1e-5) or 1e-10

    def solve(b: Any, is_transposed: bool, *arrays: Any) -> Any:
        operators, scale = build(*arrays), np.abs(b).max()
        if is_transposed and name not in _HERMITIAN:
            operators = {key: linalg.aslinearoperator(each).H for key, each in operators.items()}
            try:
                operators.get("M", operators["A"]).matvec(b)
            except NotImplementedError:
                operators.pop("M", None)
        matrix, b = operators.pop("A"), (b.conj() if is_transposed else b) / scale
        x, info = original(matrix, b, **operators, **options)
        for _ in range(
            _REFINEMENTS if name == "minres" else 0
        ):  # which also stops at a least-squares solution
            rest = b - matrix @ x + options.get("shift", 0.0) * x
            if not (info := np.linalg.norm(rest) > max(options["rtol"], 1e-8) * np.linalg.norm(b)):
                break
            x = x + original(matrix, rest, **operators, **options)[0]
        if info or not np.isfinite(x).all():
            raise DerivativeError(
                f"{name}: the solve for the derivative has not converged, in the call at {line}. The matrix may be "
                "singular, or may need a preconditioner."
            )
        return (x.conj() if is_transposed else x) * scale

    return solve


def krylov(original: Any, A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
    name, options = original.__name__, {key: plain(each) for key, each in options.items()}
    if not is_variable([b, x0]):
        with contextlib.suppress(Variable):
            return original(for_attempt(A), plain(b), plain(x0), M=for_attempt(M), **options)
    b = double(b)
    operators = Operators(name, b.dtype, A=A, M=M)
    matrix, build = operators.each["A"], operators.builder()
    if matrix.shape != (b.size, b.size):
        raise ValueError(
            f"{name}: needs a square matrix and a vector of its size, received {matrix.shape} and {b.shape}"
        )
    b = array(b.ravel(), operators.dtype)
    starts = [] if x0 is None or isinstance(x0, str) else [array(x0, b.dtype).ravel()]
    fixed, count = {} if starts else {"x0": x0}, 1 + len(starts)

    def solve(*arrays: Any) -> Any:
        given = build(*arrays[count:])
        return np.append(*original(given.pop("A"), *arrays[:count], **fixed, **given, **options))

    found = host_call(solve, [b, *starts, *operators.arrays], (), (b.size + 1,), b.dtype)
    x, info = found[:-1], found[-1].real.astype(int)
    if not any_slice(info):
        shift = options.get("shift", 0.0)
        routine = _for_derivatives(original, build, options)
        if matrix.times is None:
            return x + solved(variation(b), routine, operators.arrays), 0
        return refined(x, lambda x: matrix.times(x) - shift * x - b, routine, operators.arrays), 0
    return refusing_derivative(constant(x), [b, *matrix.arrays], name, UNCONVERGED), info
