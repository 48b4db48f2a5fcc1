"""``numpy.matrix``: two axes whatever is done to it, and ``*`` for the matrix product.

Which of NumPy's functions give a matrix again follows no rule. So they run on our plain arrays, and NumPy is
asked for the class and shape of the result with sample matrices of the same shapes.
"""

import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.hooks import hooks
from dualarray.array.operands import to_value
from dualarray.core.errors import user_line
from dualarray.interop.subclasses import BINARY_OPERATORS, OTHER_OPERATORS, Subclass
from dualarray.transforms.trees import mapped, rebuilt


class Matrix(Subclass):
    """The counterpart of a ``numpy.matrix``."""

    __slots__ = ()

    def getA(self) -> DualArray:
        """A view that is a plain array."""
        return DualArray._on(self._storage, self._chain)

    def getA1(self) -> DualArray:
        """The elements as a plain array with one axis."""
        return self.getA().ravel()

    def getT(self) -> DualArray:
        """The transpose."""
        return as_matrix(self.getA().T)

    def getH(self) -> DualArray:
        """The conjugate transpose."""
        return as_matrix(self.getA().T.conj())

    def getI(self) -> DualArray:
        """The inverse, or the pseudo-inverse if it is not square."""
        invert: Any = np.linalg.inv if self.shape[0] == self.shape[1] else np.linalg.pinv
        return as_matrix(invert(self.getA()))

    A, A1, T, H, I = map(property, (getA, getA1, getT, getH, getI))  # noqa: E741

    def __getitem__(self, key: Any, /) -> DualArray:
        part = self.getA()[_plain(key)]
        picks_column = type(key) is tuple and len(key) > 1 and _is_number(key[1])
        return part if part._kind else as_matrix(part[:, None] if part.ndim == 1 and picks_column else part)

    def __imul__(self, other: Any, /) -> Any:
        self[...] = self * other
        return self

    def __ipow__(self, other: Any, /) -> Any:
        self[...] = self**other
        return self

    def tolist(self) -> Any:
        return self.getA().tolist()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, kwargs)


KINDS = frozenset((Matrix, np.matrix))


def as_matrix(x: Any) -> Any:
    """A matrix that is a view of `x`."""
    if x.ndim != 2:
        shape = tuple(n for n in x.shape if n != 1) if x.ndim > 2 else x.shape
        if len(shape) > 2:
            raise ValueError(f"matrix: needs at most two axes, received shape {x.shape}; use an array")
        x = x.reshape((1,) * (2 - len(shape)) + shape)
    return Matrix.viewing(x)


def _is_number(x: Any) -> bool:
    return bool(x._kind) if isinstance(x, DualArray) else np.isscalar(x)


def _plain(obj: Any) -> Any:
    return mapped(lambda x: x.A if type(x) in KINDS else x, obj)


def _ours(x: Any) -> DualArray:
    return x if isinstance(x, DualArray) else wrap_array(to_value("matrix", x))


def operate(name: str, *operands: Any, **options: Any) -> Any:
    """Python's operator, by the name of its ufunc."""
    x, y = operands[0], operands[-1]
    if name == "multiply" and not options and not (_is_number(x) or _is_number(y)):
        x, y = _plain(operands)
        # Only the right operand is made a matrix first, and so a vector there is a row.
        return as_matrix(np.dot(_ours(x), as_matrix(_ours(y)).A))
    if name == "power" and type(x) in KINDS:
        return as_matrix(np.linalg.matrix_power(_ours(x.A), operator.index(y)))
    return call_ufunc(getattr(np, name), "__call__", operands, options)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = getattr(ufunc, method)(*_plain(inputs), **_plain(kwargs))
    if "out" in kwargs and len(kwargs["out"]) == 1:
        return kwargs["out"][0]
    return mapped(lambda x: as_matrix(_ours(x)) if np.ndim(x) else x, result)


def sample(x: Any, matrices: bool) -> Any:
    """Sample numbers of the shape of `x`, positive definite if it is square. Integers stay, as they may be indices."""
    if not isinstance(x, (DualArray, np.ndarray)):
        return x
    if x.dtype.kind in "fc":
        places = sum(np.indices(x.shape), np.zeros(x.shape))
        array = np.array(1 / (1.5 + places) + (np.eye(*x.shape[-2:]) if x.ndim > 1 else 0), x.dtype)
    else:
        array = np.array(x)
    return array.view(np.matrix) if matrices and type(x) in KINDS else array if x.shape else array[()]


def call_function(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], name: str = "") -> Any:
    """One of NumPy's functions or methods, with matrices among its arguments."""
    plain = _plain(args), _plain(kwargs)
    result = function(*plain[0], **plain[1]) if name else hooks.function(function, *plain)
    if result is None or kwargs.get("out") is not None:
        return kwargs.get("out")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        calls = [mapped(lambda x, m=m: sample(x, m), (args, kwargs)) for m in (True, False)]  # type: ignore[misc]
        model, check = (function(*positional, **named) for positional, named in calls)
    return _like(name or function.__name__, result, model, check)


def _like(name: str, result: Any, model: Any, check: Any) -> Any:
    """The result with the class and shape of `model`, NumPy's answer for samples. `check` is that for arrays."""
    if isinstance(result, (list, tuple)) and any(isinstance(each, DualArray) for each in result):
        items = [_like(name, *each) for each in zip(result, model, check, strict=True)]
        return rebuilt(result, items)
    if not isinstance(result, DualArray):
        return result
    found, expected = np.asarray(model).ravel(), np.asarray(check).ravel()
    if found.size != expected.size or not np.allclose(found, expected, equal_nan=True):
        raise TypeError(
            f"{name}: means something else for a numpy.matrix than for an array, at {user_line()}; pass m.A"
        )
    if found.size == result.size and np.shape(model) != result.shape:
        result = result.reshape(np.shape(model))
    return as_matrix(result) if type(model) is np.matrix else result


def _method(name: str) -> Callable[..., Any]:
    def call(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(x, name)(*args, **kwargs)

    return lambda *args, **kwargs: call_function(call, args, kwargs, name)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: operate(name, *(operands[::-1] if reflected else operands))


def _keeping(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: as_matrix(getattr(self.A, name)(*args, **kwargs))


def _part(name: str) -> property:
    return property(lambda self: as_matrix(getattr(self.A, name)), getattr(DualArray, name).fset)


for _name, _ufunc in BINARY_OPERATORS.items() | {("matmul", np.matmul)}:
    setattr(Matrix, f"__{_name}__", _operator(_ufunc.__name__))
    setattr(Matrix, f"__r{_name}__", _operator(_ufunc.__name__, reflected=True))
for _name, _ufunc in OTHER_OPERATORS.items():
    setattr(Matrix, f"__{_name}__", _operator(_ufunc.__name__))
for _name in ("astype", "conj", "conjugate", "copy", "view"):
    setattr(Matrix, _name, _keeping(_name))
for _name in ("diagonal", "flatten", "ravel", "trace"):
    setattr(Matrix, _name, _method(_name))
for _name in ("imag", "real"):
    setattr(Matrix, _name, _part(_name))
