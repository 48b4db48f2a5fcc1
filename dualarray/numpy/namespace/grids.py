"""Ranges, grids, and the objects that build arrays from subscripts or walk over them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dualarray.api import creation, manipulation
from dualarray.api.arguments import as_array, as_integers, as_shape
from dualarray.array.base import WEAK
from dualarray.array.derived import following
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays
from dualarray.numpy.functions.support import flat, on_axis, on_host, pick
from dualarray.numpy.namespace.calls import adopted, carries_anything
from dualarray.numpy.namespace.table import replace, replaces


def _number(name: str, x: Any) -> Any:
    """The value of an argument that decides a length."""
    plain = on_host(name, x)
    return plain.item() if isinstance(x, DualArray) and x._kind == WEAK else plain


@replaces("arange")
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    if stop is None or start is None:
        start, stop = 0, start if stop is None else stop
    ends = (start, stop, 1 if step is None else step)
    plain = np.arange(*[_number("arange", end) for end in ends], dtype=dtype)  # type: ignore[call-overload]
    if plain.dtype.kind not in "fc" or not carries_anything(ends[::2]):
        return adopted(plain) if device is None else creation.asarray(plain, device=device)
    # The length is constant between jumps. NumPy steps by the difference of the first two, once rounded.
    first, second = (as_array("arange", end).astype(plain.dtype) for end in (start, start + ends[2]))
    return first + creation.arange(len(plain), dtype=plain.dtype, device=first.device) * (second - first)


def _spaced(bounds: slice) -> Any:
    """An imaginary step is a count of points, which include the stop."""
    start = 0 if bounds.start is None else bounds.start
    if np.iscomplexobj(bounds.step):
        return np.linspace(as_array("a grid", start), bounds.stop, int(abs(bounds.step)))
    return arange(start, bounds.stop, bounds.step)


def _has_ours(key: Any) -> bool:
    items = key if isinstance(key, tuple) else (key,)
    return holds_arrays([(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in items])


class _Subscripted:
    """One of NumPy's objects that are subscripted rather than called. A subclass serves DualArrays."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__, self.__doc__ = original, original.__doc__
        replace(original, self)

    def __getitem__(self, key: Any) -> Any:
        return self._build(key) if _has_ours(key) else adopted(self.__wrapped__[key])

    def _build(self, key: Any) -> Any:
        raise NotImplementedError


class _Joiner(_Subscripted):
    """``r_`` and ``c_``."""

    def _build(self, key: Any) -> Any:
        items, original = list(key) if isinstance(key, tuple) else [key], self.__wrapped__
        layout = [original.axis, original.ndmin, original.trans1d]
        if isinstance(items[0], str):
            if items[0] in ("r", "c"):
                raise TypeError(
                    f"r_: {items[0]!r} asks for a matrix, which a DualArray is not; use '0,2' or c_"
                )
            given = [int(number) for number in items.pop(0).split(",")]
            layout[: len(given)] = given
        axis, rank, place = layout
        pieces = [_spaced(item) if isinstance(item, slice) else item for item in items]
        dtype = np.result_type(*[x if np.isscalar(x) else as_array("r_", x) for x in pieces])
        pieces = [self._raised(creation.asarray(x, dtype=dtype), rank, place) for x in pieces]
        return manipulation.concat(pieces, axis=axis)

    @staticmethod
    def _raised(x: DualArray, rank: int, place: int) -> DualArray:
        """With at least `rank` axes, among which its own start at `place`."""
        missing = max(rank - x.ndim, 0)
        before = min(place + missing + 1 if place < 0 else place, missing)
        return x.reshape((1,) * before + x.shape + (1,) * (missing - before))


class _Grid(_Subscripted):
    """``mgrid`` and ``ogrid``."""

    def _build(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _spaced(key)
        lines = [self._line(bounds) for bounds in key]
        dtype = np.result_type(*lines)
        lines = [on_axis(line.astype(dtype), axis, len(lines)) for axis, line in enumerate(lines)]
        return (
            tuple(lines)
            if self.__wrapped__.sparse
            else manipulation.stack(manipulation.broadcast_arrays(*lines))
        )

    @staticmethod
    def _line(bounds: slice) -> Any:
        if np.iscomplexobj(bounds.step):
            return _spaced(bounds)
        start, step = 0 if bounds.start is None else bounds.start, 1 if bounds.step is None else bounds.step
        count = math.ceil((bounds.stop - start) / step)
        return (arange(count) * step + start).astype(np.result_type(start, bounds.stop, step, np.int_))


_Joiner(np.r_), _Joiner(np.c_), _Grid(np.mgrid), _Grid(np.ogrid)


@replaces("lib.stride_tricks.as_strided")
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    """The result is read-only, and may not reach outside the array that `x` is a view of."""
    if not isinstance(x, DualArray):
        return adopted(np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable), (x,))
    shape = x.shape if shape is None else as_shape("as_strided", shape)
    strides = x.strides if strides is None else as_integers("as_strided", "strides", strides)
    whole, lens, unit = DualArray._on(x._storage, None), x._whole(), x._storage.value.dtype.itemsize
    places = lens.layout()[0] + sum(
        index * (s // unit) for index, s in zip(np.indices(shape, sparse=True), strides)
    )
    outside = np.any((places < 0) | (places >= whole.size))
    if len(shape) != len(strides) or outside or any(stride % unit for stride in strides):
        raise ValueError(
            f"as_strided: shape {shape} and strides {strides} do not step from element to element within the "
            f"array; its own strides are {x.strides}"
        )
    return following(
        whole, lambda array: pick(flat(getattr(array, lens.part) if lens.part else array), places)
    )


@replaces("ndenumerate")
def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    if not isinstance(arr, DualArray) and not holds_arrays(arr):
        return np.ndenumerate(arr)
    array = as_array("ndenumerate", arr)
    return zip(np.ndindex(array.shape), array.flat)


class _Walk:
    """``nditer`` over DualArrays, an element at a time. Each is a view without axes, which can be written to."""

    def __init__(self, arrays: list[DualArray], fortran: bool, fortran_index: bool) -> None:
        self.operands = tuple(arrays)
        self._views = manipulation.broadcast_arrays(*arrays)
        self.shape, self.itersize, self.nop = self._views[0].shape, self._views[0].size, len(arrays)
        self._order: Any = "F" if fortran else "C"
        self._index_order: Any = "F" if fortran_index else "C"
        self.reset()

    def reset(self) -> None:
        self.iterindex, self._started = 0, False

    @property
    def finished(self) -> bool:
        return self.iterindex >= self.itersize

    @property
    def multi_index(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.iterindex, self.shape, self._order)))

    @property
    def index(self) -> int:
        return int(np.ravel_multi_index(self.multi_index, self.shape, order=self._index_order))

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple(map(self.__getitem__, range(self.nop)))

    def iternext(self) -> bool:
        self.iterindex += 1
        return not self.finished

    def __getitem__(self, operand: int) -> DualArray:
        return self._views[operand][(*self.multi_index, ...)]

    def __setitem__(self, operand: int, value: Any) -> None:
        self[operand][...] = value

    def __iter__(self) -> "_Walk":
        return self

    def __next__(self) -> Any:
        self.iterindex, self._started = self.iterindex + self._started, True
        if self.finished:
            raise StopIteration
        return self.value

    def close(self) -> None:
        """Writes are not buffered, so there is nothing to finish."""

    def __enter__(self) -> "_Walk":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_WALKING_FLAGS = {"c_index", "f_index", "multi_index", "refs_ok", "zerosize_ok"}


@replaces("nditer")
def nditer(
    op: Any,
    flags: Any = None,
    op_flags: Any = None,
    op_dtypes: Any = None,
    order: Any = "K",
    *args: Any,
    **options: Any,
) -> Any:
    operands = list(op) if isinstance(op, (list, tuple)) else [op]
    simple = not (args or options or op_dtypes) and _WALKING_FLAGS.issuperset(flags or ())
    if not simple or any(x is None for x in operands) or not holds_arrays(operands):
        if carries_anything(operands):
            raise TypeError(
                f"nditer: with derivatives it takes only the flags {sorted(_WALKING_FLAGS)}, op_flags and order, and "
                "allocates no operand; loop over np.ndindex(shape) instead"
            )
        return np.nditer(op, flags, op_flags, op_dtypes, order, *args, **options)
    arrays = [
        creation.asarray(x, copy=False) if isinstance(x, np.ndarray) else as_array("nditer", x)
        for x in operands
    ]
    fortran = order == "F" or (order in ("A", "K") and all(x.flags.f_contiguous for x in arrays))
    return _Walk(arrays, fortran, "f_index" in (flags or ()))
