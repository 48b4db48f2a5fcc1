"""The primitives. Importing this package fills `primitive.TABLE`."""

from dualarray.ops import (
    elementwise,
    indexed,
    joining,
    ordering,
    products,
    reductions,
    scans,
    shaping,
    special,
    transfer,
)

__all__ = [
    "elementwise",
    "indexed",
    "joining",
    "ordering",
    "products",
    "reductions",
    "scans",
    "shaping",
    "special",
    "transfer",
]
