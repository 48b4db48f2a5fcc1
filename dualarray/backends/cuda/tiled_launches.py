"""Runs a tiled launch (Note [Tiling]) as one kernel, in which a block takes a tile at a time.

Each phase is a *stage*: a device function whose items are shared among the warps of the block. If a reduction
spans several of those items, another stage combines its partial results. A barrier follows each stage. The
temporaries are in shared memory if they fit, and otherwise in scratch memory that the block reuses for each tile.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from dualarray.backends.cuda import kernel_printer, totals
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, ArgumentBlock, Field
from dualarray.backends.cuda.passes import MISSED, SCRATCH, Pass, Passes, totals_pass
from dualarray.backends.cuda.schedule import VECTOR_BYTES, WARP, Variant, schedules
from dualarray.backends.cuda.totals import Partials
from dualarray.ir.dtypes import INT64, DType, real_dtype
from dualarray.ir.kernel import Placement
from dualarray.ir.routine import lay_out_temporaries
from dualarray.ir.tiled_launch import Phase, TiledLaunch

#: As the number of a buffer: the block's own memory.
_LOCAL = -3
#: A kernel has 48 KiB of static shared memory, of which combining partial results takes up to 4.
_SHARED_SIZES = (1 << 12, 1 << 13, 1 << 14, 1 << 15, 44 << 10)
#: The threads of a block are as few as give a large GPU this many in all, from 128 to 512.
_ENOUGH_THREADS = 1 << 17
#: Blocks whose memory is not shared are limited to about a second-level cache, but to no fewer than this.
_MAX_SCRATCH_BYTES, _MIN_BLOCKS = 1 << 25, 256
_MAX_BLOCKS = 1 << 16


class _Stage(NamedTuple):
    """The function ``printer(key, True)``, and the numbers of the buffers and the scalars that it is given."""

    printer: Callable[[Any, bool], Program]
    key: Hashable
    buffers: tuple[int, ...]
    scalars: tuple[int, ...]


class _Signature(NamedTuple):
    """All that decides the source."""

    stages: tuple[_Stage, ...]
    scalars: tuple[DType, ...]
    threads: int
    shared_bytes: int  #: 0 if the blocks' own memory is scratch memory

    def buffers(self) -> list[int]:
        return sorted({SCRATCH}.union(*(stage.buffers for stage in self.stages)) - {_LOCAL})


class _Pointer(NamedTuple):
    buffer: int
    offset: int
    step: int = 0  #: from one tile to the next


def _buffer_name(number: int) -> str:
    return "scratch" if number == SCRATCH else f"buffer{number}"


def _is_same_in_all_tiles(field: str) -> bool:
    return field.startswith(("in", "parameter"))


def program(signature: _Signature) -> Program:
    """The kernel. Its changing arguments are the addresses of the flag and the buffers, and then the scalars."""
    changing: list[Field] = [("missed", SOURCE), *((_buffer_name(n), TARGET) for n in signature.buffers())]
    changing += [(f"scalar{n}", dtype) for n, dtype in enumerate(signature.scalars)]
    fixed: list[Field] = [(name, INT64) for name in ("tiles", "local_start", "local_bytes")]
    definitions, calls = [], []
    for number, stage in enumerate(signature.stages):
        name, function = f"stage{number}", stage.printer(stage.key, True)
        definitions.append("\n".join([f"namespace {name} {{", *dict.fromkeys(function.definitions), "}\n"]))
        values = []
        for (field, _), buffer in zip(function.arguments.fields, stage.buffers):
            own = f"{name}_{field}"
            fixed += [(own, INT64)] if buffer == _LOCAL else [(own, INT64), (f"{own}_step", INT64)]
            base = "local" if buffer == _LOCAL else f"a.{_buffer_name(buffer)} + tile * a.{own}_step"
            values.append(f"{base} + a.{own}")
        values += [f"a.scalar{n}" for n in stage.scalars]
        for field, kind in function.arguments.fixed:
            own, same = f"{name}_{field}", _is_same_in_all_tiles(field)
            fixed += [(own, kind)] if same else [(own, kind), (f"{own}_last", kind)]
            values.append(f"a.{own}" if same else f"last ? a.{own}_last : a.{own}")
        listed = "".join(f"      {value},\n" for value in values)
        calls.append(f"    {name}::{function.name}({{\n{listed}    }}, cells);\n    __syncthreads();\n")

    local = "  char* const local = a.scratch + a.local_start + blockIdx.x * a.local_bytes;\n"
    if signature.shared_bytes:
        local = f"  __shared__ Chunk chunks[{signature.shared_bytes // 16}];\n  char* const local = (char*)chunks;\n"
    uses_local = any(_LOCAL in stage.buffers for stage in signature.stages)
    combines = any(stage.printer is totals.program for stage in signature.stages)
    kernel = (
        f'extern "C" __global__ void __launch_bounds__({signature.threads}, MIN_BLOCKS) tiled(const Tiled a) {{\n'
        f"  RETURN_IF_MISSED;\n{local if uses_local else ''}"
        f"  __shared__ uint64 cells[{signature.threads if combines else 1}];\n"
        "  for (int64 tile = blockIdx.x; tile < a.tiles; tile += gridDim.x) {\n"
        f"    const bool last = tile + 1 == a.tiles;\n{''.join(calls)}  }}\n}}\n"
    )
    block = ArgumentBlock("Tiled", changing, fixed)
    return Program("tiled", block, [*definitions, block.declaration(), kernel])


class _Assembly:
    """The stages of a tiled launch, with their fixed arguments and the memory that they need."""

    def __init__(self, tiled: TiledLaunch, misalignment: Mapping[int, int]) -> None:
        self._tiled, self._misalignment = tiled, misalignment
        self.threads = next((n for n in (128, 256) if n * tiled.tiles >= _ENOUGH_THREADS), 512)
        self.stages: list[_Stage] = []
        self.geometry: dict[str, int] = {}
        self._temporaries, size = lay_out_temporaries(tiled)
        self.local_bytes = self._after_temporaries = -(-size // VECTOR_BYTES) * VECTOR_BYTES
        #: By the result that each tile adds to: the tiles' partial results, and their offset in scratch memory.
        self.partials: dict[int, tuple[Partials, int]] = {}
        self.scratch_bytes = 0
        for result, reduction in tiled.totals:
            shape, dtype = tiled.results[result]
            part = real_dtype(dtype)
            count = math.prod(shape) * dtype.itemsize // part.itemsize
            partials = Partials(
                reduction, part, tiled.tiles, (count,), Placement(result, 0, (part.itemsize,))
            )
            self.partials[result] = partials, self.scratch_bytes
            self.scratch_bytes += partials.bytes
        for phase in tiled.phases:
            self._add_phase(phase)

    def _pointer(self, place: Placement, phase: Phase) -> _Pointer:
        if place.buffer in self._temporaries:
            return _Pointer(_LOCAL, self._temporaries[place.buffer] + place.offset)
        if place.buffer in self.partials:
            partials, offset = self.partials[place.buffer]
            return _Pointer(SCRATCH, offset + place.offset, partials.kept * partials.dtype.itemsize)
        is_operand = place.buffer >= len(self._tiled.results)
        step = place.strides[phase.axis] * phase.launch.extents[phase.axis]
        return _Pointer(place.buffer - len(self._temporaries) * is_operand, place.offset, step)

    def _least_aligned(self, place: Placement, phase: Phase) -> Placement:
        """The placement with an offset that is as aligned as its address is in every tile."""
        buffer, offset, step = self._pointer(place, phase)
        return place._replace(offset=math.gcd(offset + self._misalignment.get(buffer, 0), step, VECTOR_BYTES))

    def _add_phase(self, phase: Phase) -> None:
        (launch, axis, scalars), tiled = phase, self._tiled
        loads, stores = (
            [self._pointer(x, phase) for x in places] for places in (launch.loads, launch.stores)
        )
        full = launch._replace(
            loads=tuple(self._least_aligned(place, phase) for place in launch.loads),
            stores=tuple(self._least_aligned(place, phase) for place in launch.stores),
        )
        extents = list(launch.extents)
        extents[axis] = extents[axis] // tiled.tile * (tiled.length - (tiled.tiles - 1) * tiled.tile)
        launches = [full, full._replace(extents=tuple(extents))]
        plans = schedules(launches, 2 * self.threads // WARP)

        combined, offset = [], self._after_temporaries
        for number in plans[0].partials:
            combined += [_Pointer(_LOCAL, offset), stores[number]]
            stores[number] = _Pointer(_LOCAL, offset)
            offset += max(plan.partials[number].bytes for plan in plans)
        self.local_bytes = max(self.local_bytes, offset)

        pointers = {
            f"{stem}{n}": x for stem, some in (("in", loads), ("out", stores)) for n, x in enumerate(some)
        }
        geometries = list(map(kernel_printer.geometry, launches, plans))
        self._add_stage(kernel_printer.program, plans[0].variant, pointers, scalars, geometries)
        if combined:
            partials = [list(plan.partials.values()) for plan in plans]
            names = (f"{stem}{n}" for n in range(len(partials[0])) for stem in ("partials", "out"))
            geometries = [totals.geometry(each, self.threads) for each in partials]
            self._add_stage(
                totals.program, totals.signature(partials[0]), dict(zip(names, combined)), (), geometries
            )

    def _add_stage(
        self,
        printer: Callable[[Any, bool], Program],
        key: Hashable,
        pointers: Mapping[str, _Pointer],
        scalars: tuple[int, ...],
        geometries: Sequence[Mapping[str, int]],
    ) -> None:
        """Append a stage. `geometries` are those of a full tile and of the last."""
        name = f"stage{len(self.stages)}"
        self.stages.append(_Stage(printer, key, tuple(each.buffer for each in pointers.values()), scalars))
        for field, (_, offset, step) in pointers.items():
            self.geometry |= {f"{name}_{field}": offset, f"{name}_{field}_step": step}
        for suffix, geometry in zip(("", "_last"), geometries):
            self.geometry |= {f"{name}_{field}{suffix}": value for field, value in geometry.items()}


def tiled_passes(tiled: TiledLaunch, misalignment: Mapping[int, int]) -> Passes:
    """The passes of a tiled launch. `misalignment` has the low bits of the addresses that are not aligned."""
    assembly, blocks = _Assembly(tiled, misalignment), min(tiled.tiles, _MAX_BLOCKS)
    shared_bytes = next((size for size in _SHARED_SIZES if size >= assembly.local_bytes), 0)
    local_bytes = 0 if shared_bytes else assembly.local_bytes
    if local_bytes:
        blocks = min(blocks, max(_MIN_BLOCKS, _MAX_SCRATCH_BYTES // local_bytes))
    dtypes = {
        n: dtype for phase in tiled.phases for n, dtype in zip(phase.scalars, phase.launch.kernel.scalars)
    }
    numbers = range(len(dtypes))
    scalars = tuple(dtypes[number] for number in numbers)
    signature = _Signature(tuple(assembly.stages), scalars, assembly.threads, shared_bytes)
    pointers = [(buffer, 0) for buffer in (MISSED, *signature.buffers())]
    own = {"tiles": tiled.tiles, "local_start": assembly.scratch_bytes, "local_bytes": local_bytes}
    first = Pass(program, signature, (blocks,), assembly.threads, pointers, numbers, assembly.geometry | own)
    partials = assembly.partials.values()
    second = totals_pass([each for each, _ in partials], [offset for _, offset in partials])
    return Passes([first, *second], assembly.scratch_bytes + blocks * local_bytes)


def in_one_block(passes: Sequence[Pass]) -> Pass:
    """One pass that does the work of several tiny plain ones in turn, as the stages of a single tile."""
    stages, dtypes, numbers, pointers = list[_Stage](), list[DType](), list[int](), list[tuple[int, int]]()
    geometry = {"tiles": 1, "local_start": 0, "local_bytes": 0}
    for each in passes:
        printer: Any = each.printer
        own = [pointer for pointer in each.pointers if pointer[0] != MISSED]
        scalars = tuple(range(len(numbers), len(numbers) + len(each.scalars)))
        name = f"stage{len(stages)}"
        stages.append(
            _Stage(printer, each.key, tuple(range(len(pointers), len(pointers) + len(own))), scalars)
        )
        pointers += own
        numbers += each.scalars
        dtypes += each.key.kernel.scalars if isinstance(each.key, Variant) else ()
        addresses = [field for field, _ in printer(each.key, True).arguments.fields[: len(own)]]
        geometry |= {f"{name}_{field}{suffix}": 0 for field in addresses for suffix in ("", "_step")}
        geometry |= {f"{name}_{field}{end}": n for field, n in each.geometry.items() for end in ("", "_last")}
    signature = _Signature(tuple(stages), tuple(dtypes), totals.THREADS, 0)
    return Pass(
        program, signature, (1,), totals.THREADS, [(MISSED, 0), (SCRATCH, 0), *pointers], numbers, geometry
    )
