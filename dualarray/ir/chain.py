"""Kernels that take one trip through memory together.

Note [Chains]. A reduction ends a kernel, so a softmax or a normalisation is several, each of which would
stream the whole array. But row i of each needs only row i of the others. A *chain* cuts that shared axis into
*slabs* that fit in a cache, and runs all of its kernels on one slab before it turns to the next. What only
they read is a *temporary*, which has room for one slab.
"""

from typing import NamedTuple

from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.kernel import Launch


class Link(NamedTuple):
    """A kernel of a chain, placed on the first slab.

    Attributes:
        launch: its buffers are numbered through the chain's results, temporaries and operands.
        axis: the one that is cut. Its extent is a multiple of the slab's length.
        scalars: which of the chain's scalars are its own.
    """

    launch: Launch
    axis: int
    scalars: tuple[int, ...]


class Chain(NamedTuple):
    """Attributes:
    extents: the largest box, uncut.
    length, slab: those of the shared axis and of all but the last slab.
    temporaries: their sizes in bytes.
    totals: (result, reduction) where each slab gives a partial result of the whole shape.
    """

    links: tuple[Link, ...]
    extents: Shape
    length: int
    slab: int
    results: tuple[tuple[Shape, DType], ...]
    temporaries: tuple[int, ...]
    totals: tuple[tuple[int, str], ...]
