"""Runs a routine on a GPU: CUDA graphs for runs of kernels, with library calls and checks between them.

A graph fixes its addresses, so the blocks that it touches lie in an *arena* that is kept with it, and inputs
and outputs are copied there and back. That pays only where launching takes longer than copying. Larger
blocks are the caller's own, new outputs, or parts of a *workspace* from CuPy's pool, and their kernels are
launched one by one.
"""

import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.cuda.launch import PreparedLaunch
from dualarray.backends.cuda.schedule import VECTOR_BYTES
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Backend, Buffer
from dualarray.ir.dtypes import UINT8
from dualarray.ir.kernel import Launch
from dualarray.ir.routine import (
    COPIED_BELOW,
    Action,
    Block,
    BufferView,
    Check,
    KernelCall,
    Routine,
    lay_out,
    succeeds,
)

#: A GPU copies this many bytes in about the time of one launch.
_KEPT_BELOW = 1 << 22
#: The fewest actions for which inputs up to that size are copied, and the fewest kernels that make a graph.
_MANY_ACTIONS, _MIN_IN_GRAPH = 16, 3


class _Kernel:
    """A `KernelCall`. Kernels take their results to be aligned, so the rest of an offset goes into the launch."""

    def __init__(self, toolchain: Toolchain, action: KernelCall, known: dict[Any, PreparedLaunch]) -> None:
        launch, self.scalars = action.launch, action.scalars
        assert isinstance(launch, Launch)
        shifts = tuple(place.offset % VECTOR_BYTES for place in action.places[: len(launch.results)])
        self.results = [
            place._replace(offset=place.offset - shift) for place, shift in zip(action.places, shifts)
        ]
        self.operands = action.places[len(shifts) :]
        if (id(launch), shifts) not in known:
            stores = tuple(
                place._replace(offset=place.offset + shifts[place.buffer]) for place in launch.stores
            )
            known[id(launch), shifts] = PreparedLaunch(toolchain, launch._replace(stores=stores))
        self.prepared = known[id(launch), shifts]


class _Instance:
    """An arena and its graphs, for one stream of one thread, which puts all their uses in order."""

    def __init__(self, arena: Buffer) -> None:
        self.arena = arena
        self.has_run = False
        #: By the number of a stretch: its graph, and the scratch memory that the graph does not keep alive.
        self.graphs: dict[int, tuple[Any, list[Any]]] = {}


class _MemoryPlan:
    """Where each block of a routine lies.

    Attributes:
        own: the inputs and outputs that are not copied.
        kept, passing: the offsets of the blocks in the arena and in the workspace.
    """

    def __init__(self, routine: Routine) -> None:
        limit = _KEPT_BELOW if len(routine.actions) >= _MANY_ACTIONS else COPIED_BELOW
        ends = [*routine.inputs, *routine.outputs]
        self.own = {p.block for p in ends if p.block.size >= (limit if p.is_dense() else COPIED_BELOW)}
        places = itertools.chain(ends, *(action.places for action in routine.actions))
        blocks = list(dict.fromkeys(place.block for place in places))
        self.constants = {block: (block.buffer.data, 0) for block in blocks if block.buffer is not None}
        temporaries = [block for block in blocks if block.buffer is None and block not in self.own]
        self.kept, self.arena_size = lay_out(block for block in temporaries if block.size < limit)
        self.passing, self.workspace_size = lay_out(block for block in temporaries if block.size >= limit)

    def suits_a_graph(self, action: Action) -> bool:
        return type(action) is KernelCall and all(
            p.block in self.kept or p.block in self.constants for p in action.places
        )


class Replay:
    """Gives the outputs of a routine from its inputs, or None if it misses."""

    def __init__(self, backend: Backend, toolchain: Toolchain, routine: Routine) -> None:
        self._backend, self._cupy, self._routine = backend, toolchain.cupy, routine
        self._instances = threading.local()
        self._memory = _MemoryPlan(routine)
        known: dict[Any, PreparedLaunch] = {}
        #: Whether each stretch of actions is a graph, and its actions.
        self._stretches: list[tuple[bool, list[Any]]] = []
        for fixed, actions in itertools.groupby(routine.actions, self._memory.suits_a_graph):
            steps = [
                _Kernel(toolchain, each, known) if type(each) is KernelCall else each for each in actions
            ]
            self._stretches.append((fixed and len(steps) >= _MIN_IN_GRAPH, steps))

    def __call__(self, inputs: Sequence[Buffer]) -> list[Buffer] | None:
        with self._backend.current():
            cupy, routine = self._cupy, self._routine
            instances, stream = vars(self._instances), cupy.cuda.get_current_stream().ptr
            if stream not in instances:
                instances[stream] = _Instance(cupy.empty((self._memory.arena_size,), UINT8))
            workspace = cupy.empty((self._memory.workspace_size,), UINT8)
            outputs = [cupy.empty(place.shape, place.dtype) for place in routine.outputs]
            ends = [*zip(routine.inputs, inputs), *zip(routine.outputs, outputs)]
            own = {place.block: buffer.data for place, buffer in ends if place.block in self._memory.own}
            call = _Call(cupy, self._memory, instances[stream], workspace, own)
            for place, buffer in zip(routine.inputs, inputs):
                if place.block not in own and buffer.size:
                    call.array(place)[...] = buffer
            if not all(call.stretch(number, *each) for number, each in enumerate(self._stretches)):
                return None
            for place, buffer in zip(routine.outputs, outputs):
                if place.block not in own and buffer.size:
                    buffer[...] = call.array(place)
            instances[stream].has_run = True
            return outputs


class _Call:
    """One replay, with the memory that it has been given."""

    def __init__(
        self,
        cupy: Any,
        memory_plan: _MemoryPlan,
        instance: _Instance,
        workspace: Buffer,
        own: dict[Block, Any],
    ) -> None:
        self._cupy, self._memory, self._instance = cupy, memory_plan, instance
        self._workspace, self._own = workspace, own

    def _locate(self, block: Block) -> tuple[Any, int]:
        memory_plan = self._memory
        if block in memory_plan.kept:
            return self._instance.arena.data, memory_plan.kept[block]
        if block in memory_plan.passing:
            return self._workspace.data, memory_plan.passing[block]
        return memory_plan.constants.get(block) or (self._own[block], 0)

    def _address(self, place: BufferView) -> int:
        pointer, offset = self._locate(place.block)
        return pointer.ptr + offset + place.offset

    def array(self, place: BufferView) -> Buffer:
        """CuPy is given strides that go forwards, and reverses the axes itself."""
        if 0 in place.shape:
            return self._cupy.empty(place.shape, place.dtype)
        pointer, offset = self._locate(place.block)
        offset += place.offset + sum(
            min(0, stride) * (n - 1) for n, stride in zip(place.shape, place.strides)
        )
        strides = None if place.is_dense() else tuple(map(abs, place.strides))
        array = self._cupy.ndarray(place.shape, place.dtype, pointer + offset, strides)
        if min(place.strides, default=0) >= 0:
            return array
        return array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in place.strides)]

    def _launch(self, kernel: _Kernel, scratch: list[Buffer] | None = None) -> None:
        sources, targets = (list(map(self._address, places)) for places in (kernel.operands, kernel.results))
        passes = kernel.prepared.passes(sources)
        scratch = passes.scratch() if scratch is None else scratch
        passes.start(sources, targets + [each.data.ptr for each in scratch], kernel.scalars)

    def _captured(self, kernels: Sequence[_Kernel]) -> tuple[Any, list[Any]]:
        """Nothing may be compiled or loaded during a capture, so the kernels have run once before."""
        scratch = [
            each.prepared.passes(list(map(self._address, each.operands))).scratch() for each in kernels
        ]
        with self._cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for kernel, memory in zip(kernels, scratch):
                    self._launch(kernel, memory)
            finally:
                graph = stream.end_capture()
        return graph, scratch

    def stretch(self, number: int, is_graph: bool, steps: Sequence[Any]) -> bool:
        """False if the replay has missed."""
        if is_graph and self._instance.has_run:
            if number not in self._instance.graphs:
                self._instance.graphs[number] = self._captured(steps)
            self._instance.graphs[number][0].launch()
            return True
        for step in steps:
            if type(step) is _Kernel:
                self._launch(step)
            elif type(step) is Check:
                if self.array(step.places[0]).get().tobytes() != step.expected:
                    return False
            else:
                with np.errstate(all="ignore"):
                    if not succeeds(step, [self.array(place) for place in step.places]):
                        return False
        return True
