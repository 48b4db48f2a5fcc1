"""Compiles a nest of loops, and calls it."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.cpu.blas_threads import serial_blas
from dualarray.backends.cpu.llvm import OPTIMIZE, toolchain
from dualarray.core.devices import CPU
from dualarray.core.values import Data, buffer_of
from dualarray.ir.dtypes import UINT8
from dualarray.loops.native.library_calls import HostCall
from dualarray.loops.native.nest import NestPrinter, Word
from dualarray.loops.outcomes import Outcome, Status
from dualarray.loops.structure import Loop
from dualarray.ops.primitive import copied
from dualarray.pyinternals import c_api
from dualarray.pyinternals.numpy_structs import address

#: It keeps the GIL, and raises the exception that the function leaves set.
_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_FIRST_SCRATCH_BYTES = 1 << 16


class ByteTape:
    def __init__(self, capacity: int) -> None:
        self.memory, self.capacity, self.used = CPU.backend.empty((capacity,), UINT8), capacity, 0


class _CallFailed(Exception):
    """Carries the error of a primitive through native code, apart from those that signal handlers raise."""


def _evaluate(call: HostCall, result: Any, *operands: Any) -> None:
    try:
        result[...] = call.op.evaluate(CPU.backend, call.params, *operands)
    except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        raise _CallFailed(error) from None


def _dense(buffer: Any) -> Any:
    array = np.asarray(buffer)
    return array if (flags := array.flags).c_contiguous and flags.aligned else array.copy("C")


class NativeLoop:
    def __init__(self, loop: Loop, strong_zeros: bool) -> None:
        printer = NestPrinter(loop, toolchain().vector_bytes, strong_zeros)
        self._library = toolchain().link(OPTIMIZE + printer.source)
        function = _FUNCTION(self._library["kernel"])
        self._externals, self._arena_bytes = printer.externals, printer.arena_bytes
        # The BLAS's own threads would spin beside the small products of a loop.
        self._enter = functools.partial(serial_blas.call, function) if printer.calls_numpy else function
        self._results = loop.variables()[: loop.carried]
        self._in_place = [n for n, is_large in enumerate(printer.in_place) if is_large]
        #: The tape for the reverse passes inside the body, when the loop itself has none.
        self._scratch_bytes = _FIRST_SCRATCH_BYTES if printer.has_pushes else 0

    def new_tape(self, capacity: int) -> ByteTape:
        return ByteTape(capacity)

    def run(self, start: int, stop: int, variables: Sequence[Data], tape: Any = None) -> Outcome:
        if tape is not None:
            return self._call(start, stop, variables, tape)
        while (
            outcome := self._call(start, stop, variables, ByteTape(self._scratch_bytes))
        ).status is Status.TAPE_FULL:
            self._scratch_bytes *= 4
        return outcome

    def _call(self, start: int, stop: int, variables: Sequence[Data], tape: ByteTape) -> Outcome:
        empty, bottom = CPU.backend.empty, address(tape.memory)
        arena = empty((self._arena_bytes + 64,), UINT8)
        arena = arena[-address(arena) % 64 :]
        arrays = [buffer_of(value, "a loop") for value in variables]
        results = [empty(*model) for model in self._results]
        for n in self._in_place:
            results[n][...] = arrays[n]
            arrays[n] = results[n]
        arrays = list(map(_dense, arrays))
        callbacks = {
            id(call): functools.partial(
                _evaluate, call, *(np.ndarray(*model, arena, at) for at, model in call.places)
            )
            for call in self._externals
            if type(call) is HostCall
        }
        words = [start, stop, address(arena), bottom + tape.used, bottom + tape.capacity]
        words += [*map(address, arrays), *map(address, results)]
        words += [
            each if type(each) is int else c_api.pointer_to(callbacks[id(each)]) for each in self._externals
        ]
        table = np.array(words, np.int64)
        try:
            status, error = Status(self._enter(address(table))), None
        except _CallFailed as failure:
            status, error = Status.FAILED, failure.args[0]
        if status is Status.DONE:
            tape.used = int(table[Word.TAPE]) - bottom
            holders = {address(results[n]): results[n] for n in self._in_place}
            for n in self._in_place:  # carries of one size may have traded their memory
                end, (shape, dtype) = int(table[Word.VARIABLES + len(arrays) + n]), self._results[n]
                if (holder := holders.get(end)) is None:
                    results[n] = copied(CPU.backend, np.ndarray(shape, dtype, arena, end - address(arena)))
                elif holder is not results[n]:
                    is_alike = (holder.shape, holder.dtype) == (shape, dtype)
                    results[n] = holder if is_alike else copied(CPU.backend, np.ndarray(shape, dtype, holder))
        return Outcome(
            status, int(table[Word.COUNTER]), [Data(x if x.shape else x[()], CPU) for x in results], error
        )


@functools.lru_cache(maxsize=128)
def compiled(loop: Loop, strong_zeros: bool) -> NativeLoop | None:
    """The loop as machine code, or None if native code cannot call this interpreter."""
    return NativeLoop(loop, strong_zeros) if c_api.can_be_called() else None
