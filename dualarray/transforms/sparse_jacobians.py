"""`sparse_jacobian`."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.sparse_duals import SparseLevel
from dualarray.autodiff.terms import Matrix, assembled
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import Device
from dualarray.core.values import Value
from dualarray.transforms.argnums import Call, checked_argnums, require_function
from dualarray.transforms.conversion import Boundary
from dualarray.transforms.transformed import returns_function


def _require_real(what: str, values: Sequence[Value]) -> None:
    for value in values:
        if value.dtype.kind == "c":
            raise TypeError(
                f"sparse_jacobian: needs real {what}, received {value.dtype}; use the real and imaginary parts"
            )


def _differentiate(boundary: Boundary, f: Callable[..., Any], call: Call) -> list[Matrix]:
    """A matrix for each argument that is differentiated."""
    from scipy import sparse

    variables = call.variables(boundary)
    _require_real("arguments", variables)
    starts = list(itertools.accumulate((value.size for value in variables), initial=0))
    with SparseLevel(starts[-1]) as level:
        returned = call.run(boundary, f, [level.watch(x, start) for x, start in zip(variables, starts)])
        values, _ = boundary.results(returned, "Compute other things outside sparse_jacobian.")
        _require_real("results", values)
        terms = [level.terms(value) for value in values]
    blocks = [assembled(each, value.size, level.width) for each, value in zip(terms, values)]
    blocks = blocks or [assembled((), 0, level.width)]
    matrix = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
    matrix.sum_duplicates()
    matrix = matrix.astype(np.result_type(np.float32, *(value.dtype for value in values)), copy=False)
    if len(call.spans) == 1:
        return [matrix]
    return [matrix[:, starts[span.start] : starts[span.stop]] for _, span in call.spans.values()]


@returns_function
def sparse_jacobian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, device: Device | str | None = None
) -> Callable[..., Any]:
    """The Jacobian as a ``scipy.sparse.csr_array`` of shape ``(output size, input size)``, in one call of `f`.

    Rows and columns follow the elements in C order, and the leaves of containers one after another. The
    pattern is that at the point of the call: an entry that is zero there may be left out.

    Args:
        argnums: the positional argument to differentiate, or a tuple of them for a tuple of matrices.
        device: where to compute the function. The matrix is always on the host.
    """
    require_function("sparse_jacobian", f)
    numbers = checked_argnums("sparse_jacobian", argnums)
    if importlib.util.find_spec("scipy") is None:
        raise ImportError("sparse_jacobian: needs SciPy; install it with pip install scipy")

    @functools.wraps(f, updated=())
    @in_copied_context
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Call("sparse_jacobian", numbers, args, kwargs)
        with Boundary("sparse_jacobian", f, call.leaves, device, borrow=True) as boundary:
            return call.select(_differentiate(boundary, f, call))

    return transformed
