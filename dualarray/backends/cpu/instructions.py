"""Native instructions, which is how everything runs on the CPU: one launch, or a whole replay.

An instruction is a run of int64 words: a function, its own length, and the function's arguments. The
runtime calls each in turn, until one returns true.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.backends.cpu import pool, threads
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import UINT8
from dualarray.pyinternals.numpy_structs import address

#: As the number of a buffer: the scratch memory.
SCRATCH = -1
_LINE = 64


def packed(scalar: np.generic) -> int:
    """A scalar as the word that passes it by value."""
    return array("q", scalar.tobytes().ljust(8, b"\0"))[0]


class Code:
    """Instructions for buffers that are not known yet.

    Attributes:
        links: (word, buffer): the word holds an offset, to which that buffer's address must be added.
        scalars: (word, number): the word must be set to that scalar.
        scratch: how many bytes of scratch memory it needs.
        threads: the most that it has a use for.
        libraries: the machine code that it calls, which is unmapped when they die.
    """

    def __init__(self) -> None:
        self.words = array("q")
        self.links: list[tuple[int, int]] = []
        self.scalars: list[tuple[int, int]] = []
        self.scratch = 0
        self.threads = 1
        self.libraries: list[object] = []

    def add(self, function: int, arguments: Iterable[int]) -> int:
        """Append an instruction, and give the position of its first argument."""
        start = len(self.words)
        self.words.extend((function, 0, *arguments))
        self.words[start + 1] = len(self.words) - start
        return start + 2

    def launch(self, function: int, kernel: int, useful: int, frame: Iterable[int]) -> int:
        """Append the runtime's ``launch`` or ``attempt`` of a kernel, and give the position of its frame."""
        self.threads = max(self.threads, useful)
        return self.add(function, (threads.TEAM, kernel, useful, *frame)) + 3

    def reserve(self, size: int) -> int:
        """The offset of that many more bytes of scratch memory."""
        offset = self.scratch
        self.scratch += -(-size // _LINE) * _LINE
        return offset

    def run(self, buffers: Sequence[Buffer], scalars: Sequence[Any], most_threads: int) -> bool:
        """Whether it ran to the end."""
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
            threads.hire(min(self.threads, most_threads), native.serve)
        start = words.buffer_info()[0]
        return native.run(start, most_threads) == start + 8 * len(self.words)
