"""The attributes and methods of an ndarray that speak of its memory.

Their answers are those for a storage in C order, whatever layout its value has or will be given.
"""

import gc
import inspect
import math
import operator
import os
import pickle
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import Conversions, peek, require_constant
from dualarray.array.derived import Derived
from dualarray.array.flags import Flags, is_owner
from dualarray.array.foreign import copy_in
from dualarray.array.hooks import hooks
from dualarray.array.storage import Storage, shared_storage
from dualarray.array.view_chain import ViewChain, part_of
from dualarray.backends.protocol import Buffer
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.errors import DerivativeError
from dualarray.core.values import Value
from dualarray.ir.dtypes import CANONICAL, DType, real_dtype
from dualarray.ops.joining import concatenate, stack
from dualarray.ops.linear import full
from dualarray.ops.lines import flattened, sliced
from dualarray.ops.shaping import reshape
from dualarray.ops.ufuncs import from_parts

_BYTES = "Bytes cannot carry it; to call compiled code, give that a rule with custom_vjp."


class _WouldDropError(DerivativeError, AttributeError):
    """A lost derivative that is also an AttributeError, so that ``hasattr`` answers rather than fails."""


def _reinterpreted(value: Value) -> Value:
    """Complex numbers as pairs of real ones along the last axis, or the other way round."""
    if value.dtype.kind != "c":
        return from_parts(*[sliced(value, -1, slice(start, None, 2)) for start in (0, 1)])
    pairs = stack([part_of(value, "real"), part_of(value, "imag")], len(value.shape))
    return reshape(pairs, (*value.shape[:-1], 2 * value.shape[-1]))


class _Reinterpretation(Derived):
    """Holds another array `_reinterpreted`. Each write costs the whole array."""

    __slots__ = ()

    def __init__(self, source: Any) -> None:
        super().__init__(source, lambda array: array._of(_reinterpreted(array._read())))

    def write(self, chain: ViewChain, part: Value, indices: Sequence[Value] = (), add: bool = False) -> None:
        scratch = Storage(self.value)
        scratch.write(chain, part, indices, add)
        self._source._storage.write(self._source._whole(), _reinterpreted(scratch.value))

    def share(self, reason: str) -> np.ndarray[Any, Any]:
        dtype = self.value.dtype
        self._seen = None  # or the source would have to be copied
        return np.asarray(self._source).view(dtype)

    def share_for_good(self, reason: str) -> Buffer:
        library, buffer = self.value.device.backend.library, self._source._storage.share_for_good(reason)
        return self._source._whole().of_buffer(library, buffer).view(self.value.dtype)


class Memory(Conversions):
    __slots__ = ()

    @ArrayBase.shape.setter  # type: ignore[attr-defined, untyped-decorator]
    def shape(self, shape: Any) -> None:
        this: Any = self
        self._require_array("shape")
        chain = self._whole().reshaped(this.reshape(shape).shape)
        if chain is None:
            raise AttributeError(f"shape: this view cannot become {shape} in place; use x = x.reshape(...)")
        self._chain = chain

    def _require_array(self, name: str) -> None:
        if self._kind:
            raise AttributeError(f"{name}: a scalar cannot be changed; make it an array with asarray")

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis."""
        chain, unit = self._whole(), self._storage.value.dtype.itemsize
        strides = list(chain.layout()[1])
        if chain.is_contiguous():  # NumPy also gives a stride to an axis of length one
            strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        return tuple(stride * unit for stride in strides)

    @property
    def flags(self) -> Flags:
        """The layout of this view, and whether it can be written to."""
        return Flags(self)

    def setflags(self, write: bool | None = None, align: bool | None = None, uic: bool | None = None) -> None:
        """Make this array, and the views taken of it from now on, read-only or writable."""
        if uic or (align is not None and not align):
            raise ValueError("setflags: only write can be set")
        if write is None or self._kind:
            return
        chain = self._whole()
        if write and not chain.writable:
            repeats = any(extent > 1 and not stride for extent, stride in zip(chain.shape, chain.layout()[1]))
            owner, shared = self.base, self._storage.sharer and self._storage.sharer()
            locked = isinstance(shared, np.ndarray) and not shared.flags.writeable
            if repeats or locked or (owner is not None and not owner._whole().writable):
                raise ValueError(
                    "setflags: a broadcast or a view of a read-only array stays so; take a .copy()"
                )
        self._chain = chain._replace(writable=bool(write))

    @property
    def base(self) -> Self | None:
        """The array that this one is a view of, or None."""
        if is_owner(self):
            return None
        # Searched for, since a link would slow down the making of every view.
        others = (each for each in gc.get_referrers(self._storage) if isinstance(each, type(self)))
        return next(filter(is_owner, others), self._on(self._storage, None))

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """A view of the same memory. Between complex numbers and pairs of real ones, it keeps derivatives."""
        if inspect.isclass(dtype) and issubclass(dtype, (np.ndarray, ArrayBase)):
            dtype, type = None, dtype
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if type is None or type == np.ndarray or issubclass(type, ArrayBase):
            if dtype == self.dtype:
                return (
                    self._of(self._read(), self._kind) if self._kind else self._view(views.whole(self.shape))
                )
            if self._pairs_up(dtype):
                storage = _Reinterpretation(self)
                whole = self._on(storage, None)._whole()._replace(writable=self._whole().writable)
                return self._on(storage, whole.then(views.whole(whole.shape)))
            type = np.ndarray
        if dtype == self.dtype:
            return hooks.imitate(self.view(), np.matrix if type == np.matrix else type)
        return self._as_ours(self._on_host("view").view(dtype, type))

    def _pairs_up(self, dtype: DType) -> bool:
        if dtype not in CANONICAL or not self.shape or self.strides[-1] != self.dtype.itemsize:
            return False
        if self.dtype.kind == "c":
            return dtype == real_dtype(self.dtype)
        return dtype.kind == "c" and real_dtype(dtype) == self.dtype and self.shape[-1] % 2 == 0

    def _on_host(self, name: str) -> np.ndarray[Any, Any]:
        require_constant(name, self._stored(), _BYTES)
        return np.asarray(self)

    def _as_ours(self, view: np.ndarray[Any, Any]) -> Any:
        """A DualArray for a view of `_on_host`. From a GPU it is read-only, as a write to the copy would be lost."""
        if type(view) is not np.ndarray or view.dtype not in CANONICAL:
            view.flags.writeable &= self.device is CPU
            return view[()] if self._kind else view
        if self._kind:
            return self._of(copy_in(view, self.device))
        storage = shared_storage(view, CPU) if self.device is CPU else Storage(copy_in(view, self.device))
        return self._on(
            storage, ViewChain(view.shape, (), view.shape, self.device is CPU and view.flags.writeable)
        )

    def getfield(self, dtype: Any, offset: int = 0) -> Any:
        """As ``ndarray.getfield``."""
        return self._as_ours(self._on_host("getfield").getfield(dtype, offset))

    def setfield(self, val: Any, /, dtype: Any, offset: int = 0) -> None:
        """As ``ndarray.setfield``."""
        self.getfield(dtype, offset)[...] = val

    def byteswap(self, inplace: bool = False) -> Self:
        """Swap the bytes of each element, as ``ndarray.byteswap`` does."""
        swapped: Any = self._of(
            copy_in(np.asarray(self._contents("byteswap").byteswap()), self.device), self._kind
        )
        if not inplace:
            return swapped
        this: Any = self
        this[...] = swapped
        return self

    def _contents(self, name: str) -> np.ndarray[Any, Any]:
        require_constant(name, self._stored(), _BYTES)
        return peek(self._read(), name)

    def tobytes(self, order: Any = "C") -> bytes:
        """The bytes of the elements."""
        return self._contents("tobytes").tobytes("F" if order == "A" and self.flags.fnc else order)

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, as ``ndarray.tofile`` does."""
        self._contents("tofile").tofile(fid, sep, format)

    def dumps(self) -> bytes:
        """The pickle of the array."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Pickle the array into a file."""
        pickled = self.dumps()
        if isinstance(file, (str, os.PathLike)):
            with open(file, "wb") as opened:
                opened.write(pickled)
        else:
            file.write(pickled)

    def _exposed(self, name: str) -> np.ndarray[Any, Any]:
        if self.device is not CPU:
            raise AttributeError(f"{name}: this array is on {self.device}; move it with .to_device('cpu')")
        try:
            return self._on_host(name)
        except TypeError as error:
            raise _WouldDropError(*error.args) from None

    @property
    def data(self) -> memoryview:
        """The memory of the elements, as ``ndarray.data`` is."""
        return self._exposed(".data").data

    @property
    def ctypes(self) -> Any:
        """As ``ndarray.ctypes``. An address may outlive it, so the memory stays shared from now on."""
        array, storage = self._exposed(".ctypes"), self._storage.in_use()
        if storage.sharer is not None:
            sharer = storage.sharer()
            storage.sharer = lambda: sharer
        return array.ctypes

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape in place, dropping elements from the end or adding zeros."""
        self._require_array("resize")
        if shape in ((), (None,)):
            return
        extents = tuple(map(operator.index, shape[0] if np.ndim(shape[0]) else shape))
        if min(extents, default=0) < 0:
            raise ValueError(f"resize: lengths cannot be negative, received shape {extents}")
        size, own = math.prod(extents), math.prod(self.shape)
        if not self.flags.c_contiguous:
            raise ValueError(
                "resize: the array must be contiguous; use x = np.resize(x, shape), or a .copy()"
            )
        if size == own:
            self.shape = extents
            return
        viewed = sum(isinstance(each, ArrayBase) for each in gc.get_referrers(self._storage)) > 1
        if refcheck and viewed:
            raise ValueError(
                "resize: the array has views or is one; resize a .copy(), or pass refcheck=False"
            )
        kept = sliced(flattened(self._read()), 0, slice(size))
        zeros = full(0, (max(size - own, 0),), self.dtype, self.device)
        self._storage, self._chain = Storage(reshape(concatenate([kept, zeros], 0), extents)), None
