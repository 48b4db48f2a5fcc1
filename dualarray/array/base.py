"""What a `DualArray` is made of."""

from typing import Any, Final, Self

from dualarray.array.storage import Storage, recordings
from dualarray.array.view_chain import ViewChain
from dualarray.core.devices import Device
from dualarray.core.values import Data, Value
from dualarray.core.views import View
from dualarray.ir.dtypes import DType, Shape, real_dtype
from dualarray.ops.linear import view

ARRAY: Final = 0  #: mutable, like an ndarray
SCALAR: Final = 1  #: like a NumPy scalar: it has no views, and ``+=`` rebinds
WEAK: Final = 2  #: like a Python number: a scalar that takes the precision of the array it meets

_new = object.__new__


class ArrayBase:
    """A storage, and the view chain through which this array sees it, or None if it sees it as it is."""

    __slots__ = ("__weakref__", "_chain", "_kind", "_storage")

    _storage: Storage
    _chain: ViewChain | None
    _kind: int

    @classmethod
    def _of(cls, value: Value, kind: int = SCALAR) -> Self:
        """A new array that holds `value`. `kind` matters only if that has no axes."""
        array = _new(cls)
        data: Any = value.primal if value.height else value  # type: ignore[attr-defined]
        if type(data) is Data and not recordings:  # as for most operations: what `Storage(value)` then does
            array._storage = storage = _new(Storage)
            storage.value, storage.sharer, storage.written = value, None, False
        else:
            array._storage = Storage(value)
        array._chain = None
        array._kind = ARRAY if value.shape else kind
        return array

    @classmethod
    def _on(cls, storage: Storage, chain: ViewChain | None) -> Self:
        array = _new(cls)
        array._storage = storage
        array._chain = chain
        array._kind = ARRAY
        return array

    def _read(self) -> Value:
        storage = self._storage
        if storage.sharer is None and not recordings:
            chain = self._chain
            if chain is None:
                return storage.value
            if len(chain.steps) == 1 and type(chain.steps[0]) is View and not (storage.written or chain.part):
                return view(storage.value, chain.steps[0])
        return storage.read(self._chain)

    def _stored(self) -> Value:
        """The value of the whole storage, to tell what it carries. While `jit` records, that is its shadow's."""
        return (self._storage.in_use() if recordings else self._storage).value

    def _whole(self) -> ViewChain:
        if self._chain is not None:
            return self._chain
        shape = self._storage.value.shape
        return ViewChain(shape, (), shape)

    def _through(self, chain: ViewChain) -> Self:
        return self._on(Storage(self._read()) if self._kind else self._storage, chain)

    def _view(self, index_map: View) -> Self:
        return self._through(self._whole().then(index_map, bool(index_map.repeats())))

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return (self._chain or self._storage.value).shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        chain, dtype = self._chain, self._storage.value.dtype
        return real_dtype(dtype) if chain is not None and chain.part else dtype

    @property
    def device(self) -> Device:
        """Where the array lives. It equals its name, such as ``"cpu"``."""
        return self._storage.value.device
