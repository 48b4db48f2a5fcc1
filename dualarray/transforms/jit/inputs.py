"""The inputs of one recording: its array arguments, and the arrays and numbers of its state that change."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array, owner_of, snapshot
from dualarray.array.storage import ShadowStorages, Storage
from dualarray.array.work_arrays import view_at
from dualarray.backends.protocol import Buffer
from dualarray.capture.reads import Node
from dualarray.capture.source import Source
from dualarray.compiler.replay.trace import Trace
from dualarray.core.devices import CPU
from dualarray.core.values import Data, Traced, Value, live_value, primal_data
from dualarray.ir.dtypes import CANONICAL
from dualarray.ir.routine import COPIED_BELOW
from dualarray.pyinternals.numpy_structs import address
from dualarray.transforms.conversion import Boundary, form_of
from dualarray.transforms.jit.signature import Unreplayable, layout, plain_buffer

#: A Python integer beyond this is no input, since a replay holds it in 64 bits.
_MAX_INTEGER = 1 << 62


class Input(NamedTuple):
    """An object whose contents a replay reads anew.

    Attributes:
        holder: a number, an array, or the storage of captured DualArrays.
        name: its source in a replay.
        first, storage: its value when the call began, and where the function finds and changes that.
        node: where the state has it. None for an argument that is passed by value, and for a storage.
    """

    holder: Any
    name: str
    first: Value
    storage: Storage
    node: Node | None = None


def storage_buffer(storage: Storage) -> Buffer:
    return plain_buffer(storage.read(None))


def _memory_of(array: Any) -> Any:
    """All the memory that an ndarray views, in C order if it can be."""
    owner = owner_of(array)
    return owner if owner.flags.c_contiguous else owner.T


def _place_in(memory: Any, array: Any) -> tuple[Any, ...]:
    return address(array) - address(memory), array.strides, array.flags.writeable


class Inputs:
    """The inputs so far.

    Attributes:
        all: every input that the function could write to.
        by_stand_in: by the id of the DualArray that the function was given for it, each number or array.
        buffers: the routine's inputs in this call. `sources` has those that follow the arguments in a replay.
    """

    def __init__(self, boundary: Boundary, trace: Trace, source: Source) -> None:
        self._boundary, self._trace, self._source = boundary, trace, source
        self.all: list[Input] = []
        self.by_stand_in: dict[int, Input] = {}
        self.buffers: list[Any] = []
        self.sources: list[str] = []
        self.shadows = ShadowStorages(self._shadow_value)
        self._stand_ins: list[tuple[DualArray, Any]] = []
        #: By the id of an array that owns memory which several share, its input and the DualArray for that.
        self._memories: dict[int, tuple[Input, DualArray]] = {}
        #: The variable of each storage that a captured DualArray leads to.
        self._storages: dict[Storage, str] = {}
        self._tracked: list[tuple[DualArray, Storage, Any]] = []
        #: For each shadow in turn, its first value, and the position of its source if it is an input.
        self._shadowed: list[tuple[Value, int | None]] = []

    def _traced(self, value: Value, buffer: Any) -> Traced:
        self.buffers.append(buffer)
        device = self._trace.device
        strides = getattr(buffer, "strides", ())
        if device is not CPU and not is_cupy_array(buffer):
            strides = device.backend.from_host(np.asarray(buffer)).strides
        return self._trace.input(primal_data(value), strides)

    def _stand_in(
        self, leaf: Any, name: str, first: Value, is_writable: bool, node: Node | None
    ) -> DualArray:
        form = form_of(leaf)
        assert form
        array = DualArray._of(first, form.kind)
        if not is_writable:
            array = array._through(array._whole()._replace(writable=False))
        self.all.append(Input(leaf, name, first, array._storage, node))
        self.by_stand_in[id(array)] = self.all[-1]
        self._stand_ins.append((array, (array._storage, array._chain)))
        return array

    def argument_value(self, leaf: Any, buffer: Any) -> tuple[Traced, bool]:
        """The value of an argument, and whether that is writable. Call it before `shadows` is entered."""
        is_writable = _is_writable(leaf)  # borrowing it will make it read-only
        return self._traced(self._boundary.value(leaf), buffer), is_writable

    def argument(self, leaf: Any, name: str, first: Value, is_writable: bool) -> DualArray:
        return self._stand_in(leaf, name, first, is_writable, None)

    def computed(self, result: Any, source: str) -> DualArray:
        """An input that a replay computes by this source, as it does a random draw."""
        form = form_of(result)
        assert form
        self.sources.append(source)
        return DualArray._of(self._traced(self._value(result), result), form.kind)

    def _value(self, leaf: Any) -> Value:
        is_array = isinstance(leaf, np.ndarray) and leaf.shape
        return snapshot(leaf, self._trace.device) if is_array else self._boundary.value(leaf)

    def replacement_for(self, node: Node, is_shared: bool) -> DualArray | None:
        """What stands for a number or an array of the state, if it can be an input."""
        leaf, source, name = node.obj, self._source, node.name
        if not self._trace.open or (type(leaf) is int and abs(leaf) >= _MAX_INTEGER):
            return None
        if is_shared and type(leaf) is np.ndarray:
            return self._shared_view(node)
        if type(leaf) is int:
            source.require(f"abs({name}) < {_MAX_INTEGER}")
        elif hasattr(leaf, "strides") and leaf.shape:
            if leaf.dtype not in CANONICAL or not (is_cupy_array(leaf) or leaf.flags.aligned):
                return None
            if is_cupy_array(leaf) and self._trace.device is CPU:
                return None
            if leaf.nbytes >= COPIED_BELOW:
                is_aligned = "True" if is_cupy_array(leaf) else f"{name}.flags.aligned"
                source.require(f"{name}.strides == {source.constant(leaf.strides)} and {is_aligned}")
        elif type(leaf) is np.ndarray and leaf.dtype not in CANONICAL:
            return None
        self.sources.append(name)
        return self._stand_in(leaf, name, self._traced(self._value(leaf), leaf), _is_writable(leaf), node)

    def _shared_view(self, node: Node) -> DualArray | None:
        """A view of the input that is all the memory of an array, so that a write shows in its other views."""
        array, source, memory = node.obj, self._source, _memory_of(node.obj)
        key = id(owner_of(array))
        if not (memory.flags.c_contiguous and memory.shape):
            return None
        if key not in self._memories:
            expected = source.constant((memory.shape, memory.dtype, True))
            described = f"({{0}}.shape, {{0}}.dtype, {{0}}.flags.c_contiguous) == {expected}"
            whole = Node(memory, source.load(source.call(_memory_of, node.name), described), node.way)
            if (contents := self.replacement_for(whole, False)) is None:
                return None
            self._memories[key] = self.by_stand_in[id(contents)], contents
        whole_input, contents = self._memories[key]
        view = view_at(contents, memory, array)
        if view is None:
            return None
        if not array.flags.writeable:
            view = view._through(view._whole()._replace(writable=False))
        source.require(
            f"{source.call(_place_in, whole_input.name, node.name)} == {source.constant(_place_in(memory, array))}"
        )
        self.by_stand_in[id(view)] = whole_input._replace(holder=array, name=node.name, node=node)
        self._stand_ins.append((view, (view._storage, view._chain)))
        return view

    def track(self, node: Node) -> None:
        """Guard all of a captured DualArray but its contents, which are an input if the function reads them."""
        array, source, name = node.obj, self._source, node.name
        storage = array._storage
        self._tracked.append((array, storage, array._chain))
        if type(array) is not DualArray or type(storage) is not Storage:
            source.require(f"{name} is {source.constant(array)}")
        described = f"({name}._kind, {name}._chain, {name}.shape, {name}.dtype, {name}.device)"
        expected = (array._kind, array._chain, array.shape, array.dtype, array.device)
        source.require(f"{described} == {source.constant(expected)}")
        if storage in self._storages:
            source.require(f"{name}._storage is {self._storages[storage]}")
        else:
            kind = source.constant(type(storage))
            self._storages[storage] = source.load(f"{name}._storage", f"type({{0}}) is {kind}")

    def _shadow_value(self, value: Value) -> Value:
        value, trace, position = live_value(value), self._trace, None
        if type(value) is Traced and not value.trace.open:
            value = value.actual
        if not isinstance(value, Data):
            trace.abort("it captures an array that carries a derivative")
        elif value.device is not trace.device:
            trace.abort(f"it runs on {trace.device} and captures an array on {value.device}")
        else:
            position = len(self.sources)
            self.sources.append("")
            value = self._traced(value, plain_buffer(value))
        self._shadowed.append((value, position))
        return value

    def finish(self) -> None:
        """Give the captured storages their sources. Call it once nothing more will be read."""
        source = self._source
        for (storage, shadow), (first, position) in zip(self.shadows.items(), self._shadowed):
            # One that the state does not show is held by a transform's result, such as that of `vjp`.
            name = self._storages.get(storage) or f"{source.constant(weakref.ref(storage))}()"
            self.all.append(Input(storage, name, first, shadow))
            if position is not None:
                buffer = self.buffers[len(self.buffers) - len(self.sources) + position]
                has_layout = f"{source.call(layout, '{0}')} == {source.constant(layout(buffer))}"
                condition = f"type({{0}}) is {source.constant(type(buffer))} and {has_layout}"
                self.sources[position] = source.load(source.call(storage_buffer, name), condition)
        if any(
            array._storage is not storage or array._chain != chain for array, storage, chain in self._tracked
        ):
            self._trace.abort("it changes the shape of a DualArray that it captures")

    def writes(self) -> list[tuple[Input, Value]]:
        """The inputs that the function wrote to, with their last values."""
        if any((array._storage, array._chain) != start for array, start in self._stand_ins):
            raise Unreplayable("it changes the shape of an array that it is given or captures")
        last = ((each, each.storage.read(None)) for each in self.all)
        return [(each, live_value(value)) for each, value in last if self._is_write(each.first, value)]

    def _is_write(self, first: Any, value: Value) -> bool:
        """Whether the values differ. An array that was only shown to NumPy has a new one with the same bits."""
        if value is first or not value.size:
            return False
        if (
            type(first) is not Traced
            or type(value) is Traced
            or value.height
            or not self._trace.has_guarded(first)
        ):
            return True
        host = value.device.backend.to_host
        return bool(host(plain_buffer(value)).tobytes() != host(plain_buffer(first.actual)).tobytes())


def _is_writable(leaf: Any) -> bool:
    if type(leaf) is DualArray:
        return leaf._whole().writable
    return type(leaf) is not np.ndarray or leaf.flags.writeable
