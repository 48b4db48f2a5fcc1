"""Kernels of one operation, for the steps of a routine that did not fuse."""

import functools
from typing import Any

from dualarray.backends.protocol import Target
from dualarray.compiler.fusion.grouping import Grouping
from dualarray.compiler.fusion.materialization import Materialization
from dualarray.compiler.graph import Graph, Leaf
from dualarray.compiler.layout import arrange
from dualarray.compiler.loop_costs import Draft, Store
from dualarray.compiler.lowering import Lowered, lower
from dualarray.ir.builder import Builder
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Shape, part_offsets, real_dtype, unsigned_dtype
from dualarray.ir.kernel import Launch, Placement
from dualarray.ops.primitive import Primitive
from dualarray.program.equations import Equation


@functools.lru_cache(maxsize=2048)
def computing(
    device: Target, op: Primitive, params: Any, shape: Shape, dtype: DType, *operands: Any
) -> tuple[Launch, Lowered] | None:
    """Each operand is (shape, strides, dtype), and the node of its own number. None if no kernel can compute it."""
    leaves = [Equation(None, Leaf(strides, False), (), own, kind) for own, strides, kind in operands]
    node = Equation(op, params, tuple(range(len(leaves))), shape, dtype)
    graph = Graph((*leaves, node), (len(leaves),), ())
    decisions = Materialization(graph, 0)
    groups = Grouping(decisions, graph.targets, False).groups
    if len(groups) != 1:
        return None
    lowered = lower(groups[0], decisions, {})
    return arrange(lowered.draft, device).launch, lowered


@functools.lru_cache(maxsize=2048)
def copying(
    device: Target, shape: Shape, dtype: DType, target: tuple[int, ...], source: tuple[int, ...]
) -> Launch:
    """A copy between these strides. Its result is a window of some block, so it lists none with elements."""
    builder, axes = Builder(), [axis for axis, extent in enumerate(shape) if extent != 1]
    part = real_dtype(dtype) if dtype in FUSED_DTYPES else unsigned_dtype(dtype)
    reads, writes = (
        [Placement(0, shift, tuple(strides[axis] for axis in axes)) for shift in part_offsets(dtype)]
        for strides in (source, target)
    )
    stores = [
        Store(builder.emit("load", part, attr=n).position, place, None, ()) for n, place in enumerate(writes)
    ]
    box = tuple(shape[axis] for axis in axes)
    return arrange(Draft(box, builder.body, reads, stores, [((0,), dtype)], (), ()), device).launch
