"""The hook at the head of a loop, which decides when to roll it. See Note [Rolling].

Work is counted in operations, estimated from the text and from what inner loops have done, and never by a clock.
The same program therefore always rolls the same loops.
"""

import ast
import builtins
import functools
import operator
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeVar, overload

from dualarray.array.dualarray import DualArray
from dualarray.array.storage import is_recording
from dualarray.capture.libraries import library_of
from dualarray.compiler.evaluation import observer
from dualarray.core.devices import CPU
from dualarray.core.errors import ReplayWarning, traps_errors
from dualarray.core.settings import settings
from dualarray.core.source_lines import current_line
from dualarray.loops import marks
from dualarray.loops.rewriting import with_loop_hooks
from dualarray.loops.sequences import SELECTIONS, composite, is_indexable, item_of, length_of
from dualarray.loops.symbols import NotRollable
from dualarray.loops.syntax import LoopNode, Syntax, jumps_in_body, walk_scope, weight
from dualarray.pyinternals.frames import caller
from dualarray.pyinternals.loop_bytecode import operators_in_loop
from dualarray.transforms.adoption import adopter, unadopted

F = TypeVar("F", bound=Callable[..., Any])

#: Operations on DualArrays that take about as long as a loop takes to load from the cache of compiled code.
_MIN_WORK = 3000
#: Python's own numbers are this many times quicker.
_PLAIN_FACTOR = 200
#: `jit` writes out a loop of up to this many times that work in about a second, and replays it with no call of Python.
_REPLAY_FACTOR = 4
#: But not one that fills a table, if a copy of that for each iteration would have this many elements.
_MAX_COPIED_ELEMENTS = 1 << 20
#: On a GPU the host drives a rolled loop, so one that can be written out as a single graph is better left so.
_DEVICE_FACTOR = 30
#: A loop that has been refused is tried again only with this many times the work, beside which that costs little.
_REFUSED_FACTOR = 10
#: Under `jit`, a loop that branches is worth rolling from here on, since each branch would be a guard.
_MIN_GUARDED_WORK = 100
#: And a nest of loops is worth it this many times sooner: its many small slices take long to compile one by one.
_NEST_FACTOR = 5
#: What recording a loop and starting it count for, and how many iterations an inner loop is taken to have.
_RECORDING_WORK, _INNER_TRIPS = 500, 8
#: A loop that cannot be rolled is worth a warning from here on.
_MIN_WARNING_WORK = 100_000
#: The iterations that run before each further attempt. Types often settle in the first.
_PAUSES = (1, 1, 6)
_MAX_SHORT_RUNS = 6
_MIN_OWN_TRIPS = 32
_ENDLESS = (1 << 62) - 1
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Clock(threading.local):
    """The work that this thread's loops have done."""

    work = 0.0


_clock = _Clock()


class _Unwatched:
    """In place of the `Run` of a ``while`` loop that cannot roll."""

    step = staticmethod(functools.partial(bool, True))


class Site:
    """One loop in the text of a function, and what its earlier runs have shown.

    Attributes:
        work: the operations of an iteration, and `trips` how many iterations the loop last had.
        may_leave: whether it has a ``break`` or a ``return``, so that its length is only a bound.
        refusal: why it could not be rolled, when that was last tried.
        is_ours: whether it is a loop of dualarray's, around functions of the user's whose size it cannot know.
        is_required: whether Python cannot take its place, since the function has already run in part.
        is_plain: whether it computed with Python's numbers alone when it was last recorded.
    """

    def __init__(self, syntax: Syntax, node: Any, is_ours: bool = False, is_required: bool = False) -> None:
        self.syntax, self.node, self.is_ours, self.is_required = syntax, node, is_ours, is_required
        nodes = list(walk_scope(node.body)) if node else []
        self.weight = (
            weight([*node.body, *([node.test] if isinstance(node, ast.While) else ())]) if node else 0
        )
        self.work = float(
            self.weight + sum(_INNER_TRIPS * weight(x.body) for x in nodes if isinstance(x, LoopNode))
        )
        self.is_leaf = not any(isinstance(x, (ast.Call, ast.For, ast.While, ast.ListComp)) for x in nodes)
        self.may_leave = bool(node) and bool(jumps_in_body(node) - {ast.Continue})
        self.refusal: str | None = None
        self.trips, self.growth, self.is_plain, self.has_warned = 0, 1, False, False

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (None, None)  # a function that is pickled while it is adopted runs its loops in Python

    def is_active(self) -> bool:
        return (
            (self.is_ours or adopter() is not None)
            and self.syntax is not None
            and marks.recording.get() is None
        )

    def is_sum(self, function: Any) -> bool:
        return unadopted(function) is builtins.sum

    def iterator(self, function: Any, /, *args: Any, **options: Any) -> Any:
        made = (
            composite(function, args, options)
            if self.is_active()
            and all(map(is_indexable, args[:1] if function in (enumerate, *SELECTIONS) else args))
            else None
        )
        return function(*args, **options) if made is None else made

    def start(self, *source: Any) -> Any:
        """What the loop iterates over, or for a ``while`` loop, what it asks before each test."""
        if not self.is_active():
            return iter(*source) if source else _Unwatched
        if not source:
            return Run(self, None)
        if not is_indexable(*source):
            self.report(False, f"it iterates over a {type(source[0]).__name__}, which cannot be indexed")
            return iter(*source)
        count = length_of(source[0])
        if count < 2 or (self.is_leaf and count * self.weight < _MIN_GUARDED_WORK):
            _clock.work += count * self.weight
            self.report(False, marks.SHORT)
            return iter(*source)
        return Run(self, *source)

    def report(self, rolled: bool, reason: str | None) -> None:
        if observer.get() is not None:
            report_loop(self.syntax, self.node, rolled, reason)


def report_loop(syntax: Syntax, node: Any, rolled: bool, reason: str | None) -> None:
    """Tell a running `explain` what became of a loop."""
    if note := getattr(observer.get(), "note_loop", None):
        filename, line = syntax.filename, node.lineno
        if filename.startswith(_PACKAGE) and (user := current_line()):  # as that of scan
            filename, line = user[:2]
        note(filename, line, rolled, reason)


class Run:
    """One run of a loop. It yields itself, or gives itself from `step`, when the frame should call `roll`."""

    def __init__(self, site: Site, source: Any) -> None:
        self._site, self._source, self._index, self._started = site, source, 0, _clock.work
        self._next_attempt: float = 0
        self._attempts = self._short_runs = 0
        self._is_measured = False
        self._is_over, self._is_eager = False, is_recording()
        self.has_left = self.has_returned = False
        self.result: Any = None
        site.report(False, site.refusal or marks.SHORT)

    def __iter__(self) -> Iterator[Any]:
        source = self._source
        while not self._is_over and (count := length_of(source)) > self._index:
            if self._index >= self._next_attempt and self._is_due(count - self._index):
                yield self
                continue
            self._count_iteration()
            yield item_of(source, self._index - 1, operator.getitem)

    def step(self) -> Any:
        """Itself to roll, False to end as if the test had failed, or True to make the test."""
        if self._is_over:
            return False
        if self._index >= self._next_attempt and self._is_due(_ENDLESS):
            return self
        self._count_iteration()
        return True

    def _count_iteration(self) -> None:
        site, self._index = self._site, self._index + 1
        site.trips = self._index if self._index > site.trips or self._index == 1 else site.trips
        _clock.work += site.weight

    def _is_due(self, most: int) -> bool:
        """Whether to try rolling the rest, which is at `most` this many iterations."""
        site = self._site
        if self._index and not self._is_measured:
            site.work = (_clock.work - self._started) / self._index
        is_open = self._source is None or site.may_leave
        self._remaining = min(most, max(self._index, site.trips - self._index, 2)) if is_open else most
        if site.is_required or (site.is_ours and self._source is not None and most >= _MIN_OWN_TRIPS):
            return True
        if self._is_eager and (site.is_ours or most * site.work >= _MIN_GUARDED_WORK):
            return True
        least = _MIN_WORK * (_REFUSED_FACTOR if site.refusal else 1)
        return self._remaining > 1 and self._remaining * site.work >= least

    def roll(self, cells: Any) -> dict[str, Any]:
        """Try to run the remaining iterations natively. Gives the variables that the frame must assign."""
        from dualarray.loops.rolling import Recording, Request

        frame, site, is_eager = caller(), self._site, self._is_eager
        self._is_eager = is_eager and self._attempts < len(_PAUSES)
        if frame is None or settings().debug_nans or traps_errors():
            return self._give_up("NaNs or floating-point errors are being trapped")
        variables, work = dict(frame.f_locals), self._remaining * site.work
        has_arrays = DualArray in map(type, variables.values())
        if site.is_plain and not site.is_ours and not has_arrays and work < _MIN_WORK * _PLAIN_FACTOR:
            return self._postpone()
        variables["<cells>"] = own = dict(zip(cells.__code__.co_freevars, cells.__closure__ or ()))
        function = FunctionType(
            frame.f_code,
            frame.f_globals,
            closure=tuple(own[name] for name in frame.f_code.co_freevars) or None,
        )
        stop = _ENDLESS if self._source is None else length_of(self._source)
        request = Request(
            site.syntax, site.node, function, variables, self._source, self._index, stop, site.growth
        )
        try:
            recording = Recording(request)
            site.work, site.is_plain = recording.work(), not recording.has_arrays()
            self._is_measured, least = True, _least_work(recording, self._remaining)
            if site.is_ours and self._source is not None:
                self._remaining = stop - self._index
            if site.is_required:
                recording.require_pure()
            elif self._remaining * site.work < least and not (is_eager and recording.would_be_guarded()):
                return self._postpone()
            result = recording.run()
        except NotRollable as refusal:
            if site.is_required and not self._index:
                raise
            self._attempts += 1
            if self._attempts > len(_PAUSES):
                return self._give_up(described(refusal), has_arrays and library_of(frame.f_globals) is None)
            site.refusal = described(refusal) if self._attempts > 1 else site.refusal
            site.report(False, described(refusal))
            self._next_attempt = self._index + _PAUSES[self._attempts - 1]
            return {}
        finally:
            site.growth = request.growth
        _clock.work += _RECORDING_WORK
        site.refusal = None
        for syntax, node in [(site.syntax, site.node), *recording.inner_loops]:
            report_loop(syntax, node, True, None)
        if result.end is None:
            site.trips = max(site.trips, int(_MIN_WORK / site.work) + 2)
            self._is_over, self.result = True, result.returned
            self.has_returned, self.has_left = result.has_returned, result.has_left
            return result.new
        done, self._index = result.end - self._index, result.end
        self._short_runs += result.failed and done * site.work < _RECORDING_WORK
        self._next_attempt = self._index + 4**self._short_runs
        if self._short_runs > _MAX_SHORT_RUNS // 2:
            exits = [described(error) for error in recording.flow.exits] or [
                "an index or a number is out of range"
            ]
            self._give_up(f"{marks.GAVE_UP}: {exits[0]}", library_of(frame.f_globals) is None)
        return result.new

    def _postpone(self) -> dict[str, Any]:
        """Leave a loop that has turned out to be short to Python, unless it goes on for much longer."""
        self._is_eager, self._next_attempt = False, 4 * self._index + 4
        return {}

    def _give_up(self, reason: str, may_warn: bool = False) -> dict[str, Any]:
        site, self._next_attempt = self._site, float("inf")
        site.report(False, reason)
        if may_warn and not site.has_warned and self._remaining * site.work >= _MIN_WARNING_WORK:
            site.has_warned, where = True, f"{site.syntax.filename}:{site.node.lineno}"
            message = f"the loop at {where} runs in Python, and slowly: {reason}. explain(...).loops lists all loops."
            warnings.warn_explicit(message, ReplayWarning, site.syntax.filename, site.node.lineno)
        return {}


def _least_work(recording: Any, trips: int) -> int:
    """The operations from which a loop of so many more iterations is worth rolling."""
    least = _MIN_WORK
    if not recording.has_arrays():
        least *= _PLAIN_FACTOR
    elif is_recording() and trips * recording.table_elements() >= _MAX_COPIED_ELEMENTS:
        least = 0
    elif is_recording():
        is_nest = recording.inner_trips() >= _INNER_TRIPS and recording.has_kernels()
        least = least // _NEST_FACTOR if is_nest else least * _REPLAY_FACTOR
    return least if recording.flow.device is CPU else max(least, _MIN_WORK * _DEVICE_FACTOR)


def described(error: BaseException) -> str:
    """Why an error has kept a loop from rolling, and at which line."""
    reason = str(error) if isinstance(error, NotRollable) else f"it raises {type(error).__name__}: {error}"
    line = getattr(error, "line", None)
    return f"{reason} ({line[0]}:{line[1]})" if line else reason


#: By the id of a code object, that object and its copy with hooks, or None if it gets none.
_hooked: dict[int, tuple[CodeType, CodeType | None]] = {}
_MAX_CODES = 1 << 14


def hooked_code(code: CodeType, names: dict[str, Any], **options: Any) -> CodeType | None:
    """The copy of a function's code that can roll its loops, or None if it has none worth the trouble."""
    if id(code) not in _hooked:
        if len(_hooked) >= _MAX_CODES:
            _hooked.clear()
        least = 0 if library_of(names) is None or options else _MIN_LIBRARY_OPERATIONS
        operators = operators_in_loop(code)
        is_wanted = (
            operators is not None and operators >= least and not any(type(x) is Site for x in code.co_consts)
        )
        _hooked[id(code)] = (
            code,
            with_loop_hooks(code, names, functools.partial(Site, **options)) if is_wanted else None,
        )
    return _hooked[id(code)][1]


#: An installed package has many functions whose loops only handle objects, and reading their text takes time.
_MIN_LIBRARY_OPERATIONS = 3


@overload
def rolled(function: F) -> F: ...
@overload
def rolled(*, required: bool) -> Callable[[F], F]: ...
def rolled(function: Any = None, *, required: bool = False) -> Any:
    """Mark a function of ours as one whose loops roll, and which is interpreted when a loop's body calls it.

    A loop that is `required` rolls however short it is, and raises NotRollable if it cannot.
    """
    if function is None:
        return functools.partial(rolled, required=required)
    original, unmarked = function.__code__, function
    function = FunctionType(original, function.__globals__, None, function.__defaults__, function.__closure__)
    function.__kwdefaults__ = unmarked.__kwdefaults__

    @functools.wraps(unmarked)
    def call(*args: Any, **options: Any) -> Any:
        if function.__code__ is original:
            function.__code__ = (
                hooked_code(original, function.__globals__, is_ours=True, is_required=required) or original
            )
        return marks.call_user(function, *args, **options)

    marks.rolled_functions.update({function: function, call: function})
    return call
