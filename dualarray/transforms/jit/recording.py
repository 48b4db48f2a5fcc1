"""Runs a function once under a trace, and makes a path of what it did."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Storage
from dualarray.array.traced_indices import Openness
from dualarray.autodiff.levels import innermost
from dualarray.backends.protocol import Replayer
from dualarray.capture import writes
from dualarray.capture.data import make_array_input
from dualarray.capture.history import History
from dualarray.capture.holders import WHOLE, Change
from dualarray.capture.reads import INTEGERS, Node, Way
from dualarray.capture.source import Source
from dualarray.capture.state import State
from dualarray.capture.watching import Restart, Watcher
from dualarray.compiler.evaluation import observer
from dualarray.compiler.replay.trace import Guard, Trace
from dualarray.core.cleanup import in_copied_context, register_cleanup
from dualarray.core.devices import CPU
from dualarray.core.errors import DerivativeError
from dualarray.core.values import Data, Traced, Value, evaluate, is_active, live_value
from dualarray.program.equations import Equation
from dualarray.transforms import draws
from dualarray.transforms.adoption import adopter, call_adopted, substitutes, unadopted
from dualarray.transforms.conversion import Boundary, Style
from dualarray.transforms.jit import results
from dualarray.transforms.jit.aliasing import Aliasing
from dualarray.transforms.jit.arguments import Arguments, Call, Parameter
from dualarray.transforms.jit.generators import GENERATORS, Generators
from dualarray.transforms.jit.inputs import Input, Inputs
from dualarray.transforms.jit.outputs import Outputs, Template
from dualarray.transforms.jit.path import Deferred, Path, compiled
from dualarray.transforms.jit.signature import Unreplayable, is_dynamic
from dualarray.transforms.trees import Tree

#: What code may raise only because it was given DualArrays.
_TRACING_ERRORS = (AttributeError, BufferError, NotImplementedError, TypeError)
#: So many operations take about as long to record as a few dozen small calls take to run.
_MUCH_WORK = 64
#: The first call's results come from a replay, unless the recording has run loops over this many elements.
_MAX_REPEATED_WORK = 1 << 28


class Undone(Unreplayable):
    """The call has been undone, and has to be made again without a trace.

    Attributes:
        is_lasting: whether the next recording will end in the same way.
        blames_inputs: whether a recording might succeed in which none of the state is an input.
    """

    def __init__(self, reason: str, is_lasting: bool = True, blames_inputs: bool = False) -> None:
        super().__init__(reason)
        self.is_lasting, self.blames_inputs = is_lasting, blames_inputs


@dataclass
class Outcome:
    """What a recording has shown.

    Attributes:
        reason: why there is no `path`. It `is_lasting` if the next recording will find the same.
        difference: state that has changed since the previous recording, or that the function changes itself.
        outdates_itself: whether the function has changed what it guards, and not something that can be an input.
        is_unconditional: whether it did much work, and met no branch, before what prevents a replay.
        references: the arguments that must be passed by reference from now on.
    """

    path: Path | None = None
    guards: Sequence[Guard] = ()
    reason: str | None = None
    is_lasting: bool = False
    difference: str | None = None
    outdates_itself: bool = False
    is_unconditional: bool = False
    references: set[Parameter] = field(default_factory=set)


class Recording:
    """One run of a function. It writes to Python's state as it goes, and to its input arrays only at the end.

    Args:
        is_alone: says whether no other thread has called the function meanwhile.
        compiles_at_once: says, from the guards, whether the path is likely to be replayed.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        call: Call,
        history: History,
        is_alone: Callable[[], bool],
        compiles_at_once: Callable[[Sequence[Guard]], bool],
    ) -> None:
        self._f, self._call, self._history = f, call, history
        self._is_alone, self._compiles_at_once = is_alone, compiles_at_once
        self._is_nested = innermost() is not None
        self.outcome = Outcome()
        self._writes: writes.Writes | None = None

    @in_copied_context
    def run(self) -> Tree:
        """The result of the call. Raises Undone if what the function did is not what it would without `jit`."""
        outcome, leaves = self.outcome, list(filter(is_dynamic, self._call.held))
        pending: list[tuple[Any, Value]] = []
        try:
            with Boundary("jit", self._f, leaves, None, borrow=True) as boundary:
                try:
                    return self._record(boundary, pending)
                finally:  # the end of borrowing copies each argument that some value still needs
                    if hasattr(self, "_state"):
                        self._state.close()
                    vars(self).clear()
                    self.outcome = outcome
        finally:
            for holder, value in pending:
                results.commit(holder, value)

    # What `State` asks about arrays and generators.

    def replacement_for(self, node: Node) -> Any:
        if type(node.obj) in INTEGERS:
            self._open_indices()
        return self._inputs.replacement_for(node, node.way.route in self._history.shared)

    def is_tracked(self, obj: Any) -> bool:
        return issubclass(type(obj), (DualArray, *GENERATORS)) or is_cupy_array(obj)

    def track(self, node: Node) -> None:
        if isinstance(node.obj, DualArray):
            self._inputs.track(node)
            if self._is_nested and live_value(node.obj._storage.value).height:
                self._state.refuse(f"it captures an array that carries a derivative ({node.way.route})")
        elif not is_cupy_array(node.obj):
            self._generators.track(node)
        elif not make_array_input(self._state, node):
            self._state.refuse(f"it uses a CuPy array ({node.way.route}) that cannot be made an input")

    # Running the function.

    def _open_indices(self) -> None:
        self._trace.openness = Openness.VIEWS if self._history.allows_copied_views else Openness.ELEMENTS

    def _record(self, boundary: Boundary, pending: list[tuple[Any, Value]]) -> Tree:
        self._source, self._trace = Source(unadopted), Trace(boundary.device)
        self._inputs = inputs = Inputs(boundary, self._trace, self._source)
        self._generators = Generators(inputs, may_draw=not self._is_nested)
        self._state = self._generators.state = state = State(self._source, self._history, self, unadopted)
        if self._history.has_recorded:  # a fixed index replays faster, so the first recording has those
            self._open_indices()
        self._history.has_recorded = True
        self._arguments = Arguments(self._call, inputs)
        returned, error = None, None
        try:
            with inputs.shadows:
                try:
                    with self._generators:
                        returned = call_adopted(self._f, *self._arguments.substituted(), self._watch)
                except BaseException as raised:
                    error = raised
                try:
                    array_writes = self._finish(returned, error)
                except Unreplayable as reason:
                    self._undo()
                    raise reason if isinstance(reason, Undone) else Undone(str(reason)) from None
            self._trace.close()
            if error is not None:
                state.postpone(f"it raises {type(error).__name__}")
            result = self._conclude(array_writes, pending)
            if error is not None:
                raise error
            return result
        finally:
            self._trace.close()
            del error  # its traceback leads back to this frame

    def _watch(self, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Tree:
        """Call the function, which has been adopted, and compare its state before adoption ends."""
        state = self._state
        register_cleanup(lambda: writes.withdraw_replacements(state))
        try:
            state.add_root(draws.global_generator(), Way(None, "np.random"))
            # Adoption may have made another partial, with proxies for its arguments.
            expression = None if unadopted(function) is self._f else self._source.constant(self._f)
            state.add_root(function, Way(expression, getattr(self._f, "__name__", "the function")))
            self._source.require(" == ".join(map(self._source.constant, (substitutes, substitutes.copy()))))
            for substitute, *_ in substitutes:
                state.add_root(substitute, Way(None, "a substitute"))
            self._arguments.add_to(state, self._f, args, kwargs)
            return Watcher(state, self._can_be_undone).run(function, args, kwargs)
        finally:
            self._writes = writes.Writes(state)
            writes.withdraw_replacements(state)

    def _can_be_undone(self) -> bool:
        return not self._state.has_printed and not writes.changed_objects(self._state) and self._is_alone()

    def _undo(self) -> None:
        if self._writes is not None:
            self._writes.undo()
        self._generators.undo()

    # After the function.

    def _finish(self, returned: Tree, error: BaseException | None) -> list[tuple[Input, Value]]:
        """Describe what the function returned and stored, and give its writes to input arrays."""
        state, inputs = self._state, self._inputs
        self.outcome.is_unconditional = self._trace.operation_count() > _MUCH_WORK and not self._trace.guards
        self._require_no_tracing_error(error)
        views, self._trace.copied_views = self._trace.copied_views, []
        if views and not (all(each.holds() for each in views) and self._writes and not self._writes.arrays):
            self._history.allows_copied_views = False
            raise Undone("it writes to a view that a changing index chooses", is_lasting=False)
        self._generators.finish()
        self._describe(returned)
        inputs.finish()
        array_writes = inputs.writes()
        for node in state.exposed:  # the function may have read these where they were not replaced
            self._history.constants.add(node.way.route)
            state.postpone(f"it reaches {node.way.route} in a way that cannot take an input")
        self._require_visible_writes(array_writes)
        for each in inputs.all:
            if each.node and type(each.holder) in INTEGERS:
                self._history.note_integer(each.node.way.route, self._trace.has_guarded(each.first))
        return array_writes

    def _require_visible_writes(self, array_writes: list[tuple[Input, Value]]) -> None:
        """Raise unless the function has seen its writes to inputs wherever it should have."""
        state = self._state
        if self._is_nested and any(
            type(each.holder) is np.ndarray and is_active(x) for each, x in array_writes
        ):
            raise Undone("it writes a derivative into an ndarray")
        written = {each.name for each, _ in array_writes}
        written.update(node.name for node, _ in (self._writes.arrays if self._writes else ()))
        self._aliasing = Aliasing(self._inputs.all, [node for node, _ in state.arrays], written)
        can_help = self._aliasing.learn(self._history)
        if self._aliasing.has_hidden_write() or any(each.node in state.exposed for each, _ in array_writes):
            raise Undone("it writes to an array that shares memory with another that it uses", not can_help)

    def _require_no_tracing_error(self, error: BaseException | None) -> None:
        state = self._state
        if isinstance(error, Restart):
            raise Undone(str(state.unguardable))
        has_inputs = any(each.node for each in self._inputs.all)
        if not isinstance(error, _TRACING_ERRORS) or self._writes is None:
            return
        is_harmless = not (
            state.unguardable or isinstance(error, DerivativeError) or writes.changed_objects(state)
        )
        if has_inputs or is_harmless:
            raise Undone(
                f"on DualArrays it raises {type(error).__name__} ({error})", not has_inputs, has_inputs
            )

    def _describe(self, returned: Tree) -> None:
        state, copies = self._state, self._arguments.copies
        style = (
            Style.NUMPY if observer.get() else self._call.style
        )  # explain passes DualArrays for the user's arrays
        originals = {id(each.duplicate): each.original for each in copies}
        self._outputs = outputs = Outputs(state, self._inputs, originals)
        #: For each thing that was stored, what puts the caller's kind of arrays there.
        self._stores: list[tuple[Callable[[Any], None], Template]] = []
        for change in self._writes.changes if self._writes else ():
            held_ours = type(change.holder.before.get(change.key)) is DualArray
            template = outputs.stored(change.value, Style.DUAL if held_ours else style)
            self._stores.append((change.rewrite, template))
            self._source.statements.append(change.statement.replace("{}", template.source))
            self._note_outdated(change)
        changed = [(each, contents) for each in copies if (contents := each.changed_contents()) is not None]
        self._stores += [(each.refill, outputs.stored(contents, style)) for each, contents in changed]
        escaped = {
            *map(id, outputs.stored_arguments),
            *(id(each.original) for each, _ in changed),
            *state.nodes,
        }
        self.outcome.references = {each.parameter for each in copies if id(each.original) in escaped}
        if self.outcome.references:
            state.postpone("it changes or stores a list, dict or dataclass among its arguments")
            if self._stores and self._arguments.are_shared(state) and not state.unguardable:
                raise Undone("it reaches a list, dict or dataclass among its arguments in two ways", False)
        self._result = outputs.returned(returned, self._call.style)

    def _note_outdated(self, change: Change) -> None:
        """Note if the function has changed what it guards, so that the next call will probably miss."""
        holder, key, outcome = change.holder, change.key, self.outcome
        node = holder.reached.get(key)
        if holder.is_whole and (key is WHOLE or key not in holder.before):
            outcome.outdates_itself |= not (key is WHOLE and self._history.may_be_log(holder.route))
            outcome.difference = f"it reads {holder.route} as a whole, and also changes its size"
        elif key in holder.absent or (node is not None and node.replacement is None):
            is_structure = node is not None and (node.expand is not None or type(node.obj) is DualArray)
            if not is_structure:
                outcome.difference = outcome.difference or f"it changes {holder.route_to(key)}"

    def _conclude(self, array_writes: list[tuple[Input, Value]], pending: list[tuple[Any, Value]]) -> Tree:
        """Make the path if there can be one, and leave the caller's kind of arrays in the state and the result."""
        state, outcome, outputs = self._state, self.outcome, self._outputs
        values = [*outputs.values, *(value for _, value in array_writes)]
        symbols = list(map(self._symbol, values))
        written = [(each, self._small_writes(each, value)) for each, value in array_writes]
        symbols[len(outputs.values) :] = [
            symbol
            for whole, (_, small) in zip(symbols[len(outputs.values) :], written)
            for symbol in [arg for write in small for arg in write.args[1:]] or [whole]
        ]
        self._history.has_company |= not self._is_alone()
        if (self._stores or self._generators.has_drawn()) and not self._is_alone():
            state.postpone("another thread called it meanwhile")
        if self._writes is not None and not self._reason():
            writes.finish_guards(state, self._writes)
        outcome.guards, outcome.reason = self._trace.guards, self._reason()
        outcome.is_lasting = bool(state.unguardable or state.lasting_reason)
        is_promising = (
            not outcome.difference and not outcome.reason and self._compiles_at_once(outcome.guards)
        )
        outcome.difference = state.difference or outcome.difference
        buffers = None
        if not outcome.reason:
            replayer = compiled(self._trace, symbols) if is_promising else Deferred(self._trace, symbols)
            outcome.path = Path(self._replay_function(replayer, written), replayer)
            if (
                is_promising
                and self._trace.work_done < _MAX_REPEATED_WORK
                and not self._generators.has_host_draws
                and not any(small for _, small in written)
            ):
                buffers = replayer(self._inputs.buffers)
        if buffers is None:
            plain = [value.actual if type(value) is Traced else value for value in values]
            evaluate([value for value in plain if not is_active(value)], "the results of jit")
            converted = list(map(_handed_over, outputs.converters, plain))
            last = plain[len(converted) :]
        else:
            converted = [convert(buffer) for convert, buffer in zip(outputs.converters, buffers)]
            last = [Data(buffer, self._trace.device) for buffer in buffers[len(converted) :]]
        pending += [(each.holder, value) for (each, _), value in zip(array_writes, last)]
        for rewrite, template in self._stores:
            rewrite(template.fill(converted))
        if adopter() is None:
            writes.remove_stored_proxies(state)
        return self._result.fill(converted)

    def _small_writes(self, target: Input, value: Value) -> list[Equation]:
        """The few writes that a replay makes into a large ndarray itself. Empty if it hands over all of the array."""
        is_reachable = type(target.holder) is np.ndarray and self._trace.device is CPU and not self._reason()
        return (self._trace.small_writes(value, target.first) if is_reachable else None) or []

    def _replay_function(
        self, replayer: Replayer, written: Sequence[tuple[Input, list[Equation]]]
    ) -> Callable[..., Any]:
        """The function that checks the state, draws, runs the routine, writes, and builds the result."""
        source, device = self._source, self._trace.device
        self._aliasing.add_guard(source)
        more = "".join(f", {each}" for each in self._inputs.sources)
        statements = self._generators.running_statements(replayer, f"[*inputs{more}]" if more else "inputs")
        unused = (f"outputs[{position}]" for position in itertools.count(len(self._outputs.values)))
        for each, small in written:
            if small:
                for op, params, args, _, _ in small:
                    write = functools.partial(op.write, CPU.backend, params)
                    statements.append(source.call(write, each.name, *itertools.islice(unused, len(args) - 1)))
            elif type(each.holder) is np.ndarray and device is CPU:
                statements.append(f"{each.name}[...] = {next(unused)}")
            else:
                value = source.call(Data, next(unused), source.constant(device))
                statements.append(source.call(results.commit, each.name, value))
        source.statements = [*statements, *source.statements, f"return {self._result.source}"]
        return source.compile(("held", "inputs"))

    def _reason(self) -> str | None:
        state = self._state
        return state.unguardable or state.lasting_reason or state.unsettled or self._trace.abort_reason

    def _symbol(self, value: Value) -> int:
        trace = self._trace
        if not isinstance(value, Data):
            trace.abort("it returns or stores an array that carries a derivative")
        elif value.device is not trace.device:
            trace.abort(f"it runs on {trace.device} and returns an array on {value.device}")
        elif not self._reason():
            return trace.symbol_of(value)
        return -1


def _handed_over(convert: Callable[[Any], Any], value: Value) -> Any:
    if is_active(value):
        return DualArray._of(value)
    return convert(Storage(value).take_buffer("the results of jit"))
