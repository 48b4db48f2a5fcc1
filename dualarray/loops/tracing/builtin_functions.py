"""Python's built-in functions, and the methods of lists and dicts, on whatever the interpreter holds."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.loops.sequences import SELECTIONS, Composite, composite
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.containers import Containers
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.frames import Method, Range
from dualarray.loops.tracing.joins import Leaf, Rows
from dualarray.loops.tracing.objects import Ragged
from dualarray.loops.tracing.places import CONTENTS, UNBOUND, DictPlace, Instance, ListPlace
from dualarray.loops.tracing.scalars import is_integer, is_scalar
from dualarray.ops import ufuncs as ew

#: Functions that are called as they are, since they change nothing and take only what they are given.
PURE = frozenset(
    {
        abs,
        bin,
        callable,
        chr,
        complex,
        float,
        format,
        frozenset,
        issubclass,
        ord,
        pow,
        repr,
        slice,
        sorted,
        str,
    }
)
_ROUNDINGS = {int: ew.trunc, math.trunc: ew.trunc, math.floor: ew.floor, math.ceil: ew.ceil, round: ew.rint}
_CLASSES: dict[type, type] = {ListPlace: list, DictPlace: dict, Ragged: np.ndarray, Range: range}


class Builtins:
    """`call` and `operate` interpret a call and a binary operator, and `truth` a test."""

    def __init__(
        self,
        flow: Flow,
        containers: Containers,
        call: Callable[..., Any],
        operate: Callable[..., Any],
        truth: Callable[[Any], Any],
    ) -> None:
        self._flow, self._objects, self._containers, self._numbers = (
            flow,
            flow.objects,
            containers,
            containers.numbers,
        )
        self._call, self._operate, self._truth = call, operate, truth
        items = containers.items
        self.functions: dict[Any, Callable[..., Any]] = {
            len: containers.length,
            range: self._range,
            min: functools.partial(self._extreme, operator.lt, np.min),
            max: functools.partial(self._extreme, operator.gt, np.max),
            sum: functools.partial(self._total, operator.add, np.sum),
            math.fsum: lambda source: self._total(operator.add, np.sum, source, 0.0),
            math.prod: lambda source, start=1: self._total(operator.mul, np.prod, source, start),
            any: functools.partial(self._quantifier, ew.logical_or, False),
            all: functools.partial(self._quantifier, ew.logical_and, True),
            bool: lambda obj=False: self.boolean(truth(obj)),
            divmod: lambda a, b: (operate(operator.floordiv, a, b), operate(operator.mod, a, b)),
            list: self._list,
            tuple: lambda source=(): tuple(items(source)),
            dict: lambda source=(), **more: self._objects.new_dict({**self.mapping(source), **more}),
            map: lambda f, *sources: tuple(call(f, args, {}) for args in zip(*map(items, sources))),
            getattr: self._getattr,
            hasattr: lambda obj, name: (
                hasattr(self._prototype(obj), name)
                or (type(obj) is Instance and obj.get(name) is not UNBOUND)
            ),
            isinstance: lambda obj, kinds: issubclass(self._class_of(obj), kinds) or isinstance(obj, kinds),
            type: self._class_of,
            **{function: functools.partial(self._rounded, function) for function in _ROUNDINGS},
            **{
                function: functools.partial(self._composite, function)
                for function in (enumerate, zip, reversed, itertools.product, *SELECTIONS)
            },
        }

    def boolean(self, truth: Any) -> Any:
        return truth if type(truth) is bool else DualArray._of(truth, WEAK)

    def _range(self, *args: Any) -> Any:
        bounds = list(map(self._numbers.known, args))
        if DualArray not in map(type, bounds):
            return range(*bounds)
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if type(step) is DualArray or not step or not (is_integer(start) and is_integer(stop)):
            raise NotRollable("the step of a range changes between iterations")
        start, stop = (
            self._numbers.integer(x) if type(x) is DualArray and x._kind != WEAK else x for x in (start, stop)
        )
        return Range(start, stop, int(step))

    def _composite(self, function: Any, *args: Any, **options: Any) -> Any:
        args = tuple(tuple(arg.get()) if type(arg) is DictPlace else arg for arg in args)
        if function in SELECTIONS and args and type(args[0]) in (ListPlace, Composite):
            args = (tuple(self._containers.items(args[0])), *args[1:])
        made = composite(function, args, options, self._containers.length)
        if function in SELECTIONS and made:
            return Composite(function, (made.parts[0], self._objects.load(made.parts[1])))
        if function in SELECTIONS:
            return tuple(function(self._containers.items(args[0]), *args[1:], **options))
        return made or tuple(function(*map(self._containers.items, args), **options))

    def _rounded(self, function: Any, obj: Any = 0, *rest: Any) -> Any:
        number = self._numbers.known(obj)
        if type(number) is DualArray and not rest and number.size == 1:
            return self._numbers.integer(number, _ROUNDINGS[function])
        if type(number) is not DualArray and not isinstance(number, (int, float, str, np.generic)):
            raise NotRollable(f"it rounds a {type(number).__name__}")
        return self._objects.adopt(function(obj if rest else number, *rest))

    def as_array(self, source: Any) -> Any:
        """The items of an array, or of a list of arrays that is kept as rows, as one array. Otherwise None."""
        if type(source) is DualArray or type(source) is Ragged:
            return source
        if (
            type(source) is not ListPlace
            or type(rows := self._flow.lists.contents(source)) is not Rows
            or type(rows.item) is not Leaf
        ):
            return None
        array, length = self._objects.new_array(rows.columns[0], ARRAY), self._numbers.known(rows.length)
        return array[:length] if type(length) is int else Ragged(array, (length, *[None] * (array.ndim - 1)))

    def _reduced(self, function: Any, array: Any, source: Any) -> Any:
        total = (
            self._containers.ragged.reduce(function, array, 0)
            if type(array) is Ragged
            else function(array, axis=0)
        )
        is_weak = type(source) is ListPlace and source.get().item.kind == WEAK
        return (
            self._objects.new_array(total._read(), WEAK if is_weak else SCALAR)
            if type(total) is DualArray
            else total
        )

    def _total(self, function: Any, reduction: Any, source: Any, start: Any = 0) -> Any:
        if (array := self.as_array(source)) is not None:
            return self._operate(function, start, self._reduced(reduction, array, source))
        return functools.reduce(
            functools.partial(self._operate, function), self._containers.items(source), start
        )

    def _extreme(self, beats: Any, reduction: Any, *args: Any, **options: Any) -> Any:
        array = self.as_array(args[0]) if len(args) == 1 and not options else None
        if array is not None and len(array.shape) == 1 and (type(array) is Ragged or len(array) > 8):
            find = (
                np.argmin if reduction is np.min else np.argmax
            )  # the first of equal items, as Python takes
            self._flow.require(
                self._truth(self._operate(operator.eq, *[self._reduced(reduction, array, None)] * 2))
            )
            return self._containers.get_item(args[0], self._reduced(find, array, None))
        items = self._containers.items(args[0]) if len(args) == 1 else list(args)
        if set(options) - {"key"} or not items:
            raise NotRollable("it takes an extreme with a default")
        if not options and all(map(is_scalar, items)):
            return self._containers.extreme(beats, items)
        best, *others = ((self._call(options["key"], (x,), {}) if options else x, x) for x in items)
        for other in others:
            test = self._truth(self._operate(beats, other[0], best[0]))
            best = (
                (other if test else best)
                if type(test) is bool
                else self._flow.branch(test, [lambda x=x: x for x in (other, best)])
            )
        return best[1]

    def _quantifier(self, combine: Any, neutral: bool, source: Any) -> Any:
        if (array := self.as_array(source)) is not None and len(array.shape) == 1:
            return self._reduced(np.all if neutral else np.any, array, None)
        tests = [
            test for item in self._containers.items(source) if (test := self._truth(item)) is not neutral
        ]
        if not tests or bool in map(type, tests):
            return neutral if not tests else not neutral
        return self.boolean(functools.reduce(combine, tests))

    def _list(self, source: Any = ()) -> ListPlace:
        place = self._objects.new_list(())
        if type(source) is ListPlace and type(contents := self._flow.lists.contents(source)) is not tuple:
            place.set(
                CONTENTS,
                contents
                if type(contents) is Rows
                or (len(contents.items) > 16 and (contents := self._flow.lists.as_rows(contents)))
                else tuple(self._containers.items(source)),
            )
        else:
            place.set(CONTENTS, tuple(self._containers.items(source)))
        return place

    def mapping(self, source: Any) -> dict[Any, Any]:
        if type(source) is DictPlace:
            return source.get()
        return dict(map(self._containers.items, self._containers.items(source)))

    def _getattr(self, obj: Any, name: str, *default: Any) -> Any:
        if default and not self.functions[hasattr](obj, name):
            return default[0]
        return self._containers.get_attribute(obj, name)

    def _prototype(self, obj: Any) -> Any:
        """An object, or a class, that has the attributes which the user's would have."""
        if type(obj) is DualArray:
            zero = np.zeros((), obj.dtype)
            return zero if obj._kind == ARRAY else zero.item() if obj._kind == WEAK else zero[()]
        return obj.kind if type(obj) is Instance else _CLASSES.get(type(obj), obj)

    def _class_of(self, obj: Any) -> Any:
        prototype = self._prototype(obj)
        return prototype if type(obj) is Instance or type(obj) in _CLASSES else type(prototype)

    def call_method(self, method: Method, args: Sequence[Any], options: dict[str, Any]) -> Any:
        """A method of a list or a dict."""
        owner, name, flow = method.owner, method.name, self._flow
        if name == "copy":
            return self._list(owner) if type(owner) is ListPlace else self._objects.new_dict(owner.get())
        if (
            type(owner) is DictPlace
            and name in ("get", "items", "keys", "values")
            and DualArray not in map(type, args[:1])
        ):
            found = getattr(owner.get(), name)(*args, **options)
            return found if name == "get" else tuple(found)
        if type(owner) is DictPlace and name == "update":
            return flow.journal.mutate(
                owner, CONTENTS, {**owner.get(), **self.mapping(args[0] if args else ()), **options}
            )
        if type(owner) is ListPlace and name in ("append", "extend"):
            for item in args if name == "append" else self._containers.items(*args):
                has_overflowed = flow.lists.append(owner, item)
                flow.count(owner, 1, owner.depth)
                flow.note_overflow(False if flow.is_certain() else has_overflowed)
            return None
        if (
            type(owner) is ListPlace
            and name in ("insert", "pop", "reverse")
            and DualArray not in map(type, args[:1])
        ):
            items = self._containers.items(owner)
            result = getattr(items, name)(*args)
            flow.journal.mutate(owner, CONTENTS, tuple(items))
            return result
        raise NotRollable(f"it calls the method {name} of a {_CLASSES[type(owner)].__name__}")
