"""Cuts a launch into work items, fills in its frame, and adds launches that total partial results."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import frame, llvm
from dualarray.backends.cpu.instructions import SCRATCH, Code
from dualarray.backends.cpu.kernel_printer import LoopNest
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.cpu.specialization import Variant, variant_of
from dualarray.ir import opcodes
from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.ir.kernel import ZERO, Instruction, Kernel, Launch, Output, Placement, pattern_of

_ITEM_POINTS = 8192
_MAX_SMALL_PARTIALS = 1 << 17
#: Enough rows to pay for what is done once per item, and few enough to keep column sums accurate.
_MIN_ROWS, _MAX_ROWS = 32, 128
#: Work that pays for waking one more thread, in additions: some 10 microseconds.
_WORK_PER_THREAD = 300_000
#: The length of a loop within a kernel, as far as pauses for Ctrl-C are concerned.
_ASSUMED_ITERATIONS = 256


class _Printed:
    """A variant's longest strip, whether it has work that a taller band would share, and its source or library."""

    def __init__(self, variant: Variant) -> None:
        nest = LoopNest(variant)
        self.strip, self.shares_rows = nest.strip, nest.shares_rows
        self.source = nest.source()
        self.library: Any = None


_printed = functools.lru_cache(maxsize=KERNELS_IN_MEMORY)(_Printed)


class _Pass(NamedTuple):
    """A launch, cut into a `grid` of items of `band` rows and `strip` lanes."""

    launch: Launch
    printed: _Printed
    band: int
    strip: int
    grid: Shape


def code_of(launch: Launch) -> Code:
    """The instructions of a launch, whose buffers are its results and then its operands."""
    code, count = Code(), len(launch.results)
    launch = launch._replace(loads=tuple(p._replace(buffer=count + p.buffer) for p in launch.loads))
    append(code, launch, variant_of(launch))
    return code


def total_variant(total: Launch) -> Variant:
    """The variant that totals partial results. They are few, so it is one that is quick to compile."""
    return variant_of(total, small_below=_MAX_SMALL_PARTIALS)


def compile_ahead(launches: Iterable[tuple[Launch, Variant]]) -> None:
    """Compile the kernels of these launches together, which is quicker than one by one."""
    _link([each.printed for launch, variant in launches for each in _passes(Code(), launch, variant)])


def _link(kernels: Iterable[_Printed]) -> None:
    # Another thread may be at the same kernel, and clears the source only after it has set the library.
    sources = {each: source for each in kernels if (source := each.source)}
    if not sources:
        return
    meanwhile = None if runtime.cache_info().currsize else runtime
    libraries = llvm.toolchain().link_all(list(sources.values()), meanwhile)
    for each, library in zip(sources, libraries):
        each.library = each.library or library
        each.source = ""


def append(code: Code, launch: Launch, variant: Variant) -> None:
    passes = _passes(code, launch, variant)
    _link(each.printed for each in passes)
    for each in passes:
        _append_pass(code, *each)


def _passes(code: Code, launch: Launch, variant: Variant) -> list[_Pass]:
    """The launch, and then those that total its partial results, for which `code` gets scratch memory."""
    printed, extents = _printed(variant), launch.extents
    strip = min(printed.strip, extents[-1])
    band = min(extents[-2], _MAX_ROWS, max(_ITEM_POINTS // strip, _MIN_ROWS if printed.shares_rows else 1))
    grid = (*extents[:-2], -(-extents[-2] // band), -(-extents[-1] // strip))
    stores, totals = list(launch.stores), []
    for number, output in enumerate(launch.kernel.outputs):
        if any(grid[axis] > 1 for axis in output.axes):
            dtype = launch.kernel.body[output.value].dtype
            stores[number], total = split_reduction(code, output, dtype, stores[number], extents, grid)
            totals += _passes(code, total, total_variant(total))
    return [_Pass(launch._replace(stores=tuple(stores)), printed, band, strip, grid), *totals]


def _append_pass(code: Code, launch: Launch, printed: _Printed, band: int, strip: int, grid: Shape) -> None:
    kernel, extents, library = launch.kernel, launch.extents, printed.library
    code.libraries.append(library)
    layout = frame.Frame(kernel)
    per_point = sum(opcodes.cost(i.op) * i.dtype.itemsize for i in kernel.body) // 4
    per_point += 4 * (len(kernel.inputs) + len(kernel.outputs))
    work = math.prod(extents) * per_point
    useful_threads = max(1, min(math.prod(grid), work // _WORK_PER_THREAD))
    if any(i.op == "loop" for i in kernel.body):
        work *= _ASSUMED_ITERATIONS

    words = [0] * layout.size
    words[frame.ITEMS] = math.prod(grid)
    words[frame.BAND_ROWS], words[frame.BANDS] = band, grid[-2]
    words[frame.STRIP_LANES], words[frame.STRIPS] = strip, grid[-1]
    words[frame.EXTENTS : frame.EXTENTS + kernel.rank] = extents
    words[layout.parameters : layout.scalars] = launch.parameters
    accesses = list(zip((*layout.inputs, *layout.outputs), (*launch.loads, *launch.stores)))
    for word, place in accesses:
        words[word : word + 1 + kernel.rank] = (place.offset, *place.strides)
    start = code.launch(runtime().launch, library["kernel"], useful_threads, words, work)
    code.links += [(start + word, place.buffer) for word, place in accesses]
    code.scalars += [(start + layout.scalars + number, number) for number in range(len(kernel.scalars))]


def split_reduction(
    code: Code, output: Output, dtype: DType, place: Placement, extents: Shape, grid: Shape
) -> tuple[Placement, Launch]:
    """The place of the partial results of a reduction that spans items, and the launch that totals them."""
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
    read, written = pattern_of(reads, dtype.itemsize), pattern_of(writes, dtype.itemsize)
    total = Output(0, written, output.reduction, (len(box) - (2 if axes else 1),))
    kernel = Kernel(len(box), (Instruction("load", dtype, (), 0),), (read,), (total,), (), 0)
    loads, stores = (Placement(SCRATCH, offset, reads),), (place._replace(strides=writes),)
    return partials, Launch(kernel, box, loads, stores, (), ())
