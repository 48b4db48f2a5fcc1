"""What a scalar function reads from outside: its arguments, closure, globals, and what those contain.

Each is remembered as a way to fetch it. Numbers and arrays become inputs of the program, fetched anew for
every call, so they are never stale. The rest decides what the program is, so it is checked before reuse.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array, redirected, supported_dtype
from dualarray.array.operands import NUMBERS
from dualarray.capture.current import note_compiled
from dualarray.frontend.scalars import Type, type_of
from dualarray.ir.dtypes import real_dtype
from dualarray.ops import ufuncs as ew
from dualarray.ops.scalar.symbols import ScalarLevel
from dualarray.transforms.adoption import unadopted
from dualarray.transforms.transformed import Transformed

#: Gets something, given the call's arguments by name.
Fetch: TypeAlias = Callable[[Mapping[str, Any]], Any]

#: The packages whose attributes are taken to be fixed.
LIBRARIES = frozenset({"builtins", "cmath", "dualarray", "math", "numpy", "operator", "_operator"})

#: Values that select what the program is, and are compared while it is made.
LABELS = (str, Enum)

#: The longest captured sequence. Each of its items is an input of its own.
MAX_ITEMS = 128


def is_array(obj: object) -> bool:
    return isinstance(obj, (DualArray, np.ndarray, np.generic)) or is_cupy_array(obj)


def signature(obj: Any) -> Any:
    """What must stay the same for a program to be reused."""
    if is_array(obj):
        return str(obj.dtype), obj.ndim > 0, getattr(obj, "_kind", None) == WEAK
    if isinstance(obj, (tuple, list)):
        return type(obj), len(obj)
    if isinstance(obj, NUMBERS):
        return type(obj)
    if isinstance(obj, FunctionType):
        return obj, obj.__code__  # a notebook's autoreload replaces the code in place
    if isinstance(obj, MethodType):
        return obj.__func__
    return obj if isinstance(obj, (*LABELS, ModuleType)) or callable(obj) else type(obj)


def _unadopting(fetch: Fetch) -> Fetch:
    def fetch_original(arguments: Mapping[str, Any]) -> Any:
        note_compiled(obj := unadopted(redirected(fetch(arguments))))
        return obj

    return fetch_original


class Outside(NamedTuple):
    """An array, or an object whose attributes or items may be read. `key` names the way to it."""

    obj: Any
    fetch: Fetch
    key: Hashable


class Captures:
    """Attributes:
    operands: the fetch of each number or array. A complex one is two inputs, its real and imaginary parts.
    checks: fetches, each with the signature that its result must have.
    """

    def __init__(self, recorder: ScalarLevel, arguments: Mapping[str, Any]) -> None:
        self.recorder, self.arguments = recorder, arguments
        self.operands: list[Fetch] = []
        self.checks: list[tuple[Fetch, Any]] = []
        self._inputs = 0
        self._seen: dict[Hashable, Any] = {}

    def read(self, key: Hashable, fetch: Fetch) -> Any:
        """A symbol for a number, a tuple for a sequence, a function or string as it is, or else an `Outside`."""
        if key not in self._seen:
            fetch = _unadopting(fetch)
            obj = fetch(self.arguments)
            self.checks.append((fetch, signature(obj)))
            self._seen[key] = self._admit(Outside(obj, fetch, key))
        return self._seen[key]

    def constant(self, obj: Any) -> Any:
        return self.read(id(obj), lambda _: obj)

    def _admit(self, outside: Outside) -> Any:
        obj = outside.obj
        if isinstance(obj, NUMBERS) or (is_array(obj) and not obj.ndim):
            return self.symbol(outside)
        if type(obj) in (tuple, list):
            return self.items(outside)
        if isinstance(obj, ModuleType):
            return obj if obj.__name__.partition(".")[0] in LIBRARIES else outside
        is_function = callable(obj) and (hasattr(obj, "__name__") and not isinstance(obj, MethodType))
        return obj if obj is None or isinstance(obj, LABELS) or is_function else outside

    def symbol(self, outside: Outside) -> DualArray:
        """The element of a number or an array that broadcasts with the arguments."""
        key = ("symbol", outside.key)
        if key not in self._seen:
            kind = type_of(outside.obj)
            kind = Type(supported_dtype("elementwise", kind.dtype), kind.weak)
            self.operands.append(outside.fetch)
            value = self._input(kind)
            if kind.dtype.kind == "c":
                value = ew.from_parts(value, self._input(kind))
            self._seen[key] = kind.holding(value)
        return self._seen[key]

    def _input(self, kind: Type) -> Any:
        self._inputs += 1
        return self.recorder.emit("input", real_dtype(kind.dtype), attr=self._inputs - 1)

    def part(self, outside: Outside, get: Callable[[Any, Any], Any], name: Any) -> Any:
        """An attribute or an item."""
        return self.read(
            (outside.key, get, repr(name)), lambda arguments: get(outside.fetch(arguments), name)
        )

    def fixed(self, outside: Outside, measure: Callable[[Any], Any]) -> Any:
        """A property, such as a length, that the program is made for."""
        value = measure(outside.obj)
        self.checks.append((lambda arguments: repr(measure(outside.fetch(arguments))), repr(value)))
        return value

    def identical(self, a: Outside, b: Outside) -> bool:
        pair = Outside((a.obj, b.obj), lambda arguments: (a.fetch(arguments), b.fetch(arguments)), None)
        return bool(self.fixed(pair, lambda both: both[0] is both[1]))

    def items(self, outside: Outside) -> tuple[Any, ...]:
        count = self.fixed(outside, len)
        if count > MAX_ITEMS:
            raise TypeError(
                f"a captured sequence of {count} items is indexed or looped over, and the most is {MAX_ITEMS}; "
                "index the array outside the function and pass the result in"
            )
        return tuple(self.part(outside, operator.getitem, index) for index in range(count))

    def instance(self, method: Outside) -> Any:
        """What a bound method was taken from. Its attributes are read even if it is callable."""
        fetch = lambda arguments: method.fetch(arguments).__self__
        return Outside(method.obj.__self__, fetch, (method.key, "__self__"))


def original(function: Any) -> Any:
    # A decorator copies attributes, but gives its own function another __wrapped__.
    names = vars(function) if isinstance(function, (FunctionType, Transformed)) else {}
    compiled = names.get("_elementwise")
    return compiled if compiled is not None and compiled is names.get("__wrapped__") else function


def is_library(obj: Any) -> bool:
    """Whether it is run as it is, and not read."""
    if isinstance(obj, Transformed):
        return True
    if isinstance(obj, FunctionType):  # functools.wraps copies __module__
        module = obj.__globals__.get("__name__", "")
    else:
        module = "numpy" if isinstance(obj, np.ufunc) else getattr(obj, "__module__", None) or ""
    return module.partition(".")[0] in LIBRARIES and not module.startswith(f"{__package__}.")
