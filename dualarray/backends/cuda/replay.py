"""Runs a routine on a GPU, in few calls of the host.

One kernel copies the small inputs in, and one the small outputs out. Between them, each run of kernels is one
CUDA graph. `replay_memory` says where the blocks lie, and `replay_steps` what the runs are.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.cuda.graphs import Graphs
from dualarray.backends.cuda.replay_memory import ARENA, MemoryPlan
from dualarray.backends.cuda.replay_steps import (
    MISS,
    STALE_ORDER,
    KernelRun,
    LargeProduct,
    Sort,
    Step,
    Steps,
    Wait,
)
from dualarray.backends.cuda.scatter import sort_places
from dualarray.backends.cuda.schedule import VECTOR_BYTES
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.cuda.transfers import Copy, copy_all
from dualarray.backends.protocol import Backend, Buffer
from dualarray.ir.dtypes import UINT8, UINT32
from dualarray.ir.routine import BufferView, Routine, succeeds

#: Scratch memory up to this size is kept, so that its address lasts.
_MAX_KEPT_SCRATCH_BYTES = 1 << 22
#: The most calls that sort their indices without looking, after these have kept changing.
_MAX_BACKOFF = 64


class _Instance:
    """What a replay keeps for one stream of one thread, which puts all its uses in order."""

    def __init__(self, cupy: Any, arena_size: int) -> None:
        self.arena, self.scratch = cupy.empty((arena_size,), UINT8), cupy.empty((0,), UINT8)
        self.graphs = Graphs(cupy)
        #: How many more calls must sort, and how many will have to if the indices are next found changed.
        self.sorts_left = self.backoff = 1


class Replay:
    """Gives the outputs of a routine from its inputs, which may be on the host, or None if it misses."""

    def __init__(self, backend: Backend, toolchain: Toolchain, routine: Routine) -> None:
        self.backend, self.toolchain, self.routine = backend, toolchain, routine
        self.memory = MemoryPlan(routine)
        self.steps = Steps(backend, toolchain, self.memory, routine)
        self.flag = BufferView(self.memory.reserve(4), 0, (), (), UINT32) if self.steps.has_checks else None
        self._instances = threading.local()

    def __call__(self, inputs: Sequence[Buffer]) -> list[Buffer] | None:
        with self.backend.current():
            cupy = self.toolchain.cupy
            instances, stream = vars(self._instances), cupy.cuda.get_current_stream().ptr
            if stream not in instances:
                instances[stream] = _Instance(cupy, self.memory.arena_size)
            instance = instances[stream]
            call = _Call(self, instance, inputs)
            flag = STALE_ORDER
            if not instance.sorts_left:
                flag = call.run(self.steps.reusing)
                instance.backoff = min(2 * instance.backoff, _MAX_BACKOFF) if flag == STALE_ORDER else 1
                instance.sorts_left = instance.backoff // 2
            if flag == STALE_ORDER:
                flag = call.run(self.steps.sorting)
                if not flag:  # or else some indices may not have been sorted
                    instance.sorts_left -= 1
            return None if flag else call.outputs


class _Call:
    """One replay, with the memory that it has been given."""

    def __init__(self, replay: Replay, instance: _Instance, inputs: Sequence[Buffer]) -> None:
        self._replay, self._instance, self._cupy = replay, instance, replay.toolchain.cupy
        routine, memory = replay.routine, replay.memory
        self._inputs = [self._on_device(place, x) for place, x in zip(routine.inputs, inputs)]
        self.outputs = [self._cupy.empty(place.shape, place.dtype) for place in routine.outputs]
        ends = {
            place.block: x
            for place, x in zip((*routine.inputs, *routine.outputs), (*self._inputs, *self.outputs))
        }
        buffers = [
            instance.arena,
            self._cupy.empty((memory.workspace_size,), UINT8),
            *(ends[x] for x in memory.own),
        ]
        self._bases: list[Any] = [None, *(buffer.data for buffer in buffers)]
        self._addresses = [0, *(base.ptr for base in self._bases[ARENA:])]

    def _on_device(self, place: BufferView, x: Any) -> Buffer:
        """An input on the GPU, unless it is a number that a kernel's arguments can carry."""
        if isinstance(x, self._cupy.ndarray):
            return x
        host = np.asarray(x, place.dtype)
        return host if host.nbytes <= 8 else self._replay.backend.from_host(host)

    def _address(self, place: BufferView) -> int:
        base, offset = self._replay.memory.pointer(place)
        return self._addresses[base] + offset

    def _array(self, place: BufferView) -> Buffer:
        return self._replay.memory.array(self._cupy, self._bases, place)

    def _copied(
        self, places: Sequence[BufferView], buffers: Sequence[Buffer]
    ) -> list[tuple[BufferView, Buffer]]:
        own = self._replay.memory.own
        return [(place, x) for place, x in zip(places, buffers) if place.block not in own and x.size]

    def run(self, steps: Sequence[Step]) -> int:
        """Copy the inputs in, take the steps, and copy the outputs out. Returns the flag."""
        replay, routine = self._replay, self._replay.routine
        copies = [Copy(self._address(replay.flag), 0, 4)] if replay.flag else []
        for place, x in self._copied(routine.inputs, self._inputs):
            if isinstance(x, np.ndarray):
                copies.append(Copy(self._address(place), 0, x.nbytes, int.from_bytes(x.tobytes(), "little")))
            elif x.flags.c_contiguous:
                copies.append(Copy(self._address(place), x.data.ptr, x.nbytes))
            else:
                self._array(place)[...] = x
        copy_all(replay.toolchain, copies)
        for step in steps:
            if flag := self._take(step):
                return flag
        outputs = self._copied(routine.outputs, self.outputs)
        copy_all(replay.toolchain, [Copy(x.data.ptr, self._address(place), x.nbytes) for place, x in outputs])
        return self._read_flag()

    def _read_flag(self) -> int:
        return int(self._array(self._replay.flag).get()) if self._replay.flag else 0

    def _take(self, step: Step) -> int:
        """Take one step, and return the flag if the host has learnt that it is set."""
        if isinstance(step, KernelRun):
            self._launch(step)
        elif isinstance(step, LargeProduct):
            out, a, b = map(self._array, step.places)
            if a.ndim > 2 and b.ndim == 2 and a.flags.c_contiguous:  # one tall product beats many short
                a, out = a.reshape(-1, a.shape[-1]), out.reshape(-1, out.shape[-1])
            self._cupy.matmul(a, b, out=out)
        elif isinstance(step, Sort):
            found = sort_places(self._cupy, list(map(self._array, step.indices)), step.strides)
            sources = [*(x.data.ptr for x in found), *(self._address(index) for index, _ in step.copies)]
            targets = [step.places, step.order, *(copy for _, copy in step.copies)]
            copies = [Copy(self._address(x), source, x.block.size) for x, source in zip(targets, sources)]
            copy_all(self._replay.toolchain, copies)
        elif isinstance(step, Wait):
            return self._read_flag()
        else:
            with np.errstate(all="ignore"):
                return 0 if succeeds(step, list(map(self._array, step.places))) else MISS
        return 0

    def _launch(self, run: KernelRun) -> None:
        instance, flag = self._instance, self._replay.flag
        moving = [self._addresses[base] for base in run.moving]
        kernels, scratch = run.loaded(tuple(address % VECTOR_BYTES for address in moving)), instance.scratch
        if scratch.size < kernels.scratch_bytes:
            scratch = self._cupy.empty((kernels.scratch_bytes,), UINT8)
            if scratch.size <= _MAX_KEPT_SCRATCH_BYTES:
                instance.scratch = scratch
        addresses = [*self._addresses, self._address(flag) if flag else 0, scratch.data.ptr]
        if kernels.count > 1:
            key = (*moving, scratch.data.ptr if kernels.scratch_bytes else 0)
            instance.graphs.launch(run, key, lambda: kernels.start(addresses, run.scalars))
        else:
            kernels.start(addresses, run.scalars)
