"""Gives a kernel a second, quicker body for the ordinary case.

Note [Speculation]. The *slow* body is right everywhere. The *fast* one assumes that

- the point is in the interior of the box, where each ``inside`` has its usual value, so no load is masked;
- the condition of each ``shortcut`` holds;
- in no ``scale`` does a zero meet an infinity or a NaN, so that a plain product will do.

The loops see to the first. If another fails, the fast body *bails out*: it sets a flag, and the slow body does
the work item again. A wrong product is a NaN, which most instructions pass on, so it is looked for only where
it would leave the kernel or be lost. Unless it bails out, the fast body gives the slow one's bits. A ``guard``
is a shortcut in a kernel with branches, which sets the flag itself if and when it runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dualarray.ir import opcodes
from dualarray.ir.builder import Builder, Term
from dualarray.ir.dtypes import BOOL
from dualarray.ir.kernel import UNIT, WITHIN, Instruction, Kernel, needed_by, varying_axes
from dualarray.ir.loop_bodies import with_outlined_loops

#: A NaN in any float operand of these gives a NaN, unless the operand is not chosen.
_PASS_ON_NAN = frozenset(
    {"add", "sub", "mul", "div", "neg", "abs", "sqrt", "muladd", "scale", "select", "branch", "max", "min"}
)

#: Work, in additions, below which it is quicker to compute both sides of a branch than to ask the lanes.
_MIN_BRANCHING_WORK = 400


class LanePass(NamedTuple):
    """What one pass over the lanes computes: `values` by the slow body, or else `fast`.

    The bools of `bailouts` set the flag. A fast value of `unchecked` may also be wrong, and is then NaN.
    """

    values: list[int]
    fast: list[int]
    bailouts: list[int]
    unchecked: set[int]


class Bodies:
    """Both bodies as one `kernel`, in which what they have in common appears once.

    Attributes:
        per_row, per_strip: the outputs that are computed for each row, and those that are the same in all.
        kept: the values that are the same in every row and cost more to make than to load.
        once, each_row: the pass for `per_strip` and then `kept`, and the pass for `per_row`.
        speculates: whether the fast body can be wrong.
    """

    def __init__(self, kernel: Kernel, speculate: bool) -> None:
        """Build the bodies of an expanded kernel. Without `speculate`, the fast body is the slow one."""
        self._builder = Builder()
        self._source = kernel.body
        self._varying = varying_axes(kernel.body, kernel.inputs)
        self._row_bit, self._lane_bit = 1 << kernel.rank - 2, 1 << kernel.rank - 1
        self._slow: list[Term] = []
        for instruction in kernel.body:
            self._slow.append(self._copy_to_slow_body(instruction))

        per_row = [
            number
            for number, output in enumerate(kernel.outputs)
            if output.pattern[-2] or kernel.rank - 2 in output.axes
        ]
        self.per_row = per_row or list(range(len(kernel.outputs)))
        self.per_strip = [number for number in range(len(kernel.outputs)) if number not in self.per_row]
        outputs = tuple(out._replace(value=self._slow[out.value].position) for out in kernel.outputs)
        kernel = kernel._replace(body=tuple(self._builder.body), outputs=outputs)
        self.kept = self._worth_keeping(with_outlined_loops(kernel)) if per_row else []

        # A wrong value could keep a loop turning for ever.
        speculate &= not any(op in ("loop", "abandon") for op, *_ in kernel.body)
        self._fast = {term.position: term for term in self._slow}
        self._fails: dict[Term, Term] = {}
        self._plain: set[int] = set()
        if speculate:
            self._speculate()
        self.once = self._lane_pass([*(outputs[n].value for n in self.per_strip), *self.kept], [], set())
        totals = {outputs[n].value for n in self.per_row}
        totals -= {out.value for out in outputs if not out.reduction or out.axes[-1] < kernel.rank - 2}
        self.each_row = self._lane_pass([outputs[n].value for n in self.per_row], self.kept, totals)
        self.speculates = any(
            lane_pass.bailouts or lane_pass.unchecked for lane_pass in (self.once, self.each_row)
        )
        self.speculates |= any(op == "guard" for op, *_ in self._builder.body)
        self.kernel = with_outlined_loops(kernel._replace(body=tuple(self._builder.body)))

    def _copy_to_slow_body(self, instruction: Instruction) -> Term:
        op, dtype, operands, attr = instruction
        args = [self._slow[operand] for operand in operands]
        return args[2] if op == "shortcut" else self._builder.emit(op, dtype, *args, attr=attr)

    def _worth_keeping(self, kernel: Kernel) -> list[int]:
        body, values = kernel.body, [kernel.outputs[number].value for number in self.per_row]
        varying, used = varying_axes(body, kernel.inputs), set(values)
        for position in needed_by(body, values):
            if varying[position] & self._row_bit:
                used.update(body[position].args)

        def cheap(position: int) -> bool:
            op, _, args, attr = body[position]
            simple = (op == "load" and kernel.inputs[attr][-1] == UNIT) or op in ("inside", "and")
            return simple and len(args) <= 1 + (op == "and") and all(map(is_bound, args))

        def is_bound(position: int) -> bool:
            return body[position].op != "load" and cheap(position)

        along = self._row_bit | self._lane_bit
        return [p for p in sorted(used) if varying[p] & along == self._lane_bit and not cheap(p)]

    def _speculate(self) -> None:
        # As a bail-out of the whole pass, a shortcut's condition would take the work that a branch can skip.
        light = sum(opcodes.cost(op) for op, *_ in self._source) < _MIN_BRANCHING_WORK
        skips = [
            op == "branch" and not (light and self._varying[args[0]] & self._lane_bit)
            for op, _, args, _ in self._source
        ]
        branches = any(skips)
        terms: list[Term] = []
        for (op, dtype, operands, attr), slow, axes in zip(self._source, self._slow, self._varying):
            args = [terms[operand] for operand in operands]
            op = "select" if op == "branch" and not skips[len(terms)] else op
            # What is computed outside the pass over the rows' lanes is not worth the risk.
            hot = axes & self._lane_bit and (axes & self._row_bit or not (self.kept or self.per_strip))
            if op == "inside":
                term = self._builder.const(attr[2] == WITHIN, BOOL)
            elif (known := self._folded(op, args)) is not None:
                term = known
            elif not axes & self._lane_bit:
                term = slow
            elif op == "load" and args and (always := self._truth(args[0])) is not None and len(args) == 1:
                term = self._builder.emit(op, dtype, attr=attr) if always else self._builder.const(0, dtype)
            elif op == "shortcut" and hot and branches:
                term = self._builder.emit("guard", dtype, args[0], args[1])
            elif op == "shortcut" and hot:
                term = self._builder.emit("shortcut", dtype, args[0], args[1])
                self._fails[term] = ~args[0]
            elif op == "shortcut":
                term = args[2]
            elif op == "scale" and hot:
                term = args[0] * args[1]
                self._plain.add(term.position)
            else:
                term = self._builder.emit(op, dtype, *args, attr=attr)
            terms.append(term)
            self._fast[slow.position] = term

    def _truth(self, term: Term) -> bool | None:
        op, _, _, bits = self._builder.body[term.position]
        return bool(bits) if op == "const" else None

    def _folded(self, op: str, args: Sequence[Term]) -> Term | None:
        if op == "select" and (truth := self._truth(args[0])) is not None:
            return args[1] if truth else args[2]
        if op == "and" and args[0].dtype == BOOL:
            for test, other in (args, args[::-1]):
                if (truth := self._truth(test)) is not None:
                    return other if truth else test
        return None

    def _lane_pass(self, values: list[int], given: Sequence[int], totals: set[int]) -> LanePass:
        """The pass that computes `values`. A NaN among `totals` will show when an accumulator is read."""
        body, fast = self._builder.body, [self._fast[value].position for value in values]
        order = needed_by(body, fast, [self._fast[position].position for position in given])
        suspect: set[int] = set()
        witnesses: dict[int, None] = {}
        for position in order:
            op, dtype, args, _ = body[position]
            reached = [arg for arg in args if arg in suspect]
            if position in self._plain or (reached and dtype.kind == "f" and op in {*_PASS_ON_NAN, "cast"}):
                suspect.add(position)
            else:
                witnesses |= dict.fromkeys(reached)
        witnesses |= {h: None for value, h in zip(values, fast) if h in suspect and value not in totals}

        needed = set(order)
        bailouts = [fails for term, fails in self._fails.items() if term.position in needed]
        for dtype in dict.fromkeys(body[position].dtype for position in witnesses):
            terms = [Term(self._builder, p, dtype) for p in witnesses if body[p].dtype == dtype]
            pairs = zip(terms[::2], [*terms[1::2], terms[-1]])
            bailouts += [self._builder.emit("unordered", BOOL, *pair) for pair in pairs]
        unchecked = {value for value, h in zip(values, fast) if h in suspect and h not in witnesses}
        return LanePass(values, fast, list(dict.fromkeys(test.position for test in bailouts)), unchecked)
