"""The ways out of a `DualArray`. None of them drops a derivative quietly."""

import operator
from typing import Any

import numpy as np

from dualarray.array import text
from dualarray.array.base import WEAK, ArrayBase
from dualarray.array.hooks import hooks
from dualarray.core.devices import CPU
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import (
    Level,
    Traced,
    Tracer,
    Value,
    has_derivative,
    host_array,
    is_active,
    live_value,
    open_levels,
    primal_data,
)
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype
from dualarray.pyinternals.operators import running_operator

_PLAIN_CODE = (
    "An ndarray or a float cannot hold one. Write into an array that is made or copied inside the transformed "
    "function, and wrap compiled code in numerical or custom_vjp. Outside a transform, and in code that is not adopted "
    "(see adopt in config), use dualarray's functions in place of NumPy's and math's."
)


class BatchedValueError(TypeError):
    """Python has asked for one value where each slice of a `vmap` has its own."""


def is_batched(value: Value) -> bool:
    """Whether the value stands for many values, under `vmap` or in a kernel, so that Python cannot look at it."""
    return not all(level.differentiates for level in open_levels(value))


def require_unbatched(name: str, value: Value) -> None:
    if levels := [level for level in open_levels(value) if not level.differentiates]:
        if any(level.symbolic for level in levels):
            raise TypeError(f"{name} needs the values of the elements, and so cannot be used in a kernel")
        raise BatchedValueError(
            f"{name}: under vmap this {value.dtype} array of shape {value.shape} has a different value for each "
            f"slice, at {user_line()}. To branch on it, use where, or compile the function with elementwise."
        )


def require_constant(name: str, value: Value, remedy: str) -> None:
    if is_active(value):
        if not has_derivative(value):
            require_unbatched(name, value)
        raise DerivativeError(
            f"{name} would drop the derivative of a {value.dtype} array of shape {value.shape}, at {user_line()}. "
            f"{remedy} To drop it on purpose, use stop_gradient(x), or x.primal of a dual() array."
        )


def peek(value: Value, reason: str) -> np.ndarray[Any, Any]:
    """The primal on the host, for uses that a derivative does not pass through. Do not keep it."""
    require_unbatched(reason, value)
    return host_array(primal_data(value), reason)


def is_being_recorded(value: Value) -> bool:
    """Whether it is a plain value that depends on the inputs of a call which `jit` is recording."""
    return (
        type(value := live_value(value)) is Traced and not isinstance(value.trace, Level) and value.trace.open
    )


def number_at_hand(value: Value) -> Any:
    """The Python number in a value, if that takes no evaluation and no guard of `jit`. Otherwise None."""
    while isinstance(value, Tracer):
        if value.level.open and not value.level.differentiates:
            return None
        value = value.primal
    data: Any = value
    return data.buffer.item() if data.size == 1 and data.expression is None and data.device is CPU else None


class Conversions(ArrayBase):
    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if hooks.is_probing():
            return np.empty((), object)
        name, storage = "Conversion to a NumPy array", self._storage
        if is_active(self._stored()) and hooks.is_plotting():
            return np.array(peek(self._read(), "a plot"), dtype)
        require_constant(name, self._stored(), _PLAIN_CODE)
        if copy or self._kind or self.device is not CPU or (dtype is not None and dtype != self.dtype):
            if copy is False:
                raise ValueError(
                    f"__array__: this {self.dtype} array on {self.device} needs a copy; allow one"
                )
            return np.array(peek(self._read(), "conversion to an ndarray"), dtype)
        chain = self._whole()
        array: np.ndarray[Any, Any] = chain.of_buffer(np, storage.share("conversion to an ndarray"))
        if not chain.writable:
            array.flags.writeable = False
        return array

    def _number(self, name: str, keeps_derivative: bool) -> Any:
        value = self._read()
        if value.size != 1:
            raise TypeError(
                f"{name}: an array of shape {value.shape} is not one number; index or reduce it first"
            )
        if not keeps_derivative:
            require_constant(name, value, _PLAIN_CODE)
        return peek(value, name).item()

    def __bool__(self, /) -> bool:
        if 0 in self.shape or any(extent > 1 for extent in self.shape):
            raise ValueError(
                f"the truth value of an array of shape {self.shape} is ambiguous; use any() or all()"
            )
        if self.dtype.kind == "f" and has_derivative(value := self._read()):
            require_unbatched("bool()", value)
            return bool(self._of(ew.not_equal(value, 0)))  # an operation, which a solver can see
        return bool(self._number("bool()", True))

    def __int__(self, /) -> int:
        value = self._read()  # rounded first, so that jit replays for as long as the integer is the same
        rounded = self._of(ew.trunc(value)) if value.dtype.kind == "f" else self
        return int(rounded._number("int()", True))

    def __index__(self, /) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"only an integer scalar is an index, received {self.dtype} of shape {self.shape}"
            )
        return operator.index(self._number("an index", True))

    def __float__(self, /) -> float:
        if not is_active(self._stored()):
            return float(self._number("float()", False))
        if running_operator(1) in ("%", "%="):  # as arithmetic, that would not have asked for a float
            return text.note_formatted(float(self._number("formatting", True)))
        return float(self._number("float()", hooks.is_plotting()))

    def __floor__(self, /) -> int:
        return self._rounded(ew.floor)

    def __ceil__(self, /) -> int:
        return self._rounded(ew.ceil)

    __trunc__ = __int__

    def _rounded(self, op: Elementwise) -> int:
        value = self._read()
        return int(self._of(op(value)) if value.dtype.kind == "f" else self)

    def __complex__(self, /) -> complex:
        return complex(self._number("complex()", False))

    def __hash__(self) -> int:
        if not self._kind:
            raise TypeError("unhashable type: 'DualArray'")
        remedy = "A dict or a set would take it for an equal number with another derivative; use a list."
        require_constant("hash()", self._read(), remedy)
        return hash(self._number("hash()", False))

    def item(self, *position: Any) -> Any:
        """One element as a Python number, or as a scalar that acts like one if it carries a derivative."""
        this: Any = self
        if len(position) == 1 and not isinstance(position[0], tuple):
            index = operator.index(position[0])
            if not -this.size <= index < this.size:
                raise IndexError(f"item: index {index} is out of bounds for size {this.size}")
            this = this[tuple(map(int, np.unravel_index(index % this.size, self.shape)))]
        elif position:
            this = this[position if len(position) > 1 else position[0]]
        if this.size != 1:
            raise ValueError(
                f"item: an array of shape {this.shape} is not one number; index or reduce it first"
            )
        value = this.reshape(())._read()
        if is_active(value) or (value.dtype.kind in "fc" and is_being_recorded(value)):
            return self._of(astype(value, np.promote_types(value.dtype, FLOAT64)), WEAK)
        return peek(value, "item()").item()

    def tolist(self) -> Any:
        """Nested lists of what `item` gives."""
        this: Any = self
        if not is_active(self._stored()):
            return peek(self._read(), "tolist()").tolist()
        return [each.tolist() for each in this] if self.shape else self.item()

    def __format__(self, spec: str) -> str:
        value = self._read()
        return text.note_printed(format(peek(value, "formatting")[()], spec), value)

    def __str__(self) -> str:
        value = self._read()
        return text.note_printed(str(host_array(primal_data(value), "printing")), value)

    def __repr__(self) -> str:
        value = self._read()
        if self._kind and is_being_recorded(value):  # the function would have had a number here
            number = peek(value, "printing")[()]
            return repr(number.item() if self._kind == WEAK else number)
        body = np.array2string(
            host_array(primal_data(value), "printing"), separator=", ", prefix="DualArray("
        )
        notes = [f"dtype={self.dtype}"]
        hides_shape = "..." in body or (not value.size and value.shape != (0,))
        if hides_shape or primal_data(value).shape != value.shape:
            notes.insert(0, f"shape={value.shape}")
        if self.device is not CPU:
            notes.append(f"device='{self.device}'")
        if is_active(value):
            partials, state = (
                getattr(value, "partials", None),
                "active" if has_derivative(value) else "batched",
            )
            notes.append(f"partials={partials.shape[0]}" if partials else state)
        shown = f"DualArray({body}, {', '.join(notes)})"
        return hooks.note_repr(self, shown) if self._kind and has_derivative(value) else shown
