"""The result of arithmetic between a DualArray and a pandas Series.

A Series cannot hold a derivative, so the result is ours. But the script that made it takes it for a Series,
which pairs elements by label, skips NaNs and has ``ddof=1``. A plain array would quietly compute something
else, so a `Column` keeps the labels, and follows pandas or refuses wherever the two differ.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.hooks import hooks
from dualarray.core.errors import user_line
from dualarray.core.values import is_active
from dualarray.interop.subclasses import BINARY_OPERATORS, OTHER_OPERATORS, Subclass

#: NumPy calls a Series's method for these, and the method skips NaNs.
_SKIPPING = {
    getattr(np, name): getattr(np, f"nan{name}")
    for name in ("argmax", "argmin", "max", "mean", "median", "min", "prod", "std", "sum", "var")
}
#: The functions that give a Series with the same labels. A running total keeps each NaN in its place and goes on.
_KEEPING: tuple[Any, ...] = (np.clip, np.round, np.around, np.astype, np.squeeze, np.transpose)
_SELECTING: tuple[Any, ...] = (np.take, np.repeat)
_RUNNING: dict[Any, Any] = {np.cumsum: np.nancumsum, np.cumprod: np.nancumprod}


def is_vector(obj: object) -> bool:
    """Whether `obj` is a Series, an Index or one of pandas's own arrays."""
    pandas: Any = sys.modules.get("pandas")
    return hasattr(pandas, "api") and isinstance(
        obj, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)
    )


class Column(Subclass):
    """A vector with the `index` of a Series."""

    __slots__ = ("index",)
    __pandas_priority__ = property(lambda self: 3500)  # so that labels are always compared

    index: Any

    def to_numpy(self) -> DualArray:
        """The vector without its labels. It keeps its derivative."""
        return DualArray._on(self._storage, self._chain)

    values = property(to_numpy)

    @property
    def T(self) -> DualArray:
        return self

    @property
    def loc(self) -> "_Indexer":
        return _Indexer(self, self._positions().loc)

    @property
    def iloc(self) -> "_Indexer":
        return _Indexer(self, self._positions().iloc)

    def _positions(self) -> Any:
        """The position of each label, as a Series, so that pandas decides what a key selects."""
        return sys.modules["pandas"].Series(np.arange(len(self)), self.index)

    def _at(self, chosen: Any) -> DualArray:
        return labelled(self.to_numpy()[np.asarray(chosen)[()]], labels_of(chosen))

    def __getitem__(self, key: Any, /) -> DualArray:
        return _Indexer(self, self._positions())[key]

    def __setitem__(self, key: Any, value: Any, /) -> None:
        _Indexer(self, self._positions())[key] = value

    def __contains__(self, label: object) -> bool:
        return label in self.index

    def __matmul__(self, other: Any, /) -> Any:
        _common_index("dot", (self, other))
        return np.matmul(*_unlabelled((self, other)))

    dot = __matmul__

    def __iter__(self) -> Any:
        return iter(self.to_numpy())

    def copy(self, order: str = "C") -> DualArray:
        return labelled(super().copy(), self.index)

    def std(self, axis: int | None = None, *, ddof: int = 1) -> Any:
        return np.std(self, axis, ddof=ddof)

    def var(self, axis: int | None = None, *, ddof: int = 1) -> Any:
        return np.var(self, axis, ddof=ddof)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return call_labelled(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        own = bool(args) and args[0] is self
        args, kwargs = _unlabelled(args), dict(zip(kwargs, _unlabelled(list(kwargs.values()))))
        if own and function in _SELECTING:
            return self._at(getattr(self._positions(), function.__name__)(*args[1:], **kwargs))
        if own and function in _RUNNING:
            running = _RUNNING[function](*args, **kwargs)
            return labelled(np.where(np.isnan(args[0]), args[0], running), self.index)
        result = hooks.function(_SKIPPING.get(function, function) if own else function, args, kwargs)
        return labelled(result, self.index) if own and function in _KEEPING else result

    def __getattr__(self, name: str) -> Any:
        series = sys.modules["pandas"].Series
        if name.startswith("_") or name == "index" or not hasattr(series, name):
            raise AttributeError(f"'DualArray' object has no attribute {name!r}")
        if is_active(self._stored()):
            raise AttributeError(
                f"Series.{name}: pandas would drop the derivative of this column, at {user_line()}. "
                "Go on with NumPy's functions of its .to_numpy()."
            )
        return getattr(series(np.array(self), self.index), name)


@dataclass
class _Indexer:
    column: Column
    positions: Any

    def _chosen(self, key: Any) -> Any:
        if getattr(key, "dtype", None) == np.bool_:
            _common_index("indexing", (self.column, key))
        return self.positions[np.asarray(key)[()] if isinstance(key, DualArray) else key]

    def __getitem__(self, key: Any, /) -> DualArray:
        return self.column._at(self._chosen(key))

    def __setitem__(self, key: Any, value: Any, /) -> None:
        chosen = self._chosen(key)
        _common_index("assignment", (chosen, value))
        self.column.to_numpy()[np.asarray(chosen)[()]] = value


def _operator(ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda *operands: call_labelled(ufunc, "__call__", operands[::order], {})


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: call_labelled(ufunc, "__call__", (self, other), {"out": (self,)})


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


for _name, _ufunc in (BINARY_OPERATORS | OTHER_OPERATORS).items():
    setattr(Column, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in BINARY_OPERATORS.items():
    setattr(Column, f"__r{_name}__", _operator(_ufunc, -1))
    setattr(Column, f"__i{_name}__", _in_place(_ufunc))
for _name in ("abs", "add", "sub", "mul", "truediv", "pow"):
    setattr(Column, _name, getattr(Column, f"__{_name}__"))
for _function in {*_SKIPPING, *_RUNNING, *_KEEPING, *_SELECTING} - {np.std, np.var, np.around}:
    setattr(Column, _function.__name__, _method(_function))


def labelled(array: Any, index: Any) -> Any:
    """`array` as a `Column`, if it is a vector that these labels fit."""
    if index is None or not isinstance(array, DualArray) or array.shape != index.shape:
        return array
    column = Column.viewing(array)
    column.index = index
    return column


def labels_of(obj: object) -> Any:
    """The index of a Series or a column, or else None."""
    return getattr(obj, "index", None) if isinstance(obj, Column) or is_vector(obj) else None


def _common_index(name: str, operands: Sequence[Any]) -> Any:
    first, *others = [index for index in map(labels_of, operands) if index is not None] or [None]
    if not all(first.equals(other) for other in others):
        raise ValueError(
            f"{name}: these columns have different labels, by which pandas would pair their elements, at "
            f"{user_line()}. Align the Series first, or pair by position with .to_numpy()."
        )
    return first


def _unlabelled(operands: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x.to_numpy() if isinstance(x, Column) or is_vector(x) else x for x in operands)


def call_labelled(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc of which some operands may be Series or columns."""
    pairs, outs = method in ("__call__", "accumulate") and not ufunc.signature, kwargs.get("out", ())
    index = _common_index(ufunc.__name__, inputs) if pairs else None
    options = kwargs | {"out": _unlabelled(outs)} if outs else kwargs
    result = hooks.ufunc(ufunc, method, _unlabelled(inputs), options)
    return outs[0] if len(outs) == 1 and result is not NotImplemented else labelled(result, index)
