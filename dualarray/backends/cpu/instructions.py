"""Native instructions, which is how everything runs on the CPU: one launch, or a whole replay.

An instruction is a run of int64 words: a function, its own length, and the function's arguments. The
runtime calls each in turn, until one returns true.

Python handles signals only between its own instructions. So that Ctrl-C works, long runs *pause*: they stop,
and `Runtime.finish` starts them again at once.
"""

import functools
import os
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import frame, llvm, pool, threads
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import UINT8
from dualarray.pyinternals.numpy_structs import address

#: As the number of a buffer: the scratch memory.
SCRATCH = -1
_LINE = 64
#: The work between two pauses, in additions: about a tenth of a second on one core.
WORK_BETWEEN_PAUSES = 1 << 32
#: Enough items for each thread that a pause leaves them idle only briefly.
_MIN_ITEMS_BETWEEN_PAUSES = 4 * (os.cpu_count() or 1)


def packed(scalar: np.generic) -> int:
    """A scalar as the word that passes it by value."""
    return array("q", scalar.tobytes().ljust(8, b"\0"))[0]


@functools.lru_cache(maxsize=KERNELS_IN_MEMORY)
def compile_instruction(print_body: Callable[..., None], *key: Any) -> Any:
    """The library of an instruction whose body, which reads ``%arguments``, is ``print_body(code, *key)``."""
    code = Assembler("i1 @kernel(ptr %arguments, i64 %threads) nounwind")
    print_body(code, *key)
    code.do("ret i1 false")
    return llvm.toolchain().link(code.text())


class Code:
    """Instructions for buffers that are not known yet. Those that native code will run must not `pause`."""

    def __init__(self, pause: bool = True) -> None:
        self._pause = pause
        self.work = 0  #: roughly how long they take, in additions
        self.words = array("q")
        #: (word, buffer): the word holds an offset, to which that buffer's address must be added.
        self.links: list[tuple[int, int]] = []
        self.scalars: list[tuple[int, int]] = []  #: (word, number): the word must be set to that scalar
        self.scratch = 0  #: the bytes of scratch memory that it needs
        self.threads = 1  #: the most that it has a use for
        self.libraries: list[object] = []  #: the machine code that it calls, which is unmapped when they die

    def call(self, library: Any, arguments: Iterable[int], buffers: Iterable[tuple[int, int]]) -> int:
        """`add` a compiled instruction. `buffers` has (argument, buffer) for the arguments that are addresses."""
        start = self.add(library["kernel"], arguments)
        self.links += [(start + argument, buffer) for argument, buffer in buffers]
        self.libraries.append(library)
        return start

    def add(self, function: int, arguments: Iterable[int]) -> int:
        """Append an instruction, and give the position of its first argument."""
        start = len(self.words)
        self.words.extend((function, 0, *arguments))
        self.words[start + 1] = len(self.words) - start
        return start + 2

    def launch(self, function: int, kernel: int, useful: int, words: Sequence[int], work: int) -> int:
        """Append the runtime's ``launch`` or ``attempt`` of a kernel on a frame, and give the frame's position."""
        self.threads = max(self.threads, useful)
        self.work += work
        arguments = (threads.TEAM, kernel, useful, *words)
        if self._pause and work > WORK_BETWEEN_PAUSES and function == runtime().launch:
            items = words[frame.ITEMS]
            each = max(items * WORK_BETWEEN_PAUSES // work, _MIN_ITEMS_BETWEEN_PAUSES)
            function, arguments = runtime().launch_in_parts, (0, each, items, *arguments)
        return self.add(function, arguments) + len(arguments) - len(words)

    def reserve(self, size: int) -> int:
        """The offset of that many more bytes of scratch memory."""
        offset = self.scratch
        self.scratch += -(-size // _LINE) * _LINE
        return offset

    def run(self, buffers: Sequence[Buffer], scalars: Sequence[Any], most_threads: int) -> bool:
        """Run the instructions on these buffers, and say whether they reached the end."""
        native, words = runtime(), self.words[:]
        words.extend((native.stop, 2))
        addresses = [address(buffer) for buffer in buffers]
        if self.scratch:
            scratch = pool.empty((self.scratch,), UINT8)
            addresses.append(address(scratch))
        for word, number in self.links:
            words[word] += addresses[number]
        for word, number in self.scalars:
            words[word] = packed(scalars[number])
        if self.threads > 1:
            threads.spawn(min(self.threads, most_threads), native.worker_main)
        start = words.buffer_info()[0]
        return native.finish(start, most_threads) == start + 8 * len(self.words)
