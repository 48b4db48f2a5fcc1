"""Matrices and linear operators in two forms: as products of DualArrays, and as SciPy's objects on the host."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import linalg

from dualarray.array.dualarray import DualArray
from dualarray.core.errors import UnsupportedError, user_line
from dualarray.interop.marshalling import Holder, has_arrays
from dualarray.interop.scipy.solvers.arrays import Variable, array, double, for_scipy, is_variable, plain
from dualarray.interop.scipy.solvers.callbacks import Callback, Unrecordable
from dualarray.interop.scipy.solvers.linear_solve import solved
from dualarray.interop.scipy.solvers.search import Compiled, RecordedFunction, itself
from dualarray.interop.scipy.sparse.matrix import as_matrix, is_matrix
from dualarray.transforms.reverse import vjp
from dualarray.transforms.solver_support import Fault, refusing_derivative

_INCOMPLETE = Fault(
    "incomplete factors depend on which entries are dropped", "Use them as a preconditioner, or use splu."
)


class LinearOperator(linalg.LinearOperator):  # type: ignore[misc]
    """SciPy's operator of functions, whose products keep their derivatives."""

    def __init__(
        self,
        shape: Any,
        matvec: Any,
        rmatvec: Any = None,
        matmat: Any = None,
        dtype: Any = None,
        rmatmat: Any = None,
    ) -> None:
        super().__init__(array(matvec(np.zeros(shape[1]))).dtype if dtype is None else dtype, shape)
        self._functions = matvec, rmatvec

    def _matvec(self, x: Any) -> Any:
        return self._functions[0](x)

    def _rmatvec(self, x: Any) -> Any:
        if self._functions[1] is None:
            raise NotImplementedError("rmatvec is not defined")
        return self._functions[1](x)

    def _product(self, function: Callable[[Any], Any], x: Any) -> Any:
        x = array(x) if has_arrays([x]) else np.asarray(x)
        columns = [function(each) for each in x.T] if x.ndim == 2 else [function(x)]
        result = array(columns) if is_variable(columns) else np.array(plain(columns))
        return result.reshape(len(columns), -1).T if x.ndim == 2 else result.ravel()

    def matvec(self, x: Any) -> Any:
        return self._product(self._matvec, x)

    def rmatvec(self, x: Any) -> Any:
        return self._product(self._rmatvec, x)

    matmat, rmatmat = matvec, rmatvec

    def _combined(self, shape: Any, other: Any, matvec: Any, rmatvec: Any) -> "LinearOperator":
        dtype = np.result_type(self.dtype, getattr(other, "dtype", other))
        return LinearOperator(shape, matvec, rmatvec, dtype=dtype)

    def dot(self, x: Any) -> Any:
        if isinstance(x, linalg.LinearOperator):
            matvec, rmatvec = lambda v: self.matvec(x._matvec(v)), lambda v: x._rmatvec(self.rmatvec(v))
            return self._combined((self.shape[0], x.shape[1]), x, matvec, rmatvec)
        if np.ndim(x):
            return self.matvec(x)
        return self._combined(
            self.shape, x, lambda v: x * self.matvec(v), lambda v: np.conj(x) * self.rmatvec(v)
        )

    __matmul__ = __mul__ = __call__ = dot

    def __rmul__(self, x: Any) -> Any:
        return super().__rmul__(x) if np.ndim(x) else self.dot(x)

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __add__(self, x: Any) -> Any:
        if not isinstance(x, linalg.LinearOperator):
            return NotImplemented
        if x.shape != self.shape:
            raise ValueError(
                f"add: linear operators must have one shape, received {self.shape} and {x.shape}"
            )
        matvec, rmatvec = lambda v: self.matvec(v) + x._matvec(v), lambda v: self.rmatvec(v) + x._rmatvec(v)
        return self._combined(self.shape, x, matvec, rmatvec)


def as_linear_operator(A: Any) -> Any:
    if not isinstance(A, (np.ndarray, DualArray)) and not is_matrix(A):
        return linalg.aslinearoperator(A)
    matrix = A if is_matrix(A) else np.atleast_2d(A if isinstance(A, DualArray) else np.asarray(A))
    return LinearOperator(
        matrix.shape, lambda x: matrix @ x, lambda x: matrix.conj().T @ x, dtype=matrix.dtype
    )


class IncompleteFactors:
    """What ``spilu`` gives for a matrix with derivatives. It is a preconditioner, and has none in the matrix."""

    def __init__(self, A: Any, *args: Any, **options: Any) -> None:
        matrix = as_matrix(A)
        self.shape, self._entries, pattern = matrix.shape, double(matrix._entries), matrix._pattern

        @functools.lru_cache(maxsize=1)
        def factors(entries: bytes, dtype: Any) -> Any:
            return linalg.spilu(pattern.compressed(np.frombuffer(entries, dtype)).tocsc(), *args, **options)

        self._routine = lambda b, is_transposed, x: factors(x.tobytes(), x.dtype).solve(
            b, "NT"[is_transposed]
        )

    def solve(self, rhs: Any) -> Any:
        x = solved(array(rhs, self._entries.dtype), self._routine, [self._entries])
        zero = array(0, x.dtype)
        return x + refusing_derivative(zero, [self._entries], "spilu", _INCOMPLETE, lazily=True)


def for_attempt(operator: Any) -> Any:
    """The operator for SciPy's own attempt. Raises `Variable` if that must not be made."""
    if isinstance(operator, Holder) or is_variable(operator):
        raise Variable
    if isinstance(operator, linalg.LinearOperator) and operator.shape[1]:
        with contextlib.suppress(
            TypeError, AttributeError
        ):  # compiled code, or a sum whose terms refuse for themselves
            for_scipy(operator._matvec)(np.ones(operator.shape[1], operator.dtype))
    return plain(operator)


class Operator(NamedTuple):
    """A square or rectangular linear map.

    Attributes:
        times: its product with a vector, with derivatives; or None if it is compiled code, and so a constant.
        arrays: what it depends on.
        on_host: from the plain values of those to a matrix or a ``LinearOperator`` of SciPy's.
    """

    shape: tuple[int, int]
    dtype: Any
    times: Any
    arrays: Sequence[Any]
    on_host: Callable[..., Any]


def _adjoint(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda y: vjp(function, np.zeros_like(y))[1](y)[0]


def _of_function(name: str, operator: Any, dtype: Any) -> Operator:
    times, model = (
        lambda x: array(operator._matvec(x.copy()), dtype).ravel(),
        np.ones(operator.shape[1], dtype),
    )
    callback = Callback(times, 1)
    try:
        callback.record(model, {})
    except Unrecordable as error:
        try:
            for_scipy(operator.matvec)(model)
        except Variable:
            raise error.__cause__ or error from None
        return Operator(operator.shape, dtype, None, [], lambda: operator)
    if callback.has_branches():
        raise UnsupportedError(
            f"{name}: a linear operator must not look at the values of its vector, at {user_line()}"
        )
    compiled = Compiled(0, callback.paths, model)

    def on_host(*arrays: Any) -> Any:
        function = RecordedFunction(compiled, arrays)
        return linalg.LinearOperator(
            operator.shape, function.derived(itself), function.derived(_adjoint), dtype=dtype
        )

    return Operator(operator.shape, dtype, times, callback.arrays(), on_host)


def operator_of(name: str, matrix: Any, dtype: Any = float) -> Operator:
    """A dense or sparse matrix or an operator, for vectors of at least this dtype."""
    if isinstance(matrix, linalg.LinearOperator):
        return _of_function(name, matrix, np.result_type(matrix.dtype, dtype))
    if not is_matrix(matrix):
        matrix = np.atleast_2d(double(matrix))
        return Operator(
            matrix.shape, np.result_type(matrix.dtype, dtype), matrix.__matmul__, [matrix], np.asarray
        )
    matrix = as_matrix(matrix)
    entries = double(matrix._entries)
    return Operator(
        matrix.shape,
        np.result_type(entries.dtype, dtype),
        matrix.__matmul__,
        [entries],
        matrix._pattern.compressed,
    )


class Operators:
    """Several operators by name, whose arrays travel together."""

    def __init__(self, name: str, dtype: Any, **given: Any) -> None:
        self.each = {
            key: operator_of(name, matrix, dtype) for key, matrix in given.items() if matrix is not None
        }
        self.arrays = [x for operator in self.each.values() for x in operator.arrays]
        self.dtype = np.result_type(*[operator.dtype for operator in self.each.values()])
        self._builders = [
            (key, operator.on_host, len(operator.arrays)) for key, operator in self.each.items()
        ]

    def builder(self) -> Callable[..., dict[str, Any]]:
        """From the plain values of `arrays` to SciPy's objects by name. It holds no array of this call."""
        builders = self._builders

        def on_host(*arrays: Any) -> dict[str, Any]:
            remaining = iter(arrays)
            return {key: build(*[next(remaining) for _ in range(count)]) for key, build, count in builders}

        return on_host
