"""The kernel that computes a small matrix product, or repairs the NaNs of one that cuBLAS has computed.

Unlike a call of cuBLAS, a kernel can be part of a CUDA graph. Derivatives need the repair where a zero has met an
infinity or a NaN; asking from the host whether one has would wait for the GPU at every product.
"""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.backends.cuda import task_kernels
from dualarray.backends.cuda.c_expressions import c_type, header, literal
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.passes import Pass
from dualarray.ir.dtypes import BOOL, DType

#: A small product has at most this many multiplications, and terms in a sum. It then takes a few microseconds.
_MAX_WORK, _MAX_TERMS = 1 << 23, 1024


def is_small(out: Any, a: Any) -> bool:
    """Whether a product is left to the kernel, given its result and its left factor."""
    return a.shape[-1] <= _MAX_TERMS and math.prod(out.shape) * a.shape[-1] <= _MAX_WORK


def program(key: tuple[DType, int, bool]) -> Program:
    """The kernel for a dtype and a number of axes, which computes the product or only repairs it."""
    dtype, rank, computes = key
    counts, factors = ("terms", "left_step", "right_step", "strong_zero"), ("left", "right")
    block, definitions = task_kernels.arguments("Product", ("out", *factors), counts, rank, factors)
    settings = (
        f"typedef {c_type(dtype)} T;\nconstexpr bool COMPUTES = {literal(computes, BOOL)};\n"
        f"INLINE T FMA(T x, T y, T z) {{ return fma{'f' * (dtype.itemsize == 4)}(x, y, z); }}\n"
    )
    return Program("product", block, [settings, *definitions, header("products")])


def _stack_strides(x: Any, rank: int) -> list[int]:
    own = [stride if extent > 1 else 0 for extent, stride in zip(x.shape[:-2], x.strides)]
    return [0] * (rank - len(x.shape)) + own


def product_passes(
    arrays: Sequence[Any], pointers: Sequence[tuple[int, int]], computes: bool, strong_zero: bool
) -> list[Pass]:
    """The pass for ``out, a, b = arrays``, which are float32 or float64. `out` is C-contiguous."""
    out, a, b = arrays
    rank = len(out.shape)
    counts = {"terms": a.shape[-1], "left_step": a.strides[-1], "right_step": b.strides[-2]}
    counts |= task_kernels.layout_of(
        extent=out.shape,
        left=(*_stack_strides(a, rank), a.strides[-2], 0),
        right=(*_stack_strides(b, rank), 0, b.strides[-1]),
    )
    key, tasks = (out.dtype, rank, computes), math.prod(out.shape)
    return task_kernels.task_passes(program, key, tasks, pointers, counts | {"strong_zero": strong_zero})
