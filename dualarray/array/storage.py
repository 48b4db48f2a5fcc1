"""The mutable cell behind an array and its views."""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from dualarray.array import small_results
from dualarray.array.foreign import snapshot
from dualarray.array.view_chain import ViewChain
from dualarray.array.write_watchers import before_write, watchers
from dualarray.backends.protocol import Buffer
from dualarray.core.cleanup import register_cleanup
from dualarray.core.devices import CPU
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.ownership import Cell, is_sole_owner
from dualarray.core.values import (
    Data,
    Pending,
    Traced,
    Value,
    buffer_of,
    evaluate,
    is_active,
    live_value,
    primal_data,
)
from dualarray.ops.linear import materialize_slice
from dualarray.ops.primitive import copied
from dualarray.ops.ufuncs import where
from dualarray.pyinternals.locks import process_lock
from dualarray.pyinternals.thread_context import ThreadVar

#: A write reads the value and rebinds it. Threads that write to different parts must not interleave.
_writing = process_lock()

#: The calls that `jit` is recording, in any thread, by their epochs. While it is empty, they cost nothing.
recordings: dict[int, "ShadowStorages"] = {}
_shadows: ThreadVar["ShadowStorages | None"] = ThreadVar("dualarray_shadows", default=None)
_epochs = itertools.count(1)


class _Export:
    """The base of the arrays that share a storage's memory, so it lives exactly as long as they do."""

    __slots__ = ("__array_interface__", "__weakref__", "buffer")

    def __init__(self, buffer: np.ndarray[Any, Any]) -> None:
        self.buffer = buffer
        self.__array_interface__ = buffer.__array_interface__


@dataclass
class _Refusal:
    """In place of a sharer, which every read and write asks."""

    refuse: Callable[[], NoReturn]

    def __call__(self) -> NoReturn:
        self.refuse()


class Storage(Cell):
    """Holds the current value.

    While `sharer()` gives something, others can reach the value's buffer. Writes then go into the buffer,
    and reads give copies. See Note [Foreign memory].
    """

    __slots__ = ("__weakref__", "epoch", "sharer", "written")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.sharer: Callable[[], Any] | None = None
        self.written = False
        if recordings:
            self.epoch = next(_epochs)
        data: Any = value
        while data.height:
            data = data.primal
        if data.expression is not None:
            data.claim = weakref.ref(self)
            if data.size * small_results.BYTES_PER_ELEMENT <= data.widest:
                small_results.watch(data.claim, data.widest)

    def refuse_with(self, refuse: Callable[[], NoReturn]) -> None:
        """Have `refuse` raise at every later use, since the value may no longer be what NumPy would hold."""
        self.sharer = _Refusal(refuse)

    def is_refused(self) -> bool:
        return type(self.sharer) is _Refusal

    def shared_buffer(self) -> Buffer | None:
        if self.sharer is not None and self.sharer() is None:
            self.sharer = None
        return None if self.sharer is None else primal_data(self.value).buffer

    def in_use(self) -> "Storage":
        """This storage, or its shadow if it is older than a recording that this thread is making."""
        own, storage = _shadows.get(), self
        for shadows in tuple(recordings.values()):
            if not shadows.is_older_than(self):
                if shadows is own:
                    storage = shadows[self]
                else:
                    shadows.used_elsewhere.add((self, threading.current_thread()))
        return storage

    def read(self, chain: ViewChain | None, indices: Sequence[Value] = ()) -> Value:
        if recordings and not self.is_refused():
            self = self.in_use()
        if self.sharer is None or (buffer := self.shared_buffer()) is None:
            if chain is None:
                return self.value
            part = chain.read(self.value, indices)
            return materialize_slice(part, self.value) if self.written else part
        device = self.value.device
        with device.backend.current():
            buffer = buffer if chain is None else chain.of_buffer(device.backend.library, buffer)
            if indices:
                buffer = buffer[tuple(buffer_of(primal_data(index), "indexing") for index in indices)]
            return snapshot(np.asarray(buffer) if device is CPU else buffer, device)

    def write(self, chain: ViewChain, part: Value, indices: Sequence[Value] = (), add: bool = False) -> None:
        """`part` has the dtype of the storage and the shape of what `read` would give."""
        if watchers:
            before_write(self)
        if recordings:
            self = self.in_use()
        with _writing:
            if self.sharer is not None and self.shared_buffer() is not None:
                self._write_shared(chain, part, indices, add)
                return
            self._claim(None)
            self.written = True
            if self.value.height:
                self.value = live_value(self.value)
            chain.write(self, part, indices, add)
            self._claim(weakref.ref(self))

    def write_where(self, chain: ViewChain, mask: Value, part: Value) -> None:
        """Write the elements under `mask`. The others are written back, so no other write may come between."""
        with _writing:
            self.write(chain, where(mask, part, self.read(chain)))

    def _claim(self, claim: Callable[[], object] | None) -> None:
        data = primal_data(self.value)
        if type(data) is Pending:
            data.claim = claim

    def _write_shared(self, chain: ViewChain, part: Value, indices: Sequence[Value], add: bool) -> None:
        if any(map(is_active, (part, *indices))):
            raise DerivativeError(
                f"assignment: the target shares its memory with a NumPy or CuPy array, which cannot hold the "
                f"derivative of the value written at {user_line()}. Write into a copy: asarray(x, copy=True)."
            )
        backend, buffer = self.value.device.backend, primal_data(self.value).buffer
        source, *places = (buffer_of(primal_data(x), "a write to shared memory") for x in (part, *indices))
        with backend.current():
            # Reshaping a strided buffer could copy it, and the write would be lost.
            dense = buffer if buffer.flags.c_contiguous or chain.is_simple() else copied(backend, buffer)
            target = chain.of_buffer(backend.library, dense)
            if indices:
                backend.scatter(target, tuple(places), source, add)
            else:
                target[...] = source
            if dense is not buffer:
                buffer[...] = dense

    def _privatise(self, reason: str) -> None:
        """Make the value data with a C-contiguous buffer that nothing else can reach."""
        self.value = primal_data(self.value)
        if type(self.value) is Traced:  # the array becomes a constant of the recording
            self.value.trace.guard(self.value, reason)
        evaluate((self.value,), reason)
        if not (is_sole_owner(self) and primal_data(self.value).buffer.flags.c_contiguous):
            device = self.value.device
            self.value = Data(copied(device.backend, buffer_of(self.value, reason)), device)

    def take_buffer(self, reason: str) -> Buffer:
        """The contents as a buffer for the caller to keep, from a storage that is about to be dropped."""
        self._privatise(reason)
        return primal_data(self.value).buffer

    def share(self, reason: str) -> np.ndarray[Any, Any]:
        """An ndarray on the memory of this CPU storage. The caller has checked that it is not active."""
        self = self.in_use()
        with _writing:
            sharer = self.sharer and self.sharer()
            if sharer is None:
                sharer = _Export(self.take_buffer(reason))
                self.sharer = weakref.ref(sharer)
            return np.asarray(sharer)[...]

    def share_for_good(self, reason: str) -> Buffer:
        """The buffer of this GPU storage, for a consumer that will not say when it has finished with it."""
        self = self.in_use()
        with _writing:
            buffer = self.shared_buffer()
            if buffer is None:
                buffer = self.take_buffer(reason)
                self.sharer = lambda: buffer
            return buffer


class ShadowStorages(dict[Storage, Storage]):
    """Within a ``with`` block, each older storage that this thread uses is replaced by a shadow.

    That is how `jit` learns of the arrays that a function captures. `traced` gives a shadow's first value.
    `used_elsewhere` are the older storages that other threads used meanwhile, each with that thread.
    """

    def __init__(self, traced: Callable[[Value], Value]) -> None:
        self._traced = traced
        self._epoch = next(_epochs)
        self.used_elsewhere: set[tuple[Storage, threading.Thread]] = set()

    def is_older_than(self, storage: Storage) -> bool:
        return getattr(storage, "epoch", 0) > self._epoch

    def __missing__(self, storage: Storage) -> Storage:
        self[storage] = storage  # for the one read
        shadow = self[storage] = Storage(self._traced(storage.read(None)))
        return shadow

    def __enter__(self) -> Self:
        register_cleanup(self._end)
        recordings[self._epoch] = self
        self._token = _shadows.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _shadows.reset(self._token)
        self._end()

    def _end(self) -> None:
        recordings.pop(self._epoch, None)
        self._traced = live_value  # a cycle through the recording would keep its arrays


def is_recording() -> bool:
    """Whether this thread is inside a `ShadowStorages` block."""
    return _shadows.get() is not None


def shared_storage(buffer: Buffer, device: Any) -> Storage:
    """A storage on someone else's buffer, for good."""
    storage = Storage(Data(buffer, device))
    storage.sharer = lambda: buffer
    return storage
