"""Ranges, grids, and the objects that build arrays from subscripts or strides."""

import math
from typing import Any

import numpy as np

from dualarray.api import creation, manipulation
from dualarray.api.arguments import as_array, as_integers, as_shape
from dualarray.array.base import WEAK
from dualarray.array.derived import following
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays
from dualarray.interop.marshalling import from_numpy, holds_active
from dualarray.interop.numpy.functions.support import flat, on_axis, on_host, pick
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import replace, replaces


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
    plain = np.arange(*[_number("arange", end) for end in ends], dtype=dtype)
    if plain.dtype.kind not in "fc" or not holds_active(ends[::2]):
        return from_numpy(plain) if device is None else creation.asarray(plain, device=device)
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


class _Subscripted(Replacement):
    """One of NumPy's objects that are subscripted rather than called. A subclass serves DualArrays."""

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        replace(original, self)

    def __getitem__(self, key: Any) -> Any:
        return self._build(key) if _has_ours(key) else from_numpy(self.__wrapped__[key])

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
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True, **checks: Any
) -> Any:
    """The result is read-only, and may not reach outside the array that `x` is a view of."""
    if not isinstance(x, DualArray):
        return from_numpy(
            np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable, **checks), (x,)
        )
    shape = x.shape if shape is None else as_shape("as_strided", shape)
    strides = x.strides if strides is None else as_integers("as_strided", "strides", strides)
    whole, chain, unit = DualArray._on(x._storage, None), x._whole(), x._storage.value.dtype.itemsize
    places = chain.layout()[0] + sum(
        index * (s // unit) for index, s in zip(np.indices(shape, sparse=True), strides)
    )
    outside = np.any((places < 0) | (places >= whole.size))
    if len(shape) != len(strides) or outside or any(stride % unit for stride in strides):
        raise ValueError(
            f"as_strided: shape {shape} and strides {strides} do not step from element to element within the "
            f"array; its own strides are {x.strides}"
        )
    return following(
        whole, lambda array: pick(flat(getattr(array, chain.part) if chain.part else array), places)
    )
