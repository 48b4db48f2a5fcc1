"""Runs a routine as one list of native instructions, which returns to Python only for library calls.

Small blocks lie in an *arena* that is kept with the instructions. The others change from call to call: the
caller's inputs, the new outputs, and one *workspace* from the pool for all the large temporaries.
"""

import functools
import math
from array import array
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from dualarray.backends.cpu import blas, dispatch, lapack, pool, scans, scatter, threads
from dualarray.backends.cpu.blas_threads import serial_blas
from dualarray.backends.cpu.instructions import WORK_BETWEEN_PAUSES, Code, packed
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import UINT8
from dualarray.ir.routine import (
    COPIED_BELOW,
    AnyCall,
    Block,
    BufferView,
    Call,
    Check,
    KernelCall,
    Lapack,
    Product,
    Routine,
    Scan,
    Scattering,
    lay_out,
    succeeds,
)
from dualarray.pyinternals.numpy_structs import address

# The bases that addresses are counted from. The large inputs and then the large outputs follow these.
_ABSOLUTE, _ARENA, _WORKSPACE = range(3)

_copy = np.ndarray.copy
_code_of = functools.lru_cache(maxsize=2048)(functools.partial(dispatch.code_of, scalarize=True))


def _native(call: AnyCall, most_threads: int) -> Code | None:
    """Instructions that do the work of a call, or else stop for it."""
    dtype, (out, *inputs) = call.places[0].dtype, ((place.shape, place.strides) for place in call.places)
    if isinstance(call, Scattering):
        return scatter.code_of(out[0], dtype, math.prod(inputs[1][0]), len(inputs) - 1, call.adds)
    if isinstance(call, Product):
        a, b = call.places[1:]
        coincide = a.block is b.block and a.offset == b.offset
        return blas.code_of(out, inputs[0], inputs[1], dtype, call.strong_zero, most_threads, coincide)
    if isinstance(call.native, Scan):
        return scans.code_of(call.native, dtype, inputs[0])
    return call.native and lapack.code_of(call.native, dtype, out, *inputs)


class _Assembly:
    """The instructions of a routine, with the block that each address is in."""

    def __init__(self, routine: Routine, most_threads: int) -> None:
        self.code = Code()
        self.linked_words = array("q")
        self.linked_blocks: list[Block] = []
        #: By the position of the instruction that stops for it, what Python must call, and where to go on.
        self.calls: dict[int, tuple[AnyCall, int]] = {}
        self.threaded_blas = self.pauses = False
        self._most_threads = most_threads
        self._codes: dict[int, Code] = {}  # by the id of a launch, which is slow to hash
        launches = {id(each.launch): each.launch for each in routine.actions if type(each) is KernelCall}
        dispatch.compile_for_replay(launches.values())
        for number, action in enumerate(routine.actions):
            if type(action) is KernelCall:
                self._start(number, action)
            elif type(action) is Check:
                self._check(number, action)
            else:
                self._call(number, action)  # type: ignore[arg-type]
            if self.code.work >= WORK_BETWEEN_PAUSES:
                self.code.add(runtime().pause, ())
                self.code.work, self.pauses = 0, True
        self.end = self.code.add(runtime().stop, ()) - 2
        self.code.libraries += self._codes.values()

    def _append(self, number: int, code: Code, places: Sequence[BufferView]) -> int:
        words = self.code.words
        start = len(words)
        words += code.words
        if code.scratch:
            places = [*places, BufferView(Block(code.scratch, number), 0, (), (), UINT8)]
        for word, buffer in code.links:
            place = places[buffer]
            words[start + word] += place.offset
            self.linked_words.append(start + word)
            self.linked_blocks.append(place.block)
        self.code.threads = max(self.code.threads, code.threads)
        self.code.work += code.work
        return start

    def _start(self, number: int, action: KernelCall) -> None:
        code = self._codes.get(id(action.launch))
        if code is None:
            code = self._codes[id(action.launch)] = _code_of(action.launch)
        start = self._append(number, code, action.places)
        for word, scalar in code.scalars:
            self.code.words[start + word] = packed(action.scalars[scalar])

    def _check(self, number: int, action: Check) -> None:
        code, expected = Code(), np.frombuffer(action.expected, UINT8)
        code.links.append((code.add(runtime().differ, (0, address(expected), expected.size)), 0))
        self.code.libraries.append(expected)
        self._append(number, code, action.places)

    def _call(self, number: int, action: AnyCall) -> None:
        code, words = _native(action, self._most_threads), self.code.words
        position = len(words)
        if code is None:
            self.code.add(runtime().stop, ())
        else:
            self._codes[id(code)] = code
            self._append(number, code, action.places)
            if type(action) is Product:
                self.threaded_blas |= blas.may_thread(action.places[1].shape, action.places[2].shape)
            elif type(action) is Call and type(action.native) is Lapack:
                self.threaded_blas |= blas.may_thread(action.places[1].shape, action.places[-1].shape)
        while position < len(words):
            self.calls[position] = action, len(words)
            position += words[position + 1]


class _Image:
    """A routine's instructions, in which each address is an offset from one of the bases.

    Attributes:
        locations: the base and the offset of each input, each output and each operand of a call.
        in_arena: the words that are counted from the arena.
        moving: the words that are counted from a later base, with those bases and their offsets.
    """

    def __init__(self, routine: Routine, assembly: _Assembly) -> None:
        self.inputs, self.outputs = routine.inputs, routine.outputs
        self.calls, self.end = assembly.calls, assembly.end
        ends = [place.block for place in (*self.inputs, *self.outputs)]
        called = [place.block for call, _ in self.calls.values() for place in call.places]
        locations = self._lay_out(ends, called + assembly.linked_blocks)
        self.locations = {block: locations[block] for block in ends + called}
        self._kept = (
            assembly.code.libraries,
            [block.buffer for block in locations if block.buffer is not None],
        )

        self.words = np.array(assembly.code.words, np.int64)
        linked = np.array(assembly.linked_words, np.intp)
        bases, offsets = (
            np.array([locations[block] for block in assembly.linked_blocks], np.int64).reshape(-1, 2).T
        )
        self.words[linked] += offsets
        self.in_arena = linked[bases == _ARENA]
        moving = bases > _ARENA
        self.moving = linked[moving], bases[moving], self.words[linked[moving]]

    def _lay_out(self, ends: list[Block], others: list[Block]) -> dict[Block, tuple[int, int]]:
        large = [block for block in ends if block.size >= COPIED_BELOW]
        locations = {block: (base, 0) for base, block in enumerate(large, _WORKSPACE + 1)}
        blocks = [block for block in dict.fromkeys(ends + others) if block not in locations]
        locations |= {
            block: (_ABSOLUTE, address(block.buffer)) for block in blocks if block.buffer is not None
        }
        temporaries = [block for block in blocks if block.buffer is None]
        small, self.arena_size = lay_out(block for block in temporaries if block.size < pool.MIN_POOLED_BYTES)
        passing, self.workspace_size = lay_out(
            block for block in temporaries if block.size >= pool.MIN_POOLED_BYTES
        )
        locations |= {block: (_ARENA, offset) for block, offset in small.items()}
        locations |= {block: (_WORKSPACE, offset) for block, offset in passing.items()}
        self.moves = bool(large or passing)
        return locations


class _Instance:
    """The instructions with their addresses filled in, and an arena. One thread uses it at a time."""

    def __init__(self, image: _Image) -> None:
        self._image = image
        self._arena = np.empty(image.arena_size + 64, UINT8)
        self._bases = [0, address(self._arena) + -address(self._arena) % 64]
        self._words = image.words.copy()
        self._words[image.in_arena] += self._bases[_ARENA]
        self.start = address(self._words)
        self.end = self.start + 8 * image.end
        self._arrays: dict[int, list[Buffer]] = {}
        #: Where to copy each input to and each output from, or None for those that are not copied.
        self.inputs: list[Buffer] = list(map(self._small, image.inputs))
        self.outputs: list[Buffer] = list(map(self._small, image.outputs))

    def _small(self, place: BufferView) -> Buffer | None:
        return self._array(place) if place.block.size < COPIED_BELOW else None

    def _array(self, place: BufferView) -> Buffer:
        base, offset = self._image.locations[place.block]
        data = (self._bases[base] + offset + place.offset, False)
        interface = {"shape": place.shape, "strides": place.strides, "typestr": place.dtype.str, "data": data}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def follow(self, buffers: Sequence[Buffer]) -> None:
        """Point the instructions at the workspace and the large inputs and outputs."""
        bases = self._bases[:_WORKSPACE] + [address(buffer) for buffer in buffers]
        if bases != self._bases:
            words, numbers, offsets = self._image.moving
            self._words[words] = np.array(bases)[numbers] + offsets
            self._bases = bases
            self._arrays.clear()

    def run(self, most_threads: int) -> bool:
        """Run all the instructions. False if a check fails."""
        stopped = runtime().finish(self.start, most_threads)
        return stopped == self.end or self.resume(stopped, most_threads)

    def resume(self, stopped: int, most_threads: int) -> bool:
        """Make the call that the instructions stopped for, and so on to the end. False if a check fails."""
        run, calls = runtime().finish, self._image.calls
        with np.errstate(all="ignore"):
            while stopped != self.end:
                position = (stopped - self.start) >> 3
                if position not in calls:
                    return False
                call, following = calls[position]
                if position not in self._arrays:
                    self._arrays[position] = [self._array(place) for place in call.places]
                if not succeeds(call, self._arrays[position]):
                    return False
                stopped = run(self.start + 8 * following, most_threads)
        return True


class Replay:
    """Gives the outputs of a routine from its inputs, or None if it misses."""

    def __init__(self, routine: Routine, most_threads: int) -> None:
        assembly = _Assembly(routine, most_threads)
        self._image = _Image(routine, assembly)
        self._threads = min(most_threads, assembly.code.threads)
        self._holds_blas = assembly.threaded_blas
        self._is_small = not (self._image.moves or self._threads > 1 or self._holds_blas or assembly.pauses)
        self._run = runtime().run
        self._idle: list[_Instance] = []

    def __call__(self, inputs: Sequence[Any]) -> list[Buffer] | None:
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = _Instance(self._image)
        for target, source in zip(instance.inputs, inputs):
            if target is not None:
                target[...] = source
        if not self._is_small:
            outputs = self._large(instance, inputs)
        elif (stopped := self._run(instance.start, 1)) == instance.end or instance.resume(stopped, 1):
            outputs = list(map(_copy, instance.outputs))
        else:
            outputs = None
        self._idle.append(instance)
        return outputs

    def _large(self, instance: _Instance, inputs: Sequence[Any]) -> list[Buffer] | None:
        image, count = self._image, self._threads
        made = [
            pool.empty(p.shape, p.dtype) for p, copy in zip(image.outputs, instance.outputs) if copy is None
        ]
        if image.moves:
            given = [source for target, source in zip(instance.inputs, inputs) if target is None]
            workspace = pool.empty((image.workspace_size,), UINT8)
            instance.follow([workspace, *given, *made])
        if count > 1:
            threads.spawn(count, runtime().worker_main)
        if not (serial_blas.call(instance.run, count) if self._holds_blas else instance.run(count)):
            return None
        return [made.pop(0) if x is None else x.copy() for x in instance.outputs]
