"""Printing a number that has a derivative is harmless. Reading the text back as a number is not."""

import math
from collections import deque

from dualarray.autodiff.levels import innermost
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Level, Value, has_derivative

#: The latest texts made from numbers with derivatives, or the numbers themselves if ``%`` made the text.
_printed: deque[tuple[Level | None, str | float]] = deque(maxlen=256)
#: Text with fewer digits than this is as likely to be some other number that happens to be equal.
_DIGITS = 6


def note_formatted(number: float) -> float:
    _printed.append((innermost(), number))
    return number


def note_printed(text: str, value: Value) -> str:
    if value.size == 1 and has_derivative(value):
        _printed.append((innermost(), text))
    return text


def _is_source(printed: str | float, text: str, number: float) -> bool:
    if printed is text or sum(map(str.isdigit, text)) < _DIGITS:
        return printed is text
    if isinstance(printed, str):
        return text.strip() in printed
    return math.isclose(printed, number, rel_tol=10.0 ** (2 - _DIGITS))


def refuse_printed(text: str) -> None:
    """Raise if ``float(text)`` would read back a number that was printed in the running transform."""
    running = [printed for level, printed in list(_printed) if level is not None and level.open]
    if any(_is_source(printed, text, float(text)) for printed in running):
        raise DerivativeError(
            f"float() would drop the derivative of the number that was printed as {text!r}, at {user_line()}. "
            "Keep the number itself. To drop its derivative on purpose, print stop_gradient(x)."
        )
