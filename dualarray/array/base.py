"""What a `DualArray` is made of."""

from typing import Final, Self

from dualarray.array.storage import Storage, recordings
from dualarray.array.view_chain import ViewChain
from dualarray.core.devices import Device
from dualarray.core.values import Value
from dualarray.core.views import View
from dualarray.ir.dtypes import DType, Shape, real_dtype
from dualarray.ops.linear import view

ARRAY: Final = 0  #: mutable, like an ndarray
SCALAR: Final = 1  #: like a NumPy scalar: it has no views, and ``+=`` rebinds
WEAK: Final = 2  #: like a Python number: a scalar that takes the precision of the array it meets

_new = object.__new__


class ArrayBase:
    """A storage, and the lens through which this array sees it, or None if it sees it as it is."""

    __slots__ = ("__weakref__", "_kind", "_lens", "_storage")

    _storage: Storage
    _lens: ViewChain | None
    _kind: int

    @classmethod
    def _of(cls, value: Value, kind: int = SCALAR) -> Self:
        """A new array that holds `value`. `kind` matters only if that has no axes."""
        array = _new(cls)
        array._storage = Storage(value)
        array._lens = None
        array._kind = ARRAY if value.shape else kind
        return array

    @classmethod
    def _on(cls, storage: Storage, lens: ViewChain | None) -> Self:
        array = _new(cls)
        array._storage = storage
        array._lens = lens
        array._kind = ARRAY
        return array

    def _read(self) -> Value:
        storage = self._storage
        if storage.sharer is None and not recordings:
            lens = self._lens
            if lens is None:
                return storage.value
            if len(lens.steps) == 1 and type(lens.steps[0]) is View and not (storage.written or lens.part):
                return view(storage.value, lens.steps[0])
        return storage.read(self._lens)

    def _stored(self) -> Value:
        """The value of the whole storage, to tell what it carries. While `jit` records, that is a twin's."""
        return (self._storage.in_use() if recordings else self._storage).value

    def _whole(self) -> ViewChain:
        if self._lens is not None:
            return self._lens
        shape = self._storage.value.shape
        return ViewChain(shape, (), shape)

    def _through(self, lens: ViewChain) -> Self:
        return self._on(Storage(self._read()) if self._kind else self._storage, lens)

    def _view(self, index_map: View) -> Self:
        return self._through(self._whole().then(index_map, bool(index_map.repeats())))

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return (self._lens or self._storage.value).shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        lens, dtype = self._lens, self._storage.value.dtype
        return real_dtype(dtype) if lens is not None and lens.part else dtype

    @property
    def device(self) -> Device:
        """Where the array lives. It equals its name, such as ``"cpu"``."""
        return self._storage.value.device
