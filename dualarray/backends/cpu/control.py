"""Prints a run of instructions, with their branches and loops, for one vector of points.

Lanes cannot go different ways. A block is skipped only if no lane needs it, and a loop turns until its last
lane is done, while a mask keeps the variables of the others as they were.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from dualarray.backends.cpu.assembler import Variable
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.branches import Block, blocks
from dualarray.ir.dtypes import BOOL, DType
from dualarray.ir.kernel import Instruction
from dualarray.ir.loop_bodies import Loop
from dualarray.ir.opcodes import SOURCES

#: Prints an instruction that reads the launch, given the names of its operands.
Reader = Callable[[Instruction, Sequence[str]], str]


class BodyPrinter:
    """Prints an outlined `body`. `abandoned` is the address of a word that is set once the launch has failed."""

    #: Is given the lanes in which a ``guard`` fails. Only the printer of a fast body meets those.
    bail_out_if: Callable[[Vectors, str, str | None], None]

    def __init__(self, vectors: Vectors, body: Sequence[Instruction], abandoned: str) -> None:
        self.vectors, self.code, self.body = vectors, vectors.code, body
        self.abandoned = abandoned
        #: The LLVM value of each instruction that has been printed.
        self.names: dict[int, str] = {}
        self._loops = 0  # how many are being printed
        self._results: dict[tuple[int, object], str] = {}

    def run(
        self,
        order: Sequence[int],
        roots: Sequence[int],
        mask: str | None,
        read: Reader,
        done: Callable[[int], None] | None = None,
    ) -> None:
        """Print instructions for the lanes of `mask` (None is all). `done` is called with each finished root."""
        for block in blocks(self.body, order, roots):
            if block.cases:
                self._guarded(block, mask, read)
            for position in block.exports if block.cases else block.positions:
                if not block.cases:
                    self._straight([position], mask, read)
                if done:
                    done(position)

    def _and(self, mask: str | None, test: str) -> str:
        return test if mask is None else self.vectors.compute("and", BOOL, mask, test)

    def _variable(self, dtype: DType, first: str) -> Variable:
        return self.code.variable(self.vectors.type(dtype), first)

    def _guarded(self, block: Block, mask: str | None, read: Reader) -> None:
        vectors, names = self.vectors, self.names

        def joined(op: str, tests: Sequence[str]) -> str:
            return functools.reduce(functools.partial(vectors.compute, op, BOOL), tests)

        def test(position: int, holds: bool) -> str:
            return names[position] if holds else vectors.compute("not", BOOL, names[position])

        cases = [joined("and", [test(*each) for each in case]) for case in block.cases]
        slots = {p: self._variable(self.body[p].dtype, "zeroinitializer") for p in block.exports}
        with self.code.when(vectors.any(self._and(mask, joined("or", cases)))):
            self._straight(block.positions, mask, read)
            for position, slot in slots.items():
                slot.set(names[position])
        names.update({position: slot.get() for position, slot in slots.items()})

    def _straight(self, positions: Sequence[int], mask: str | None, read: Reader) -> None:
        vectors, body = self.vectors, self.body
        for position in positions:
            op, dtype, operands, attr = instruction = body[position]
            args = [self.names[operand] for operand in operands]
            match op:
                case "const":
                    name = vectors.constant(np.array(attr, f"u{dtype.itemsize}").view(dtype), dtype)
                case _ if op in SOURCES:
                    name = read(instruction, args)
                case "select" | "branch":
                    name = vectors.select(args[0], args[1], args[2], dtype)
                case "cast":
                    name = vectors.cast(args[0], body[operands[0]].dtype, dtype)
                case "bitcast":
                    name = vectors.bitcast(args[0], body[operands[0]].dtype, dtype)
                case "guard":
                    self.bail_out_if(vectors, vectors.compute("not", BOOL, args[0]), mask)
                    name = args[1]
                case "scale" if self._loops:
                    name = self._strong_multiply(dtype, *args)
                case "shortcut":
                    name = args[-1]
                case "patch":
                    name = self._patch(attr, dtype, *args)
                case "loop":
                    name = self._loop(position, attr, mask, read)
                case "result":
                    name = self._results[operands[0], attr]
                case "abandon":
                    name = args[0]
                    with self.code.when(vectors.any(self._and(mask, name)), rarely=True):
                        self.code.do(f"store atomic i64 1, ptr {self.abandoned} monotonic, align 8")
                case _:
                    name = vectors.compute(op, body[operands[0]].dtype, *args)
            self.names[position] = name

    def _strong_multiply(self, dtype: DType, x: str, y: str) -> str:
        """Print a ``scale`` in a loop, which has no fast body. Only a NaN needs more than the product."""
        vectors = self.vectors
        product = vectors.compute("mul", dtype, x, y)
        result = self._variable(dtype, product)
        with self.code.when(vectors.any(vectors.compute("unordered", dtype, product, product)), rarely=True):
            result.set(vectors.compute("scale", dtype, x, y))
        return result.get()

    def _patch(self, function: str, dtype: DType, where: str, x: str, estimate: str) -> str:
        vectors, result = self.vectors, self._variable(dtype, estimate)
        with self.code.when(vectors.any(where), rarely=True):
            result.set(vectors.select(where, vectors.compute(function, dtype, x), estimate, dtype))
        return result.get()

    def _loop(self, position: int, loop: Loop, mask: str | None, read: Reader) -> str:
        code, vectors, names = self.code, self.vectors, self.names
        dtypes = {name: self.body[carry].dtype for name, (carry, _, _) in loop.variables.items()}
        slots = {n: self._variable(dtypes[n], names[first]) for n, (_, first, _) in loop.variables.items()}
        entering = self._and(mask, names[loop.enter])
        lanes = self._variable(BOOL, entering)
        abandoned = code.let(f"load atomic i64, ptr {self.abandoned} monotonic, align 8")
        wanted = code.let(f"icmp eq i64 {abandoned}, 0")
        turn, after = code.label("turn"), code.label("after")
        enters = code.let(f"and i1 {wanted}, {vectors.any(entering)}")
        code.do(f"br i1 {enters}, label %{turn}, label %{after}")

        code.start(turn)
        active = lanes.get()
        before = {name: slot.get() for name, slot in slots.items()}
        names.update({carry: before[name] for name, (carry, _, _) in loop.variables.items()})
        self._loops += 1
        self.run(loop.order, loop.roots(), active, read)
        self._loops -= 1
        for name, (_, _, following) in loop.variables.items():
            slots[name].set(vectors.select(active, names[following], before[name], dtypes[name]))
        active = self._and(active, names[loop.again])
        lanes.set(active)
        code.do(f"br i1 {vectors.any(active)}, label %{turn}, label %{after}")

        code.start(after)
        self._results |= {(position, name): slot.get() for name, slot in slots.items()}
        return "zeroinitializer"
