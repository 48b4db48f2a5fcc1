"""``x.flat``: the elements of an array in C order, for reading and writing."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dualarray.array.indexing import select
from dualarray.array.operands import to_value
from dualarray.ir.dtypes import contiguous_strides
from dualarray.ops.indexed import iota


def _comparison(name: str) -> Callable[..., Any]:
    return lambda self, other: getattr(self.copy(), name)(other)


class Flat:
    """As ``numpy.flatiter``."""

    __slots__ = ("base", "index")

    def __init__(self, base: Any) -> None:
        self.base = base
        #: The position of the element that comes next.
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        return self._coordinates(self.index)

    def _coordinates(self, position: Any) -> tuple[Any, ...]:
        shape = self.base.shape
        return tuple([position // (unit or 1) % n for unit, n in zip(contiguous_strides(shape, 1), shape)])

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self.base[self._coordinates(self.index - 1)]

    def copy(self) -> Any:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.base.ravel(), dtype, copy=copy)

    def _located(self, key: Any) -> tuple[Any, Any]:
        """A view of the array, and the key into it that selects what `key` does."""
        base = self.base
        if key is None or (isinstance(key, tuple) and (len(key) > 1 or any(each is None for each in key))):
            raise IndexError(f"flat: takes one integer, slice, or integer or boolean array, received {key!r}")
        if chain := base._whole().reshaped((base.size,)):
            return base._through(chain), key
        selection = select((base.size,), key, base.device)
        if selection.indices:
            return base, self._coordinates(base._of(selection.indices[0]))
        ((start, step, _),), shape = selection.view.axes, selection.shape
        return base, self._coordinates(
            base._of(iota(shape[0], base.device)) * step + start if shape else start
        )

    def __getitem__(self, key: Any) -> Any:
        array, key = self._located(key)
        return array[key].copy()

    def __setitem__(self, key: Any, new: Any) -> None:
        """Too few values are repeated, and too many are cut short."""
        array, key = self._located(key)
        if type(new) not in (bool, int, float, complex):
            shape = select(array.shape, key, array.device).shape
            new = array._of(to_value("flat", new.copy() if isinstance(new, Flat) else new, array.device))
            if not new.size:
                return
            if new.size > 1 and not shape:
                raise ValueError(f"flat: one element cannot take {new.size} values; index with a slice")
            new = np.resize(new, shape)
        array[key] = new

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (
        _comparison(f"__{name}__") for name in ("eq", "ne", "lt", "le", "gt", "ge")
    )
