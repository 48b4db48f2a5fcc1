"""Runs a function once under a trace, and makes a path of what it did."""

import enum
import functools
import itertools
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from threading import Thread
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import ShadowStorages
from dualarray.compiler.replay.trace import Trace
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import CPU, Device
from dualarray.core.settings import settings
from dualarray.core.values import Data, Traced, Value, live_value, primal_data
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted, unadopted
from dualarray.transforms.conversion import Boundary, form_of
from dualarray.transforms.jit import captures, results
from dualarray.transforms.jit.path import MISSED, Path
from dualarray.transforms.jit.signature import Unreplayable, flattened, is_dynamic, layout, plain_buffer
from dualarray.transforms.trees import Structure, Tree

#: Results that cannot hold an array, and that no caller can change.
_IMMUTABLE = (int, float, complex, str, bytes, range, type, enum.Enum, np.generic, np.dtype, Device)


def _is_writable(leaf: Any) -> bool:
    return (
        leaf._whole().writable
        if type(leaf) is DualArray
        else type(leaf) is not np.ndarray or leaf.flags.writeable
    )


def _argument(leaf: Any, value: Value, writable: bool) -> DualArray:
    form = form_of(leaf)
    assert form
    array = DualArray._of(value, form.kind)
    return array if writable else array._through(array._whole()._replace(writable=False))


class Recording:
    """One run of a function, whose writes reach its arguments and the arrays that it captured only at the end."""

    def __init__(self, f: Callable[..., Any], call: tuple[Any, Any], inputs: list[Any]) -> None:
        self._f, self._given, self._inputs = f, call, inputs
        self._arguments, self._containers = flattened(*call)
        self._style = results.style_of(self._arguments)
        #: The dynamic arguments, and then the captured storages. `_first` has the value that each began with.
        self._holders = [leaf for leaf in self._arguments if is_dynamic(leaf)]
        self._first: list[Value] = []
        self._layouts: list[Hashable] = []
        self._writes: dict[int, Value] = {}
        if len(self._holders) != len(inputs):
            raise Unreplayable("an argument is a container of a kind that it does not know")

    @in_copied_context
    def run(self, callers: Collection[Thread]) -> tuple[Path | None, Tree]:
        """A path that has replayed, if there is one, and the result of the call.

        `callers` are threads that call the function, and so do not work for it. Raises Unreplayable, with
        nothing written, if what the function did is not what it would have done without `jit`.
        """
        try:
            with Boundary("jit", self._f, self._holders, None, borrow=True) as boundary:
                self.trace = Trace(boundary.device)
                try:
                    self._trace(boundary)
                finally:
                    self.trace.close()
                path = self._path(callers)
                if not self._writes and (result := self._replayed(path)) is not MISSED:
                    # The end of a loan copies each argument that some value still needs.
                    del (
                        self._first,
                        self._values,
                        self._leaves,
                        self._returned,
                        self._structure,
                        self._shadows,
                    )
                    return path, result
        except Exception as error:
            if not isinstance(error, Unreplayable):
                self._commit()
            raise
        if self._writes and (result := self._replayed(path)) is not MISSED:
            return path, result
        self._commit()
        return None, results.mirrored(self._returned, self._style)

    def _replayed(self, path: Path | None) -> Tree:
        return MISSED if path is None else path.replay(*self._given, self._inputs)

    def _trace(self, boundary: Boundary) -> None:
        writable = list(map(_is_writable, self._holders))  # a loan will make them read-only
        buffers = self._inputs if boundary.device is CPU else results.uploaded(self._inputs, boundary.device)
        for leaf, buffer in zip(self._holders, buffers):
            self._first.append(
                self.trace.input(primal_data(boundary.value(leaf)), getattr(buffer, "strides", ()))
            )
        with ShadowStorages(self._captured) as self._shadows:
            arrays = list(map(_argument, self._holders, self._first, writable))
            try:
                self._call(arrays)
            except Exception:
                self._note_writes(arrays)
                raise
            self._note_writes(arrays)
        self._symbols = [self._symbol(value) for value in (*self._values, *self._writes.values())]

    def _note_writes(self, arrays: Sequence[DualArray]) -> None:
        if any(array.shape != first.shape for array, first in zip(arrays, self._first)):
            raise Unreplayable("it changes the shape of an argument")
        last = [array._read() for array in arrays] + [shadow.read(None) for shadow in self._shadows.values()]
        self._holders += self._shadows
        self._writes = {n: live_value(value) for n, value in enumerate(last) if self._is_write(n, value)}
        results.require_apart(self._holders, self._writes)

    def _captured(self, value: Value) -> Value:
        value = live_value(value)
        if type(value) is Traced and not value.trace.open:
            value = value.actual
        if not isinstance(value, Data):
            self.trace.abort("it captures an array that carries a derivative")
        elif value.device is not self.trace.device:
            self.trace.abort(f"it runs on {self.trace.device} and captures an array on {value.device}")
        else:
            buffer = plain_buffer(value)
            self._layouts.append(layout(buffer))
            value = self.trace.input(value, buffer.strides)
        self._first.append(value)
        return value

    def _call(self, arrays: Sequence[Any]) -> None:
        remaining = iter(arrays)
        passed = [next(remaining) if is_dynamic(leaf) else leaf for leaf in self._arguments]
        remaining = iter(passed)
        args = [trees.unflatten(each, list(itertools.islice(remaining, n))) for each, n in self._containers]
        kwargs = args.pop() if self._given[1] else {}
        self._returned = call_adopted(self._f, args, kwargs)
        after, changed = flattened(args, kwargs)
        if changed != self._containers or any(a is not b for a, b in zip(after, passed)):
            raise Unreplayable("it changes a list, dict or dataclass among its arguments")
        leaves, self._structure = trees.flatten(self._returned)
        self._leaves = list(map(unadopted, leaves))
        self._values = [leaf._read() for leaf in self._leaves if type(leaf) is DualArray]

    def _is_write(self, number: int, value: Value) -> bool:
        """An array that was only shown to NumPy has a new value too, with the same bits."""
        first: Any = self._first[number]
        if value is first or not value.size:
            return False
        if (
            type(first) is not Traced
            or type(value) is Traced
            or value.height
            or not self.trace.has_guarded(first)
        ):
            return True
        host = value.device.backend.to_host
        return bool(host(plain_buffer(value)).tobytes() != host(plain_buffer(first.actual)).tobytes())

    def _symbol(self, value: Value) -> Any:
        value = live_value(value)
        if not isinstance(value, Data):
            return self.trace.abort("it returns or stores an array that carries a derivative")
        if value.device is not self.trace.device:
            return self.trace.abort(f"it runs on {self.trace.device} and returns an array on {value.device}")
        return self.trace.symbol_of(value)

    def _fixed_leaves(self) -> list[tuple[int, Callable[[], Any]]]:
        fixed: list[tuple[int, Callable[[], Any]]] = []
        for position, leaf in enumerate(self._leaves):
            if isinstance(leaf, _IMMUTABLE):
                fixed.append((position, itertools.repeat(leaf).__next__))
            elif (type(leaf) is np.ndarray and not leaf.dtype.hasobject) or is_cupy_array(leaf):
                fixed.append((position, leaf.copy().copy))
            elif type(leaf) is not DualArray:
                self.trace.abort(f"it returns a {type(leaf).__name__}, which may hold arrays")
        return fixed

    def _bare_structure(self) -> Structure:
        """That of a dataclass keeps an instance to copy, which must have nothing of this call in it."""
        bare = trees.unflatten(self._structure, [0] * len(self._leaves))
        if any(self._shadows.is_older_than(array._storage) for array in captures.Reach([bare]).arrays):
            self.trace.abort("it returns a dataclass with an array in an attribute that is not a field")
        return trees.flatten(bare)[1]

    def _bindings(self, callers: Collection[Thread]) -> list[captures.Binding]:
        reach = captures.Reach([self._f, *(leaf for leaf in self._arguments if not is_dynamic(leaf))])
        strays = {storage for storage, thread in list(self._shadows.used_elsewhere) if thread not in callers}
        captured, made = [], []
        for array in reach.arrays:
            storage = array._storage
            if storage in strays:
                self.trace.abort("another thread uses a DualArray that it captures")
            elif storage in self._shadows:
                captured.append(array)
            elif self._shadows.is_older_than(storage) and type(primal_data(storage.value)) is not Traced:
                made.append(array)  # a constant of this recording, and an input of the next once it changes
        pins = [(functools.partial(getattr, x._storage, "value"), x._storage.value) for x in made]
        return [*reach.bindings(captured + made), *pins]

    def _path(self, callers: Collection[Thread]) -> Path | None:
        """The path, or None if the trace was aborted."""
        fixed, structure, bindings = self._fixed_leaves(), self._bare_structure(), self._bindings(callers)
        if self.trace.abort_reason:
            return None
        device = self.trace.device
        return Path(
            device.backend.load(self.trace.routine(self._symbols), settings().threads),
            device,
            self.trace.guards,
            list(map(weakref.ref, self._shadows)),
            self._layouts,
            bindings,
            list(self._writes),
            structure,
            [results.converter(self._style, leaf) for leaf in self._leaves if type(leaf) is DualArray],
            fixed,
        )

    def _commit(self) -> None:
        """The writes as this one run computes them."""
        for number, value in self._writes.items():
            results.commit(self._holders[number], value)
