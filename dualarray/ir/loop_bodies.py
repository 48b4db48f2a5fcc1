"""Finds the bodies of loops.

A body stays flat even when it has loops, so that equal instructions merge and invariant ones leave a loop
without any pass to move them. An instruction is *inside* a loop if it depends on one of the loop's
``carry`` variables. `outlined` makes that explicit for whoever has to run the loop.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dualarray.ir.kernel import Instruction, Kernel, needed_by


class Loop(NamedTuple):
    """Positions in the body. `variables` has the carry, its first and its next value, by the carry's name."""

    enter: int
    again: int
    variables: dict[Any, tuple[int, int, int]]
    order: list[int]

    def roots(self) -> list[int]:
        return [self.again, *(following for _, _, following in self.variables.values())]


def carried(loop: Any) -> list[tuple[int, int]]:
    """(carry, next value) for each variable of a ``loop`` instruction."""
    return list(zip(loop.args[2::2], loop.args[3::2]))


def _live(body: Sequence[Instruction], roots: Iterable[int]) -> set[int]:
    """What the roots need. Of a loop's variables, that is only those that are read."""
    live, count = set(roots), 0
    while count < len(live):
        count = len(live)
        for position in range(len(body) - 1, -1, -1):
            if position in live:
                op, _, args, attr = instruction = body[position]
                if op == "loop":
                    live.update(args[:2], [after for carry, after in carried(instruction) if carry in live])
                    continue
                live.update(args)
                if op == "result":
                    live.update(carry for carry, _ in carried(body[args[0]]) if body[carry].attr[1] == attr)
    return live


def outlined(body: Sequence[Instruction], roots: Iterable[int]) -> tuple[Instruction, ...]:
    """The body with each needed loop as one step: `attr` is its `Loop`, and `args` what it reads from outside.

    What is inside a loop is then needed by nothing but `Loop.order`.
    """
    result = list(body)
    if not any(instruction.op == "loop" for instruction in body):
        return tuple(result)
    live = _live(body, roots)
    depths = [0] * len(body)  # a bit for each depth of loop whose variables the instruction depends on
    for position in sorted(live):
        op, _, args, attr = instruction = body[position]
        if op == "loop":
            variables = {
                body[carry].attr[1]: (carry, body[carry].args[0], after)
                for carry, after in carried(instruction)
                if carry in live
            }
            loop = Loop(args[0], args[1], variables, [])
            outside = [p for p in range(position) if not depths[p] >> attr & 1]
            carries = [carry for carry, _, _ in variables.values()]
            loop.order.extend(needed_by(result, loop.roots(), outside + carries))
            read = {*loop.roots(), *(arg for p in loop.order for arg in result[p].args)}
            firsts = [first for _, first, _ in variables.values()]
            args = (loop.enter, *firsts, *sorted(read.intersection(outside)))
            result[position] = instruction._replace(args=args, attr=loop)
        # A variable's first value is read by its loop, not in it.
        for arg in () if op == "carry" else args:
            depths[position] |= depths[arg]
        if op == "carry":
            depths[position] = 1 << attr[0]
    return tuple(result)


def with_outlined_loops(kernel: Kernel) -> Kernel:
    """The kernel with an `outlined` body. It is for a printer's own use, since it is not hashable."""
    return kernel._replace(body=outlined(kernel.body, [output.value for output in kernel.outputs]))
