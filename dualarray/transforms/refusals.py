"""Keeps handlers from swallowing the errors that only a transform causes, and says where those arose.

Without the transform, ``except Exception: return 1e10`` would not have run, so to go on would differentiate another
function. Each `UnsupportedError` is therefore logged as it is made, and checked when the transformed function ends.
"""

import linecache
from types import CodeType, FrameType, NoneType
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import is_foundation, library_of, only_displays
from dualarray.core.errors import DerivativeError, UnsupportedError
from dualarray.pyinternals.frames import callers
from dualarray.pyinternals.handlers import clause_at, position
from dualarray.pyinternals.thread_context import ThreadVar

#: The methods through which compiled code meets the error, and may put a ValueError in its place or drop it.
_CONVERSIONS = ("__array__", "__complex__", "__float__", "__hash__")
_CATCHING = frozenset({"BaseException", "DerivativeError", "Exception", "TypeError"})
_PLAIN = (DualArray, NoneType, complex, float, int, np.generic, np.ndarray, str)


class Logged(NamedTuple):
    error: UnsupportedError
    #: The frames when it was made, innermost first, each with its code and the offset in that.
    stack: list[tuple[FrameType, CodeType, int]]


#: The log of the innermost transformed function of this thread or task.
log: ThreadVar[list[Logged] | None] = ThreadVar("dualarray_refusals", default=None)
#: By id, the logs of all threads. A thread that a transformed function starts has none of its own.
running: dict[int, list[Logged]] = {}


def _record(error: UnsupportedError) -> None:
    own = log.get()
    for each in list(running.values()) if own is None else (own,):
        each.append(Logged(error, [(frame, *position(frame)) for frame in callers()]))


UnsupportedError.observer = _record


def _is_on_purpose(error: Exception, frame: FrameType, code: CodeType, offset: int, also: str) -> bool | None:
    """Whether the clause that catches the error at this instruction names its class. None if there is no clause."""
    by_name = {"DerivativeError", "AttributeError" if isinstance(error, AttributeError) else ""}
    for name in code.co_names:
        found = frame.f_globals.get(name)
        if any(each is DerivativeError for each in (found if type(found) is tuple else (found,))):
            by_name.add(name)
    clause = clause_at(code, offset, {*by_name, *_CATCHING, also})
    return None if clause is None else not by_name.isdisjoint(clause)


def _swallower(logged: Logged, outermost: FrameType | None) -> FrameType | None:
    """The frame whose handler caught the error without naming it, if there is one."""
    error, last = logged.error, logged.error.__traceback__
    if last is None or only_displays(library := library_of(last.tb_frame.f_globals)):
        return None
    if library != "dualarray":
        return (
            None
            if _is_on_purpose(error, last.tb_frame, last.tb_frame.f_code, last.tb_lasti, "")
            else last.tb_frame
        )
    for frame, code, offset in logged.stack if last.tb_frame.f_code.co_name in _CONVERSIONS else ():
        if frame is outermost or only_displays(library := library_of(frame.f_globals)):
            break
        if (
            library != "dualarray"
            and (named := _is_on_purpose(error, frame, code, offset, "ValueError")) is not None
        ):
            return None if named else frame
    return None


def check(errors: list[Logged], raised: BaseException | None, outermost: FrameType | None) -> None:
    """Raise the first error that a handler has swallowed, in place of the function's result or of what it `raised`.

    One that is still on its way out moves to the log of the enclosing transform.
    """
    if raised is not None and not isinstance(raised, Exception):
        return
    # Compiled code hides a refusal behind "setting an array element with a sequence" and the like.
    escaping = raised.__cause__ or raised if raised and type(raised) in (ValueError, SystemError) else raised
    for logged in errors:
        if logged.error is not escaping:
            if (frame := _swallower(logged, outermost)) is None:
                continue
            logged.error.add_note(
                f"A handler in {_name_of(frame)} caught this error, which changed what the function computes. "
                "To handle it on purpose, catch DerivativeError by name."
            )
        _name_package(logged)
        if (outer := log.get()) is not None:
            outer.append(logged)
        if logged.error is raised:
            return
        raise (logged.error.with_traceback(raised.__traceback__) if raised else logged.error) from None


def _name_of(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"


def _takes_plain_data(frame: FrameType) -> bool:
    """Whether the frame is of a module's function, and `numerical` would find every derivative in its arguments."""
    code, local = frame.f_code, frame.f_locals
    arguments: list[Any] = [
        local.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    ]
    items = [item for each in arguments for item in (each if type(each) in (list, tuple) else (each,))]
    return code.co_name == code.co_qualname in frame.f_globals and all(isinstance(x, _PLAIN) for x in items)


def _name_package(logged: Logged) -> None:
    """Add to the message of an error inside an installed package: where, from which line, and the way out."""
    inside: list[tuple[FrameType, int]] = []
    for frame, code, offset in logged.stack:
        library = library_of(frame.f_globals)
        line = next((n for start, stop, n in code.co_lines() if start <= offset < stop), None) or 0
        if library is None:
            break
        if not is_foundation(library):
            inside.append((frame, line))
    if not inside or library is not None or "It was reached in" in str(logged.error):
        return
    innermost, its_line = inside[0]
    source = linecache.getline(innermost.f_code.co_filename, its_line).strip()
    function = next((_name_of(each) for each, _ in inside if _takes_plain_data(each)), None)
    remedy = f"call xp.substitute({function}, xp.numerical({function})) first, or " if function else ""
    logged.error.args = (
        f"{logged.error}\nIt was reached in {_name_of(innermost)}{source and f', at `{source}`'}, through "
        f"{_name_of(inside[-1][0])}, which {code.co_filename}:{line} calls. For finite differences there, "
        f"{remedy}wrap the function that makes that call in xp.numerical.",
    )
