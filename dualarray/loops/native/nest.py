"""Prints a loop, with the loops and branches inside it, as one LLVM function.

The function takes a table of words: those of `Word`, then the addresses of the loop's variables and of its
results, and then the `externals`. It is called with the GIL, and lets go of it except to look for signals and to
call back into Python. An error of Python's ends it at once, with the exception set.

A large carry is not copied. The function works in its variable's memory, and sets its result's word to where
the carry ends up.
"""

import enum
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dualarray.backends.cpu.assembler import Assembler
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.loops.native.arrays import Array, Deferred, Registers
from dualarray.loops.native.emitter import Emitter, Variable
from dualarray.loops.native.library_calls import LibraryCalls
from dualarray.loops.native.memory import Join, Memory, bytes_of, is_small
from dualarray.loops.native.operations import Operations
from dualarray.loops.outcomes import Status
from dualarray.loops.reversal import POP, PUSH, expanded, has_pushes
from dualarray.loops.structure import Branches, Loop, Reversal
from dualarray.loops.symbols import LITERAL, literal_array
from dualarray.ops.matmul import Matmul
from dualarray.ops.reductions import Reduction
from dualarray.program.equations import RESULT, Equation, Program
from dualarray.pyinternals import c_api

#: The words of the table. The function updates `COUNTER` and `TAPE`.
Word = enum.IntEnum("Word", "COUNTER STOP ARENA TAPE TAPE_END VARIABLES", start=0)

#: Elements computed between two looks for signals: some milliseconds.
_WORK_BETWEEN_POLLS = 1 << 22
_RARELY = 4096
#: The longest chain of operations that is fused.
_MAX_DEPTH = 48
_MIN_IN_PLACE_BYTES = 1 << 16


class NestPrinter:
    """Attributes:
    source: the function's text.
    externals: the addresses, and the `HostCall`s, that the table must end with.
    in_place: for each carry, whether it is large, and so is overwritten.
    """

    def __init__(self, loop: Loop, vector_bytes: int, strong_zeros: bool) -> None:
        self._code = code = Assembler("i64 @kernel(ptr noalias %table) nounwind")
        self._emitter = emitter = Emitter(code, vector_bytes, strong_zeros)
        self._memory = memory = Memory(emitter)
        self._operations = Operations(emitter, memory, lambda test: self._exit_if(test, "failed"))
        self._library = LibraryCalls(emitter, memory, self._external, self._call_python)
        self.externals: list[Any] = []
        self.has_pushes = has_pushes(loop.body)
        types = loop.variables()
        self._first_external = Word.VARIABLES + len(types) + loop.carried

        code.do("br label %prologue")
        code.start("begin")
        self._thread = code.variable("ptr", self._c_call("ptr", "PyEval_SaveThread"))
        self._fuel = code.variable("i64", str(_WORK_BETWEEN_POLLS))
        self._tape, self._tape_end = (
            code.variable("ptr", self._word(Word.TAPE, "ptr")),
            self._word(Word.TAPE_END, "ptr"),
        )
        bounds = [emitter.term(self._word(word, "i64"), INT64) for word in (Word.COUNTER, Word.STOP)]
        variables = [
            memory.dense(self._word(Word.VARIABLES + n, "ptr"), model) for n, model in enumerate(types)
        ]
        self.in_place = [bytes_of(model) >= _MIN_IN_PLACE_BYTES for model in types[: loop.carried]]
        variables[: loop.carried] = [
            memory.taken_over(x) if is_large else x for x, is_large in zip(variables, self.in_place)
        ]
        memory.scopes.append({})
        operands = [
            *(Registers((), INT64, [bound]) for bound in bounds),
            *map(memory.in_registers, variables),
        ]
        end, _, *carries = self._loop(loop, operands, outermost=True)
        for n, carry in enumerate(carries):
            word = Word.VARIABLES + len(types) + n
            if self.in_place[n]:
                self._set_word(word, "ptr", carry.pointer)
            else:
                memory.write(memory.dense(self._word(word, "ptr"), carry), carry)
        self._set_word(Word.COUNTER, "i64", emitter.name(end.at(())))
        self._set_word(Word.TAPE, "ptr", self._tape.get())
        self._print_exits()
        self.calls_numpy = self._library.calls_numpy
        self.arena_bytes, self.source = memory.size, code.text()

    def _print_exits(self) -> None:
        code = self._code
        code.do("br label %done")
        for label, status in (("done", Status.DONE), ("failed", Status.FAILED), ("full", Status.TAPE_FULL)):
            code.start(label)
            self._c_call("void", "PyEval_RestoreThread", self._thread.get())
            code.do(f"ret i64 {status.value}")
        code.start("raised")
        code.do(f"ret i64 {Status.FAILED.value}")
        code.start("prologue")  # last, since only now are all the slots known
        code.do(f"%arena = load ptr, ptr {code.advance('%table', str(Word.ARENA.value), 8)}")
        for slot, offset in self._memory.offsets.items():
            slot.address.set(code.advance("%arena", str(offset), 1))
        code.do("br label %begin")

    def _word(self, number: int, kind: str) -> str:
        return self._code.let(f"load {kind}, ptr {self._code.advance('%table', str(int(number)), 8)}")

    def _set_word(self, number: int, kind: str, value: str) -> None:
        self._code.do(f"store {kind} {value}, ptr {self._code.advance('%table', str(int(number)), 8)}")

    def _external(self, what: Any) -> str:
        if type(what) is not int or what not in self.externals:
            self.externals.append(what)
        number = self.externals.index(what) if type(what) is int else len(self.externals) - 1
        return self._word(self._first_external + number, "ptr")

    def _c_call(self, result: str, function: str, *pointers: str) -> str:
        text = f"call {result} {self._external(c_api.address_of(function))}({', '.join(f'ptr {p}' for p in pointers)})"
        return self._code.do(text) or "" if result == "void" else self._code.let(text)  # type: ignore[func-returns-value]

    def _exit_if(self, test: str, label: str) -> None:
        onward = self._code.label("onward")
        self._code.do(
            f'br i1 {test}, label %{label}, label %{onward}, !prof !{{!"branch_weights", i32 1, i32 2000}}'
        )
        self._code.start(onward)

    def _call_python(self, function: str) -> None:
        self._c_call("void", "PyEval_RestoreThread", self._thread.get())
        result = self._c_call("ptr", "PyObject_CallNoArgs", function)
        self._exit_if(self._code.let(f"icmp eq ptr {result}, null"), "raised")
        self._c_call("void", "Py_DecRef", result)
        self._thread.set(self._c_call("ptr", "PyEval_SaveThread"))

    def _poll(self, body: Program) -> None:
        """Let Python handle its signals every so often, so that Ctrl-C stops the loop."""
        code, work = self._code, iteration_work(body)
        left = code.let(f"sub i64 {self._fuel.get()}, {work + 1}")
        self._fuel.set(left)
        with code.when(code.let(f"icmp slt i64 {left}, 0"), rarely=True):
            self._fuel.set(str(_WORK_BETWEEN_POLLS))
            self._c_call("void", "PyEval_RestoreThread", self._thread.get())
            self._exit_if(code.let(f"icmp ne i32 {self._c_call('i32', 'PyErr_CheckSignals')}, 0"), "raised")
            self._thread.set(self._c_call("ptr", "PyEval_SaveThread"))

    def _body(self, program: Program, inputs: Sequence[Array]) -> list[Array]:
        """Print a program's equations, and give its outputs."""
        memory, equations, effects = self._memory, program.equations, set(program.effects)
        uses = Counter(arg for position in program.schedule for arg in set(equations[position].args))
        uses.update(program.outputs)
        scope: dict[int, Any] = {
            position: value for position, value in zip(program.inputs, inputs) if uses[position]
        }
        memory.scopes.append(scope)
        for position, finished in program.schedule.items():
            equation = equations[position]
            operands = [scope[arg] for arg in equation.args]
            for each in finished - {position}:
                del scope[each]
            if equation.op is RESULT:
                value, operands[0][equation.params] = operands[0][equation.params], Registers((0,), BOOL, [])
            else:
                memory.in_hand = list(operands)
                value = self._equation(equation, operands, equations, position in effects)
            if type(value) is not list:
                value = memory.in_registers(value)
            if type(value) is Deferred and (value.depth > _MAX_DEPTH or (value.depth and uses[position] > 1)):
                value = memory.copy(value)
            if position not in finished:
                scope[position] = value
        return [scope[position] for position in program.outputs]

    def _equation(
        self, equation: Equation, operands: list[Any], equations: Sequence[Equation], is_effect: bool
    ) -> Any:
        op, params = equation.op, equation.params
        if op is LITERAL:
            return self._literal(equation)
        if op is PUSH:
            return self._push(operands)
        if op is POP:
            return self._pop(params)
        if type(params) is Loop:
            return self._loop(params, operands)
        if type(params) is Branches:
            return self._branch(params, operands)
        if type(params) is Reversal:
            results = self._body(expanded(params), operands)
            self._memory.scopes.pop()
            return results
        last = equations[equation.args[-1]]
        literal = literal_array(last).item() if last.op is LITERAL and not last.shape else None
        return (
            self._library.through_numpy(equation, operands)
            or self._operations.compute(equation, operands, literal, is_effect)
            or self._library.on_host(equation, operands)
        )

    def _literal(self, equation: Equation) -> Array:
        array = literal_array(equation)
        if is_small(equation):
            return Registers(
                array.shape, array.dtype, [self._emitter.const(x, array.dtype) for x in array.flat]
            )
        name, text = self._code.label("literal"), "".join(f"\\{byte:02X}" for byte in equation.params)
        self._code.globals[name] = f'@{name} = private constant [{array.nbytes} x i8] c"{text}", align 64'
        return self._memory.dense(f"@{name}", equation)

    def _places(self, start: str, models: Sequence[Any]) -> list[Any]:
        """Where these values lie in a record of the tape: the widest first, so that all are aligned."""
        offset, places = 0, {}
        for number in sorted(range(len(models)), key=lambda n: -models[n].dtype.itemsize):
            places[number] = self._memory.dense(self._code.advance(start, str(offset), 1), models[number])
            offset += bytes_of(models[number])
        return [places[number] for number in range(len(models))]

    def _push(self, values: Sequence[Array]) -> list[Array]:
        start = self._tape.get()
        end = self._code.advance(start, str(_record_bytes(values)), 1)
        self._exit_if(self._code.let(f"icmp ugt ptr {end}, {self._tape_end}"), "full")
        self._tape.set(end)
        for place, value in zip(self._places(start, values), values):
            self._memory.write(place, value)
        return []

    def _pop(self, models: Sequence[Any]) -> list[Array]:
        start = self._code.advance(self._tape.get(), str(-_record_bytes(models)), 1)
        self._tape.set(start)
        places = map(self._memory.in_registers, self._places(start, models))
        # The values are read where they lie, unless something may be pushed over them.
        return [self._memory.copy(x) if self.has_pushes and not is_small(x) else x for x in places]

    def _finish(
        self, program: Program, inputs: Sequence[Array], joins: Sequence[Join], skipped: int = 0
    ) -> list[Array]:
        """Print a body, and put its outputs, but for the first few, in `joins`."""
        outputs = self._body(program, inputs)
        self._memory.assign(joins, outputs[skipped:])
        self._memory.scopes.pop()
        return outputs[:skipped]

    def _loop(self, loop: Loop, operands: Sequence[Array], outermost: bool = False) -> list[Any]:
        code, emitter, memory = self._code, self._emitter, self._memory
        start, stop, variables = operands[0].at(()), operands[1].at(()), list(operands[2:])
        # Until a carry has its place, and for as long as the loop runs for an invariant, it counts as live.
        scope = memory.scopes[-1]
        for n, value in enumerate(variables):
            scope[-1 - n] = memory.reusable(value) if n >= loop.carried and type(value) is Deferred else value
        joins: list[Join] = []
        for n in range(loop.carried):
            with memory.reserving(joins):
                joins.append(memory.join(variables[n], scope.pop(-1 - n)))
        invariants = [scope[-1 - n] for n in range(loop.carried, len(variables))]

        counter = Variable(emitter, INT64).set(stop if loop.backwards else start)
        head, after = code.label("iteration"), code.label("after")
        code.do(f"br i1 {emitter.name(start < stop)}, label %{head}, label %{after}")
        code.start(head)
        current = counter.get() - 1 if loop.backwards else counter.get()
        if outermost:
            self._set_word(Word.COUNTER, "i64", emitter.name(current))
        self._poll(loop.body)
        with memory.reserving(joins):
            inputs = [Registers((), INT64, [current]), *(join.get() for join in joins), *invariants]
            (go_on,) = self._finish(loop.body, inputs, joins, skipped=1)
        following = current if loop.backwards else current + 1
        counter.set(following)
        again = following > start if loop.backwards else go_on.at(()) & (following < stop)
        code.do(f"br i1 {emitter.name(again)}, label %{head}, label %{after}")
        code.start(after)
        for n in range(loop.carried, len(variables)):
            del scope[-1 - n]
        failed = Registers((), BOOL, [emitter.const(False, BOOL)])
        return [Registers((), INT64, [counter.get()]), failed, *(join.get() for join in joins)]

    def _branch(self, sides: Branches, operands: Sequence[Array]) -> list[Array]:
        code, memory = self._code, self._memory
        uses = [Counter(arg for p in side.schedule for arg in side.equations[p].args) for side in sides]
        inputs = [
            memory.reusable(x)
            if type(x) is Deferred and any(u[s.inputs[n]] > 1 for u, s in zip(uses, sides))
            else x
            for n, x in enumerate(operands[1:])
        ]
        joins = [memory.join(model) for model in sides.if_true.types(sides.if_true.outputs)]
        labels, after = [code.label("then"), code.label("otherwise")], code.label("after")
        code.do(f"br i1 {self._emitter.name(operands[0].at(()))}, label %{labels[0]}, label %{labels[1]}")
        with memory.reserving(joins):
            for label, side in zip(labels, sides):
                code.start(label)
                self._finish(side, inputs, joins)
                code.do(f"br label %{after}")
        code.start(after)
        return [join.get() for join in joins]


def iteration_work(body: Program) -> int:
    """Roughly the elements that an iteration computes, apart from its inner loops, which count their own.

    An array that is written in place or passed on is hardly ever copied, and counts for a small share of its size.
    """
    total = 0
    for position in body.schedule:
        op, _, args, shape, _ = body.equations[position]
        size = math.prod(shape)
        if op.overwrites:
            size = max(size // _RARELY, math.prod(body.equations[args[1]].shape))
        elif op is RESULT or op.aliases:
            size //= _RARELY
        elif isinstance(op, Reduction | Matmul):
            size = max(size, *(math.prod(body.equations[arg].shape) for arg in args))
        total += size
    return total


def _record_bytes(models: Sequence[Any]) -> int:
    """The bytes of these values on the tape. A record of a few bools is not padded."""
    size = sum(map(bytes_of, models))
    return size if size < 8 else -(-size // 8) * 8
