"""NumPy's indexing, reduced to an index map and, for integer or boolean arrays, a gather."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, ArrayBase
from dualarray.array.conversions import peek
from dualarray.array.foreign import UnsupportedDataError
from dualarray.array.operands import to_value
from dualarray.array.storage import recordings
from dualarray.array.view_chain import ViewChain
from dualarray.core.devices import CPU, Device
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.values import Data, Pending, Traced, Value, buffer_of, host_array, live_value, primal_data
from dualarray.core.views import FIXED, View, along
from dualarray.ir.dtypes import BOOL, FLOAT64, INT64, Shape
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.dynamic import CHECK_INDEX
from dualarray.ops.indexed import gather
from dualarray.ops.linear import broadcast_to, full, materialize_slice
from dualarray.ops.primitive import runs_at_once
from dualarray.ops.reductions import max_over, min_over
from dualarray.ops.shaping import VIEW, permute

A = TypeVar("A", bound=ArrayBase)

_PLAIN = {int, type(None)}
_INTEGERS = {int, np.int64}
#: Makes a named tuple in a third of the time that its class takes.
_new: Any = tuple.__new__


class Selection(NamedTuple):
    """What a key selects. `view` puts the axes that `indices` index first; their result belongs at `place`."""

    view: View
    indices: Sequence[Value] = ()
    place: int = 0
    #: Whether NumPy would give a scalar or a copy even without `indices`.
    copies: bool = False

    @property
    def shape(self) -> Shape:
        if not self.indices:
            return self.view.shape
        rest = self.view.shape[len(self.indices) :]
        return rest[: self.place] + self.indices[0].shape + rest[self.place :]

    def _order(self) -> list[int]:
        count = len(self.indices[0].shape)
        rest = list(range(count, len(self.shape)))
        return [*rest[: self.place], *range(count), *rest[self.place :]]

    def arranged(self, gathered: Value) -> Value:
        return permute(gathered, self._order()) if self.place else gathered

    def unarranged(self, part: Value) -> Value:
        return permute(part, np.argsort(self._order()).tolist()) if self.place else part


def _out_of_bounds(index: int, axis: int, extent: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def _position(index: int, axis: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise _out_of_bounds(index, axis, extent)
    return index + extent if index < 0 else index


def checked_indices(indices: Value, axis: int, extent: int) -> Value:
    """int64 indices that are in range and not negative. The check cannot wait, so it evaluates them."""
    data = primal_data(indices)
    if not data.size:
        return astype(indices, INT64)
    if type(data) is Traced and getattr(data.trace, "symbolic", False):  # a loop checks them as it runs
        return CHECK_INDEX.bind((astype(indices, INT64),), extent)
    axes, device = tuple(range(len(data.shape))), data.device
    if type(data) is Traced:  # only the outcome is guarded, so that other indices replay
        exact = astype(data, FLOAT64)
        outside = max_over(
            astype(ew.logical_or(ew.less(exact, -extent), ew.greater_equal(exact, extent)), INT64), axes
        )
        if not peek(outside, "checking indices"):
            return _from_start(astype(indices, INT64), extent)
    if device is not CPU and type(indices) in (Data, Pending):
        return _checked_once(indices, axis, extent)
    return _checked_now(indices, axis, extent)


@functools.lru_cache(maxsize=8)
def _checked_once(indices: Data, axis: int, extent: int) -> Data:
    """Checked indices on a GPU, where using the same ones again must neither wait for a check nor sort."""
    checked = buffer_of(primal_data(_checked_now(indices, axis, extent)), "checking indices")
    return Data(indices.device.backend.freeze(checked), indices.device)


def _checked_now(indices: Value, axis: int, extent: int) -> Value:
    data = primal_data(indices)
    axes, device = tuple(range(len(data.shape))), data.device
    data = Data(buffer_of(data, "checking indices"), device)
    if device is CPU:
        least, most = int(np.minimum.reduce(data.buffer, None)), int(np.maximum.reduce(data.buffer, None))
    else:
        least, most = (
            int(host_array(op.run((data,), axes, device), "checking indices")) for op in (min_over, max_over)
        )
    for index in (least, most):
        _position(index, axis, extent)
    indices = astype(indices, INT64)
    return _from_start(indices, extent) if least < 0 else indices


def _from_start(indices: Value, extent: int) -> Value:
    return ew.where(ew.less(indices, 0), ew.add(indices, extent), indices)


def nonzero(name: str, mask: Value) -> list[Value]:
    data = primal_data(mask)
    if data.shape != mask.shape:
        raise ValueError(f"{name}: the result's shape would differ within the batch; use where instead")
    backend = data.device.backend
    buffer = buffer_of(data, f"{name}, whose shape depends on the data")
    with backend.current():
        return [Data(index.astype(INT64), data.device) for index in backend.library.nonzero(buffer)]


def _item(key: Any, device: Device) -> Any:
    """One entry of a key as None, Ellipsis, a slice, an int, or a bool or integer value."""
    if key is None or key is ... or type(key) is slice or type(key) is int or isinstance(key, Value):
        return key
    if isinstance(key, np.integer):
        return int(key)
    if not isinstance(key, (ArrayBase, bool, np.bool_, list, tuple, range)) and not hasattr(key, "__array__"):
        if not hasattr(key, "__index__"):
            raise _not_an_index(f"a {type(key).__name__}")
        return operator.index(key)
    try:
        value = live_value(to_value("indexing", key, device))
    except UnsupportedDataError:
        raise _not_an_index(f"a {type(key).__name__} of other objects") from None
    if not value.size and isinstance(key, (list, tuple, range)):
        return astype(value, INT64)
    if value.dtype.kind not in "biu":
        raise _not_an_index(f"an array of {value.dtype}")
    if value.dtype != BOOL and not value.shape and isinstance(value, Data):
        return int(host_array(value, "an index"))
    return value


def _is_array(key: Any) -> bool:
    return not key._kind if isinstance(key, ArrayBase) else isinstance(key, np.ndarray)


def _not_an_index(received: str) -> IndexError:
    return IndexError(
        f"indexing: received {received}; only integers, slices, ..., None and integer or boolean arrays are indices"
    )


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return len(item.shape) if isinstance(item, Value) and item.dtype == BOOL else 1


def element_view(shape: Shape, key: Any) -> View | None:
    """The view of one element, if the key is an integer for each axis."""
    if type(key) is int:
        return _new(View, ((), ((_position(key, 0, shape[0]), 0, FIXED),))) if len(shape) == 1 else None
    if (
        type(key) is not tuple
        or len(key) != len(shape)
        or not key
        or type(key[0]) is slice
        or not _INTEGERS.issuperset(map(type, key))
    ):
        return None
    return _new(
        View, ((), tuple([(_position(int(i), axis, shape[axis]), 0, FIXED) for axis, i in enumerate(key)]))
    )


def subscript(array: A, key: Any) -> A:
    """``array[key]``."""
    storage, chain = array._storage, array._chain
    if type(key) is slice:
        start, stop, step = key.start, key.stop, key.step
        is_plain = type(start) in _PLAIN and type(stop) in _PLAIN and type(step) in _PLAIN
        if is_plain and chain is None and not array._kind:
            return array._on(storage, _sliced(storage.value.shape, start, stop, step))
    elif chain is None and storage.sharer is None and not recordings:
        value = storage.value
        if window := element_view(value.shape, key):
            part = VIEW.bind((value,), window)
            return array._of(materialize_slice(part, value) if storage.written else part)
        if value.shape and value.device is CPU and (indices := _small_indices(key)):
            return array._of(_rows_at(value, indices, storage.written))
    source = (chain or storage.value).shape
    selection = (select if chain else _select_any)(source, key, storage.value.device)
    window = selection.view
    chain = chain.then(window) if chain else _new(ViewChain, (source, (window,), window.shape, True, ""))
    if selection.indices or selection.copies:
        kind = ARRAY if type(key) is tuple and any(item is ... for item in key) else SCALAR
        return array._of(selection.arranged(storage.read(chain, selection.indices)), kind)
    return array._through(chain) if array._kind else array._on(storage, chain)


def _small_indices(key: Any) -> Data | None:
    """The key as a value, if it is one small array of int64 that is at hand on the CPU."""
    if isinstance(key, ArrayBase):
        value = key._read() if key._chain is None and key._storage.value.dtype is INT64 else None
    else:
        is_plain = type(key) is np.ndarray and key.dtype is INT64 and key.size < MIN_FUSED_ELEMENTS
        value = Data(key.copy(), CPU) if is_plain else None
    return value if type(value) is Data and value.shape and 0 < value.size < MIN_FUSED_ELEMENTS else None


def _rows_at(value: Value, indices: Data, written: bool) -> Value:
    """``value[indices]``. Where NumPy does the work, it checks the indices too."""
    if (
        type(value) is Data
        and value.size
        and runs_at_once(max(value.size, indices.size * value.size // value.shape[0]), value, indices)
    ):
        return Data(value.buffer[indices.buffer], CPU)
    part = gather(value, (checked_indices(indices, 0, value.shape[0]),))
    return materialize_slice(part, value) if written else part


@functools.lru_cache(maxsize=2048)
def _sliced(shape: Shape, *bounds: int | None) -> ViewChain:
    window = _select(shape, [slice(*bounds)]).view
    return ViewChain(shape, (window,), window.shape)


def select(shape: Shape, key: Any, device: Device) -> Selection:
    if window := element_view(shape, key):
        return _new(Selection, (window, (), 0, True))
    return _select_any(shape, key, device)


def _select_any(shape: Shape, key: Any, device: Device) -> Selection:
    items = key if isinstance(key, tuple) else (key,)
    hashable: list[Any] = []  # slices are not, before Python 3.12
    for item in items:
        if (
            type(item) is slice
            and type(item.start) in _PLAIN
            and type(item.stop) in _PLAIN
            and type(item.step) in _PLAIN
        ):
            hashable.append((item.start, item.stop, item.step))
        elif type(item) in _PLAIN or item is ...:
            hashable.append(item)
        elif isinstance(item, np.integer):
            hashable.append(int(item))
        else:
            selection = _select(shape, [_item(each, device) for each in items])
            return selection._replace(copies=True) if any(map(_is_array, items)) else selection
    return _select_basic(shape, *hashable)


@functools.lru_cache(maxsize=2048)
def _select_basic(shape: Shape, *items: Any) -> Selection:
    return _select(shape, [slice(*item) if type(item) is tuple else item for item in items])


def _select(shape: Shape, items: Sequence[Any]) -> Selection:
    spare = len(shape) - sum(map(_axes_taken, items))
    ellipses = [item is ... for item in items].count(True)
    if spare < 0:
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {len(shape) - spare} were indexed"
        )
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    arrays = sum(max(1, _axes_taken(item)) for item in items if isinstance(item, Value))

    axes: list[tuple[int, int, int]] = []
    indexed: list[int] = []  # the lengths of the axes that arrays index
    rest: list[int] = []
    indices: list[Value] = []
    unchecked: list[tuple[int, int]] = []
    places = []  # for each array or integer: its position in the key, and how many other axes precede it
    for position, item in enumerate(items if ellipses else [*items, ...]):
        axis = len(axes)
        if item is None:
            rest.append(1)
        elif item is ... or type(item) is slice:
            for extent in shape[axis : axis + (spare if item is ... else 1)]:
                taken = range(extent) if item is ... else range(extent)[item]
                axes.append(along(arrays + len(rest), len(taken), taken.start, taken.step))
                rest.append(len(taken))
        elif type(item) is int:
            axes.append((_position(item, axis, shape[axis]), 0, FIXED))
            places.append((position, len(rest)))
        else:
            extents = shape[axis : axis + _axes_taken(item)]
            if item.dtype == BOOL:
                indices += _mask_indices(item, axis, extents)
            else:
                unchecked.append((len(indices), axis))
                indices.append(item)
            axes += [along(len(indexed) + k, extent) for k, extent in enumerate(extents)]
            indexed += extents or (1,)
            places.append((position, len(rest)))
    view = View((*indexed, *rest), tuple(axes))
    if not indices:
        return Selection(view, (), 0, not rest and not ellipses)

    try:
        common = broadcast_shapes("indexing", *(index.shape for index in indices))
    except ValueError as error:
        raise IndexError(f"shape mismatch: {error}") from None
    for number, axis in unchecked:
        index = indices[number]
        indices[number] = (
            checked_indices(index, axis, shape[axis]) if math.prod(common) else astype(index, INT64)
        )
    adjacent = places[-1][0] - places[0][0] == len(places) - 1
    return Selection(
        view, [broadcast_to(index, common) for index in indices], places[0][1] if adjacent else 0
    )


def _mask_indices(mask: Value, axis: int, extents: Shape) -> list[Value]:
    if not mask.shape:  # a new axis, which is taken once or not at all
        return [full(0, (int(peek(mask, "boolean indexing")),), INT64, mask.device)]
    if any(own not in (0, extent) for own, extent in zip(mask.shape, extents)):
        raise IndexError(
            f"boolean index of shape {mask.shape} does not match the axes from {axis} on, of shape {extents}"
        )
    return nonzero("boolean indexing", mask)
