"""The way from a storage to one view of it, for reading and for writing."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from dualarray.backends.protocol import Buffer
from dualarray.core import views
from dualarray.core.devices import Device
from dualarray.core.ownership import Cell, rewrite
from dualarray.core.values import Value, constant
from dualarray.core.views import FIXED, View
from dualarray.ir.dtypes import INT64, Shape, contiguous_strides, real_dtype
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.indexed import gather, iota, scatter, scatter_add
from dualarray.ops.linear import broadcast_to, is_small_slice, materialize_slice, view
from dualarray.ops.shaping import reshape, update

#: An index map, or a shape to reshape to.
Step: TypeAlias = View | Shape

#: Up to this many elements, copying a whole array is quicker than computing indices into it.
_TINY = 4096


class ViewChain(NamedTuple):
    """The steps from a storage to a view. Adjacent index maps are composed, so only reshapes add steps."""

    source: Shape
    steps: tuple[Step, ...]
    shape: Shape
    writable: bool = True
    #: "real" or "imag", if only that part of each complex element is seen.
    part: str = ""

    def then(self, index_map: View, repeats: bool = False) -> ViewChain:
        steps = self.steps
        if steps and isinstance(last := steps[-1], View):
            steps, index_map = steps[:-1], last.then(index_map)
        return ViewChain(
            self.source, (*steps, index_map), index_map.shape, self.writable and not repeats, self.part
        )

    def reshaped(self, shape: Shape) -> ViewChain | None:
        """The chain to this shape, or None where NumPy would copy from a storage in C order."""
        if index_map := views.reshaping(self.shape, shape):
            return self.then(index_map)
        offset, strides = self.layout()
        if _restrided(self.shape, strides, shape) is None:
            return None
        if len(self.steps) > 2 and self._is_one_run():  # start afresh, or a loop adds steps forever
            flat = (math.prod(self.source),)
            run = views.slicing(flat, 0, range(offset, offset + math.prod(shape)))
            return ViewChain(self.source, (flat, run, shape), shape, self.writable, self.part)
        earlier = self.steps[:-1] if self.steps and not isinstance(self.steps[-1], View) else self.steps
        return ViewChain(self.source, (*earlier, shape), shape, self.writable, self.part)

    def layout(self) -> tuple[int, Sequence[int]]:
        """The offset and the strides of the view, in elements of a storage in C order."""
        offset, shape = 0, self.source
        strides: Sequence[int] = contiguous_strides(shape, 1)
        for step in self.steps:
            if isinstance(step, View):
                shift, strides = step.strides(strides)
                offset, shape = offset + shift, step.shape
            else:
                strides, shape = _restrided(shape, strides, step) or (), step
        return offset, strides

    def is_contiguous(self) -> bool:
        """Whether the view is one unbroken run of the storage, in order."""
        return self._is_one_run() and not (self.part and math.prod(self.shape) > 1)

    def _is_one_run(self) -> bool:
        pairs = zip(self.shape, self.layout()[1], contiguous_strides(self.shape, 1))
        return 0 in self.shape or all(extent == 1 or own == dense for extent, own, dense in pairs)

    def of_buffer(self, library: Any, buffer: Buffer) -> Buffer:
        for step in self.steps:
            buffer = (
                views.apply_view(library, buffer, step) if isinstance(step, View) else buffer.reshape(step)
            )
        return getattr(buffer, self.part) if self.part else buffer

    def is_simple(self) -> bool:
        """Whether the chain has no reshape."""
        return not self.steps or (len(self.steps) == 1 and isinstance(self.steps[0], View))

    def _needs_indices(self, size: int) -> bool:
        """Whether to reach `size` elements by their indices, since a reshape would touch all the others."""
        return (
            not self.is_simple() and math.prod(self.source) > _TINY and is_small_slice(8 * size, self.source)
        )

    def read(self, value: Value, indices: Sequence[Value] = ()) -> Value:
        """The view of `value`, or the elements at `indices` of its leading axes."""
        if self.part:
            return part_of(self._replace(part="").read(value, indices), self.part)
        if len(self.steps) > 1:
            shape = (indices[0].shape if indices else ()) + self.shape[len(indices) :]
            if self._needs_indices(math.prod(shape)):
                return gather(value, self._source_indices(indices, value.device))
        for step in self.steps:
            value = view(value, step) if isinstance(step, View) else reshape(value, step)
        return gather(value, indices) if indices else value

    def write(self, holder: Cell, part: Value, indices: Sequence[Value] = (), add: bool = False) -> None:
        """Change what `read` would give. Only with `indices` can it `add`."""
        if self.part:
            whole = self._replace(part="")
            whole.write(holder, self._completed(holder, part, indices, add), indices, add)
            return
        place = scatter_add if add else scatter
        if self._needs_indices(part.size) or (indices and self.is_simple() and self.source):
            rewrite(holder, place, part, self._source_indices(indices, part.device))
        elif indices:
            holder.value = _put(holder.value, self.steps, place(self.read(holder.value), part, indices))
        else:
            rewrite(holder, _put, self.steps, part)

    def _completed(self, holder: Cell, part: Value, indices: Sequence[Value], add: bool) -> Value:
        """The complex numbers to write, or to add, so that the other part of each stays as it is."""
        other: Value = constant(-0.0, part.dtype, part.device)
        if not add:
            chain = self._replace(part="imag" if self.part == "real" else "real")
            other = materialize_slice(chain.read(holder.value, indices), holder.value)
        return ew.from_parts(part, other) if self.part == "real" else ew.from_parts(other, part)

    def _source_indices(self, indices: Sequence[Value], device: Device) -> list[Value]:
        """Indices into the storage's leading axes that pick what `indices` pick from the view."""
        simple, rank = self.is_simple(), len(self.shape)
        index_map: Any = self.steps[0] if self.steps else views.whole(self.source)
        axes = list(index_map.axes) if simple else []
        # Trailing axes that are taken whole need no index.
        while (
            len(axes) > 1
            and rank > len(indices)
            and self.shape[rank - 1] == self.source[len(axes) - 1]
            and axes[-1] == views.along(rank - 1, self.shape[rank - 1])
        ):
            axes.pop()
            rank -= 1
        rest = self.shape[len(indices) : rank]
        shape = (indices[0].shape if indices else ()) + rest
        along = [reshape(index, index.shape + (1,) * len(rest)) for index in indices]
        along += [reshape(iota(n, device), (n,) + (1,) * (len(rest) - 1 - k)) for k, n in enumerate(rest)]

        def affine(start: int, terms: Sequence[tuple[int, Value]]) -> Value:
            scaled = [index if step == 1 else ew.multiply(index, step) for step, index in terms if step]
            return functools.reduce(
                ew.add, scaled + [constant(start, INT64, device)] * (bool(start) or not scaled)
            )

        if simple:
            found = [
                affine(start, [] if axis == FIXED else [(step, along[axis])]) for start, step, axis in axes
            ]
        else:
            offset, strides = self.layout()
            flat = affine(offset, list(zip(strides, along)))
            units = contiguous_strides(self.source, 1)
            found = [ew.remainder(ew.floor_divide(flat, unit or 1), n) for unit, n in zip(units, self.source)]
        return [broadcast_to(index, shape) for index in found]


def part_of(value: Value, part: str) -> Value:
    return astype(value, real_dtype(value.dtype)) if part == "real" else ew.imag(value)


def _follow(value: Value, step: Step) -> Value:
    return view(value, step) if isinstance(step, View) else reshape(value, step)


def _put(value: Value, steps: Sequence[Step], part: Value) -> Value:
    sources = [value]
    for step in steps[:-1]:
        sources.append(_follow(sources[-1], step))
    for step in reversed(steps):
        source = sources.pop()
        if not isinstance(step, View):
            part = reshape(part, source.shape)
        elif step != views.whole(source.shape):
            part = update(source, part, step)
    return part


def _restrided(shape: Shape, strides: Sequence[int], target: Shape) -> list[int] | None:
    """The strides of a reshape that moves no element, or None if there are none."""
    if 0 in shape:
        return [0] * len(target)
    runs: list[list[int]] = []  # [length, stride] of each evenly spaced stretch of axes
    for extent, stride in zip(shape, strides):
        if extent != 1:
            if runs and runs[-1][1] == extent * stride:
                runs[-1] = [runs[-1][0] * extent, stride]
            else:
                runs.append([extent, stride])
    result = []
    for extent in target:
        if extent == 1:
            result.append(0)
            continue
        if runs[0][0] % extent:
            return None
        runs[0][0] //= extent
        result.append(runs[0][0] * runs[0][1])
        if runs[0][0] == 1:
            del runs[0]
    return result
