"""The parameters of loops and branches, and which of a program's values have derivatives."""

import functools
from typing import NamedTuple

from dualarray.ir.dtypes import BOOL, INT64
from dualarray.ops.dynamic import DETACH
from dualarray.ops.multiple import MultiplePrimitive
from dualarray.program.equations import RESULT, Program, Type

COUNTER, FLAG = Type((), INT64), Type((), BOOL)


class Loop(NamedTuple):
    """``for counter in range(start, stop): go_on, *carries = body(counter, *carries, *invariants)``.

    Its *variables* are the `carried` ones and then the invariants. Its operands are ``(start, stop, *variables)``
    and its results ``(end, failed, *carries)``, where `end` is the counter of the first iteration that did not
    run. It ends after an iteration that does not go on. The outermost loop also ends, with `failed`, just before an
    iteration in which a requirement fails, however deep. With `backwards` it counts down, and always goes on.
    """

    body: Program
    carried: int
    backwards: bool = False
    #: The setting of that name where the loop was recorded.
    tape_bytes: int | None = None

    def variables(self) -> list[Type]:
        return self.body.types(self.body.inputs[1:])


class Branches(NamedTuple):
    """Two programs with the same inputs and outputs. The operands are the test and then those inputs."""

    if_true: Program
    if_false: Program


class Reversal(NamedTuple):
    """The reverse pass of a loop, which gives the cotangents of its `active` variables.

    Its operands are the loop's, and then the cotangents of the active carries.
    """

    loop: Loop
    active: tuple[int, ...]

    def operands(self) -> int:
        """How many operands the loop has."""
        return len(self.loop.body.inputs) + 1


def nested_programs(params: object) -> list[Program]:
    """The bodies among an equation's parameters."""
    params = params.loop if type(params) is Reversal else params
    return [params.body] if type(params) is Loop else list(params) if type(params) is Branches else []


def shifted(numbers: frozenset[int], by: int) -> frozenset[int]:
    return frozenset(number + by for number in numbers if number + by >= 0)


@functools.lru_cache(maxsize=1024)
def active_values(program: Program, inputs: frozenset[int]) -> frozenset[int]:
    """The positions of the values that have a derivative if the inputs with these numbers have one."""
    active = {program.inputs[number] for number in inputs}
    results: dict[int, frozenset[int]] = {}
    for position in program.schedule:
        op, params, args, _, dtype = program.equations[position]
        if isinstance(op, MultiplePrimitive):
            operands = frozenset(index for index, arg in enumerate(args) if arg in active)
            results[position] = op.active_results(operands, params)
        elif op is RESULT:
            active.update([position] if params in results.get(args[0], ()) else ())
        elif dtype.kind in "fc" and op is not DETACH and not active.isdisjoint(args):
            active.add(position)
    return frozenset(active)


def active_outputs(program: Program, inputs: frozenset[int]) -> frozenset[int]:
    active = active_values(program, inputs)
    return frozenset(number for number, position in enumerate(program.outputs) if position in active)


def active_variables(loop: Loop, given: frozenset[int]) -> frozenset[int]:
    """The variables that have a derivative in some iteration, if the `given` ones start with one."""
    while (more := given | shifted(active_outputs(loop.body, shifted(given, 1)), -1)) != given:
        given = more
    return given
