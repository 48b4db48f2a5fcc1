"""Runs a call, and tells its `State` what each line is about to load and store. See Note [Captures]."""

import builtins
import gc
import importlib.util
import sys
from collections.abc import Callable, Iterable, Sequence
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from dualarray.capture import current, kinds
from dualarray.capture.reads import Way
from dualarray.capture.state import State
from dualarray.pyinternals import line_events
from dualarray.pyinternals.accesses import (
    Access,
    Scope,
    accesses_are_found,
    accesses_by_line,
    definition_of,
    nested_codes,
)

#: What these modules call is no part of the function: log handlers, imports and finalisers.
_MUTING_MODULES = ("_py_warnings", "importlib", "logging", "warnings", "weakref")
#: Nor is what these layers of ours call, which is generated code and device drivers.
_ENGINE = ("autodiff", "backends", "compiler", "core", "ops", "program", "pyinternals")


class Restart(BaseException):
    """Stops a call just before it does what cannot be guarded, while all that it did can still be undone."""


class Watcher(line_events.LineWatcher):
    """`may_restart` says whether all that the call has changed so far can be undone."""

    def __init__(self, state: State, may_restart: Callable[[], bool]) -> None:
        super().__init__()
        self._state, self._may_restart = state, may_restart
        #: By the ids of a code object and its globals, the lines that have not run yet.
        self._lines: dict[tuple[int, int], dict[int | None, Sequence[Access]]] = {}
        self._kept: list[Any] = []
        self._missing_modules: list[str] = []
        self._is_watching = False

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        state = self._state
        if not (accesses_are_found() and line_events.lines_are_reported()):
            state.refuse("this version of Python does not show what a function reads")
        if state.unguardable and self._may_restart():
            raise Restart
        token, self._is_watching = current.watcher.set(self), True
        try:
            return self.watch(function, args, kwargs)
        finally:
            self._is_watching = False
            current.watcher.reset(token)
            if self.displaced:
                state.postpone("a debugger took over")
            if imported := [name for name in self._missing_modules if name in sys.modules]:
                state.postpone(f"it imports {imported[0]}")

    def enter(self, frame: FrameType) -> dict[int | None, Any] | None:
        names, code = frame.f_globals, frame.f_code
        lines = self._lines.get((id(code), id(names)))
        if lines is not None:
            return lines if lines and not self._is_muted(frame) else None
        if kinds.is_trusted(names):
            self._enter_trusted(frame)
            return None
        if self._is_muted(frame):
            return None
        if code.co_freevars and definition_of(code) not in self._state.definitions:
            self._state.line = f"{code.co_filename}:{code.co_firstlineno}"
            self._state.refuse(f"it reaches the closure {code.co_name} in a way that cannot be followed")
        return self._lines_of(code, names)

    def _lines_of(self, code: CodeType, names: dict[str, Any]) -> dict[int | None, Sequence[Access]]:
        if (id(code), id(names)) not in self._lines:
            self._kept += code, names
            self._state.definitions.update(map(definition_of, nested_codes(code)))
            self._lines[id(code), id(names)] = dict(accesses_by_line(code))
        return self._lines[id(code), id(names)]

    def _enter_trusted(self, frame: FrameType) -> None:
        module = str(frame.f_globals.get("__name__"))
        if not kinds.may_reach_outside(module):
            self._kept.append(frame.f_globals)
            self.ignored.add(id(frame.f_globals))
        elif (effect := kinds.outside_effect(module, frame.f_code.co_qualname)) and not self._is_muted(frame):
            if module == "random" and self._is_seeding(frame):
                return
            self.refuse(effect, frame.f_back)

    def refuse(self, reason: str, frame: FrameType | None) -> None:
        """Give up on replaying, for something that this frame does."""
        for caller in self.callers(frame):
            if not kinds.is_trusted(caller.f_globals):
                self._state.line = f"{caller.f_code.co_filename}:{caller.f_lineno}"
                break
        was_guardable = not self._state.unguardable
        self._state.refuse(reason)
        if was_guardable:
            self._restart_if_possible(frame)

    def _is_seeding(self, frame: FrameType) -> bool:
        callers = (each.f_code.co_name for each in self.callers(frame.f_back))
        return current.is_seeding.get() or next(callers, "") in kinds.SEEDING_FUNCTIONS

    def _is_muted(self, frame: FrameType) -> bool:
        if frame.f_code.co_name == "<module>" and frame.f_back and kinds.is_trusted(frame.f_back.f_globals):
            return True  # text that a library runs, to make functions of its own
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("torch._tensor", "__array__"):
            return True  # it reads only the tensor, which is compared
        streams = {type(sys.stdout), type(sys.stderr)}
        methods = [getattr(kind, name, None) for kind in streams for name in ("flush", "write")]
        # The collector's callbacks, of which JAX installs one, are no part of the call either.
        muted = [each.__code__ for each in (*methods, *gc.callbacks) if type(each) is FunctionType]
        for caller in self.callers(frame):
            package, _, rest = str(caller.f_globals.get("__name__")).partition(".")
            if package == "dualarray":
                return rest.startswith(_ENGINE) or caller.f_code.co_name == "<module>"
            if package in _MUTING_MODULES or caller.f_code.co_name == "__del__" or caller.f_code in muted:
                return True
        return False

    def line(self, frame: FrameType, entry: Sequence[Access]) -> None:
        state = self._state
        if not self._is_watching:  # a generator that has outlived the call
            return
        state.line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        was_guardable, had_printed = not state.unguardable, state.has_printed
        self._access(entry, frame.f_globals, frame.f_builtins)
        if state.has_replaced_cell:
            state.has_replaced_cell = False
            line_events.keep_cell_writes(frame)
        if was_guardable and state.unguardable and not had_printed:
            state.has_printed = False  # this line has not run
            self._restart_if_possible(frame)
            state.has_printed = True

    def _restart_if_possible(self, frame: FrameType | None) -> None:
        watched = (each for each in self.callers(frame) if not kinds.is_trusted(each.f_globals))
        if (
            line_events.handlers_are_found()
            and not any(map(line_events.has_handlers, watched))
            and self._may_restart()
        ):
            raise Restart

    def _access(self, accesses: Iterable[Access], names: dict[str, Any], built_in: dict[str, Any]) -> None:
        with self._state.failing_closed():
            self._pass_on(accesses, names, built_in)

    def _pass_on(self, accesses: Iterable[Access], names: dict[str, Any], built_in: dict[str, Any]) -> None:
        state = self._state
        for scope, name, use in accesses:
            if scope is Scope.ATTRIBUTE:
                state.access_attribute(name, use)
            elif scope is Scope.CELL:
                state.access_cell(name, use)
            elif scope is Scope.MODULE:
                self._import(name, names)
            elif scope is Scope.ARGUMENT:
                if name in kinds.CLOCK_WORDS:  # as in np.datetime64("now")
                    state.refuse("it reads the clock")
            elif not name.startswith("__dualarray"):
                state.access_global(names, built_in, name, use)
        state.expand_pending()

    def _import(self, name: str, names: dict[str, Any]) -> None:
        if name.startswith("."):
            name = importlib.util.resolve_name(name, names.get("__package__") or "__main__")
        for each in {name, name.partition(".")[0]}:
            if each in sys.modules:
                self._state.add_root(sys.modules[each], Way(None, each))
            else:
                self._missing_modules.append(each)

    def note_compiled(self, obj: Any) -> None:
        function = obj.__func__ if type(obj) is MethodType else obj
        if type(function) is FunctionType and not kinds.is_trusted(function.__globals__):
            for code in nested_codes(function.__code__):
                lines = self._lines_of(code, function.__globals__)
                while lines:
                    self._access(lines.popitem()[1], function.__globals__, vars(builtins))

    def note_attributes_read(self, instance: Any) -> None:
        self._state.read_all_of(instance)
