"""The array class."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import GenericAlias, ModuleType
from typing import Any

import numpy as np

from dualarray.array.assignment import assign
from dualarray.array.base import ARRAY, SCALAR
from dualarray.array.conversions import Conversions, peek, require_constant
from dualarray.array.cuda_exchange import CudaExchange
from dualarray.array.dlpack import Exporter
from dualarray.array.flat import Flat
from dualarray.array.foreign import as_ndarray, copy_in
from dualarray.array.hooks import hooks
from dualarray.array.indexing import subscript
from dualarray.array.memory import Memory
from dualarray.array.operands import to_value
from dualarray.array.operators import Operators
from dualarray.array.storage import Storage, recordings
from dualarray.array.traced_indices import key_for_writing, traced_subscript
from dualarray.array.view_chain import part_of
from dualarray.autodiff.duals import make_dual, split_dual
from dualarray.autodiff.levels import innermost
from dualarray.core import views
from dualarray.core.devices import CPU, as_device
from dualarray.core.errors import DeviceError
from dualarray.core.settings import default_device
from dualarray.core.values import Data, Value, all_data, evaluate, is_active
from dualarray.ir.dtypes import FLOAT64, is_supported
from dualarray.ops.linear import full
from dualarray.ops.primitive import runs_at_once
from dualarray.ops.transfer import to_device
from dualarray.pyinternals import augmented

_PICKLE_FORMAT = 1


def _is_plain_target(array: Any) -> bool:
    is_writable = type(array) is np.ndarray and array.flags.writeable
    return is_writable and is_supported(array.dtype) and augmented.is_only_way_to_memory(array)


def _like(function: Callable[..., Any]) -> Callable[..., Any]:
    """The ndarray method that does what this NumPy function does."""

    def method(self: DualArray, /, *args: Any, **kwargs: Any) -> Any:
        return hooks.function(function, (self, *args), kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"As ``numpy.{function.__name__}`` of this array."
    return method


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `_like`. The plain call on a small array of floats without derivatives goes straight to NumPy."""
    general, plain = _like(function), getattr(np.ndarray, function.__name__)

    @functools.wraps(general)
    def method(self: DualArray, /, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or self._chain is not None or type(self) is not DualArray:
            return general(self, *args, **kwargs)
        x = self._read()
        if type(x) is Data and x.dtype is FLOAT64 and x.size > 1 and runs_at_once(x.size, x, x):
            return self._of(Data(plain(x.buffer), CPU))
        return general(self)

    return method


class DualArray(Operators, Memory, Exporter, CudaExchange):
    """An n-dimensional array that can carry derivatives, and otherwise behaves as an ndarray does.

    Make one with `asarray`, `dual` or a creation function such as `zeros`.
    """

    __slots__ = ()
    __module__ = "dualarray"
    __array_priority__ = 100.0
    __hash__ = Conversions.__hash__

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("DualArray is not called directly; use asarray(x), or dual(x, partials)")

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of the elements, without their partials."""
        return self.size * self.itemsize

    def __sizeof__(self) -> int:
        """The bytes held, with the elements and their partials, by which schedulers decide what to spill."""
        value = self._storage.value
        held = sum(x.size for x in all_data(value))
        return object.__sizeof__(self) + self.nbytes * held // (value.size or 1)

    def _split(self, name: str) -> tuple[Value, Value | None]:
        primal, partials = split_dual(name, self._read())
        if partials and not primal.height and not partials.height:
            evaluate((primal, partials), name)  # together, so that one kernel gives both
        return primal, partials

    @property
    def primal(self) -> DualArray:
        """The value without the partials that `dual` attached. Writing to it does not change this array."""
        return self._of(self._split(".primal")[0], self._kind)

    @property
    def partials(self) -> DualArray | None:
        """The derivatives along the k directions given to `dual`, of shape ``(k, *shape)``, or None."""
        partials = self._split(".partials")[1]
        return self._of(partials) if partials else None

    @property
    def T(self) -> DualArray:
        """A view with the axes reversed."""
        return self._view(views.permuting(self.shape, tuple(range(self.ndim))[::-1])) if self.shape else self

    @property
    def mT(self) -> DualArray:
        """A view with the last two axes swapped."""
        rank = self.ndim
        if rank < 2:
            raise ValueError(f"mT: needs at least two axes, received shape {self.shape}")
        return self._view(views.permuting(self.shape, (*range(rank - 2), rank - 1, rank - 2)))

    @property
    def real(self) -> DualArray:
        """The real part, as a view."""
        return self._part("real") if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self._set_part("real", value)

    @property
    def imag(self) -> DualArray:
        """The imaginary part: a view, or read-only zeros if the array is real."""
        if self.dtype.kind == "c":
            return self._part("imag")
        zeros = self._of(full(0, self.shape, self.dtype, self.device), self._kind)
        return zeros if self._kind else zeros._through(zeros._whole()._replace(writable=False))

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(
                f"imag: an array of {self.dtype} has no imaginary part to set; make it complex first"
            )
        self._set_part("imag", value)

    def _part(self, name: str) -> DualArray:
        if self._kind:
            return self._of(part_of(self._read(), name), self._kind)
        return self._through(self._whole()._replace(part=name))

    def _set_part(self, name: str, value: Any) -> None:
        self._require_array(name)
        assign(getattr(self, name), ..., value)

    @property
    def flat(self) -> Flat:
        """The elements in C order, to iterate over, index or assign to."""
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self._require_array("flat")
        Flat(self)[:] = values

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[DualArray]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: object) -> bool:
        return bool((self == item).any())

    def __getitem__(self, key: Any, /) -> DualArray:
        return traced_subscript(self, key) if recordings else subscript(self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        assign(self, key_for_writing(self, key) if recordings else key, value)

    def __delitem__(self, key: Any, /) -> None:
        raise ValueError("cannot delete array elements; np.delete gives an array without them")

    def __class_getitem__(cls, item: Any, /) -> GenericAlias:
        return GenericAlias(cls, item)

    def is_integer(self) -> bool:
        """Whether this number is whole."""
        return bool(np.isfinite(self) & (np.floor(self) == self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(self.round()) if ndigits is None else self.round(ndigits)

    def copy(self, order: str = "C") -> DualArray:
        """An independent array with the same derivative. It costs nothing until one of the two is written to."""
        if order != "C" and self._in_fortran_order(order):
            return self.T.copy().T
        return self._of(self._read(), self._kind)

    def _in_fortran_order(self, order: str | None) -> bool:
        if order not in (None, *"CFAKcfak"):
            raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', received {order!r}")
        return self.ndim > 1 and (order in ("F", "f") or (order in (*"AKak",) and self.flags.fnc))

    def __deepcopy__(self, memo: object = None) -> DualArray:
        return self.copy()

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        primal, partials = self._split("pickling")
        state: dict[str, Any] = {"format": _PICKLE_FORMAT, "device": str(self.device), "kind": self._kind}
        for key, value in (("primal", primal), ("partials", partials)):
            if value:
                require_constant("Pickling", value, "Pickle the result of the transform instead.")
                state[key] = np.array(peek(value, "pickling"))
        return object.__new__, (DualArray,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError(f"unpickling: array format {state['format']} is from a later dualarray; upgrade")
        try:
            device = as_device(state["device"])
        except DeviceError:
            device = default_device()
        value = copy_in(as_ndarray("unpickling", state["primal"]), device)
        if "partials" in state:
            value = make_dual(value, copy_in(as_ndarray("unpickling", state["partials"]), device))
        self._storage, self._chain, self._kind = Storage(value), None, state["kind"]

    def to_device(self, device: Any, /, *, stream: Any = None) -> DualArray:
        """This array on `device`, derivatives included."""
        if stream is not None:
            raise ValueError(f"to_device: received stream={stream!r}; transfers use the current stream")
        device = as_device(device)
        return self if device is self.device else self._of(to_device(self._read(), device), self._kind)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return hooks.namespace(api_version)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if kwargs and innermost() and is_active(self._stored()) and "out" in kwargs:
            count = augmented.count_references(inputs)
            # ``y += x`` rebinds y to the result. If nothing else leads to that ndarray, a DualArray can replace it.
            is_in_place = inputs[0] is kwargs["out"][0] and _is_plain_target(inputs[0])
            if is_in_place and augmented.is_replaceable(inputs[0], count):
                target = self._of(copy_in(as_ndarray(ufunc.__name__, inputs[0]), self.device), ARRAY)
                inputs, kwargs = (target, *inputs[1:]), {**kwargs, "out": (target,)}
        return hooks.ufunc(ufunc, method, inputs, kwargs)

    @property
    def __pandas_priority__(self) -> int:
        """The rank in pandas's protocol for operators: above a Series's while there is a derivative to lose."""
        return 3500 if is_active(self._storage.value) else 0

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> DualArray:
        return self._of(to_value("__array_wrap__", array, self.device), SCALAR if return_scalar else ARRAY)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        return hooks.function(function, args, kwargs)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> DualArray:
        """Convert to another dtype. Integers and bools carry no derivative."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"astype: casting={casting!r} forbids {self.dtype} to {np.dtype(dtype)}; pass 'unsafe'"
            )
        if self.ndim > 1 and order != "K" and self._in_fortran_order(order):
            return self.T.astype(dtype, copy=copy or not self.flags.f_contiguous).T
        copy = copy or (order == "C" and not self.flags.c_contiguous)
        return hooks.function(np.astype, (self, dtype), {"copy": copy})

    def reshape(self, *shape: Any, **options: Any) -> DualArray:
        """The same elements in another shape, as a view if that is possible."""
        return hooks.function(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> DualArray:
        """A view with the axes in this order, or reversed."""
        return hooks.function(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: str = "C") -> DualArray:
        """A copy with one axis."""
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        """Set every element to one number."""
        if np.ndim(value):
            raise ValueError(
                f"fill: takes one number, received shape {np.shape(value)}; write x[...] = values"
            )
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
        """Sort in place. Each derivative moves with its element."""
        self[...] = hooks.function(np.sort, (self, operator.index(axis), kind, order), options)

    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None) -> None:
        """Partition in place, as ``numpy.partition`` does."""
        self[...] = hooks.function(np.partition, (self, kth, operator.index(axis), kind, order), {})

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Set the elements at these flat indices, as ``numpy.put`` does."""
        hooks.function(np.put, (self, indices, values, mode), {})

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> DualArray:
        """The slices along `axis` for which `condition` holds."""
        return hooks.function(np.compress, (condition, self, axis, out), {})

    def choose(self, *choices: Any, **options: Any) -> DualArray:
        """For each integer in this array, the element of that choice."""
        given = choices[0] if len(choices) == 1 else choices or options.pop("choices")
        return hooks.function(np.choose, (self, given), options)

    def conj(self, out: Any = None, /) -> DualArray:
        """The complex conjugate."""
        if self.dtype.kind != "c" and out is None:
            return self
        return hooks.ufunc(np.conjugate, "__call__", (self,), {} if out is None else {"out": (out,)})

    conjugate = conj
    all = _like(np.all)
    any = _like(np.any)
    argmax = _like(np.argmax)
    argmin = _like(np.argmin)
    argpartition = _like(np.argpartition)
    argsort = _like(np.argsort)
    clip = _like(np.clip)
    cumprod = _like(np.cumprod)
    cumsum = _like(np.cumsum)
    diagonal = _like(np.diagonal)
    dot = _like(np.dot)
    max = _reduction(np.max)
    mean = _reduction(np.mean)
    min = _reduction(np.min)
    nonzero = _like(np.nonzero)
    prod = _like(np.prod)
    ravel = _like(np.ravel)
    repeat = _like(np.repeat)
    round = _like(np.round)
    searchsorted = _like(np.searchsorted)
    squeeze = _like(np.squeeze)
    std = _reduction(np.std)
    sum = _reduction(np.sum)
    swapaxes = _like(np.swapaxes)
    take = _like(np.take)
    trace = _like(np.trace)
    var = _reduction(np.var)


def wrap(value: Value) -> DualArray:
    """The result of an operation: without axes, a scalar."""
    return DualArray._of(value, SCALAR)


def wrap_array(value: Value) -> DualArray:
    """The result of a creation function: mutable, even without axes."""
    return DualArray._of(value, ARRAY)
