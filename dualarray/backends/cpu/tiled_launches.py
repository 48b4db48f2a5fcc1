"""Runs a tiled launch (Note [Tiling]) as one kernel, whose items are the tiles.

Its frame holds two *scripts*, for a full tile and for the last: the instructions of `instructions.py` that launch each
phase. A thread copies a script to its own piece of scratch memory, where its temporaries are too, moves the
addresses on to the tile that it has claimed, and runs it. A script is::

    count of words, count of moves, words ..., (word, step per tile, whether it is in scratch memory) ...
"""

import functools
import math
import os
from typing import Any

from dualarray.backends.cpu import frame, launch, llvm
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import SCRATCH, Code
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.cpu.specialization import TileContext, Variant, variant_of
from dualarray.ir import opcodes
from dualarray.ir.dtypes import real_dtype
from dualarray.ir.kernel import UNIT, ZERO, Launch, Output, Placement, pattern_of, varying_axes
from dualarray.ir.routine import lay_out_temporaries
from dualarray.ir.tiled_launch import Phase, TiledLaunch

# The words of the frame after the common ones. The scripts' positions are counted from the frame's start.
_RUN, _PIECES, _PIECE_BYTES, _SCRIPT_AT, _FULL, _LAST, _TILES, _SCRIPTS = range(
    frame.EXTENTS, frame.EXTENTS + 8
)
#: A tiled launch abandons nothing, so this word, which every launch clears, counts the threads that have come.
_ARRIVED = frame.ABANDONED


def _prepared(tiled: TiledLaunch) -> list[tuple[Phase, Variant]]:
    count = len(tiled.results)
    cached = set(range(count, count + len(tiled.temporaries)))
    cached.update(
        place.buffer for phase in tiled.phases for place in phase.launch.loads if place.buffer < count
    )
    prepared = []
    for phase in tiled.phases:
        prepared.append(
            (phase, variant_of(phase.launch, TileContext(phase.axis, tiled.tiles, frozenset(cached))))
        )
        cached.update(place.buffer for place in phase.launch.loads)
    _move_prefetches(prepared, count)
    return prepared


def _move_prefetches(prepared: list[tuple[Phase, Variant]], results: int) -> None:
    """Have the phase with the most arithmetic prefetch for the others, which would do nothing but wait."""
    busiest = max(range(len(prepared)), key=lambda number: _work(prepared[number][0].launch))
    (host, axis, scalars), variant = prepared[busiest]
    places = []
    for number, (phase, other) in enumerate(prepared):
        if number != busiest and (phase.launch.extents, phase.axis) == (host.extents, axis):
            wanted = [phase.launch.loads[each] for each in sorted(other.prefetched)]
            wanted += [
                place
                for each, (output, place) in enumerate(zip(other.kernel.outputs, phase.launch.stores))
                if place.buffer < results
                and output.pattern[-1] == UNIT
                and not output.axes
                and each not in other.uncached
            ]
            # An earlier phase has had this tile already.
            tiles = host.extents[axis] * (number < busiest)
            places += [place._replace(offset=place.offset + tiles * place.strides[axis]) for place in wanted]
    if places:
        patterns = tuple(pattern_of(place.strides, None) for place in places)
        kernel = host.kernel._replace(inputs=host.kernel.inputs + patterns)
        # The accesses of a variant are counted through the inputs and then the outputs.
        launch = host._replace(kernel=kernel, loads=host.loads + tuple(places))
        first = len(host.loads)
        variant = variant._replace(
            kernel=kernel,
            stride_two=frozenset(n + len(places) * (n >= first) for n in variant.stride_two),
            interleaved=tuple(
                tuple(n + len(places) * (n >= first) for n in group) for group in variant.interleaved
            ),
            fetched=tuple((number, place.strides[-1]) for number, place in enumerate(places, first)),
        )
        prepared[busiest] = Phase(launch, axis, scalars), variant


def _work(each: Launch) -> int:
    varying = varying_axes(each.kernel.body, each.kernel.inputs)
    along_lanes = (i for i, axes in zip(each.kernel.body, varying) if axes >> each.kernel.rank - 1)
    return math.prod(each.extents) * sum(opcodes.cost(i.op) for i in along_lanes)


def _totals(tiled: TiledLaunch, code: Code) -> tuple[dict[int, int], list[Launch]]:
    """Where in the scratch memory of `code` each result's partial results are, and what totals them."""
    offsets, totals, tiles = {}, [], tiled.tiles
    for result, reduction in tiled.totals:
        shape, dtype = tiled.results[result]
        part, output = real_dtype(dtype), Output(0, (ZERO, UNIT), reduction, (0,))
        box = (tiles, math.prod(shape) * dtype.itemsize // part.itemsize)
        place = Placement(result, 0, (0, part.itemsize))
        partials, total = launch.split_reduction(code, output, part, place, box, (tiles, 1))
        offsets[result] = partials.offset
        totals.append(total)
    return offsets, totals


def loop_nests(tiled: TiledLaunch, with_totals: bool = True) -> list[tuple[Launch, Variant]]:
    totals = [(total, launch.total_variant(total)) for total in _totals(tiled, Code())[1]]
    return [(phase.launch, variant) for phase, variant in _prepared(tiled)] + (totals if with_totals else [])


def code_of(tiled: TiledLaunch) -> Code:
    """The instructions of a tiled launch, whose buffers are its results and then its operands."""
    launch.compile_ahead(loop_nests(tiled))
    code, tiles = Code(), tiled.tiles
    partials, totals = _totals(tiled, code)
    words, piece, positions, work = [0] * _SCRIPTS, 0, [], 0
    links: list[tuple[int, int]] = []
    scalars: list[tuple[int, int]] = []
    for length in (tiled.tile, tiled.length - (tiles - 1) * tiled.tile):
        script, windows = _script(tiled, length, partials)
        code.libraries += script.libraries
        positions.append(len(words))
        start, moves = len(words) + 2, list[int]()
        words += (len(script.words), len(script.links), *script.words)
        for word, number in script.links:
            buffer, step = (None, 0) if number == SCRATCH else windows[number]
            moves += (word, step, buffer is None)
            links += [] if buffer is None else [(start + word, buffer)]
        words += moves
        scalars += [(start + word, number) for word, number in script.scalars]
        piece, work = max(piece, script.scratch), max(work, tiles * script.work)

    # A page for each thread's script and a page between, so that no prefetcher takes another core's lines.
    threads = min(tiles, os.cpu_count() or 1)
    piece_bytes = (piece + 8 * len(words) + 4096) // 4096 * 4096 + 4096
    words[frame.ITEMS], words[_TILES], words[_RUN] = tiles, tiles, runtime().run_address
    words[_PIECES], words[_PIECE_BYTES] = code.reserve(threads * piece_bytes), piece_bytes
    words[_SCRIPT_AT] = piece
    words[_FULL], words[_LAST] = positions
    driver = _driver(llvm.toolchain())
    start = code.launch(runtime().launch, driver["kernel"], threads, words, work)
    code.libraries.append(driver)
    code.links += [(start + word, buffer) for word, buffer in (*links, (_PIECES, SCRATCH))]
    code.scalars += [(start + word, number) for word, number in scalars]
    for total in totals:
        launch.append(code, total, launch.total_variant(total))
    return code


def _script(tiled: TiledLaunch, length: int, partials: dict[int, int]) -> tuple[Code, list[tuple[int, int]]]:
    """The instructions for a tile of this length. Their buffers are windows: (buffer, step per tile)."""
    script, windows = Code(pause=False), list[tuple[int, int]]()
    temporaries, size = lay_out_temporaries(tiled)
    script.reserve(size)

    def moved(place: Placement, step: int) -> Placement:
        if place.buffer in temporaries:
            return Placement(SCRATCH, temporaries[place.buffer] + place.offset, place.strides)
        if place.buffer in partials:
            shape, dtype = tiled.results[place.buffer]
            windows.append((SCRATCH, math.prod(shape) * dtype.itemsize))
        else:
            windows.append((place.buffer - len(temporaries) * (place.buffer >= len(tiled.results)), step))
        return Placement(len(windows) - 1, partials.get(place.buffer, 0) + place.offset, place.strides)

    for (whole, axis, scalars), variant in _prepared(tiled):
        loads, stores = (
            tuple(moved(place, place.strides[axis] * whole.extents[axis]) for place in places)
            for places in (whole.loads, whole.stores)
        )
        extents = list(whole.extents)
        extents[axis] = extents[axis] // tiled.tile * length
        first = len(script.scalars)
        launch.append(script, whole._replace(extents=tuple(extents), loads=loads, stores=stores), variant)
        script.scalars[first:] = [(word, scalars[number]) for word, number in script.scalars[first:]]
    script.add(runtime().stop, ())
    return script, windows


@functools.lru_cache(maxsize=4)
def _driver(toolchain: llvm.Toolchain) -> Any:
    code = Assembler("void @kernel(ptr %frame) nounwind")

    word = code.word

    def claim(counter: int, count: str) -> str:
        return code.let(f"atomicrmw add ptr {code.advance('%frame', str(counter), 8)}, i64 {count} monotonic")

    tiles, grain = word("%frame", frame.ITEMS), word("%frame", frame.GRAIN)
    piece = code.advance(word("%frame", _PIECES, "ptr"), claim(_ARRIVED, "1"), word("%frame", _PIECE_BYTES))
    copy = code.advance(piece, word("%frame", _SCRIPT_AT), 1)
    with code.until(lambda: code.let(f"icmp sge i64 {first}, {tiles}")):
        first = claim(frame.NEXT, grain)
        with code.loop("tile", first, code.smin(code.let(f"add i64 {first}, {grain}"), tiles)) as tile:
            is_last = code.let(f"icmp eq i64 {code.let(f'add i64 {tile}, 1')}, {word('%frame', _TILES)}")
            position = word("%frame", code.let(f"select i1 {is_last}, i64 {_LAST}, i64 {_FULL}"))
            script = code.advance("%frame", position, 8)
            size, words = word(script, 0), code.advance(script, "2", 8)
            with code.loop("copy", "0", size) as index:
                code.do(f"store i64 {word(words, index)}, ptr {code.advance(copy, index, 8)}")
            with code.loop("move", "0", word(script, 1)) as index:
                move = code.advance(code.advance(words, size, 8), index, 24)
                target = code.advance(copy, word(move, 0), 8)
                address = code.advance(word(target, 0, "ptr"), tile, word(move, 1))
                address = code.advance(address, word(move, 2), code.let(f"ptrtoint ptr {piece} to i64"))
                code.do(f"store ptr {address}, ptr {target}")
            code.let(f"call ptr {word('%frame', _RUN, 'ptr')}(ptr {copy}, i64 1)")
    code.do("ret void")
    return toolchain.link(code.text())
