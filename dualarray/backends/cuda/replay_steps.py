"""Turns a routine's actions into runs of kernels, with what the host must do between them.

A check is a kernel that sets the replay's *flag*, after which the other kernels do nothing. So the host reads the
flag only once, at the end, unless it has a call to make that should not follow a miss.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.backends.cuda import matrix_kernels, totals
from dualarray.backends.cuda.dispatch import passes_of
from dualarray.backends.cuda.launch import LoadedPasses
from dualarray.backends.cuda.passes import SCRATCH, Pass, Passes
from dualarray.backends.cuda.replay_memory import ABSOLUTE, WORKSPACE, MemoryPlan
from dualarray.backends.cuda.scatter import scatter_passes
from dualarray.backends.cuda.schedule import VECTOR_BYTES, WARP
from dualarray.backends.cuda.tiled_launches import in_one_block
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.cuda.transfers import comparing_passes
from dualarray.backends.protocol import Backend
from dualarray.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, UINT8
from dualarray.ir.kernel import Launch
from dualarray.ir.routine import (
    Action,
    AnyCall,
    BufferView,
    Call,
    Check,
    KernelCall,
    Product,
    Routine,
    Scattering,
)

#: The values of the flag: a check has failed, or a scatter's indices are no longer those that were sorted.
MISS, STALE_ORDER = 1, 2
#: The most tiny passes that become one kernel.
_MAX_MERGED = 8


class LargeProduct(NamedTuple):
    """``out = a @ b`` by cuBLAS."""

    places: Sequence[BufferView]


class Sort(NamedTuple):
    """Sorts a scatter's indices into `places` and `order`, and keeps `copies` by which to know them again."""

    indices: Sequence[BufferView]
    strides: Sequence[int]
    places: BufferView
    order: BufferView
    copies: Sequence[tuple[BufferView, BufferView]]


class Wait(NamedTuple):
    """Reads the flag."""


class KernelRun:
    """Kernels that follow each other with nothing for the host to do. Their buffers are the bases of `memory`."""

    def __init__(
        self, toolchain: Toolchain, memory: MemoryPlan, parts: Sequence[KernelCall | Passes]
    ) -> None:
        self._toolchain, self._memory, self._parts = toolchain, memory, parts
        calls = [part for part in parts if isinstance(part, KernelCall)]
        self.scalars = [scalar for call in calls for scalar in call.scalars]
        bases = {memory.pointer(place)[0] for call in calls for place in call.places}
        others = (each for part in parts if isinstance(part, Passes) for each in part.passes)
        bases.update(base for each in others for base, _ in each.pointers)
        #: The bases that it uses whose addresses change from call to call.
        self.moving = sorted(base for base in bases if base >= WORKSPACE)
        self.loaded = functools.cache(self._load)

    def _load(self, misalignment: tuple[int, ...]) -> LoadedPasses:
        """The kernels for when the addresses of the `moving` bases have these low bits."""
        bits, known = dict(zip(self.moving, misalignment)), dict[Any, Passes]()
        found: list[tuple[bool, Pass]] = []
        scratch = scalars = 0
        for part in self._parts:
            tiny = False
            if isinstance(part, KernelCall):
                pointers = list(map(self._memory.pointer, part.places))
                low = tuple((bits.get(base, 0) + offset) % VECTOR_BYTES for base, offset in pointers)
                if (id(part.launch), low) not in known:
                    known[id(part.launch), low] = passes_of(part.launch, low)
                passes, size = known[id(part.launch), low]
                tiny, first, scalars = _is_scalar_work(part), scalars, scalars + len(part.scalars)
                part = Passes([_rebased(each, pointers, first) for each in passes], size)
            scratch = max(scratch, part.scratch_bytes)
            found += [(tiny or (x.printer is totals.program and x.grid[0] == 1), x) for x in part.passes]
        return LoadedPasses(self._toolchain, Passes(list(_merge_tiny(found)), scratch))


def _is_scalar_work(call: KernelCall) -> bool:
    return isinstance(call.launch, Launch) and math.prod(call.launch.extents) <= WARP


def _rebased(each: Pass, pointers: Sequence[tuple[int, int]], first_scalar: int) -> Pass:
    """The pass with its buffers at these pointers, and its scalars numbered from `first_scalar`."""
    moved = [
        (n, offset) if n < 0 else (pointers[n][0], pointers[n][1] + offset) for n, offset in each.pointers
    ]
    return each._replace(pointers=moved, scalars=[first_scalar + number for number in each.scalars])


def _merge_tiny(passes: Sequence[tuple[bool, Pass]]) -> Iterator[Pass]:
    """The passes, with neighbours that are marked as tiny made one: scalars ride with the sums that they follow."""
    for tiny, group in itertools.groupby(passes, operator.itemgetter(0)):
        some, size = [each for _, each in group], _MAX_MERGED if tiny else 1
        for start in range(0, len(some), size):
            chunk = some[start : start + size]
            yield in_one_block(chunk) if len(chunk) > 1 else chunk[0]


Step: TypeAlias = KernelRun | LargeProduct | Sort | Wait | AnyCall


class Steps:
    """The steps of a routine: `sorting` sorts the indices of its scatters, and `reusing` checks that they last."""

    def __init__(self, backend: Backend, toolchain: Toolchain, memory: MemoryPlan, routine: Routine) -> None:
        self._backend, self._toolchain, self._memory = backend, toolchain, memory
        self._constants: dict[bytes, Any] = {}
        self._sorts: dict[int, Sort] = {}
        self.has_checks = any(type(action) is Check for action in routine.actions)
        # Looking for changed indices pays only where the host waits for a check anyway. Finding some starts the
        # replay again, which must not repeat a call that has effects, such as a random draw.
        self._watches_indices = self.has_checks and not any(
            type(action) is Call for action in routine.actions
        )
        self.sorting = self._steps(routine, reuse=False)
        self.reusing = self._steps(routine, reuse=True) if self._sorts else self.sorting

    def _steps(self, routine: Routine, reuse: bool) -> list[Step]:
        parts: list[Any] = []
        unread = False  # whether a check has come since the flag was last read
        for action in routine.actions:
            for part in self._parts(action, reuse):
                if unread and part is action and not isinstance(part, KernelCall):
                    parts.append(Wait())
                    unread = False
                parts.append(part)
            unread |= type(action) is Check or (reuse and self._watches_indices and id(action) in self._sorts)
        steps: list[Step] = []
        for on_device, group in itertools.groupby(parts, lambda part: isinstance(part, KernelCall | Passes)):
            some = list(group)
            steps += [KernelRun(self._toolchain, self._memory, some)] if on_device else some
        return steps

    def _parts(self, action: Action, reuse: bool) -> Iterator[Any]:
        pointers = list(map(self._memory.pointer, action.places))
        if isinstance(action, Check):
            expected = (ABSOLUTE, self._constant(action.expected).data.ptr)
            yield Passes(comparing_passes(pointers[0], expected, len(action.expected), MISS), 0)
        elif isinstance(action, Product) and action.places[0].dtype in (FLOAT32, FLOAT64):
            small = matrix_kernels.is_small(*action.places[:2])
            if not small:
                yield LargeProduct(action.places)
            if small or action.strong_zero:
                yield Passes(
                    matrix_kernels.product_passes(action.places, pointers, small, action.strong_zero), 0
                )
        elif isinstance(action, Scattering) and action.places[0].dtype != FLOAT16:
            yield from self._scatter(action, reuse)
        else:
            yield action

    def _constant(self, contents: bytes) -> Any:
        if contents not in self._constants:
            self._constants[contents] = self._backend.from_host(np.frombuffer(contents, UINT8))
        return self._constants[contents]

    def _scatter(self, action: Scattering, reuse: bool) -> Iterator[Sort | Passes]:
        (target, values, *indices), pointer = action.places, self._memory.pointer
        count = math.prod(indices[0].shape)
        changing = [index for index in indices if index.block.buffer is None]
        if id(action) not in self._sorts:
            kept = 2 + len(changing) * self._watches_indices
            places, order, *copies = (
                BufferView(self._memory.reserve(8 * count), 0, (count,), (8,), INT64) for _ in range(kept)
            )
            self._sorts[id(action)] = Sort(
                indices, target.strides, places, order, list(zip(changing, copies))
            )
        sort = self._sorts[id(action)]
        if reuse and len(sort.copies) == len(changing):
            for index, copy in sort.copies:
                yield Passes(comparing_passes(pointer(index), pointer(copy), 8 * count, STALE_ORDER), 0)
        else:
            yield sort
        pointers = [*map(pointer, (target, values, sort.places, sort.order)), (SCRATCH, 0)]
        yield Passes(*scatter_passes(target, indices, action.adds, pointers))
