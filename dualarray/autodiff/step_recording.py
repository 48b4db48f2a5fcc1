"""Recording: a tape that keeps the operations of some steps in place of their intermediate values.

Note [Recording]. While a tape has a `StepRecorder`, every operation that reaches the tape goes there, whether its
operands were passed to the function or closed over, and levels above the tape work as they always do. An
operand from outside is *captured*: it is an immutable value, so nothing the user does later can change the
replay. Whatever is still alive at the end of a step is a result of that step, be it returned or written into
some other array. When the recorder closes, its tracers stand for values on the tape.
"""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.checkpoints import PERFORM, Action, LiveValue, Step, reverse_steps
from dualarray.autodiff.levels import Scope, StructuralTracer
from dualarray.autodiff.tape import MultiOutputNode, Node, Tape, Taped
from dualarray.core.ownership import cancel_donation
from dualarray.core.values import Constant, Data, Tracer, Value, evaluate, live_value
from dualarray.program.equations import Equation, Program
from dualarray.program.recorder import Recorder
from dualarray.pyinternals.locks import process_lock

#: How deep two deferred expressions are compared before they count as different.
_COMPARED_DEPTH = 6

#: A step may hand work to threads, whose operations must not be given the same slots.
_drafting = process_lock()


class Recorded(Tracer):
    """A result of a recorded operation. A passive one has no derivative, but is cheaper to redo than to keep."""

    __slots__ = ("__weakref__", "passive", "port", "slot")

    def __init__(self, level: "StepRecorder", primal: Value, slot: int, passive: bool) -> None:
        super().__init__(level, primal)
        self.slot = slot
        self.passive = passive
        #: Set when its step ends.
        self.port: LiveValue | None = None


class _Draft:
    """The step that is being recorded."""

    def __init__(self) -> None:
        self.recorder = Recorder(merge=False)
        #: The parameters by position. They are kept out of the program, so that a loop's steps share one.
        self.params: dict[int, Any] = {}
        self.inputs: dict[LiveValue, int] = {}
        #: By id, each captured operand, which this keeps alive, and its port.
        self.captured: dict[int, tuple[Value, LiveValue]] = {}
        self.made: list[weakref.ref[Recorded]] = []


class StepRecorder(Scope):
    """The level that records a tape's steps. It sits just above that tape, and below every later level."""

    __slots__ = ("_draft", "_name", "_programs", "_results", "_steps", "_strides", "nesting", "tape")

    def __init__(self, tape: Tape, name: str, strides: Sequence[int]) -> None:
        super().__init__(tape.height + 0.25)
        self.tape = tape
        #: How many recordings have begun inside this one. They are equations, which a replay carries out.
        self.nesting = 0
        self._name, self._strides = name, strides
        self._steps: list[Step] = []
        self._programs: dict[Program, Program] = {}
        self._results: list[weakref.ref[Recorded]] = []
        self._draft = _Draft()

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        with _drafting:
            slots, primals, moving = self._read(inputs)
        out: Value = primitive.bind(primals, params)
        moves = out.dtype.kind in "fc" and any(primitive.vjp(i, out, primals, params) for i in moving)
        if not moves and not out.shape:  # as cheap to capture as to record, and then it can be a plain index
            return out
        with _drafting:
            slot = self._draft.recorder.add(Equation(primitive, None, slots, out.shape, out.dtype))
            self._draft.params[slot] = params
            return self._results_at([slot], [out], not moves)[0]

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        if not self.open:
            return self.bypass(primitive, inputs, params)  # type: ignore[return-value]
        with _drafting:
            slots, primals, moving = self._read(inputs)
        results, active = primitive.bind(primals, params), primitive.active_results(frozenset(moving), params)
        with _drafting:
            self._draft.params[len(self._draft.recorder.equations)] = params
            places = self._draft.recorder.add_many(primitive, None, slots, results)
            return [
                self._results_at([slot], [x], n not in active)[0] if x.shape or n in active else x
                for n, (slot, x) in enumerate(zip(places, results))
            ]

    def perform(
        self, action: Action, operands: Sequence[Value], params: Any, count: int, passive: bool
    ) -> list[Value]:
        """Record an action that has `count` results."""
        with _drafting:
            slots, primals, _ = self._read(operands)
            recorder, results = self._draft.recorder, primals[:count]
            self._draft.params[len(recorder.equations)] = params
            return self._results_at(
                recorder.add_many(PERFORM, action, slots, results, not count), results, passive
            )

    def _read(self, operands: Sequence[Value]) -> tuple[tuple[int, ...], list[Value], list[int]]:
        """The operands' slots and primals, and the positions of those that have a derivative."""
        draft, number, stride = self._draft, len(self._steps), self._strides[0]
        slots, primals, moving = [], [], []
        for position, value in enumerate(map(live_value, operands)):
            if isinstance(value, Recorded) and value.level is self:
                primal, port, slot, moves = value.primal, value.port, value.slot, not value.passive
                if port and not port.value and port.maker // stride != number // stride:
                    port.value = primal
                    cancel_donation(primal)
            else:
                primal, node = self.tape.split(value)
                if id(value) not in draft.captured:
                    draft.captured[id(value)] = value, LiveValue(-1, node, primal)
                    cancel_donation(primal)
                port, moves = draft.captured[id(value)][1], node is not None
            if port:
                port.reader = number
                if port not in draft.inputs:
                    draft.inputs[port] = draft.recorder.input(primal)
                slot = draft.inputs[port]
            slots.append(slot)
            primals.append(primal)
            if moves:
                moving.append(position)
        return tuple(slots), primals, moving

    def _results_at(self, slots: Sequence[int], values: Sequence[Value], passive: bool) -> list[Value]:
        results = [Recorded(self, value, slot, passive) for value, slot in zip(values, slots)]
        self._draft.made += map(weakref.ref, results)
        return list(results)

    def cut(self) -> None:
        """End a step."""
        draft, self._draft = self._draft, _Draft()
        alive = [tracer for reference in draft.made if (tracer := reference())]
        outputs = []
        for tracer in alive:
            node = None if tracer.passive else Node(None, (), tracer, False)
            tracer.port = LiveValue(len(self._steps), node, None)
            outputs.append(tracer.port)
        self._results += map(weakref.ref, alive)
        program = draft.recorder.finish(tracer.slot for tracer in alive)
        program = self._programs.setdefault(program, program)
        params = tuple(map(draft.params.get, range(len(program.equations))))
        self._steps.append(Step(program, params, tuple(draft.inputs), tuple(outputs)))
        # Left deferred, the results would keep all that led to them.
        evaluate(alive, f"the end of a step of {self._name}")
        if len(self._steps) > 1 and self._steps[-2].program is program:
            self._steps[-1] = _sharing(self._steps[-1], self._steps[-2])

    def close(self) -> None:
        """Put one node on the tape for all the steps."""
        tape = self.tape
        tape.recorder = None
        self.cut()
        self.open = False
        steps, ends = self._steps, []
        for reference in self._results:
            if (tracer := reference()) and tracer.port:
                if node := tracer.port.node:
                    tracer.primal = Taped(tape, tracer.primal, node)
                    ends.append(node)
                tracer.port = None
        if ends:
            ports = {port: None for step in steps for port in step.inputs if port.value}
            sources = [port.node for port in ports if port.node and port.maker < 0]
            reverse = functools.partial(reverse_steps, steps, self._strides)
            saved = [port.value for port in ports]
            tape.nodes.append(MultiOutputNode(self._name, sources, ends, saved, reverse, custom=False))
        self._steps, self._programs, self._results = [], {}, []


def _sharing(step: Step, before: Step) -> Step:
    """The step, holding what the one before it holds wherever that is equal.

    A loop makes its constants afresh in every step, and they must not add up to a state for each.
    """
    params = tuple(old if old == new else new for new, old in zip(step.params, before.params))
    inputs = tuple(
        old
        if max(new.maker, old.maker) < 0 and new.node is old.node and _equal(new.value, old.value)
        else new
        for new, old in zip(step.inputs, before.inputs)
    )
    return step._replace(params=params, inputs=inputs)


def _equal(a: Any, b: Any, depth: int = _COMPARED_DEPTH) -> bool:
    """Whether two values are surely the same, to the bit."""
    if a is b:
        return True
    if a.shape != b.shape or a.dtype != b.dtype or a.device is not b.device or not depth:
        return False
    if not isinstance(a, Data) or not isinstance(b, Data):
        alike = type(a) is type(b) and isinstance(a, StructuralTracer) and a.level is b.level
        return alike and all(_equal(getattr(a, part), getattr(b, part), depth) for part in a.parts)
    first, second = a.expression, b.expression
    if first and second:
        alike = first[0] is second[0] and first[2] == second[2] and len(first[1]) == len(second[1])
        return alike and all(_equal(x, y, depth - 1) for x, y in zip(first[1], second[1]))
    if first or second or (type(a) is Constant) != (type(b) is Constant):
        return False
    library = np if type(a) is Constant else a.device.backend.library
    with a.device.backend.current():
        x, y = (library.ascontiguousarray(each.buffer).reshape(-1).view(np.uint8) for each in (a, b))
        return bool((x == y).all())


# The actions that delimit recordings. Inside another recording they are only noted.


def _recorder(tape: Tape) -> StepRecorder:
    assert isinstance(tape.recorder, StepRecorder)
    return tape.recorder


def begin(tape: Tape, operands: Sequence[Value], params: tuple[str, Sequence[int]]) -> Sequence[Value]:
    """Start a recording, with ``params = (name, strides)``."""
    if tape.recorder is None:
        tape.recorder = StepRecorder(tape, *params)
        return ()
    _recorder(tape).nesting += 1
    return _recorder(tape).perform(begin, (), params, 0, True)


def cut(tape: Tape, operands: Sequence[Value], params: None) -> Sequence[Value]:
    if _recorder(tape).nesting:
        return _recorder(tape).perform(cut, (), None, 0, True)
    _recorder(tape).cut()
    return ()


def end(tape: Tape, operands: Sequence[Value], params: None) -> Sequence[Value]:
    if _recorder(tape).nesting:
        _recorder(tape).nesting -= 1
        return _recorder(tape).perform(end, (), None, 0, True)
    _recorder(tape).close()
    return ()


def follow(tape: Tape, operands: Sequence[Value], params: None) -> Sequence[Value]:
    """Record what is computed from a value that has no derivative, rather than capture each result."""
    value, recorder = live_value(operands[0]), tape.recorder
    if not isinstance(recorder, StepRecorder) or not value.shape:
        return operands
    if value.height > recorder.height:
        if not isinstance(value, StructuralTracer):
            return operands
        parts = {part: follow(tape, [getattr(value, part)], None)[0] for part in value.parts}
        return [value.replaced(**parts)]
    recorded = isinstance(value, Recorded) and value.level is recorder
    if tape.split(value)[1] or (recorded and not (recorder.nesting and value.passive)):  # type: ignore[attr-defined]
        return operands
    return recorder.perform(follow, [value], None, 1, True)
