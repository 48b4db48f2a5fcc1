"""``expm_multiply``: Taylor's series in equal substeps (Al-Mohy and Higham, 2011), as a loop of products."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import linalg

from dualarray.array.dualarray import wrap
from dualarray.interop.scipy.solvers.arrays import Variable, array, double, is_variable, plain, real
from dualarray.interop.scipy.solvers.sparse.operators import for_attempt
from dualarray.interop.scipy.sparse.matrix import as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Sparse
from dualarray.loops.marks import call_user
from dualarray.loops.sites import rolled
from dualarray.transforms.solver_support import constant, over_slices, running_order

#: The largest norm of one substep. Its terms grow to about ``exp`` of this before they cancel.
_REACH = 8.0


def _product_and_norm(matrix: Any, columns: Any) -> tuple[Callable[[Any], Any], Any, Any]:
    """The product with the matrix less a multiple of the identity, that multiple, and about the norm of the rest."""
    times: Callable[[Any], Any]
    if isinstance(matrix, linalg.LinearOperator):
        times = lambda x: np.stack(
            [array(call_user(matrix._matvec, column.copy())).ravel() for column in x.T], axis=1
        )
        x = array(np.random.default_rng(0).standard_normal((len(columns), 1)), columns.dtype)
        norm = real(0.0)
        for _ in range(12):  # the power method comes from below, and the factor makes up for that
            x = constant(times(x / np.maximum(np.linalg.norm(x), 1e-300)))
            norm = np.maximum(norm, 1.5 * np.linalg.norm(x))
        return times, 0.0, norm
    if is_matrix(matrix):
        matrix = as_matrix(matrix)._merged()
        entries, structure = array(matrix._entries, columns.dtype)[None], Sparse(matrix._pattern)
        # By a gather and a scatter, which a native loop can run, as it cannot SciPy's product.
        times = lambda x: wrap(structure.product(entries._read(), x._read()))
        sums = matrix._with(np.abs(constant(array(matrix._entries))))._summed(
            len(columns), matrix._pattern.columns
        )
    else:
        matrix = double(matrix)
        times = matrix.__matmul__
        sums = np.sum(np.abs(constant(matrix)), axis=0)
    diagonal = constant(array(matrix.diagonal()))
    shift = np.mean(diagonal)
    return lambda x: times(x) - shift * x, shift, np.max(sums - np.abs(diagonal) + np.abs(diagonal - shift))


def _plan(norm: Any, t: Any) -> tuple[int, int]:
    """The numbers of substeps and of terms in each. Rounding the norm up lets `jit` replay at nearby points."""
    reach = 2 ** (int(over_slices(np.max, np.ceil(2 * np.log2(np.maximum(norm * np.abs(t), 1e-3))))) / 2)
    substeps = math.ceil(reach / _REACH)
    terms = next(k for k in range(2, 99) if (reach / substeps) ** k < 2.0**-53 * math.factorial(k))
    return substeps, terms + running_order()


@rolled
def _march(
    times: Callable[[Any], Any], shift: Any, t: Any, plan: tuple[int, int], columns: Any, count: int
) -> Any:
    """The stack of `columns` after each of `count` steps of length `t`."""
    (substeps, terms), results = plan, array(np.zeros((count, *columns.shape)), columns.dtype)
    h = t / substeps
    for substep in range(count * substeps):
        term = columns
        for power in range(1, terms + 1):
            term = times(term) * (h / power)
            columns = columns + term
        columns = columns * np.exp(shift * h)
        results[substep // substeps] = columns
    return results


def expm_multiply(
    original: Any,
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Any:
    if not is_variable([B, start, stop]):
        with contextlib.suppress(Variable):
            return original(for_attempt(A), *plain((B, start, stop, num, endpoint, traceA)))
    b = double(B.toarray() if is_matrix(B) else B)
    if b.ndim not in (1, 2) or np.shape(A) != (len(b), len(b)):
        raise ValueError(
            f"expm_multiply: needs a square matrix and as many rows of B, received {np.shape(A)} and {b.shape}"
        )
    columns = array(b.reshape(len(b), -1), np.result_type(b.dtype, getattr(A, "dtype", float)))
    times, shift, norm = _product_and_norm(A, columns)
    is_sampled = any(each is not None for each in (start, stop, num, endpoint))
    t = real(start if is_sampled else 1.0)
    first = _march(times, shift, t, _plan(norm, t), columns, 1)
    count = 50 if num is None else num
    if not is_sampled or count == 1:
        return first.reshape((1,) * is_sampled + b.shape)
    step = (real(stop) - t) / (count - (endpoint is None or bool(endpoint)))
    rest = _march(times, shift, step, _plan(norm, step), first[0], count - 1)
    return np.concatenate([first, rest]).reshape(count, *b.shape)
