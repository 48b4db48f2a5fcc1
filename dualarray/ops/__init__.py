"""The primitives. Importing this package fills `primitive.TABLE`."""

from dualarray.ops import (
    barrier,
    indexed,
    joining,
    math_functions,
    matmul,
    ordering,
    reductions,
    scans,
    shaping,
    transfer,
    ufuncs,
)

__all__ = [
    "barrier",
    "indexed",
    "joining",
    "math_functions",
    "matmul",
    "ordering",
    "reductions",
    "scans",
    "shaping",
    "transfer",
    "ufuncs",
]
