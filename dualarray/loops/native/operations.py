"""Prints the primitives that a native function computes itself."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from dualarray.core import views
from dualarray.ir import opcodes
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import INT64, UINT64, Shape
from dualarray.ir.routine import Scan
from dualarray.loops.native.arrays import Array, Buffer, Registers, broadcast, deferred, through
from dualarray.loops.native.emitter import FIRST, MAX_UNROLLED, Emitter, Index, Indices, Variable
from dualarray.loops.native.memory import Memory, is_small
from dualarray.ops import lowerings
from dualarray.ops.barrier import BARRIER
from dualarray.ops.broadcast import strong_multiply
from dualarray.ops.dynamic import DETACH, CheckIndex, DynamicUpdate, DynamicView, Require
from dualarray.ops.indexed import Gather, Scatter
from dualarray.ops.joining import Concatenate
from dualarray.ops.matmul import Matmul
from dualarray.ops.ordering import ArgExtreme, SearchSorted
from dualarray.ops.reductions import Reduction
from dualarray.ops.scalar.scalar_primitive import SCALAR
from dualarray.ops.shaping import Reshape, Update, ViewOp
from dualarray.ops.ufuncs import multiply, power
from dualarray.program.equations import Equation, Type

#: A whole exponent up to this is written as products, which round once each.
_MAX_WHOLE_EXPONENT = 8


def _combine(opcode: str) -> Callable[[Term, Term], Term]:
    return {"add": lowerings.add, "mul": lowerings.multiply}.get(opcode) or (lambda a, b: a.apply(opcode, b))


class Operations:
    """`fail_if` prints the exit for a requirement that does not hold."""

    def __init__(self, emitter: Emitter, memory: Memory, fail_if: Callable[[str], None]) -> None:
        self._emitter, self._memory, self._fail_if = emitter, memory, fail_if

    def compute(
        self, equation: Equation, operands: Sequence[Any], literal: Any, checked: bool
    ) -> Array | None:
        """The equation's value, or None if only the primitive's own evaluation gives it.

        `literal` is the last operand if that is a known number, and `checked` whether a check is still to be made.
        """
        op, params, memory = equation.op, equation.params, self._memory
        if op is DETACH or op is BARRIER:
            return operands[0]
        if op.is_elementwise:
            return self._elementwise(equation, operands, literal)
        match op:
            case ViewOp():
                return self._view(equation, operands[0])
            case DynamicView():
                offsets = [offset.at(()) for offset in operands[1:]]
                return memory.buffer(operands[0]).moved(params.axes, offsets).view(params.view)
            case Reshape() if type(operands[0]) is Registers:
                return Registers(equation.shape, equation.dtype, operands[0].terms)
            case Reshape():
                source = memory.contiguous(operands[0])
                return memory.dense(source.pointer, equation, source.slot)
            case Update():
                return self._update(operands, lambda base: base.view(params[0]), params[1])
            case DynamicUpdate():
                (window, add), offsets = params, [offset.at(()) for offset in operands[2:]]
                return self._update(
                    operands, lambda base: base.moved(window.axes, offsets).view(window.view), add
                )
            case Concatenate():
                target = memory.allocate(equation)
                for piece, window in zip(operands, op.windows([piece.shape for piece in operands], params)):
                    memory.write(target.view(window), piece)
                return target
            case Reduction() if equation.dtype.kind != "c" or op.opcode in ("add", "mul"):
                terms = operands[0] if is_small(operands[0]) else memory.indexable(operands[0])
                return self._reduce(equation, terms.shape, params, op.opcode, terms.at)
            case Matmul():
                return self._product(equation, operands)
            case Gather():
                return self._gather(equation, operands)
            case Scatter():
                return self._scatter(operands, params)
            case CheckIndex():
                return self._check_index(equation, operands[0], checked)
            case Require():
                self._check(operands[0], lambda holds: ~holds)
                return operands[0]
            case ArgExtreme() if operands[0].dtype.kind != "c":
                return self._arg_extreme(equation, memory.buffer(operands[0]))
            case SearchSorted() if operands[0].dtype.kind != "c":
                return self._search(equation, memory.buffer(operands[0]), memory.indexable(operands[1]))
        if type(scan := op.native(params)) is Scan:
            return self._scan(memory.copy(operands[0]), scan)
        return None

    def _elementwise(self, equation: Equation, operands: Sequence[Array], literal: Any) -> Array | None:
        op, params = equation.op, equation.params
        if not op.fuses(operands, equation.dtype, params):
            return None
        if op is SCALAR and (
            params.program.status is not None or any(e.op == "loop" for e in params.program.body)
        ):
            return None
        if op is power and equation.dtype.kind == "f" and literal is not None and literal % 1 == 0:
            params = literal if 0 < abs(literal) <= _MAX_WHOLE_EXPONENT else params
        if not is_small(equation):
            size = math.prod(equation.shape)
            operands = [x if x.size == size else self._memory.reusable(x) for x in operands]
        return deferred(equation, lambda at: op.lower([broadcast(x, at) for x in operands], params), operands)

    def _view(self, equation: Equation, source: Array) -> Array:
        if not is_small(equation) and (equation.params.repeats() or type(source) is Registers):
            source = self._memory.reusable(source)
        if type(source) is Buffer:
            return source.view(equation.params)
        return deferred(equation, lambda at: source.at(through(equation.params, at)), [source], cost=0)

    def _update(self, operands: Sequence[Array], window: Callable[[Buffer], Buffer], add: bool) -> Array:
        base, part = operands[:2]
        if part.slots & base.slots:
            part = self._memory.copy(part)
        target = self._memory.overwritable(base)
        self._memory.write(window(target), part, add)
        return target

    def _reduce(
        self, model: Any, box: Shape, axes: Sequence[int], opcode: str, element: Callable[[Indices], Term]
    ) -> Array:
        """Combine the elements of a box along `axes`. Lanes run along its last long axis, reduced or not."""
        emitter, dtype, combine = self._emitter, model.dtype, _combine(opcode)
        kept = [axis for axis in range(len(box)) if axis not in axes]
        inner, order = tuple(box[axis] for axis in axes), [*kept, *axes]
        across_lanes = max((axis for axis, extent in enumerate(box) if extent > 1), default=-1) in axes
        target = self._memory.allocate(model)
        outer = self._memory.dense(target.pointer, Type(tuple(box[axis] for axis in kept), dtype))

        def total(outside: Indices) -> None:
            def term(inside: Indices) -> Term:
                given = [*outside, *inside]
                return element([given[order.index(axis)] for axis in range(len(box))])

            terms: list[Term] = []
            if 0 < math.prod(inner) <= MAX_UNROLLED:
                emitter.each(inner, lambda inside: terms.append(term(inside)), dtype)
            else:
                lane = next((extent for extent in reversed(inner) if extent > 1), 1)
                widths = emitter.widths(lane, dtype) if across_lanes else [emitter.width]
                start = emitter.const(opcodes.identity(opcode, dtype), dtype)
                totals = {width: Variable(emitter, dtype, width).set(start) for width in widths}

                def step(inside: Indices) -> None:
                    totals[emitter.width].set(combine(totals[emitter.width].get(), term(inside)))

                emitter.each(inner, step, dtype if across_lanes else None)
                terms = [each.get() for each in totals.values()]
                terms = [emitter.fold_lanes(each, combine) for each in terms] if across_lanes else terms
            outer.put(outside, functools.reduce(combine, terms))

        if is_small(model) and not across_lanes and not is_small(Type(box, dtype)):
            emitter.each(outer.shape, total, dtype, unrolled=False)
        else:
            emitter.each(
                outer.shape, total, dtype if not across_lanes or is_small(Type(box, dtype)) else None
            )
        return target

    def _product(self, equation: Equation, operands: Sequence[Array]) -> Array:
        *stack, rows, columns = equation.shape
        inner, first = operands[0].shape[-1], len(stack)
        box = (*stack, rows, inner, columns)
        is_dot = rows == columns == 1 and operands[0].shape[:-2] == operands[1].shape[:-2]
        if not is_small(Type(box, equation.dtype)):
            operands = [(self._memory.indexable if is_dot else self._memory.reusable)(x) for x in operands]
        a, b = operands
        op = strong_multiply if equation.params else multiply

        def term(at: Indices) -> Term:
            *outside, i, k, j = at
            return op.lower([broadcast(a, [*outside, i, k]), broadcast(b, [*outside, k, j])], None)

        if inner == 1:
            return deferred(equation, lambda at: term([*at[:-1], FIRST, at[-1]]), operands)

        def is_unit(x: Any, axis: int) -> bool:
            return type(x) is not Buffer or x.strides[axis] in (0, x.dtype.itemsize)

        if columns == 1 and rows > 1 and not is_unit(a, -1):  # the lanes run down the columns of a
            swap = lambda at: term([*at[:first], at[-1], at[-2], FIRST])
            return self._reduce(equation, (*stack, inner, rows), (first,), "add", swap)
        if columns > 1 and not is_unit(b, -1) and is_unit(b, -2):  # and here down those of b
            swap = lambda at: term([*at[:-2], at[-1], at[-2]])
            return self._reduce(equation, (*stack, rows, columns, inner), (first + 2,), "add", swap)
        return self._reduce(equation, box, (first + 1,), "add", term)

    def _gather(self, equation: Equation, operands: Sequence[Array]) -> Array:
        source, rank = self._memory.buffer(operands[0]), len(operands[1].shape)
        indices = [x if is_small(equation) else self._memory.indexable(x) for x in operands[1:]]
        element = lambda at: source.at([*(Index(index.at(at[:rank])) for index in indices), *at[rank:]])
        return deferred(equation, element, [source, *indices])

    def _scatter(self, operands: Sequence[Array], add: bool) -> Array:
        base, emitter, memory = operands[0], self._emitter, self._memory
        part, *indices = (
            memory.copy(x) if x.slots & base.slots else memory.indexable(x) for x in operands[1:]
        )
        target = memory.overwritable(base)

        def write_row(outside: Indices) -> None:
            place = [Index(index.at(outside)) for index in indices]

            def write(at: Indices) -> None:
                value = part.at([*outside, *at])
                target.put([*place, *at], lowerings.add(target.at([*place, *at]), value) if add else value)

            emitter.each(base.shape[len(indices) :], write, base.dtype)

        emitter.each(indices[0].shape, write_row)
        return target

    def _check(self, value: Array, is_bad: Callable[[Term], Term]) -> None:
        emitter = self._emitter
        emitter.each(value.shape, lambda at: self._fail_if(emitter.any(is_bad(value.at(at)))), value.dtype)

    def _check_index(self, equation: Equation, indices: Array, checked: bool) -> Array:
        extent = equation.params
        if checked:
            self._check(indices, lambda i: (i + extent).bitcast(UINT64) >= 2 * extent)

        def from_start(at: Indices) -> Term:
            index = indices.at(at)
            return (index < 0).select(index + extent, index)

        return deferred(equation, from_start, [indices])

    def _lines(self, array: Buffer, axis: int, body: Callable[[Indices, Buffer], None]) -> None:
        """Print `body` for each line along an axis, with the indices along the other axes."""
        axis %= len(array.shape)
        moved = array.view(
            views.permuting(array.shape, (*range(axis), *range(axis + 1, len(array.shape)), axis))
        )
        self._emitter.each(moved.shape[:-1], lambda outside: body(outside, moved))

    def _scan(self, target: Buffer, scan: Scan) -> Array:
        def line(outside: Indices, lines: Buffer) -> None:
            total = Variable(self._emitter, target.dtype).set(lines.at([*outside, FIRST]))

            def step(at: Indices) -> None:
                place = [*outside, at[0].mapped(1, 1)]
                lines.put(place, total.set(_combine(scan.opcode)(total.get(), lines.at(place))).get())

            self._emitter.each((lines.shape[-1] - 1,), step)

        self._lines(target, scan.axis, line)
        return target

    def _arg_extreme(self, equation: Equation, source: Buffer) -> Array:
        emitter, target = self._emitter, self._memory.allocate(equation)
        is_max = equation.op.name == "argmax"

        def line(outside: Indices, lines: Buffer) -> None:
            best = Variable(emitter, source.dtype).set(lines.at([*outside, FIRST]))
            place = Variable(emitter, INT64).set(emitter.const(0, INT64))

            def step(at: Indices) -> None:
                old, new = best.get(), lines.at([*outside, *at])
                wins = ((new > old if is_max else new < old) | new.ne(new)) & old.eq(old)
                best.set(wins.select(new, old))
                place.set(wins.select(at[0].base, place.get()))

            emitter.each(lines.shape[-1:], step)
            target.put(outside, place.get())

        self._lines(source, equation.params, line)
        return target

    def _search(self, equation: Equation, table: Buffer, queries: Array) -> Array:
        """A bisection without branches. NaN counts as the greatest value."""
        emitter = self._emitter

        def count(at: Indices) -> Term:
            query, low, length = queries.at(at), emitter.const(0, INT64), table.shape[0]

            def is_before(index: Term) -> Term:
                entry = table.at([Index(index)])
                if equation.params:
                    return (entry <= query) | query.ne(query)
                return (entry < query) | (query.ne(query) & entry.eq(entry))

            while length > 1:
                middle, length = low + length // 2, length - length // 2
                low = is_before(middle).select(middle, low)
            return low + is_before(low).cast(INT64)

        return deferred(equation, count, [table, queries])
