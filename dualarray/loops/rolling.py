"""Records the remaining iterations of a running loop, runs them, and hands back the results. See Note [Rolling]."""

import ast
import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY
from dualarray.array.conversions import is_batched
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.array.storage import is_recording
from dualarray.capture.current import note_compiled
from dualarray.capture.libraries import library_of
from dualarray.core.settings import default_device
from dualarray.core.values import Traced, Value, primal_data
from dualarray.frontend.source import exact_definition
from dualarray.ir.routine import MAX_SCALARIZED_ELEMENTS
from dualarray.loops import marks
from dualarray.loops.aliases import tie
from dualarray.loops.execution import largest_operation
from dualarray.loops.structure import Branches, Loop
from dualarray.loops.symbols import NotRollable, holds_symbols
from dualarray.loops.syntax import LoopNode, Syntax, written_in_place
from dualarray.loops.tracing.flow import Flow, RecordedLoop
from dualarray.loops.tracing.frames import BREAK, JUMP, RESULT, RETURN, RUNNING, Frame
from dualarray.loops.tracing.joins import CARRIED, COPY, Form
from dualarray.loops.tracing.places import (
    CONTENTS,
    UNBOUND,
    ArrayPlace,
    DictPlace,
    Instance,
    ListPlace,
    Location,
    Place,
)
from dualarray.loops.tracing.random_draws import Draws, Kind, Streams
from dualarray.loops.tracing.statements import Interpreter, Statements, jumps_in_body
from dualarray.loops.write_back import WriteBack, number_of
from dualarray.program.equations import Program
from dualarray.transforms import refusals

#: By how much the room for lists, slices and draws grows when it has not been enough.
_GROWTH = 4
_CONTAINERS = (ListPlace, DictPlace, Instance)


@dataclass
class Request:
    """A loop of a running frame, which has come to iteration `start`. `source` is None for a ``while``."""

    syntax: Syntax
    node: LoopNode
    function: FunctionType
    variables: dict[str, Any]
    source: Any
    start: int
    stop: int
    growth: int


@dataclass
class Result:
    """Attributes:
    end: the iteration that Python goes on from, or None if the loop is over.
    has_left, has_returned: whether the last iteration ended in a ``break`` or a ``return``, where that matters.
    new: the values of the frame's variables.
    """

    end: int | None
    failed: bool = False
    has_left: bool = False
    has_returned: bool = False
    returned: Any = None
    new: dict[str, Any] = field(default_factory=dict)


def _branches_on(program: Program, varying: Sequence[bool]) -> bool:
    """Whether the test of some branch follows from the inputs that are marked."""
    marked = set(itertools.compress(program.inputs, varying))
    for position in program.schedule:
        _, params, args, _, _ = program.equations[position]
        operands = [arg in marked for arg in args]
        if type(params) is Branches and (operands[0] or any(_branches_on(x, operands[1:]) for x in params)):
            return True
        if type(params) is Loop and _loop_branches_on(params, operands[2:]):
            return True
        marked.update([position] if any(operands) else ())
    return False


def _loop_branches_on(loop: Loop, varying: Sequence[bool]) -> bool:
    """The same for a loop's variables. Its real carries are taken to follow from them."""
    reals = [n < loop.carried and model.dtype.kind in "fc" for n, model in enumerate(loop.variables())]
    return any(varying) and _branches_on(loop.body, [False, *map(operator.or_, varying, reals)])


def _aliases_in(ends: set[Any]) -> set[Any]:
    """What a result may share memory with: other results by their numbers, older places, or `COPY`."""
    return {x for x in ends - {CARRIED} if not getattr(x, "is_stale", False)}


def _holds_arrays(form: Form) -> bool:
    kind = getattr(form, "kind", None)
    return kind in (ARRAY, *_CONTAINERS) or any(map(_holds_arrays, getattr(form, "children", ())))


@contextlib.contextmanager
def interpreting(interpreter: Interpreter) -> Iterator[None]:
    """A block in which the user's functions are interpreted, and an error only ends the recording."""
    token, log = marks.recording.set(interpreter.calls), refusals.log.set([])
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        refusal = NotRollable(f"recording it raised {type(error).__name__}: {error}")
        vars(refusal).update(line=getattr(error, "line", None))
        raise refusal from error
    finally:
        marks.recording.reset(token)
        refusals.log.reset(log)


class Recording:
    """One recording of a request. It has changed nothing until it is `run`."""

    def __init__(self, request: Request, tracks_tags: bool = False, streams: Streams | None = None) -> None:
        self._request, self._streams, node = request, streams, request.node
        arrays = [x for x in request.variables.values() if type(x) is DualArray]
        self.flow = flow = Flow(arrays[0].device if arrays else default_device(), tracks_tags)
        interpreter = Interpreter(flow, request.growth, skips_printing=is_recording())
        code, closure = request.function.__code__, request.function.__closure__ or ()
        cells: dict[str, CellType] = dict(zip(code.co_freevars, closure)) | request.variables.get(
            "<cells>", {}
        )
        self._frame = Frame(flow.objects, request.syntax, request.function.__globals__, cells, None)
        self._frame.start_from(request.variables)
        note_compiled(request.function)
        self._keeps_jump = bool(node.orelse) or RETURN in jumps_in_body(node)
        trips = None if request.source is None else request.stop - request.start
        with Draws(flow, streams.values if streams else {}) as self._draws, interpreting(interpreter):
            source = flow.objects.load(request.source)
            self.recorded: RecordedLoop = Statements(interpreter, self._frame).record_loop(
                node, source, trips, self._keeps_jump
            )
        self.inner_loops = interpreter.rolled_loops
        self._tracks_tags = tracks_tags

    def work(self) -> float:
        """Roughly how many operations Python would make in an iteration."""
        return sum(tally.total / tally.outer for tally in self.flow.tallies if tally.key is None) + 1

    def inner_trips(self) -> float:
        """How often the innermost body runs in an iteration."""
        return max(
            (x.total / x.outer / x.each for x in self.flow.tallies if x.key is None and x.each), default=1
        )

    def has_kernels(self) -> bool:
        """Whether its arrays are so large that, written out, each operation would be compiled as a kernel."""
        return largest_operation(self.recorded.loop) > MAX_SCALARIZED_ELEMENTS

    def table_elements(self) -> int:
        """The size of the carries that an iteration touches only in part. Written out, each might copy them."""
        loop = self.recorded.loop
        sizes = (math.prod(model.shape) for model in loop.variables()[: loop.carried])
        return sum(size for size in sizes if size > 4 * largest_operation(loop))

    def has_arrays(self) -> bool:
        """Whether Python would compute with DualArrays, and not just with its own numbers."""
        return self.flow.objects.meets_arrays

    def would_be_guarded(self) -> bool:
        """Whether, as `jit` records it iteration by iteration, it would take branches that depend on the arguments."""
        traced = [type(primal_data(value)) is Traced for value in self.recorded.variables]
        return (any(traced) and self.flow.chooses) or _loop_branches_on(self.recorded.loop, traced)

    def require_pure(self) -> None:
        """Raise NotRollable if the body changes anything older than the loop's own function."""
        own = list(map(id, self._request.variables.values()))
        if any(
            place.original is not None and id(place.original) not in own for place, _ in self.recorded.forms
        ):
            raise NotRollable("the function changes something outside itself")

    def _moved_arrays(self) -> list[ArrayPlace]:
        """The arrays from before the loop that it writes through a variable which it also rebinds.

        Raises NotRollable if a write through any other alias would not reach one of the user's objects.
        """
        objects, moved = self.flow.objects, []
        older = [*objects.arrays.values(), *(made for _, made in objects.outside.values())]
        for place in {x for x in older if isinstance(x, Place) and x.is_stale and not x.depth}:
            own = [ends for entry, ends in zip(self.recorded.entries, self.recorded.ends) if entry is place]
            # What each iteration makes anew was made by the last one, which has shown it to nothing else.
            is_private = len(own) == 1 and not own[0] and self._request.start > 0
            if not is_private and (
                type(place) is not ArrayPlace or type(place.original) is not DualArray or len(own) != 1
            ):
                raise NotRollable(
                    "it changes an array or a list in place while another name may stand for the same one"
                )
            moved += [] if is_private else [place]
        return moved  # type: ignore[return-value]

    def _leaves_last_iteration(self) -> bool:
        """Whether Python should run the last iteration, to leave variables on the memory of other arrays.

        The results of a loop are new arrays, which a later write would not share. Raises NotRollable if the
        function may make such a write, and its last iteration would not bring the aliases back.
        """
        request, recorded, objects = self._request, self.recorded, self.flow.objects
        shared = [own for own in recorded.ends if _aliases_in(own)]
        if not shared:
            return False
        names = {
            key
            for (place, key), form in recorded.forms.items()
            if place is self._frame and _holds_arrays(form)
        }
        for name, value in request.variables.items():
            place = objects.place_of(objects.load(value)) if id(value) in objects.outside else None
            names.update(
                [name]
                if place and (type(place) is not ArrayPlace or any(place in own for own in shared))
                else ()
            )
        is_needed = request.syntax.may_write_outside(request.node, frozenset(names), self._may_write)
        # Nothing would notice a write into a list or an instance.
        is_needed |= any(
            type(entry) in _CONTAINERS and _aliases_in(own) - {entry}
            for entry, own in zip(recorded.entries, recorded.ends)
        )
        is_straight = request.source is not None and not jumps_in_body(request.node)
        can_help = is_straight and not any(CARRIED in own for own in shared)
        if is_needed and not can_help:
            raise NotRollable(
                "it may leave a variable on the memory of another, and one of them is changed later"
            )
        return is_needed or (can_help and len(self.inner_loops) == 1 and not self.would_be_guarded())

    def _may_write(self, name: str) -> bool:
        """Whether a name holds a function of the user's with a statement that changes something in place."""
        function = self._request.variables.get(name, self._request.function.__globals__.get(name))
        if type(function) is not FunctionType or library_of(function.__globals__) is not None:
            return False
        definition = exact_definition(function.__code__, function.__globals__)
        return definition is None or bool(written_in_place(ast.walk(definition), lambda name: False))

    def run(self) -> Result:
        """Run the iterations and change the user's objects. Raises NotRollable before anything has changed."""
        request, flow = self._request, self.flow
        tallies = [tally for tally in flow.tallies if type(tally.key) is Kind]
        if self._moved_arrays() and not self._tracks_tags:
            return Recording(request, True).run()
        self._leaves_last = self._leaves_last_iteration()
        if tallies and self._streams is None:
            return Recording(
                request, self._tracks_tags, Streams(self._draws, tallies, tallies[0].outer)
            ).run()
        try:
            result = self._run()
        except BaseException:
            if self._streams:
                self._streams.settle(0, {})
            raise
        if result is None:
            request.growth *= _GROWTH
            return Recording(request, self._tracks_tags).run()
        return result

    def _run(self) -> Result | None:
        """None if it has run out of room."""
        flow, stop = self.flow, self._request.stop
        is_over = not self._leaves_last
        end, failed, values = self._bind(stop - self._leaves_last)
        if number_of(values.get((flow.overflow, CONTENTS), False)):
            if self._streams:
                self._streams.settle(0, {})
            return None
        has_failed = self._has_failed(failed)
        jump = number_of(values.get((self._frame, JUMP), RUNNING)) if is_over and not has_failed else RUNNING
        result = Result(
            None if is_over and not has_failed else number_of(end), has_failed, jump == BREAK, jump == RETURN
        )
        write_back = self._prepared(values, result)
        if is_over or has_failed:
            self._require_rebound(values)
        write_back.commit()
        if is_over or has_failed:
            self._tie_aliases(write_back)
        if self._streams:
            is_complete = result.end is None and self._streams.is_certain
            taken = (
                {}
                if is_complete
                else {kind: number_of(x) for (place, kind), x in values.items() if place is self._draws.taken}
            )
            self._streams.settle(None if is_complete else 0, taken)
        return result

    def _require_rebound(self, values: dict[Location, Any]) -> None:
        """Raise NotRollable if a variable may still hold the very list, dict or instance that it started with."""
        recorded, flatten = self.recorded, self.flow.joins.flatten
        kept = [x for x, own in zip(recorded.entries, recorded.ends) if type(x) in _CONTAINERS and x in own]
        for (place, key), form in recorded.forms.items() if kept else ():
            if any(place.get(key) is entry and not entry.is_stale for entry in kept if entry):
                pairs = zip(*(flatten(x, form, []) for x in (place.get(key), values[place, key])))
                same = functools.reduce(
                    operator.and_, ((wrap(a) == wrap(b)).all() for a, b in pairs), np.True_
                )
                if DualArray._of(primal_data(to_value("a loop", same))).any():
                    raise NotRollable(
                        "it may leave a variable on the list or the object that it started with"
                    )

    def _tie_aliases(self, write_back: WriteBack) -> None:
        made, request = self.flow.last_made, self._request
        where = f"{request.syntax.filename}:{request.node.lineno}"
        for number, (place, own) in enumerate(zip(made, self.recorded.ends)):
            if type(place) is not ArrayPlace or place in write_back.identities:
                continue
            for alias in _aliases_in(own):
                if type(alias) is int:
                    others = [getattr(made[alias], "storage", None)] if alias > number else []
                else:
                    others = [*write_back.columns, *self._listed()] if alias == COPY else [alias.original]
                for other in {id(x): x for x in (getattr(x, "_storage", x) for x in others)}.values():
                    if other is not None:
                        tie(place.storage, other, where, type(alias) is not int)

    def _listed(self) -> list[Any]:
        """The arrays in the user's lists and tuples that the loop has met."""
        holders = [obj for obj, _ in self.flow.objects.outside.values() if isinstance(obj, list | tuple)]
        items = (x for holder in holders for x in holder if isinstance(x, DualArray | np.ndarray))
        return [x for x in items if getattr(x, "_kind", ARRAY) == ARRAY]

    def _bind(self, stop: int) -> tuple[Value, Value, dict[Location, Any]]:
        if any(map(holds_symbols, self.recorded.variables)):
            raise NotRollable("a value of one branch is used outside it")
        return self.flow.run_loop(self.recorded, self._request.start, stop)

    def _has_failed(self, failed: Value) -> bool:
        if is_batched(failed):
            if DualArray._of(primal_data(failed)).any():
                raise NotRollable("for some slice of the batch, an iteration has to be run by Python")
            return False
        return bool(number_of(failed))

    def _prepared(self, values: dict[Location, Any], result: Result) -> WriteBack:
        objects, write_back = self.flow.objects, WriteBack(self.flow.objects)
        moved = {place.tag: place for place in self._moved_arrays()}
        for place in self.flow.last_made if moved else ():
            if type(place) is ArrayPlace and (entry := moved.pop(number_of(place.tag), None)):
                write_back.write(entry, CONTENTS, place.get())
                write_back.identities[place] = next(
                    x
                    for x, made in objects.outside.values()
                    if type(made) is DualArray and objects.place_of(made) is entry and made._chain is None
                )
        if moved:
            raise NotRollable("it writes into an array from before the loop, and then lets go of it")
        for (place, key), value in values.items():
            if place is self._frame and key == RESULT:
                result.returned = write_back.exported(value) if result.has_returned else None
            elif place is self._frame and key != JUMP:
                if (new := write_back.exported(value)) is not UNBOUND:
                    result.new[f"<{key}>"] = new
            elif place.original is not None and not place.is_stale:
                write_back.write(place, key, value)
        return write_back
