"""Cases for the primitives that call SciPy. `tests.ops.test_table` takes them along every path."""

import numpy as np

import dualarray.interop.scipy.linalg
import dualarray.interop.scipy.sparse
import dualarray.interop.scipy.special  # noqa: F401
from tests.numpy.scipy.calls import sp
from tests.ops.cases import Case, between, real


def dominant(n, seed=0):
    return real(n, n, seed=seed) / n + 2 * np.eye(n)


PRIMITIVE_CASES = [
    Case("special", lambda x: sp.special.gammaln(x), (between(3, 6, 4),)),
    Case(
        "slide", lambda x, k: sp.signal.convolve(x, k, "valid"), (between(1, 2, 4), between(1, 2, 2, seed=1))
    ),
    Case("structured_solve", lambda a, b: sp.linalg.solve_triangular(a, b), (dominant(2), between(1, 2, 2))),
    Case("sparse_product", lambda d, x: sp.sparse.diags(d) @ x, (real(3), real(3, 2, seed=1))),
    Case("lu", lambda a: sp.linalg.lu_factor(a)[0], (dominant(2)[::-1],)),
    Case("matrix_function", lambda a: sp.linalg.expm(a), (between(0.1, 1, 2, 2),)),
    Case("host_call", lambda a: sp.linalg.qr(a, pivoting=True)[2], (real(2, 3),)),
]
