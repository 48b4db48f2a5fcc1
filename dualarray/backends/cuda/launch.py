"""Allocates the results of a launch, packs its arguments, and starts its one or two kernels."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.cuda import kernel_printer, totals
from dualarray.backends.cuda.schedule import VECTOR_BYTES, WARP, WARPS_PER_BLOCK, schedule
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.kernel import Launch

_BLOCK = (WARP * WARPS_PER_BLOCK,)


class _Passes:
    """The kernels for operands of one alignment."""

    def __init__(self, toolchain: Toolchain, launch: Launch, misalignment: Sequence[int]) -> None:
        plan = schedule(launch, misalignment)
        self._empty = toolchain.cupy.empty
        self._partials = plan.partials
        self._loads = [place[:2] for place in launch.loads]
        self._stores = [place[:2] for place in plan.stores]
        self._first = toolchain.load(kernel_printer.program, plan.variant)
        self._grid = (plan.blocks,)
        self._fixed = self._first.arguments.fixed_values(kernel_printer.geometry(launch, plan))

        self._total_places: list[tuple[int, int]] = []
        for number, each in enumerate(plan.partials, len(launch.results)):
            self._total_places += [(number, 0), each.place[:2]]
        if plan.partials:
            self._second = toolchain.load(totals.program, totals.signature(plan.partials))
            self._total_grid = totals.grid(plan.partials)
            self._total_fixed = self._second.arguments.fixed_values(totals.geometry(plan.partials))

    def scratch(self) -> list[Buffer]:
        """Memory for the partial results. The pool hands it out again only to later work on this stream."""
        return [self._empty((each.size,), each.dtype) for each in self._partials]

    def start(self, sources: Sequence[int], targets: Sequence[int], scalars: Sequence[Any]) -> None:
        """Launch the kernels. `targets` are the addresses of the results, and then of the `scratch`."""
        function, arguments = self._first
        loads = [sources[number] + offset for number, offset in self._loads]
        stores = [targets[number] + offset for number, offset in self._stores]
        function(self._grid, _BLOCK, arguments.pack(*loads, *stores, *scalars, *self._fixed))
        if self._total_places:
            function, arguments = self._second
            places = [targets[number] + offset for number, offset in self._total_places]
            function(self._total_grid, (totals.THREADS,), arguments.pack(*places, *self._total_fixed))


class PreparedLaunch:
    """A launch's kernels for each alignment of its operands, whose addresses a plan does not know."""

    def __init__(self, toolchain: Toolchain, launch: Launch) -> None:
        self._toolchain, self._launch = toolchain, launch
        self._passes: dict[tuple[int, ...], _Passes] = {(): _Passes(toolchain, launch, ())}

    def passes(self, sources: Sequence[int]) -> _Passes:
        misalignment = tuple([address % VECTOR_BYTES for address in sources])
        if not any(misalignment):
            misalignment = ()
        passes = self._passes.get(misalignment)
        if passes is None:
            passes = self._passes[misalignment] = _Passes(self._toolchain, self._launch, misalignment)
        return passes

    def __call__(self, operands: Sequence[Buffer], scalars: Sequence[Any], threads: int) -> list[Buffer]:
        sources = [operand.data.ptr for operand in operands]
        passes = self.passes(sources)
        results = [self._toolchain.cupy.empty(shape, dtype) for shape, dtype in self._launch.results]
        buffers = results + passes.scratch()
        passes.start(sources, [buffer.data.ptr for buffer in buffers], scalars)
        return results
