"""Prints a run of instructions, with their branches and loops, for one vector of points.

Lanes cannot go different ways. A block is skipped only if no lane needs it, and a loop turns until its last
lane is done, while a mask keeps the variables of the others as they were.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.branches import Block, blocks
from dualarray.ir.dtypes import BOOL, DType
from dualarray.ir.kernel import Instruction
from dualarray.ir.loop_bodies import Loop
from dualarray.ir.opcodes import SOURCES

#: Prints an instruction that reads the launch, given the names of its operands.
Reader = Callable[[Instruction, Sequence[str]], str]


class BodyPrinter:
    """`body` is outlined. `abandoned` is the address of a word that is set once the launch has failed."""

    #: Hears of the lanes in which a ``venture`` fails. Only the printer of a hasty body meets those.
    doubt: Callable[[Vectors, str, str | None], None]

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
        """`mask` has the lanes that count, and is None if all do. `done` hears of each root once it has a name."""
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

    def _variable(self, dtype: DType, first: str) -> str:
        slot = self.code.variable(self.vectors.type(dtype))
        self._set(slot, dtype, first)
        return slot

    def _set(self, slot: str, dtype: DType, value: str) -> None:
        self.code.do(f"store {self.vectors.type(dtype)} {value}, ptr {slot}")

    def _get(self, slot: str, dtype: DType) -> str:
        return self.code.let(f"load {self.vectors.type(dtype)}, ptr {slot}")

    def _guarded(self, block: Block, mask: str | None, read: Reader) -> None:
        vectors, names = self.vectors, self.names

        def joined(op: str, tests: Sequence[str]) -> str:
            return functools.reduce(functools.partial(vectors.compute, op, BOOL), tests)

        cases = [
            joined(
                "and", [names[p] if holds else vectors.compute("not", BOOL, names[p]) for p, holds in case]
            )
            for case in block.cases
        ]
        slots = {p: self._variable(self.body[p].dtype, "zeroinitializer") for p in block.exports}
        with self.code.when(vectors.any(self._and(mask, joined("or", cases)))):
            self._straight(block.positions, mask, read)
            for position, slot in slots.items():
                self._set(slot, self.body[position].dtype, names[position])
        names.update(
            {position: self._get(slot, self.body[position].dtype) for position, slot in slots.items()}
        )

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
                case "venture":
                    self.doubt(vectors, vectors.compute("not", BOOL, args[0]), mask)
                    name = args[1]
                case "scale" if self._loops:
                    name = self._seldom_repaired(dtype, *args)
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

    def _seldom_repaired(self, dtype: DType, x: str, y: str) -> str:
        """A ``scale`` in a loop, which has no hasty body. Only a NaN needs more than the product."""
        vectors = self.vectors
        product = vectors.compute("mul", dtype, x, y)
        result = self._variable(dtype, product)
        with self.code.when(vectors.any(vectors.compute("unordered", dtype, product, product)), rarely=True):
            self._set(result, dtype, vectors.compute("scale", dtype, x, y))
        return self._get(result, dtype)

    def _patch(self, function: str, dtype: DType, where: str, x: str, estimate: str) -> str:
        vectors, result = self.vectors, self._variable(dtype, estimate)
        with self.code.when(vectors.any(where), rarely=True):
            self._set(
                result, dtype, vectors.select(where, vectors.compute(function, dtype, x), estimate, dtype)
            )
        return self._get(result, dtype)

    def _loop(self, position: int, loop: Loop, mask: str | None, read: Reader) -> str:
        code, vectors, names = self.code, self.vectors, self.names
        dtypes = {name: self.body[carry].dtype for name, (carry, _, _) in loop.variables.items()}
        slots = {
            name: self._variable(dtypes[name], names[first]) for name, (_, first, _) in loop.variables.items()
        }
        entering = self._and(mask, names[loop.enter])
        lanes = self._variable(BOOL, entering)
        wanted = code.let(
            f"icmp eq i64 {code.let(f'load atomic i64, ptr {self.abandoned} monotonic, align 8')}, 0"
        )
        turn, after = code.label("turn"), code.label("after")
        code.do(
            f"br i1 {code.let(f'and i1 {wanted}, {vectors.any(entering)}')}, label %{turn}, label %{after}"
        )

        code.start(turn)
        active = self._get(lanes, BOOL)
        before = {name: self._get(slot, dtypes[name]) for name, slot in slots.items()}
        names.update({carry: before[name] for name, (carry, _, _) in loop.variables.items()})
        self._loops += 1
        self.run(loop.order, loop.roots(), active, read)
        self._loops -= 1
        for name, (_, _, following) in loop.variables.items():
            self._set(
                slots[name],
                dtypes[name],
                vectors.select(active, names[following], before[name], dtypes[name]),
            )
        active = self._and(active, names[loop.again])
        self._set(lanes, BOOL, active)
        code.do(f"br i1 {vectors.any(active)}, label %{turn}, label %{after}")

        code.start(after)
        self._results |= {(position, name): self._get(slot, dtypes[name]) for name, slot in slots.items()}
        return "zeroinitializer"
