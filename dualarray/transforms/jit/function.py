"""Chooses, for each call, between replaying a path, recording another, and running the function as it is."""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

from dualarray.array.storage import is_recording, recordings
from dualarray.autodiff.levels import innermost
from dualarray.compiler.evaluation import observer
from dualarray.compiler.replay.trace import Trace
from dualarray.core.errors import traps_errors
from dualarray.core.settings import settings
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.argnums import require_function
from dualarray.transforms.jit import results, signature
from dualarray.transforms.jit.path import MISSED, Path
from dualarray.transforms.jit.recording import Recording
from dualarray.transforms.jit.signature import Unreplayable
from dualarray.transforms.report import note_jit
from dualarray.transforms.trees import Tree

P = ParamSpec("P")
R = TypeVar("R")

MAX_PATHS = 8
_MAX_KEYS = 64
#: After this many new keys with no replay in between, a key is recorded only when it comes a second time.
_PATIENCE = 16


class _Entry:
    """What is known of the calls with one key.

    Attributes:
        paths: the one that replayed last comes first.
        abort_reason: why the last aborted recording cannot be replayed.
        fallback_reason: why the function runs as it is.
    """

    __slots__ = ("abort_reason", "fallback_reason", "paths", "recorded")

    def __init__(self) -> None:
        self.paths: tuple[Path, ...] = ()
        self.recorded = 0
        self.abort_reason: str | None = None
        self.fallback_reason: str | None = None

    def prefer(self, path: Path) -> None:
        self.paths = (path, *(other for other in self.paths if other is not path))

    def keep(self, path: Path | None, earlier: int) -> None:
        """Count a recording that began when there had been `earlier`, unless another thread has made it since."""
        if self.recorded == earlier or (path and all(path.guards != other.guards for other in self.paths)):
            self.recorded += 1
            self.paths = (path, *self.paths) if path else self.paths


def _divergence(paths: Sequence[Path], abort_reason: str | None) -> str:
    for new, old in zip(paths[0].guards, paths[-1].guards) if paths else ():
        if new != old:
            return f"they part where it reads a value for {new.reason}, at {new.line}"
    if paths and (paths[0].captured or paths[0].bindings):
        return (
            "the DualArrays that it captures keep being replaced; pass them as arguments, or write into them"
        )
    return abort_reason or "it reads values that differ in their last digits, or it raises errors"


def _status(trace: Trace) -> str:
    if trace.abort_reason:
        return f"cannot be replayed, because {trace.abort_reason}"
    guards = dict.fromkeys(f"{guard.reason} at {guard.line}" for guard in trace.guards)
    return f"replays, guarded by {'; '.join(guards) or 'its key alone'}"


class _Jitted:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._entries: dict[Hashable, _Entry] = {}
        self._new_keys = 0
        self._callers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def __reduce__(self) -> tuple[Any, ...]:
        """Paths hold native code, so a function that is sent to another process records again."""
        return _Jitted, (self._f,)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tree:
        if recordings:
            if is_recording():
                return call_adopted(self._f, args, kwargs)
            self._callers.add(threading.current_thread())
        if innermost() is not None:
            return call_adopted(self._f, args, kwargs)
        try:
            chosen = settings()
            if chosen.fusion == "off" or chosen.debug_nans or traps_errors():
                raise Unreplayable(
                    "fusion='off', debug_nans or numpy.errstate asks for one operation at a time"
                )
            key: list[Hashable] = [chosen, len(args)]
            inputs: list[Any] = []
            signature.sort((*args, kwargs) if kwargs else args, key, inputs)
            try:
                entry = self._entries.get(tuple(key)) or self._new_entry(tuple(key))
            except (TypeError, ValueError):
                raise Unreplayable("an argument is neither an array, a float nor hashable") from None
            if observer.get() is None:
                for path in (paths := entry.paths):
                    result = path.replay(args, kwargs, inputs)
                    if result is not MISSED:
                        self._new_keys = 0
                        if path is not paths[0]:
                            entry.prefer(path)
                        return result
            return self._record(entry, args, kwargs, inputs)
        except Unreplayable as error:
            note_jit(f"{self._name()} runs as it is, because {error}")
        style = results.style_of(signature.flattened(args, kwargs)[0])
        return results.mirrored(call_adopted(self._f, args, kwargs), style)

    def _name(self) -> str:
        return getattr(self._f, "__name__", "the function")

    def _new_entry(self, key: Hashable) -> _Entry:
        for stale in list(self._entries)[:-_MAX_KEYS]:
            self._entries.pop(stale, None)
        entry = self._entries[key] = _Entry()
        self._new_keys += 1
        if self._new_keys > _PATIENCE:
            raise Unreplayable("its shapes or its static arguments, such as ints, differ from call to call")
        return entry

    def _record(
        self, entry: _Entry, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]
    ) -> Tree:
        explaining = observer.get() is not None  # then it records in order to show, and keeps nothing
        if entry.recorded >= MAX_PATHS and not entry.fallback_reason and not explaining:
            entry.fallback_reason = (
                f"it has taken more than {MAX_PATHS} paths: {_divergence(entry.paths, entry.abort_reason)}"
            )
            entry.paths = ()
        if inspect.isgeneratorfunction(self._f) or inspect.iscoroutinefunction(self._f):
            entry.fallback_reason = "its body runs only after it has returned"
        if entry.fallback_reason:
            raise Unreplayable(entry.fallback_reason)
        earlier = entry.recorded
        self._callers.add(threading.current_thread())
        try:
            recording = Recording(self._f, (args, kwargs), inputs)
            path, result = recording.run(self._callers)
        except Unreplayable as error:
            entry.fallback_reason = None if explaining else str(error)
            raise
        if not explaining:
            entry.keep(path, earlier)
        entry.abort_reason = recording.trace.abort_reason or entry.abort_reason
        note_jit(f"{self._name()} {_status(recording.trace)}")
        return result


def jit(f: Callable[P, R]) -> Callable[P, R]:
    """Record what `f` does in one call, and replay that natively, without Python, in later calls.

    Array and float arguments are inputs, as are the DualArrays that `f` captures. Their shapes and dtypes,
    and all other arguments, choose among the recordings. Anything else that `f` reads, its side effects and
    its random draws belong to the recording, and are not repeated.

    `f` may branch on its data and write to arrays. Wherever it looked at a value, a replay checks that it
    sees the same; if not, `f` runs again and that path is kept too. After eight paths it runs as it is, and
    `explain` says why. Under another transform `jit` does nothing, so put it outermost: ``jit(grad(f))``.
    """
    require_function("jit", f)
    call = _Jitted(f).call

    @functools.wraps(f, updated=())
    def jitted(*args: P.args, **kwargs: P.kwargs) -> R:
        return call(args, kwargs)

    return jitted
