"""The reverse pass of a loop, as two more loops.

Note [Reversal]. The *forward* loop is the original, but each body, of a loop or of a branch, ends by pushing values
on a tape. The *reverse* loop counts down, and each of its bodies starts by popping them. It is written by the
primitives' own pullbacks, applied to symbols. A body pushes the cheapest set of values from which those that the
pullbacks read can be computed again, so a loop over the elements of a table stores elements and never the table.

The cotangent of an invariant is carried through inner loops and branches as a running total. Reading one element
then costs one addition on the way back, however large the array.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualarray.autodiff.backward import accumulate
from dualarray.autodiff.tape import Cotangents, Node
from dualarray.core.devices import CPU
from dualarray.core.settings import config
from dualarray.core.values import Value
from dualarray.ir import opcodes
from dualarray.ir.builder import Builder
from dualarray.ir.dtypes import BOOL
from dualarray.loops.min_cut import cheapest_cut
from dualarray.loops.structure import (
    COUNTER,
    FLAG,
    Branches,
    Loop,
    Reversal,
    active_outputs,
    active_values,
    active_variables,
    nested_programs,
    shifted,
)
from dualarray.loops.symbols import LITERAL, Symbol, SymbolLevel, inline, literal_value, rearranged
from dualarray.ops.dynamic import CHECK_INDEX, DYNAMIC_UPDATE
from dualarray.ops.indexed import GATHER
from dualarray.ops.joining import Concatenate
from dualarray.ops.linear import full
from dualarray.ops.multiple import MultiplePrimitive
from dualarray.ops.shaping import VIEW
from dualarray.program.equations import RESULT, Equation, Marker, Program
from dualarray.program.recorder import Recorder

#: Puts its operands on the tape.
PUSH = Marker("push")
#: Takes from the tape what the matching `PUSH` put there. ``params`` are the types of those results.
POP = Marker("pop")
#: A loop or a branch of a reverse pass, as its ``params`` say.
TAPED = Marker("taped")

#: An elementwise operation that costs more additions than this is stored rather than computed again.
_MAX_RECOMPUTED_COST = 12
#: An invariant of up to this many elements is taken from the enclosing body, whatever it costs there.
_MAX_SHARED_ELEMENTS = 16


class ReversedLoop(NamedTuple):
    """`reverse` carries the cotangents of the active variables. Its invariants are the variables in `needs`."""

    forward: Loop
    reverse: Loop
    needs: tuple[int, ...]


class _Request(NamedTuple):
    """How to reverse a body. Inputs and outputs are given by their numbers.

    Attributes:
        seeded: the outputs that have a cotangent.
        totals: the active inputs that come with a running total.
        free: the inputs that the reverse body can have at no cost.
        changing: those that it cannot have at all, unless they are pushed.
    """

    active: frozenset[int]
    seeded: tuple[int, ...]
    totals: tuple[int, ...]
    free: frozenset[int]
    changing: frozenset[int] = frozenset()


@functools.lru_cache(maxsize=256)
def reverse_loop(loop: Loop, active: frozenset[int], free: frozenset[int] | None = None) -> ReversedLoop:
    """The loops that give the cotangents of the `active` variables. By default all invariants are `free`."""
    types, order = loop.variables(), sorted(active)
    carries = frozenset(range(loop.carried))
    free = frozenset(range(len(types))) - carries if free is None else free
    request = _Request(
        shifted(active, 1),
        tuple(n + 1 for n in order if n in carries),
        tuple(n + 1 for n in order if n not in carries),
        shifted(free, 1) | {0},
        shifted(carries, 1),
    )
    with config(fusion="off", debug_nans=False), np.errstate(all="ignore"):
        forward, reverse, needs = _reverse_body(loop.body, request)
    recorder = Recorder(merge=False)
    counter, totals = recorder.input(COUNTER), [recorder.input(types[n]) for n in order]
    given = [recorder.input(types[n - 1]) if n else counter for n in needs]
    go_on = recorder.add(Equation(LITERAL, np.True_.tobytes(), (), *FLAG))
    body = recorder.finish([go_on, *inline(recorder, reverse, totals + given)])
    return ReversedLoop(
        loop._replace(body=forward), Loop(body, len(order), True), tuple(n - 1 for n in needs if n)
    )


@functools.lru_cache(maxsize=256)
def expanded(reversal: Reversal) -> Program:
    """A reverse pass inside another loop's body, written out as its forward and its reverse loop."""
    loop = reversal.loop
    forward, reverse, needs = reverse_loop(loop, frozenset(reversal.active))
    with config(fusion="off"), SymbolLevel(closed=True) as level:
        types = loop.variables()
        operands = [level.input(model) for model in (COUNTER, COUNTER, *types)]
        totals = [
            level.input(types[n]) if n < loop.carried else full(0, *types[n], CPU) for n in reversal.active
        ]
        _emit(level, forward, operands, [COUNTER, FLAG, *types[: loop.carried]])
        given = [*operands[:2], *totals, *(operands[n + 2] for n in needs)]
        return level.finish(_emit(level, reverse, given, [COUNTER, FLAG, *totals])[2:])


@functools.lru_cache(maxsize=512)
def has_pushes(program: Program) -> bool:
    """Whether running the program can put anything on the tape."""
    equations = [program.equations[position] for position in program.schedule]
    return any(
        op is PUSH or type(params) is Reversal or any(map(has_pushes, nested_programs(params)))
        for op, params, *_ in equations
    )


def _emit(
    level: SymbolLevel, params: Loop | Branches, operands: Sequence[Value], models: Sequence[Any]
) -> list[Value]:
    """The results of a loop or a branch that pushes or pops."""
    positions = level.recorder.add_many(
        TAPED, params, list(map(level.position, operands)), models, effect=True
    )
    return [Symbol(level, position) for position in positions]


def _is_cheap(program: Program, position: int) -> bool:
    """Whether a value is quicker to compute again than to store."""
    op, params, args, _, dtype = program.equations[position]
    if op is LITERAL or op is GATHER or op is CHECK_INDEX or isinstance(op, Concatenate):
        return True
    if op is None or isinstance(op, Marker) or not op.is_elementwise:
        return op is not None and op.aliases
    operands = [program.equations[arg] for arg in args]
    if not op.fuses(operands, dtype, params):
        return False
    builder = Builder()
    op.lower([builder.scalar(2 * n, operand.dtype) for n, operand in enumerate(operands)], params)
    return sum(opcodes.cost(instruction.op) for instruction in builder.body) <= _MAX_RECOMPUTED_COST


def _reverse_body(program: Program, request: _Request) -> tuple[Program, Program, list[int]]:
    """The body that pushes, the body that pops, and the inputs whose values the second needs.

    Its inputs are the cotangents of the seeded outputs, the running totals, and those values. Its outputs are the
    cotangents of the active inputs.
    """
    program = _with_trip_counts(program)
    pullback = _Pullback(program, request)
    equations, draft = program.equations, _with_writes_merged(pullback.program)
    used = {arg for position in draft.schedule for arg in draft.equations[position].args} | set(draft.outputs)
    needed = [position for position, slot in pullback.slots.items() if slot in used]

    def cost(position: int) -> float:
        size = math.prod(equations[position].shape) * equations[position].dtype.itemsize
        return 0 if position in pullback.free and equations[position].op is None else size

    cut = cheapest_cut(needed, lambda p: equations[p].args if p in pullback.cheap else None, cost)
    shared = {position: n for n, position in enumerate(program.inputs) if n not in request.changing}
    stored, needs = sorted(cut - set(shared)), sorted(cut & set(shared))

    recorder = Recorder(merge=False)
    given = [
        recorder.input(draft.equations[p]) for p in draft.inputs[: len(request.seeded) + len(request.totals)]
    ]
    known = {position: recorder.input(equations[position]) for position in needs}
    if stored:
        types = tuple(program.types(stored))
        known.update(zip(stored, recorder.add_many(POP, types, (), types, effect=True)))
    wanted, waiting = set(), list(needed)
    while waiting:
        if (position := waiting.pop()) not in known and position not in wanted:
            wanted.add(position)
            waiting += equations[position].args
    for position in sorted(wanted):
        known[position] = recorder.add(
            equations[position]._replace(args=tuple(map(known.__getitem__, equations[position].args)))
        )
    reverse = recorder.finish(
        inline(recorder, draft, given + [known.get(position) for position in pullback.slots])
    )

    changed = [pullback.replaced.get(position, equation) for position, equation in enumerate(equations)]
    effects = [*program.effects, *pullback.replaced]
    if stored:
        effects.append(len(changed))
        changed.append(Equation(PUSH, None, tuple(stored), (), BOOL))
    return Program(tuple(changed), program.outputs, tuple(effects)), reverse, [shared[p] for p in needs]


def _with_writes_merged(program: Program) -> Program:
    """The program with one write where it clears a window and then adds to it, as the reverse of ``a[i] *= x`` does."""
    equations = list(program.equations)
    uses = Counter([*program.outputs, *(arg for p in program.schedule for arg in equations[p].args)])

    def is_zero(position: int) -> bool:
        op, params, args, _, _ = equations[position]
        return is_zero(args[0]) if op is VIEW else op is LITERAL and not any(params)

    for position in program.schedule:
        op, params, args, _, _ = equations[position]
        if op is DYNAMIC_UPDATE and params[1] and uses[args[0]] == 1:
            first = equations[args[0]]
            is_same = (first.op, first.params, first.args[2:]) == (op, (params[0], False), args[2:])
            if is_same and is_zero(first.args[1]):
                equations[position] = first._replace(args=(first.args[0], *args[1:]))
    return replace(program, equations=tuple(equations))


def _with_trip_counts(program: Program) -> Program:
    """The program with a value for the counter at which each inner loop ends, which its reverse starts from."""
    equations = program.equations
    loops = {position for position, equation in enumerate(equations) if type(equation.params) is Loop}
    missing = loops - {args[0] for op, params, args, _, _ in equations if op is RESULT and params == 0}
    return replace(
        program, equations=(*equations, *(Equation(RESULT, 0, (p,), *COUNTER) for p in sorted(missing)))
    )


class _Pullback:
    """Records the reverse of a body as a `program` that takes all the body's values as further inputs.

    Attributes:
        slots: the position in `program` of each of the body's values.
        replaced: the inner loops and branches, in the forms that push.
        cheap, free: the values that are worth computing again, and those of them that need nothing stored.
    """

    def __init__(self, body: Program, request: _Request) -> None:
        self._body, self._active = body, active_values(body, request.active)
        self.replaced: dict[int, Equation] = {}
        self.cheap = {position for position in body.schedule if _is_cheap(body, position)}
        self.free = {body.inputs[number] for number in request.free}
        for position in sorted(self.cheap):
            self.free.update([position] if self.free.issuperset(body.equations[position].args) else ())
        self._results: dict[int, dict[int, int]] = {}
        for position, equation in enumerate(body.equations):
            if equation.op is RESULT:
                self._results.setdefault(equation.args[0], {})[equation.params] = position

        with SymbolLevel(closed=True) as self._level:
            seeds = [
                (body.outputs[n], self._level.input(body.equations[body.outputs[n]])) for n in request.seeded
            ]
            totals = [
                (body.inputs[n], self._level.input(body.equations[body.inputs[n]])) for n in request.totals
            ]
            self._values = [
                literal_value(equation, CPU) if equation.op is LITERAL else self._level.input(equation)
                for equation in body.equations
            ]
            self.slots = {p: value.position for p, value in enumerate(self._values) if type(value) is Symbol}
            self._nodes = {
                position: Node(None, (), self._values[position], False) for position in self._active
            }
            self._cotangents: Cotangents = {}
            for position, seed in (*totals, *seeds):
                self._add(position, seed)
            for position in reversed(body.schedule):
                self._pass_on(position, body.equations[position])
            self.program = self._level.finish(
                [self._take_or_zero(body.inputs[n]) for n in sorted(request.active)]
            )

    def _add(self, position: int, contribution: Any) -> None:
        if position in self._active:
            accumulate(self._cotangents, self._nodes[position], contribution)

    def _has(self, position: int | None) -> bool:
        return position in self._active and self._nodes[position] in self._cotangents

    def _take(self, position: Any) -> Value | None:
        return self._cotangents.pop(self._nodes[position]).value if self._has(position) else None

    def _take_or_zero(self, position: int | None, model: Any = None) -> Value:
        model = model or self._body.equations[position]  # type: ignore[index]
        return self._take(position) or full(0, model.shape, model.dtype, CPU)

    def _pass_on(self, position: int, equation: Equation) -> None:
        op, params, args, _, _ = equation
        operands = [self._values[arg] for arg in args]
        if isinstance(op, MultiplePrimitive):
            results = self._results.get(position, {})
            active = frozenset(index for index, arg in enumerate(args) if arg in self._active)
            if not any(map(self._has, results.values())):
                return
            if type(params) is Loop:
                self._loop(position, equation, results, shifted(active, -2))
            elif type(params) is Branches:
                self._branch(position, equation, results, shifted(active, -1))
            else:
                cotangents = [self._take(results.get(n)) for n in range(len(op.types(params)))]
                for index, cotangent in op.vjp(operands, active, cotangents, params).items():
                    self._add(args[index], cotangent)
        elif op is not RESULT and (seed := self._take(position)):
            for index in reversed(range(len(args))):
                if args[index] in self._active and (
                    pullback := op.vjp(index, self._values[position], operands, params)
                ):
                    self._add(args[index], pullback[0](seed, *pullback[1]))

    def _loop(
        self, position: int, equation: Equation, results: dict[int, int], given: frozenset[int]
    ) -> None:
        loop, (start, _, *variables) = equation.params, equation.args
        active, types = active_variables(loop, given), loop.variables()
        free = frozenset(
            n
            for n in range(loop.carried, len(types))
            if variables[n] in self.free or math.prod(types[n].shape) <= _MAX_SHARED_ELEMENTS
        )
        forward, reverse, needs = reverse_loop(loop, active, free)
        self.replaced[position] = equation._replace(params=forward)
        order = sorted(active)
        totals = [
            self._take_or_zero(results.get(n + 2) if n < loop.carried else variables[n], types[n])
            for n in order
        ]
        shared = [self._values[p] for p in (start, results[0], *(variables[n] for n in needs))]
        for n, total in zip(
            order, _emit(self._level, reverse, shared[:2] + totals + shared[2:], [COUNTER, FLAG, *totals])[2:]
        ):
            self._add(variables[n], total)

    def _branch(
        self, position: int, equation: Equation, results: dict[int, int], active: frozenset[int]
    ) -> None:
        sides, (test, *operands) = equation.params, equation.args
        moving = active_outputs(sides[0], active) | active_outputs(sides[1], active)
        seeded = tuple(n for n in sorted(moving) if self._has(results.get(n)))
        seeds = [self._take_or_zero(results[n]) for n in seeded]
        totals = {n: total for n in sorted(active) if (total := self._take(operands[n]))}
        free = frozenset(n for n, operand in enumerate(operands) if operand in self.free)
        found = [_reverse_body(side, _Request(active, seeded, tuple(totals), free)) for side in sides]
        needs = sorted({*found[0][2], *found[1][2]})
        given = [*seeds, *totals.values(), *(self._values[operands[n]] for n in needs)]
        count = len(seeds) + len(totals)
        reverse = [
            rearranged(body, given, [*range(count), *(count + needs.index(n) for n in own)])
            for _, body, own in found
        ]
        self.replaced[position] = equation._replace(params=Branches(found[0][0], found[1][0]))
        models = [self._values[operands[n]] for n in sorted(active)]
        for n, total in zip(
            sorted(active), _emit(self._level, Branches(*reverse), [self._values[test], *given], models)
        ):
            self._add(operands[n], total)
