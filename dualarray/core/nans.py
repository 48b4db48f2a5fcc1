"""``debug_nans``: finds the operation that makes the first NaN.

Each primitive then runs at once, and its result is looked at. A derivative rule is judged as a whole, since
it may make NaNs on the way that a zero wins over.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from dualarray.core.errors import user_line
from dualarray.core.settings import settings
from dualarray.core.values import Tracer, Value, host_array, primal_data
from dualarray.pyinternals.thread_context import ThreadVar

_REASON = "debug_nans"

SINGULAR = "Its value has none: look for a point where a slope is infinite or undefined, such as sqrt(0)."

#: While a rule runs, the user's line that it belongs to.
_rule_line: ThreadVar[str | None] = ThreadVar("dualarray_rule_line", default=None)


def line() -> str:
    """Where an operation comes from. In a derivative rule, that is where the differentiated one did."""
    return _rule_line.get() or user_line()


@contextmanager
def unwatched(origin: str) -> Iterator[None]:
    """The primitives in the block are not looked at one by one."""
    token = _rule_line.set(origin)
    try:
        yield
    finally:
        _rule_line.reset(token)


def discarded() -> AbstractContextManager[Any]:
    """For a block whose NaNs do not reach the user: it gives no warnings, and is not looked at."""
    return _discarded() if settings().debug_nans else np.errstate(all="ignore")


@contextmanager
def _discarded() -> Iterator[None]:
    with np.errstate(all="ignore"), unwatched(line()):
        yield


def is_watching() -> bool:
    return _rule_line.get() is None


def places(value: Value) -> Any:
    """Where the primal is NaN."""
    return value.dtype.kind in "fc" and np.isnan(host_array(primal_data(value), _REASON))


def in_any(values: Iterable[Value | None]) -> bool:
    """Whether there is a NaN among the values or their partials."""
    return any(map(_has_nan, filter(None, values)))


def _has_nan(value: Value) -> bool:
    if not isinstance(value, Tracer):
        return bool(np.any(places(value)))
    parts = ("primal",) if getattr(value.level, "hidden", False) else value.parts
    return in_any(getattr(value, part) for part in parts)


def refuse(what: str, origin: str, advice: str) -> FloatingPointError:
    return FloatingPointError(f"debug_nans: {what}, at {origin}. {advice}")


def check_result(name: str, inputs: Sequence[Value], out: Value, inherited: Any) -> None:
    """`inherited` is true where an operand explains a NaN: one bool, or of a broadcast an array of them."""
    made = np.logical_and(places(out), np.logical_not(inherited))
    if not made.any():
        return
    index = tuple(map(int, np.unravel_index(made.argmax(), out.shape)))
    what = f"{name} made a NaN" + (f" in element {index} of shape {out.shape}" if index else "")
    if isinstance(inherited, (np.ndarray, np.bool_)):
        operands = [np.broadcast_to(host_array(primal_data(x), _REASON), out.shape)[index] for x in inputs]
        what += f" from {' and '.join(map(str, operands))}"
    raise refuse(what, user_line(), "If where() discards it, guard the operand with where() as well.")
