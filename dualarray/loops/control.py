"""The primitives ``loop`` and ``cond``, and those of a loop's reverse pass.

Their rules interpret their bodies under the ordinary levels and record the result, so no rule is written twice.
A reverse pass is never transformed itself. With ``g = J(x)' c``, both ``dg = J' dc + d(J') c`` and the cotangents
of ``x`` and ``c`` are reverse passes of the loop's forward derivative, so every order has one tape.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.backward import sweep
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.tape import Tape
from dualarray.backends.protocol import Buffer
from dualarray.core.devices import Device
from dualarray.core.settings import config
from dualarray.core.values import Data, Value, constant, host_array
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.loops import execution, reverse_pass
from dualarray.loops.structure import (
    COUNTER,
    FLAG,
    Branches,
    Loop,
    Reversal,
    active_outputs,
    active_variables,
    shifted,
)
from dualarray.loops.symbols import SymbolLevel, call_program
from dualarray.ops import ufuncs as ew
from dualarray.ops.dynamic import dynamic_update, dynamic_view, row_window
from dualarray.ops.linear import full
from dualarray.ops.multiple import MultiplePrimitive
from dualarray.ops.primitive import count_of
from dualarray.ops.shaping import reshape
from dualarray.program.equations import Program, Type

Tangents = Sequence[Value | None]


def _zeros(model: Any, device: Device, *leading: int) -> Value:
    return full(0, (*leading, *model.shape), model.dtype, device)


def map_slices(
    function: Callable[[Value], Sequence[Value]], types: Sequence[Type], count: int, device: Device
) -> tuple[Value, list[Value]]:
    """Whether a requirement failed, and the stacked results of ``function(index)`` for each index below `count`."""
    with SymbolLevel(device) as level:
        index, stacks = level.input(COUNTER), [level.input(Type((count, *x.shape), x.dtype)) for x in types]
        rows = zip(stacks, function(index))
        written = [dynamic_update(stack, row, row_window(stack.shape), [index]) for stack, row in rows]
        body = level.finish([constant(True, BOOL, device), *written])
    bounds = [constant(n, INT64, device) for n in (0, count)]
    first = [_zeros(model, device, count) for model in types]
    _, failed, *results = LOOP.bind([*bounds, *first, *level.captured], Loop(body, len(types)))
    return failed, results


class _Control(MultiplePrimitive):
    """A batch is a loop over its slices, each of which takes its own branches and its own number of iterations."""

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> list[Value]:
        return self._mapped(inputs, batched, params)[1]

    def _mapped(
        self, inputs: Sequence[Value], batched: Sequence[bool], params: Any
    ) -> tuple[Value, list[Value]]:
        def of_slice(index: Value) -> list[Value]:
            pairs = zip(inputs, batched)
            return self.bind(
                [dynamic_view(x, row_window(x.shape), [index]) if has else x for x, has in pairs], params
            )

        count, device = count_of(inputs, batched), inputs[0].device
        if not count:
            return constant(False, BOOL, device), [_zeros(model, device, 0) for model in self.types(params)]
        return map_slices(of_slice, self.types(params), count, device)


@functools.lru_cache(maxsize=256)
def _forward_derivative(
    program: Program, inputs: frozenset[int], outputs: frozenset[int], count: int
) -> Program:
    """The program in which each of these inputs and outputs is followed by its `count` tangents."""
    with config(fusion="off", debug_nans=False), np.errstate(all="ignore"), SymbolLevel(closed=True) as level:
        with ForwardLevel() as forward:
            given: list[Value] = []
            for number, model in enumerate(program.types(program.inputs)):
                given.append(level.input(model))
                if number in inputs:
                    given[-1] = Dual(
                        forward, given[-1], level.input(Type((count, *model.shape), model.dtype))
                    )
            pairs = list(map(forward.split, call_program(program, given, level)))
        primals, tangents = zip(*pairs)
        return level.finish(_interleaved(primals, tangents, outputs, count))


def _interleaved(
    values: Sequence[Value], tangents: Tangents, active: frozenset[int], count: int
) -> list[Value]:
    found = []
    for number, (value, tangent) in enumerate(zip(values, tangents)):
        found += [value, tangent or _zeros(value, value.device, count)] if number in active else [value]
    return found


def _separated(results: Sequence[Value], active: frozenset[int]) -> tuple[list[Value], list[Value | None]]:
    values, tangents, remaining = [], [], iter(results)
    for number, value in enumerate(remaining):
        values.append(value)
        tangents.append(next(remaining) if number in active else None)
    return values, tangents


def _moving(tangents: Tangents) -> tuple[frozenset[int], int]:
    """The positions of the operands that have tangents, and the number of directions."""
    positions = frozenset(position for position, tangent in enumerate(tangents) if tangent)
    return positions, next(tangent.shape[0] for tangent in tangents if tangent)


def _reversal(loop: Loop, active: frozenset[int]) -> Reversal:
    """The reverse pass for these of the loop's operands."""
    return Reversal(loop, tuple(sorted(active_variables(loop, shifted(active, -2)))))


class LoopPrimitive(_Control):
    """``params`` is a `Loop`."""

    def types(self, params: Loop) -> list[Type]:
        return [COUNTER, FLAG, *params.variables()[: params.carried]]

    def count_operands(self, params: Loop) -> int:
        return len(params.body.inputs) + 1

    def has_effects(self, params: Loop) -> bool:
        return bool(params.body.effects)

    def run(self, inputs: Sequence[Data], params: Loop, device: Device) -> list[Data]:
        return execution.run_loop(params, inputs, device)

    def work(self, inputs: Sequence[Data], results: Sequence[Data], params: Loop) -> int:
        start, end = execution.bounds_of([inputs[0], results[0]])
        return (end - start) * execution.largest_operation(params)

    def active_results(self, active: frozenset[int], params: Loop) -> frozenset[int]:
        return frozenset(n + 2 for n in active_variables(params, shifted(active, -2)) if n < params.carried)

    def jvp(self, inputs: Sequence[Value], tangents: Tangents, params: Loop) -> tuple[list[Value], Tangents]:
        given, count = _moving(tangents)
        active = active_variables(params, shifted(given, -2))
        carries = frozenset(n for n in active if n < params.carried)
        body = _forward_derivative(params.body, shifted(active, 1), shifted(carries, 1), count)
        operands = _interleaved(inputs, tangents, shifted(active, 2), count)
        return _separated(
            self.bind(operands, params._replace(body=body, carried=params.carried + len(carries))),
            shifted(carries, 2),
        )

    def forward(
        self, inputs: Sequence[Value], active: frozenset[int], params: Loop
    ) -> tuple[list[Value], Sequence[Value]]:
        """The residuals are the operands up to where the loop ended, and the number of its saved run if it has one."""
        reversal = _reversal(params, active)
        if any(x.height for x in inputs) or not any(n < params.carried for n in reversal.active):
            results, saved = self.bind(inputs, params), []
        else:
            *results, number = _SAVING.bind(inputs, reversal)
            saved = [number]
        return results, [inputs[0], results[0], *inputs[2:], *saved]

    def vjp(
        self, residuals: Sequence[Value], active: frozenset[int], cotangents: Tangents, params: Loop
    ) -> dict[int, Value]:
        reversal = _reversal(params, active)
        operands, saved = list(residuals[: reversal.operands()]), residuals[reversal.operands() :]
        operands += [
            cotangents[n + 2] or _zeros(residuals[n + 2], residuals[0].device)
            for n in reversal.active
            if n < params.carried
        ]
        if saved and not any(x.height for x in operands):
            results = _FROM_SAVED.bind([*operands, *saved], reversal)
        else:
            results = REVERSE.bind(operands, reversal)
        return {n + 2: result for n, result in zip(reversal.active, results) if n + 2 in active}

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Loop) -> list[Value]:
        failed, (ends, inner, *carries) = self._mapped(inputs, batched, params)
        return [ends, ew.logical_or(inner, failed), *carries]


class CondPrimitive(_Control):
    """``params`` is a `Branches`. It occurs only inside a loop."""

    def types(self, params: Branches) -> list[Type]:
        return params.if_true.types(params.if_true.outputs)

    def has_effects(self, params: Branches) -> bool:
        return any(side.effects for side in params)

    def active_results(self, active: frozenset[int], params: Branches) -> frozenset[int]:
        return frozenset().union(*(active_outputs(side, shifted(active, -1)) for side in params))

    def jvp(
        self, inputs: Sequence[Value], tangents: Tangents, params: Branches
    ) -> tuple[list[Value], Tangents]:
        active, count = _moving(tangents)
        outputs = self.active_results(active, params)
        sides = (_forward_derivative(side, shifted(active, -1), outputs, count) for side in params)
        return _separated(self.bind(_interleaved(inputs, tangents, active, count), Branches(*sides)), outputs)

    def vjp(
        self, residuals: Sequence[Value], active: frozenset[int], cotangents: Tangents, params: Branches
    ) -> dict[int, Value]:
        """The reverse of a loop with one iteration, which carries the results."""
        types, device = self.types(params), residuals[0].device
        with SymbolLevel(device, closed=True) as level:
            operands = [level.input(model) for model in (COUNTER, *types, *residuals)][1 + len(types) :]
            loop = Loop(
                level.finish([constant(True, BOOL, device), *self.bind(operands, params)]), len(types)
            )
        first = [constant(0, INT64, device), constant(1, INT64, device), *(_zeros(x, device) for x in types)]
        found = LOOP.vjp([*first, *residuals], shifted(active, len(first)), [None, None, *cotangents], loop)
        return {index - len(first): cotangent for index, cotangent in found.items()}


class ReversePrimitive(_Control):
    """``params`` is a `Reversal`."""

    def types(self, params: Reversal) -> list[Type]:
        return [params.loop.variables()[n] for n in params.active]

    def count_operands(self, params: Reversal) -> int:
        return params.operands() + sum(n < params.loop.carried for n in params.active)

    def has_effects(self, params: Reversal) -> bool:
        return False

    def run(self, inputs: Sequence[Data], params: Reversal, device: Device) -> list[Data]:
        return reverse_pass.run_reverse(params, inputs, device)

    def active_results(self, active: frozenset[int], params: Reversal) -> frozenset[int]:
        return frozenset(range(len(params.active)) if active else ())

    def jvp(
        self, inputs: Sequence[Value], tangents: Tangents, params: Reversal
    ) -> tuple[list[Value], Tangents]:
        size, wanted = params.operands(), [n + 2 for n in params.active]
        with BatchLevel(_moving(tangents)[1]) as level:
            each = [tangent and Batched(level, tangent) for tangent in tangents]
            found = _second_order(params, inputs, each[:size], each[size:], wanted)[0]
            return self.bind(inputs, params), [x and level.stack(x) for x in found]

    def vjp(
        self, residuals: Sequence[Value], active: frozenset[int], cotangents: Tangents, params: Reversal
    ) -> dict[int, Value]:
        size, along = params.operands(), dict(zip(params.active, cotangents))
        wanted = sorted(index for index in active if index < size)
        directions = [along.get(index - 2) for index in range(size)]
        of_operands, of_seeds = _second_order(params, residuals, directions, (), wanted)
        found = [*zip(wanted, of_operands), *enumerate(of_seeds, size)]
        return {index: cotangent for index, cotangent in found if cotangent and index in active}


class _SavingLoop(MultiplePrimitive):
    """``loop`` for the `Reversal` that is ``params``. Its last result is the number of the run: Note [Saved runs].

    It is bound only below all levels, and so has no rules.
    """

    def types(self, params: Reversal) -> list[Type]:
        return [*LOOP.types(params.loop), Type((1,), INT64)]

    def count_operands(self, params: Reversal) -> int:
        return params.operands()

    def run(self, inputs: Sequence[Data], params: Reversal, device: Device) -> list[Data]:
        results, number = reverse_pass.run_and_save(params, inputs, device)
        buffer = device.backend.from_host(np.array([number], INT64))
        weakref.finalize(buffer, reverse_pass.forget, number)
        return [*results, Data(buffer, device)]

    def work(self, inputs: Sequence[Data], results: Sequence[Data], params: Reversal) -> int:
        return LOOP.work(inputs, results, params.loop)

    def write(self, params: Reversal, device: Device, count: int, *buffers: Buffer) -> None:
        inputs = [Data(buffer, device) for buffer in buffers[count:]]
        results, number = reverse_pass.run_and_save(params, inputs, device)
        for target, source in zip(buffers, [*(result.buffer for result in results), number]):
            target[...] = source


class _ReverseOfSaved(ReversePrimitive):
    """``reverse_loop`` below all levels, with the number of a saved run as its last operand."""

    def count_operands(self, params: Reversal) -> int:
        return super().count_operands(params) + 1

    def run(self, inputs: Sequence[Data], params: Reversal, device: Device) -> list[Data]:
        number = host_array(inputs[-1], "the reverse pass of a loop").item()
        return reverse_pass.run_reverse(params, inputs[:-1], device, number)


def _second_order(
    params: Reversal, inputs: Sequence[Value], directions: Tangents, seeds: Tangents, wanted: Sequence[int]
) -> tuple[Tangents, Tangents]:
    """With ``y = loop(x)``, ``dy = J directions`` and the cotangents ``c`` among `inputs`: the gradient of
    ``<seeds, y> + <c, dy>`` in the `wanted` operands, and ``dy``."""
    size, carries = params.operands(), [n + 2 for n in params.active if n < params.loop.carried]
    with Tape() as tape:
        watched = {index: tape.watch(inputs[index]) for index in wanted}
        with ForwardLevel() as forward:
            operands = [watched.get(index, x) for index, x in enumerate(inputs[:size])]
            duals = [
                Dual(forward, x, reshape(dx, (1, *dx.shape))) if dx else x
                for x, dx in zip(operands, directions)
            ]
            results = LOOP.bind(duals, params.loop)
            values, tangents = zip(*(forward.split(results[index]) for index in carries))
        changes = [tangent and reshape(tangent, tangent.shape[1:]) for tangent in tangents]
        pairs = [*zip(values, seeds), *zip(changes, inputs[size:])]
        started = [(node, seed) for y, seed in pairs if y and seed and (node := tape.split(y)[1])]
        nodes = tape.nodes
    found = sweep(nodes, started, [each.node for each in watched.values()], consume=True)
    return found, [change and tape.split(change)[0] for change in changes]


LOOP, COND, REVERSE = LoopPrimitive("loop"), CondPrimitive("cond"), ReversePrimitive("reverse_loop")
_SAVING, _FROM_SAVED = _SavingLoop("loop"), _ReverseOfSaved("reverse_loop")
