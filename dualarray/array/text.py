"""Printing or plotting a number that has a derivative is harmless. Reading the text back as a number is not."""

import dis
import math
from collections import deque
from types import FrameType

from dualarray.autodiff.levels import innermost
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Level, Value, has_derivative

#: The bytes of the instructions for ``%`` and ``%=``.
_REMAINDERS = frozenset(
    bytes((each.opcode, each.arg or 0))
    for each in dis.get_instructions(compile("a %= b % c", "", "exec"))
    if each.opname == "BINARY_OP"
)

#: Matplotlib's functions that give no numbers back, as ``hist`` and ``contour`` do.
_DRAWING = frozenset(
    (  # noqa: SIM905
        "annotate axhline axvline bar draw errorbar fill_between imshow pcolormesh plot plot_surface quiver "
        "recache savefig scatter set_data set_xlim set_ylim text"
    ).split()
)

#: The latest texts made from numbers with derivatives, or the numbers themselves if ``%`` made the text.
_printed: deque[tuple[Level | None, str | float]] = deque(maxlen=256)
#: Text with fewer digits than this is as likely to be some other number that happens to be equal.
_DIGITS = 6


def is_formatting(frame: FrameType | None) -> bool:
    """Whether the frame is running ``%``. As arithmetic, that would not have asked for a float."""
    return frame is not None and frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] in _REMAINDERS


def is_plotting(frame: FrameType | None) -> bool:
    """Whether the frame was called, through libraries alone, by Matplotlib as it draws in a transform."""
    while frame is not None and innermost():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("dualarray", "matplotlib", "mpl_toolkits", "numpy"):
            break
        if package in ("matplotlib", "mpl_toolkits") and frame.f_code.co_name in _DRAWING:
            return True
        frame = frame.f_back
    return False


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
    """For ``float(text)``."""
    running = [printed for level, printed in list(_printed) if level is not None and level.open]
    if any(_is_source(printed, text, float(text)) for printed in running):
        raise DerivativeError(
            f"float() would drop the derivative of the number that was printed as {text!r}, at {user_line()}. "
            "Keep the number itself. To drop its derivative on purpose, print stop_gradient(x)."
        )
