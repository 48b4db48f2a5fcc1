"""Describes what a function returned and stored, so that a replay can build the like from its routine's outputs."""

import enum
import functools
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.capture import kinds
from dualarray.capture.holders import MISSING, slot_names, slot_value
from dualarray.capture.reads import MAX_OBJECTS
from dualarray.capture.state import State
from dualarray.core.devices import Device
from dualarray.core.values import Value, live_value
from dualarray.transforms import trees
from dualarray.transforms.adoption import unadopted
from dualarray.transforms.conversion import Style
from dualarray.transforms.jit import results
from dualarray.transforms.jit.inputs import Inputs

_MAX_DEPTH = 100


class Template(NamedTuple):
    """An object of the call.

    Attributes:
        source: builds its like in a replay.
        fill: given the converted outputs, gives the object itself with those in the place of its DualArrays.
    """

    source: str
    fill: Callable[[Sequence[Any]], Any]


def _as_it_is(source: str, obj: Any) -> Template:
    return Template(source, lambda outputs: obj)


def _viewed(chain: ViewChain, base: Any) -> Any:
    if type(base) is DualArray:
        return DualArray._on(base._storage, chain)
    view = chain.of_buffer(np, base)
    if not chain.writable and view is not base:
        view.flags.writeable = False
    return view


def _with_attributes(obj: Any, attributes: dict[str, Any], slots: dict[str, Any]) -> Any:
    if attributes:
        object.__getattribute__(obj, "__dict__").update(attributes)
    for name, value in slots.items():
        object.__setattr__(obj, name, value)
    return obj


class Outputs:
    """What the function stored keeps its identity and its views. Each array that it only returned is a copy.

    Attributes:
        values, converters: the routine's outputs, and what makes the caller's kind of array from each buffer.
        stored_arguments: the containers that were passed by value, and that it stored.
    """

    def __init__(self, state: State, inputs: Inputs, originals: dict[int, Any]) -> None:
        """`originals` has, by the id of its copy, each container that was passed by value."""
        self._state, self._source, self._inputs, self._originals = state, state.source, inputs, originals
        self.values: list[Value] = []
        self.converters: list[Callable[[Any], Any]] = []
        self.stored_arguments: list[Any] = []
        self._known: dict[int, Template] = {}
        self._kept: list[Any] = []
        self._open: set[int] = set()
        self._style, self._is_stored = Style.NUMPY, True

    def stored(self, obj: Any, style: Style) -> Template:
        self._style, self._is_stored = max(style, Style.NUMPY), True
        return self._template(obj)

    def returned(self, obj: Any, style: Style) -> Template:
        self._style, self._is_stored = style, False
        return self._template(obj)

    def _refuse(self, obj: Any, what: str) -> Template:
        self._state.postpone(f"it {'stores' if self._is_stored else 'returns'} {what}", True)
        return _as_it_is("None", obj)

    def _template(self, obj: Any) -> Template:
        obj = unadopted(obj)
        if kinds.is_value(obj):
            return _as_it_is(self._source.constant(obj), obj)
        if id(obj) in self._known:
            return self._known[id(obj)]
        if type(obj) is DualArray:
            return self._dual_array(obj)
        if (node := self._state.nodes.get(id(obj)) or self._state.logs.get(id(obj))) is not None:
            return _as_it_is(node.name, node.obj)
        if self._is_stored and id(obj) in self._originals:
            self.stored_arguments.append(self._originals[id(obj)])
            return _as_it_is("None", self._originals[id(obj)])
        if id(obj) in self._open or len(self._open) > _MAX_DEPTH or len(self._known) > MAX_OBJECTS:
            return self._refuse(obj, "objects that hold themselves, or too many objects")
        self._open.add(id(obj))
        template = self._new_object(obj)
        self._open.remove(id(obj))
        return self._remembered(obj, template._replace(source=self._source.assign(template.source)))

    def _remembered(self, obj: Any, template: Template) -> Template:
        self._kept.append(obj)
        self._known[id(obj)] = template
        return template

    def _output(self, array: DualArray) -> Template:
        position, convert = len(self.values), results.converter(self._style, array)
        self.values.append(live_value(array._read()))
        self.converters.append(convert)
        buffer = f"outputs[{position}]"
        source = (
            buffer
            if convert is results.unchanged
            else self._source.assign(self._source.call(convert, buffer))
        )
        return Template(source, operator.itemgetter(position))

    def _dual_array(self, array: DualArray) -> Template:
        given, node = self._inputs.by_stand_in.get(id(array)), self._state.nodes.get(id(array))
        if given is not None and (self._is_stored or given.node):
            return _as_it_is(given.name, given.holder)
        if not self._is_stored:
            return self._output(array)
        if node is not None:
            return _as_it_is(node.name, array)
        if array._kind or type(array._storage) is not Storage or self._style is Style.CUPY:
            return self._remembered(array, self._output(array))
        storage, chain = array._storage, array._chain
        base = self._known.get(id(storage)) or self._remembered(storage, self._whole_of(array))
        if chain is None:
            return self._remembered(array, base)
        view = functools.partial(_viewed, chain)
        source = self._source.assign(self._source.call(view, base.source))
        return self._remembered(array, Template(source, lambda outputs: view(base.fill(outputs))))

    def _whole_of(self, array: DualArray) -> Template:
        """The array that has all of the storage which this one views."""
        storage = array._storage
        given = next((each for each in self._inputs.all if each.storage is storage), None)
        if given is not None and (
            type(given.holder) is np.ndarray or getattr(given.holder, "_chain", 0) is None
        ):
            if type(given.holder) is DualArray:
                self._source.require(f"{given.name}._chain is None")
            return _as_it_is(given.name, given.holder)
        whole = DualArray._on(storage, None)
        if not self._inputs.shadows.is_older_than(storage):
            return self._refuse(whole, "a view of a DualArray that it captures")
        if given is not None or storage.sharer is not None:
            self._refuse(whole, "a view of an array that it is given or captures")
        return self._output(whole)

    def _new_object(self, obj: Any) -> Template:
        kind: Any = type(obj)
        source = self._source
        if (kind is np.ndarray and not obj.dtype.hasobject) or is_cupy_array(obj):
            return self._constant_array(obj)
        if _is_constant(obj):
            return _as_it_is(source.constant(obj), obj)
        if kind in (list, set, tuple) and kinds.VALUES.issuperset(map(type, obj)):
            return _as_it_is(source.call(kind, source.constant(tuple(obj))), obj)
        if kind is list or kind is deque:
            return self._list(obj)
        if kind in (dict, OrderedDict) or (kind is defaultdict and _is_constant(obj.default_factory)):
            return self._dict(obj)
        if issubclass(kind, tuple) and not kind.__dictoffset__ and not kinds.has_compiled_state(kind):
            items = list(map(self._template, obj))
            listed = f"({''.join(item.source + ', ' for item in items)})"
            built = listed if kind is tuple else source.call(tuple.__new__, source.constant(kind), listed)
            return Template(
                built, lambda outputs: tuple.__new__(kind, [item.fill(outputs) for item in items])
            )
        if kinds.package_of(kind.__module__) == "xarray" and trees.container_of(kind):
            leaves, structure = trees.flatten(obj)
            children = self._list(leaves)
            built = source.call(trees.unflatten, source.constant(structure), children.source)
            return Template(built, lambda outputs: trees.unflatten(structure, children.fill(outputs)))
        is_plain = not (kinds.has_compiled_state(kind) or issubclass(kind, (tuple, list, deque, dict)))
        if kind is SimpleNamespace or (is_plain and not kinds.is_trusted_definition(kind)):
            return self._instance(obj)
        return self._refuse(obj, f"a {kind.__name__}, which may hold arrays")

    def _constant_array(self, array: Any) -> Template:
        if self._is_stored and type(array) is np.ndarray and array.base is not None:
            for node, _ in self._state.arrays:
                if np.may_share_memory(array, node.obj):
                    self._state.history.written.add(node.way.route)  # a view of an input can be stored
                    self._state.postpone(f"it stores a view of {node.way.route}")
        return _as_it_is(self._source.call(array.copy("K").copy, "'K'"), array)

    def _list(self, obj: Any) -> Template:
        items = list(map(self._template, obj))

        def fill(outputs: Sequence[Any]) -> Any:
            for position, item in enumerate(items):
                obj[position] = item.fill(outputs)
            return obj

        listed = f"[{', '.join(item.source for item in items)}]"
        return Template(
            listed if type(obj) is list else self._source.call(deque, listed, str(obj.maxlen)), fill
        )

    def _entries(self, entries: dict[Any, Any]) -> Template:
        """A new dict like this one."""
        pairs = [(self._template(key), self._template(value)) for key, value in entries.items()]
        source = f"{{{', '.join(f'{key.source}: {value.source}' for key, value in pairs)}}}"
        return Template(
            source, lambda outputs: {key.fill(outputs): value.fill(outputs) for key, value in pairs}
        )

    def _dict(self, obj: Any) -> Template:
        entries, source = self._entries(obj), self._source

        def fill(outputs: Sequence[Any]) -> Any:
            filled = entries.fill(outputs)
            obj.clear()
            obj.update(filled)
            return obj

        factory = [source.constant(obj.default_factory)] if type(obj) is defaultdict else []
        return Template(
            entries.source if type(obj) is dict else source.call(type(obj), *factory, entries.source), fill
        )

    def _instance(self, obj: Any) -> Template:
        kind, source = type(obj), self._source
        if hasattr(kind, "__del__"):
            self._refuse(obj, f"a {kind.__name__}, which has a finaliser")
        attributes = self._entries(object.__getattribute__(obj, "__dict__") if kind.__dictoffset__ else {})
        values = {name: slot_value(obj, name) for name in slot_names(kind)}
        slots = self._entries({name: value for name, value in values.items() if value is not MISSING})
        blank = (
            source.call(kind)
            if kind is SimpleNamespace
            else source.call(object.__new__, source.constant(kind))
        )
        return Template(
            source.call(_with_attributes, blank, attributes.source, slots.source),
            lambda outputs: _with_attributes(obj, attributes.fill(outputs), slots.fill(outputs)),
        )


def _is_constant(obj: Any) -> bool:
    """Whether every replay may give this very object."""
    kind = type(obj)
    if kind is FunctionType:
        return not (obj.__closure__ or obj.__defaults__ or obj.__kwdefaults__ or vars(obj))
    if kind is frozenset:
        return kinds.VALUES.issuperset(map(type, obj))
    return obj is None or issubclass(kind, (type, enum.Enum, ModuleType, np.ufunc, Device))
