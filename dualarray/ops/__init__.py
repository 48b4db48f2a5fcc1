"""The primitives. Importing this package fills `primitive.TABLE`."""

from dualarray.ops import (  # noqa: F401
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
