"""Runs a function once under a trace, and makes a path of what it did."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Twins
from dualarray.compiler.replay.trace import Trace
from dualarray.core.devices import CPU, Device
from dualarray.core.settings import settings
from dualarray.core.values import Data, Traced, Value, current, primal_data
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.boundary import Boundary, form_of
from dualarray.transforms.jit import captures, results
from dualarray.transforms.jit.path import Path
from dualarray.transforms.jit.signature import Unreplayable, is_dynamic, layout, plain_buffer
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
    """The function has run, but none of its writes has reached its arguments or the arrays that it captured.

    Raises Unreplayable if what it did is not what it would have done without `jit`.
    """

    def __init__(
        self, f: Callable[..., Any], leaves: Sequence[Any], structure: Structure, inputs: Sequence[Any]
    ) -> None:
        self._roots = (f, *(leaf for leaf in leaves if not is_dynamic(leaf)))
        self._style = results.style_of(leaves)
        self._holders = [leaf for leaf in leaves if is_dynamic(leaf)]
        self._layouts: list[Any] = []
        with Boundary("jit", f, self._holders, None, borrow=True) as boundary:
            self.trace = Trace(boundary.device)
            writable = list(map(_is_writable, self._holders))  # a loan will make them read-only
            buffers = inputs if boundary.device is CPU else results.uploaded(inputs, boundary.device)
            self._first: list[Value] = [
                self.trace.input(primal_data(boundary.value(leaf)), getattr(buffer, "strides", ()))
                for leaf, buffer in zip(self._holders, buffers)
            ]
            try:
                with Twins(self._captured) as twins:
                    arrays = list(map(_argument, self._holders, self._first, writable))
                    self._run(f, leaves, structure, arrays)
                    last = [array._read() for array in arrays] + [twin.read(None) for twin in twins.values()]
                self._storages = list(twins)
                self._holders += self._storages
                self._writes = {n: current(value) for n, value in enumerate(last) if self._is_write(n, value)}
                self._symbols = [self._symbol(value) for value in (*self._values, *self._writes.values())]
            finally:
                self.trace.close()
        if results.is_aliased(self._holders, list(self._writes)):
            raise Unreplayable("it writes to an array that shares memory with another of its inputs")

    def _captured(self, value: Value) -> Value:
        value = current(value)
        if type(value) is Traced and not value.trace.open:
            value = value.actual
        if not isinstance(value, Data):
            self.trace.spoil("it captures an array that carries a derivative")
        elif value.device is not self.trace.device:
            self.trace.spoil(f"it runs on {self.trace.device} and captures an array on {value.device}")
        else:
            buffer = plain_buffer(value)
            self._layouts.append(layout(buffer))
            value = self.trace.input(value, buffer.strides)
        self._first.append(value)
        return value

    def _run(
        self, f: Callable[..., Any], leaves: Sequence[Any], structure: Structure, arrays: Sequence[Any]
    ) -> None:
        remaining = iter(arrays)
        passed = [next(remaining) if is_dynamic(leaf) else leaf for leaf in leaves]
        args, kwargs = call = trees.unflatten(structure, passed)
        self._returned = call_adopted(f, args, kwargs)
        after, changed = trees.flatten(call)
        if changed != structure or any(a is not b for a, b in zip(after, passed)):
            raise Unreplayable("it changes a list, dict or dataclass among its arguments")
        self._leaves, self._structure = trees.flatten(self._returned)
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
        value = current(value)
        if not isinstance(value, Data):
            return self.trace.spoil("it returns or stores an array that carries a derivative")
        if value.device is not self.trace.device:
            return self.trace.spoil(f"it runs on {self.trace.device} and returns an array on {value.device}")
        return self.trace.symbol_of(value)

    def path(self) -> Path | None:
        """None if the trace has a flaw."""
        fixed: list[tuple[int, Callable[[], Any]]] = []
        for position, leaf in enumerate(self._leaves):
            if isinstance(leaf, _IMMUTABLE):
                fixed.append((position, lambda leaf=leaf: leaf))  # type: ignore[misc]
            elif (type(leaf) is np.ndarray and not leaf.dtype.hasobject) or is_cupy_array(leaf):
                fixed.append((position, leaf.copy().copy))
            elif type(leaf) is not DualArray:
                self.trace.spoil(f"it returns a {type(leaf).__name__}, which may hold arrays")
        if self.trace.flaw:
            return None
        device = self.trace.device
        return Path(
            device.backend.load(self.trace.routine(self._symbols), settings().threads),
            device,
            self.trace.guards,
            list(zip(self._storages, self._layouts)),
            captures.bindings(self._roots, set(self._storages)) if self._storages else (),
            list(self._writes),
            self._structure,
            [results.converter(self._style, leaf) for leaf in self._leaves if type(leaf) is DualArray],
            fixed,
        )

    def finish(self) -> Tree:
        """Commit the writes and give the result, as this one run computes them."""
        for number, value in self._writes.items():
            results.commit(self._holders[number], value)
        return results.mirrored(self._returned, self._style)
