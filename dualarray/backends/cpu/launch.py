"""Cuts a launch into work items, fills in its frame, and adds launches that total partial results."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import frame, jit, pool
from dualarray.backends.cpu.code import SCRATCH, Code
from dualarray.backends.cpu.loops import LoopNest
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.cpu.variants import Variant, variant_of
from dualarray.backends.protocol import Buffer
from dualarray.ir import opcodes
from dualarray.ir.chain import Chain
from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.ir.kernel import ANY, UNIT, ZERO, Instruction, Kernel, Launch, Output, Placement

_ITEM_POINTS = 8192
_FEW_PARTIALS = 1 << 17
#: Enough rows to pay for what is done once per item, and few enough to keep column sums accurate.
_FEWEST_ROWS, _MOST_ROWS = 32, 128
#: Work that pays for waking one more thread, in additions: some 10 microseconds.
_WORK_PER_THREAD = 300_000


@functools.lru_cache(maxsize=KERNELS_IN_MEMORY)
def _compile(variant: Variant) -> tuple[Any, int, bool]:
    """The kernel's library, its longest tile, and whether it has work that a taller band would share."""
    nest = LoopNest(variant)
    return jit.toolchain().link(nest.source()), nest.tile, nest.shares_rows


def code_of(launch: Launch) -> Code:
    """Its buffers are the launch's results and then its operands."""
    code, count = Code(), len(launch.results)
    append(code, launch._replace(loads=tuple(p._replace(buffer=count + p.buffer) for p in launch.loads)))
    return code


def append(code: Code, launch: Launch, variant: Variant | None = None) -> None:
    kernel, extents = launch.kernel, launch.extents
    library, longest_tile, shares_rows = _compile(variant or variant_of(launch))
    code.libraries.append(library)
    layout = frame.Frame(kernel)

    tile = min(longest_tile, extents[-1])
    band = min(extents[-2], _MOST_ROWS, max(_ITEM_POINTS // tile, _FEWEST_ROWS if shares_rows else 1))
    grid = (*extents[:-2], -(-extents[-2] // band), -(-extents[-1] // tile))
    per_point = sum(opcodes.cost(i.op) * i.dtype.itemsize for i in kernel.body) // 4
    per_point += 4 * (len(kernel.inputs) + len(kernel.outputs))
    useful_threads = max(1, min(math.prod(grid), math.prod(extents) * per_point // _WORK_PER_THREAD))

    stores, totals = list(launch.stores), []
    for number, output in enumerate(kernel.outputs):
        if any(grid[axis] > 1 for axis in output.axes):
            dtype = kernel.body[output.value].dtype
            stores[number], total = in_two_steps(code, output, dtype, stores[number], extents, grid)
            totals.append(total)

    words = [0] * layout.size
    words[frame.ITEMS] = math.prod(grid)
    words[frame.BAND_ROWS], words[frame.BANDS] = band, grid[-2]
    words[frame.TILE_LANES], words[frame.TILES] = tile, grid[-1]
    words[frame.EXTENTS : frame.EXTENTS + kernel.rank] = extents
    words[layout.parameters : layout.scalars] = launch.parameters
    accesses = list(zip((*layout.inputs, *layout.outputs), (*launch.loads, *stores)))
    for word, place in accesses:
        words[word : word + 1 + kernel.rank] = (place.offset, *place.strides)
    start = code.launch(runtime().launch, library["kernel"], useful_threads, words)
    code.links += [(start + word, place.buffer) for word, place in accesses]
    code.scalars += [(start + layout.scalars + number, number) for number in range(len(kernel.scalars))]
    for total in totals:
        append_total(code, total)


def append_total(code: Code, total: Launch) -> None:
    """Partial results are few, so their totals share the few kernels that are quickest to compile."""
    append(code, total, variant_of(total, brief_below=_FEW_PARTIALS))


def in_two_steps(
    code: Code, output: Output, dtype: DType, place: Placement, extents: Shape, grid: Shape
) -> tuple[Placement, Launch]:
    """For a reduction that spans several items: where each leaves its partial result, and what totals them."""
    kept = [axis for axis, stride in enumerate(output.pattern) if stride != ZERO]
    shape = (*(grid[axis] for axis in output.axes), *(extents[axis] for axis in kept))
    strides = dict(zip((*output.axes, *kept), contiguous_strides(shape, dtype.itemsize)))
    offset = code.reserve(math.prod(shape) * dtype.itemsize)
    partials = Placement(SCRATCH, offset, tuple(strides.get(axis, 0) for axis in range(len(extents))))

    # (extent, stride of the partial results, stride of the totals). The partial results are the rows, or the
    # lanes if there is one total.
    axes = [(extents[axis], strides[axis], place.strides[axis]) for axis in kept if extents[axis] > 1]
    terms = (math.prod(shape[: len(output.axes)]), math.prod(shape[len(output.axes) :]) * dtype.itemsize, 0)
    box, reads, writes = zip(*([*axes[:-1], terms, axes[-1]] if axes else [(1, 0, 0), terms]))
    read, written = (
        (
            *(ANY if stride else ZERO for stride in steps[:-1]),
            {0: ZERO, dtype.itemsize: UNIT}.get(steps[-1], ANY),
        )
        for steps in (reads, writes)
    )
    total = Output(0, written, output.reduction, (len(box) - (2 if axes else 1),))
    kernel = Kernel(len(box), (Instruction("load", dtype, (), 0),), (read,), (total,), (), 0)
    loads, stores = (Placement(SCRATCH, offset, reads),), (place._replace(strides=writes),)
    return partials, Launch(kernel, box, loads, stores, (), ())


class PreparedLaunch:
    """It compiles when it is first called, which under `jit` it never is."""

    def __init__(self, launch: Launch | Chain, assemble: Callable[[Any], Code] = code_of) -> None:
        self._launch, self._assemble = launch, assemble

    @functools.cached_property
    def _code(self) -> Code:
        return self._assemble(self._launch)

    def __call__(self, operands: Sequence[Buffer], scalars: Sequence[Any], most_threads: int) -> list[Buffer]:
        code = self._code
        results = [pool.empty(shape, dtype) for shape, dtype in self._launch.results]
        code.run([*results, *operands], scalars, most_threads)
        return results
