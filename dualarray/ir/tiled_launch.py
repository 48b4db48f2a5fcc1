"""Kernels that take one trip through memory together.

Note [Tiling]. A reduction ends a kernel, so a softmax or a normalisation is several, each of which would
stream the whole array. But row i of each needs only row i of the others. So their loops over that shared axis
are fused: it is cut into *tiles* that fit in a cache, and all the kernels, or *phases*, run on one tile before
the next is begun. What only they read is a *temporary*, which has room for one tile.
"""

from typing import NamedTuple, TypeAlias

from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.kernel import Launch


class Phase(NamedTuple):
    """One kernel of a tiled launch, placed on the first tile."""

    launch: Launch  #: its buffers are numbered through the results, the temporaries and the operands
    axis: int  #: the tiled axis, whose extent is a multiple of the tile's length
    scalars: tuple[int, ...]  #: the numbers of its scalars among those of the whole


class TiledLaunch(NamedTuple):
    phases: tuple[Phase, ...]
    extents: Shape  #: the largest box, untiled
    length: int  #: of the shared axis
    tile: int  #: the length of all tiles but the last
    results: tuple[tuple[Shape, DType], ...]
    temporaries: tuple[int, ...]  #: their sizes in bytes
    totals: tuple[tuple[int, str], ...]  #: (result, reduction) where each tile gives a partial result

    @property
    def tiles(self) -> int:
        return -(-self.length // self.tile)


#: What a plan runs as one kernel. Each back end tells the two apart in its module `dispatch`.
AnyLaunch: TypeAlias = Launch | TiledLaunch
