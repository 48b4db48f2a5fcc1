"""Dual numbers through a scalar program.

Beside each value go its partials with respect to those inputs that can reach it, and no others. They pass
through a branch as the value does, and round a loop as more of its variables, so there is no tape and
memory does not grow with the number of turns. The result is again a program, and so is differentiable.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.core.devices import CPU
from dualarray.core.settings import config
from dualarray.core.values import Data, Value, constant
from dualarray.ir.loop_bodies import carried
from dualarray.ops.broadcast import astype
from dualarray.ops.scalar.symbols import CONTROL, ScalarLevel, ScalarProgram, literal_of
from dualarray.ops.ufuncs import add
from dualarray.program.equations import Equation


def differentiated(program: ScalarProgram, wrt: frozenset[int]) -> ScalarProgram:
    """The program with the same first outputs, and then their partials with respect to the real inputs `wrt`."""
    if wrt not in program.derived:
        with config(fusion="off"), np.errstate(all="ignore"):  # for what the partials make of literals
            program.derived[wrt] = _Differentiator(program, wrt).result()
    return program.derived[wrt]


def _carry_behind(body: Sequence[Equation], result: Equation) -> int:
    return next(carry for carry, _ in carried(body[result.args[0]]) if body[carry].params[1] == result.params)


def _reach(body: Sequence[Equation], order: Sequence[int], wrt: frozenset[int]) -> dict[int, set[int]]:
    """For each value, the inputs that it may depend on. A loop's variables take several rounds to settle."""
    reach: dict[int, set[int]] = {position: set() for position in order}
    total = -1
    while total < (total := sum(map(len, reach.values()))):
        for position in order:
            op, attr, args, _, dtype = equation = body[position]
            if op == "loop":
                for carry, following in carried(equation):
                    reach[carry] |= reach[following]
            elif dtype.kind in "fc" and op != "detach":
                sources = (_carry_behind(body, equation),) if op == "result" else args
                reach[position].update(
                    wrt & {attr} if op == "input" else (), *(reach[each] for each in sources)
                )
    return reach


class _Differentiator:
    def __init__(self, program: ScalarProgram, wrt: frozenset[int]) -> None:
        self.program, self.wrt, self.recorder = program, wrt, ScalarLevel()
        self.values: dict[int, Value] = {}
        self.tangents: dict[int, dict[int, Value]] = {}
        order = list(program.program.schedule)
        self.reach = _reach(program.body, order, wrt)
        for position in order:
            self.values[position] = self._value(program.body[position])
            found = {j: self._tangent(position, j) for j in sorted(self.reach[position])}
            self.tangents[position] = {j: tangent for j, tangent in found.items() if tangent}

    def result(self) -> ScalarProgram:
        old, recorder = self.program, self.recorder
        outputs = [self.values[position] for position in old.outputs]
        partials: dict[tuple[int, int], int | None] = {}
        for number, position in enumerate(old.outputs):
            for j in sorted(self.wrt):
                tangent = self.tangents[position].get(j)
                partials[number, j] = len(outputs) if tangent else None
                outputs += [tangent] if tangent else []
        program = recorder.finish(outputs, None if old.status is None else self.values[old.status])
        return ScalarProgram(program, old.failures, partials, self.wrt, old.order + 1)

    def _or_zero(self, position: int, j: int) -> Value:
        return self.tangents[position].get(j) or constant(0, self.values[position].dtype, CPU)

    def _value(self, equation: Equation) -> Value:
        op, attr, positions, _, dtype = equation
        args = [self.values[position] for position in positions]
        if op == "literal":
            return constant(literal_of(equation).item(), dtype, CPU)
        if op == "loop":
            pairs = carried(equation)
            variables = [(self.values[carry], self.values[following]) for carry, following in pairs]
            variables += [
                (t, self._or_zero(after, j))
                for carry, after in pairs
                for j, t in self.tangents[carry].items()
            ]
            return self.recorder.loop(attr, args[0], args[1], variables)
        return self.recorder.emit(op, dtype, *args, attr=attr)

    def _tangent(self, position: int, j: int) -> Value | None:
        op, attr, args, _, dtype = self.program.body[position]
        recorder = self.recorder
        match op:
            case "input":
                return constant(1, dtype, CPU)
            case "carry":
                name = (attr[1], self.program.order, j)
                return recorder.emit(op, dtype, self._or_zero(args[0], j), attr=(attr[0], name))
            case "result":
                return recorder.emit(op, dtype, self.values[args[0]], attr=(attr, self.program.order, j))
            case "branch":
                return recorder.branch(
                    self.values[args[0]], self._or_zero(args[1], j), self._or_zero(args[2], j)
                )
        assert op not in CONTROL
        total: Any = None
        inputs = [self.values[arg] for arg in args]
        for index, arg in enumerate(args):
            tangent = self.tangents[arg].get(j)
            if tangent and (pullback := op.vjp(index, self.values[position], inputs, attr)):
                term: Any = pullback[0](tangent, *pullback[1])
                total = add(total, astype(term, dtype)) if total else astype(term, dtype)
        # As a constant, a known tangent multiplies without a test for zero.
        return constant(total.buffer.item(), dtype, CPU) if type(total) is Data else total
