"""The ndarrays that a function captures, whose copies and multiples must be able to take a derivative."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import require_constant
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.flat import Flat
from dualarray.array.foreign import plain_classes, redirected, snapshot, work_arrays
from dualarray.array.hooks import hooks
from dualarray.array.operands import holds_arrays, to_value
from dualarray.array.storage import recordings
from dualarray.array.traced_indices import is_open_index
from dualarray.array.work_arrays import Watched, able_to_hold
from dualarray.array.write_watchers import before_write, watchers
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.ir.dtypes import CANONICAL
from dualarray.transforms.adoption import adopter, register_proxy, unadopted
from dualarray.transforms.trees import mapped

_Array = np.ndarray[Any, Any]
_view, _item = np.ndarray.view, np.ndarray.__getitem__


class Captured(Watched):
    """A view of all of an ndarray. New arrays that are computed from it are DualArrays where it is adopted."""

    _original: _Array
    #: What to call when its contents have moved, beside telling the adoption.
    on_write: Callable[[], None] | None = None

    @property
    def __wrapped__(self) -> _Array:
        try:
            return self._original
        except AttributeError:  # NumPy made this one, from another
            return _view(self, np.ndarray)

    def _note_moved(self) -> None:
        adoption: Any = adopter()
        if adoption is not None:
            adoption.expect_work_arrays()
        if self.on_write is not None:
            self.on_write()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        array = _bare(array)
        return array[()] if return_scalar else _fresh(array)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if (
            not (kwargs or work_arrays) and method == "__call__" and ufunc.nout == 1
        ):  # as most operators call it
            kinds = type(inputs[0]), type(inputs[-1])
            if DualArray in kinds:
                if ufunc in (np.equal, np.not_equal, np.subtract):
                    result = hooks.ufunc(ufunc, method, inputs, kwargs)
                    return hooks.compared(ufunc.__name__, result, *inputs)
                return NotImplemented
            if _PLAIN.issuperset(kinds):
                return _given_or_fresh(None, ufunc(*map(_bare, inputs)))
        out = kwargs.get("out", ())
        for each in out if watchers else ():
            before_write(each)
        if method == "at":
            inputs = (for_writing(inputs[0], inputs[2:]), *inputs[1:])
        if work_arrays:
            inputs, kwargs = mapped(redirected, (inputs, kwargs))
        for each in (*inputs, *kwargs.get("out", ())):
            if isinstance(each, ArrayBase):
                result = each.__array_ufunc__(ufunc, method, *inputs, **kwargs)  # type: ignore[attr-defined]
                break
        else:
            if kwargs:
                kwargs = {
                    key: tuple(map(_bare, out)) if key == "out" else _bare(x) for key, x in kwargs.items()
                }
            result = getattr(ufunc, method)(*map(_bare, inputs), **kwargs)
        if type(result) is tuple:
            return tuple(map(_given_or_fresh, out or (None,) * len(result), result))
        return _given_or_fresh(out[0] if out and result is not NotImplemented else None, result)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if work_arrays and (moved := mapped(redirected, call := (args, kwargs))) is not call:
            return function(*moved[0], **moved[1])
        if any(issubclass(kind, ArrayBase) for kind in types):
            return NotImplemented
        result = super().__array_function__(function, types, args, kwargs)
        return _derived(_view(result, np.ndarray), self) if type(result) is Captured else result

    def __getitem__(self, key: Any) -> Any:
        if work_arrays and (moved := redirected(self)) is not self:
            return moved[key]
        if type(key) is not int and any(map(_is_out_of_reach, key if type(key) is tuple else (key,))):
            return wrap_array(snapshot(self.__wrapped__, default_device()))[key]
        part = _item(self, key)
        return _derived(_view(part, np.ndarray), self) if type(part) is Captured else part

    def __setitem__(self, key: Any, value: Any) -> None:
        target = for_writing(self, (value,))
        if target is not self:
            target[key] = value
            return
        if isinstance(value := redirected(value), ArrayBase):
            remedy = "The array is of integers or does not own its memory: write into a float copy of it."
            require_constant("Writing into a NumPy array", value._read(), remedy)
        super().__setitem__(key, value)

    @property
    def flat(self) -> Any:
        if (moved := redirected(self)) is not self:
            return moved.flat
        return self.__wrapped__.flat if adopter() is None else _Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        unadopted(for_writing(self, (values,))).flat = values

    def __reduce_ex__(self, protocol: Any) -> Any:
        return unadopted(redirected(self)).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(unadopted(redirected(self)))


_PLAIN = frozenset((Captured, np.ndarray, np.float64, float, int))


def _part(name: str) -> property:
    """``real`` or ``imag``. NumPy's own setter would not go through ``__setitem__``."""
    own = getattr(np.ndarray, name)

    def assign(self: Captured, values: Any) -> None:
        setattr(unadopted(for_writing(self, (values,))), name, values)

    return property(own.__get__, assign)


for _name in ("imag", "real"):
    setattr(Captured, _name, _part(_name))


class _Flat:
    """NumPy's ``flat``, until a derivative is written to the array."""

    def __init__(self, array: Captured) -> None:
        self._array, self._own = array, array.__wrapped__.flat

    def _now(self) -> Any:
        moved = redirected(self._array)
        if moved is not self._array and not isinstance(self._own, Flat):
            self._own, position = moved.flat, self._own.index
            self._own.index = position
        return self._own

    def __setitem__(self, key: Any, values: Any) -> None:
        for_writing(self._array, (values,))
        self._now()[key] = values

    def __iter__(self) -> "_Flat":
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._now(), name)


for _name in ("array", "getitem", "len", "next", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Flat, f"__{_name}__", property(lambda self, name=_name: getattr(self._now(), f"__{name}__")))  # type: ignore[misc]


def _bare(x: Any) -> Any:
    return _view(x, np.ndarray) if type(x) is Captured else x


def _given_or_fresh(out: Any, result: Any) -> Any:
    return out if out is not None else _fresh(result) if type(result) is np.ndarray else result


def for_writing(target: Any, sources: Iterable[Any]) -> Any:
    """`target`, or its work array's contents if it has one or these values call for one. See Note [Work arrays]."""
    if watchers:
        before_write(target)
    for source in sources:
        source = mapped(redirected, source) if work_arrays else source
        source = source.base if isinstance(source, Flat) else source
        if isinstance(source, ArrayBase) or holds_arrays(source):
            target = able_to_hold(target, to_value("assignment", source))
    return redirected(target)


def _is_out_of_reach(index: Any) -> bool:
    """Whether NumPy could not use it, or only after a look that `jit` would have to guard."""
    if recordings and is_open_index(index):
        return True
    if not isinstance(index, ArrayBase):
        return False
    value: Any = index._read()
    return is_active(value) or (
        bool(value.shape) and (value.height or value.expression or value.device is not CPU)
    )


def _fresh(array: _Array) -> Any:
    """Integers and bools cannot hold a derivative, but their products with floats can."""
    if adopter() is None or array.dtype not in CANONICAL:
        return array
    return wrap_array(snapshot(array, CPU)) if array.dtype.kind in "fc" else _view(array, Captured)


def _derived(result: _Array, source: _Array) -> Any:
    if result is not source and (result.base is None or not np.may_share_memory(result, source)):
        return _fresh(result)
    if adopter() is None:
        return result
    view = _view(result, Captured)
    view.on_write = getattr(source, "on_write", None)
    return view


def _method(name: str) -> Callable[..., Any]:
    def method(self: Captured, /, *args: Any, **kwargs: Any) -> Any:
        if name in _IN_PLACE:
            for_writing(self, (*args, *kwargs.values()))
        if work_arrays:
            args, kwargs = mapped(redirected, (args, kwargs))
            if (moved := redirected(self)) is not self:
                return getattr(moved, name)(*args, **kwargs)
        plain = self.__wrapped__
        if name not in _IN_PLACE and any(isinstance(each, ArrayBase) for each in (*args, *kwargs.values())):
            return getattr(wrap_array(snapshot(plain, default_device())), name)(*args, **kwargs)
        result = getattr(plain, name)(*args, **kwargs)
        if result is plain:
            return self
        return _derived(result, self) if type(result) is np.ndarray else result

    return method


_METHODS = (
    "__copy__ __deepcopy__ all any argmax argmin argsort astype choose clip compress copy cumprod cumsum dot "
    "flatten max mean min prod ravel repeat reshape round searchsorted std sum take trace var __bool__ __complex__ "
    "__contains__ __float__ __format__ __int__ __str__ argpartition conj conjugate item nonzero tobytes tofile tolist"
)
_IN_PLACE = ("fill", "partition", "put", "sort")
for _name in (*_METHODS.split(), *_IN_PLACE):
    setattr(Captured, _name, _method(_name))

register_proxy(Captured)
plain_classes.add(Captured)


def captured_if_possible(obj: Any) -> Any:
    view = capture(obj) if type(obj) is np.ndarray else None
    return obj if view is None else view


#: By the id of an ndarray, its view while any name holds that, so that ``a is b`` stays true.
_captured: dict[int, weakref.ref[Captured]] = {}
_forget = _captured.pop


def capture(array: _Array) -> Captured | None:
    """The `Captured` view of an ndarray, or None if a DualArray could not stand for that."""
    known = _captured.get(id(array))
    view = None if known is None else known()
    if view is not None and view._original is array and view.shape == array.shape:
        return view
    if array.dtype not in CANONICAL or not array.shape:
        return None
    view = _view(array, Captured)
    view._original = array
    _captured[id(array)] = weakref.ref(view, functools.partial(_forget, id(array)))
    return view
