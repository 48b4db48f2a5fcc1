"""The block of int64 words through which a kernel gets its arguments.

The printer and the launcher both take positions from here, so they cannot disagree.
"""

from typing import Final

from dualarray.ir.kernel import Kernel

NEXT: Final = 0  #: the first work item that no thread has claimed
ITEMS: Final = 1
GRAIN: Final = 2  #: how many items a thread claims at a time
BAND_ROWS: Final = 3
BANDS: Final = 4
STRIP_LANES: Final = 5
STRIPS: Final = 6
ABANDONED: Final = 7  #: set by an ``abandon`` instruction
EXTENTS: Final = 8


class Frame:
    """The positions after the extents: a pointer and strides per input and output, the parameters, the scalars."""

    def __init__(self, kernel: Kernel) -> None:
        first, each = EXTENTS + kernel.rank, 1 + kernel.rank
        self.inputs = range(first, first + each * len(kernel.inputs), each)
        self.outputs = range(self.inputs.stop, self.inputs.stop + each * len(kernel.outputs), each)
        self.parameters = self.outputs.stop
        self.scalars = self.parameters + kernel.parameters
        self.size = self.scalars + len(kernel.scalars)
