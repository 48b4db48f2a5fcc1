"""Chooses, for each call, between replaying a path, recording another, and running the function as it is."""

import functools
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

from dualarray.array.foreign import work_arrays
from dualarray.array.storage import is_recording, recordings
from dualarray.autodiff.levels import innermost
from dualarray.capture.history import History
from dualarray.capture.reads import INTEGERS
from dualarray.capture.source import MISSED
from dualarray.compiler.evaluation import observer
from dualarray.core.errors import ReplayWarning, traps_errors, user_frame, user_line
from dualarray.core.settings import settings
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopter, call_adopted, substitutes
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import Style
from dualarray.transforms.jit import results, signature
from dualarray.transforms.jit.arguments import Call, argument_route
from dualarray.transforms.jit.budget import Paths, status
from dualarray.transforms.jit.recording import Recording, Undone
from dualarray.transforms.jit.signature import Reference, Unreplayable
from dualarray.transforms.report import note_jit
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Tree

P = ParamSpec("P")
R = TypeVar("R")

_Given = tuple[tuple[Any, ...], dict[str, Any]]

_MAX_KEYS = 64
#: After this many new keys with no replay in between, a key is recorded only when it comes a second time.
_PATIENCE = 16
#: After this many, its recording is compiled only then.
_COMPILED_KEYS = 2
#: An argument's integers become inputs once they have had so many values.
_INTEGER_VALUES = 3


class _Jitted:
    """The recordings of one function.

    Attributes:
        _references: the arguments, by position or keyword, that are passed by reference whatever their class.
        _calls: counts the calls that begin while any thread records, and the recordings.
    """

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._entries: dict[Hashable, Paths] = {}
        self._history = History()
        self._references: set[int | str] = set()
        self._integers: dict[int | str, set[Hashable]] = defaultdict(set)
        self._new_keys = self._calls = 0
        self._has_warned = False
        self._missed_last = Paths()

    def __reduce__(self) -> tuple[Any, ...]:
        """Paths hold native code, so a function that is sent to another process records again."""
        return _Jitted, (self._f,)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tree:
        if recordings:
            if is_recording():
                return call_adopted(self._f, args, kwargs)
            self._calls += 1
        chosen, is_nested = settings(), innermost() is not None
        if chosen.fusion == "off" or chosen.debug_nans or traps_errors():
            reason = "fusion='off', debug_nans or numpy.errstate asks for one operation at a time"
            return self._run_as_it_is(args, kwargs, reason)
        if work_arrays:  # their memory does not hold their contents
            return self._run_as_it_is(args, kwargs, "a transform is writing derivatives into an ndarray")
        key: list[Hashable] = [chosen, is_nested, adopter() is None, *kwargs]
        inputs: list[Any] = []
        held: list[Any] = []
        try:
            if kwargs or self._references:
                signature.sort(self._arguments(args, kwargs).values(), key, inputs, held)
            else:
                signature.sort(args, key, inputs, held)
        except Unreplayable as reason:
            return self._run_as_it_is(args, kwargs, str(reason))
        entry = self._entries.get(tuple(key))
        if entry is not None and observer.get() is None:
            for path in entry.paths:
                result = path.replay(held, inputs)
                if result is not MISSED:
                    self._new_keys = 0
                    entry.replays += 1
                    if path is not entry.latest:
                        entry.prefer(path)
                    return result
        return self._miss(entry, tuple(key), (args, kwargs), inputs, held)

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[int | str, Any]:
        arguments: dict[int | str, Any] = dict(enumerate(args))
        arguments.update(kwargs.items())
        for parameter in self._references:
            if parameter in arguments and not signature.is_dynamic(arguments[parameter]):
                arguments[parameter] = Reference(arguments[parameter])
        return arguments

    def _miss(
        self, entry: Paths | None, key: Hashable, given: _Given, inputs: list[Any], held: list[Any]
    ) -> Tree:
        explaining = observer.get() is not None  # then it records in order to show, and keeps nothing
        if recordings:  # its state may hold the inputs of that recording
            return self._run_as_it_is(*given, "another thread is recording")
        if inspect.isgeneratorfunction(self._f) or inspect.iscoroutinefunction(self._f):
            return self._give_up(*given, "its body runs only after it has returned")
        if entry is None and not explaining:
            if self._promotes_integers(self._arguments(*given)):
                return self.call(*given)
            for stale in list(self._entries)[:-_MAX_KEYS]:
                self._entries.pop(stale, None)
            entry = self._entries[key] = Paths()
            self._new_keys += 1
            if self._new_keys > _PATIENCE:
                return self._give_up(*given, "the shapes or the constants among its arguments keep changing")
        if explaining:  # which passes other arrays than the user does, and so has other keys
            entry = self._missed_last if self._missed_last.has_given_up() else Paths()
        else:
            self._missed_last = entry = entry or Paths()
        if not entry.may_record():
            return self._give_up(*given, entry.reason)
        return self._record(entry, given, Call(self._arguments(*given), inputs, held, self._style(*given)))

    def _promotes_integers(self, arguments: dict[int | str, Any]) -> bool:
        """Have the arguments whose integers keep changing passed by reference. True if there are new ones."""
        count = len(self._references)
        for parameter, item in arguments.items():
            integers = tuple(leaf for leaf in signature.leaves_of([item]) if type(leaf) in INTEGERS)
            if integers and len(seen := self._integers[parameter]) < _INTEGER_VALUES:
                seen.add(integers)
                if len(seen) == _INTEGER_VALUES:
                    self._references = self._references | {parameter}
                    self._history.written.update([argument_route(parameter)] * (type(item) in INTEGERS))
        return len(self._references) > count

    def _record(self, entry: Paths, given: _Given, call: Call) -> Tree:
        explaining = observer.get() is not None
        self._calls += 1
        calls, is_early = self._calls, self._new_keys <= _COMPILED_KEYS
        recording = Recording(
            self._f,
            call,
            self._history.copy() if explaining else self._history,
            lambda: self._calls == calls,
            lambda guards: explaining or (is_early and entry.is_promising(guards)),
        )
        outcome, undone = recording.outcome, None
        try:
            result = recording.run()
        except Undone as error:
            undone = error.with_traceback(None)
        except Exception:
            entry.note(outcome)
            raise
        if undone is not None:
            outcome.reason = str(undone)
            outcome.is_lasting = undone.is_lasting
            # If this raises, the error was the function's own, and nothing is learnt from it.
            result = self._run_as_it_is(*given, str(undone))
            self._history.allows_inputs &= not undone.blames_inputs
        else:
            note_jit(f"{self._name()} {status(outcome)}")
        if not explaining:
            # An integer that the function needs the value of, as it does of a size, is better in the key.
            sizes = {each for each in self._references if argument_route(each) in self._history.constants}
            self._references = (self._references | outcome.references) - sizes
            entry.note(outcome)
            if outcome.is_lasting:
                self._warn(str(outcome.reason))
        return result

    def _style(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Style:
        if adopter() is not None:  # derivatives may yet be written into the results
            return Style.DUAL
        return results.style_of(trees.flatten((args, kwargs) if kwargs else args)[0])

    def _run_as_it_is(self, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str) -> Tree:
        if innermost() is not None:
            return call_adopted(self._f, args, kwargs)
        if observer.get() is not None:
            note_jit(f"{self._name()} runs as it is, because {reason}")
        style = self._style(args, kwargs)
        is_plain = style is not Style.DUAL and style is not Style.CUPY and not substitutes
        return results.mirrored(
            self._f(*args, **kwargs) if is_plain else call_adopted(self._f, args, kwargs), style
        )

    def _give_up(self, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str) -> Tree:
        self._warn(reason)
        return self._run_as_it_is(args, kwargs, reason)

    def _warn(self, reason: str) -> None:
        if self._has_warned or innermost() is not None or observer.get() is not None:
            return
        self._has_warned = True
        message = f"jit: {self._name()}, called at {user_line()}, runs in Python and is not replayed, because {reason}"
        frame = user_frame()
        place = (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)
        warnings.warn_explicit(
            message, ReplayWarning, *place, module=frame and frame.f_globals.get("__name__")
        )

    def _name(self) -> str:
        return getattr(self._f, "__name__", "the function")


@returns_function
def jit(f: Callable[P, R]) -> Callable[P, R]:
    """Record what `f` does in one call, and replay that natively, without Python, in later calls.

    Every call gives the results, the random draws and the changes to Python's state that `f` would give. Only
    printing and logging are skipped. A replay checks all that `f` read: its arguments, globals, closure and the
    attributes and items that these lead to. Arrays and numbers that change become inputs. Wherever `f` branched on
    its data, the replay checks that it goes the same way; if not, `f` runs again and that path is kept too.

    A function that cannot be replayed, such as one that reads a clock or a file, runs as it is, after one
    `ReplayWarning`. On arrays that carry a derivative `jit` does nothing, so put it outermost: ``jit(grad(f))``.
    """
    require_function("jit", f)
    call = _Jitted(f).call

    @functools.wraps(f, updated=())
    def jitted(*args: P.args, **kwargs: P.kwargs) -> R:
        return call(args, kwargs)

    return jitted
