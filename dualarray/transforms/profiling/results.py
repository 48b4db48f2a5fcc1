"""What `profile` finds, as a table and as a picture."""

import os
from dataclasses import dataclass

from dualarray.core.source_lines import SourceLine
from dualarray.transforms.picture import Bar, bar_chart
from dualarray.transforms.report import format_bytes

_MAX_ROWS = 20


@dataclass(frozen=True)
class LineProfile:
    """The cost of one source line in one call, without that of the user's functions which it calls.

    Attributes:
        forward: the seconds for its value, and for its tangents in forward mode.
        reverse: the seconds for its part of the reverse pass.
        bytes: the most memory that one run of it allocates, forward and reverse together.
        bytes_held: what the tape keeps alive for it until the reverse pass.
    """

    filename: str
    lineno: int
    forward: float
    reverse: float
    bytes: int
    bytes_held: int

    @property
    def seconds(self) -> float:
        return self.forward + self.reverse

    @property
    def text(self) -> str:
        """The source, or nothing if it is lost, as it is after ``exec``."""
        return SourceLine(self.filename, self.lineno).text.strip()

    @property
    def _label(self) -> str:
        return f"{os.path.basename(self.filename)}:{self.lineno}  {self.text}"


@dataclass(repr=False)
class Profile:
    """The cost of one call. Print it for a table. A notebook draws it.

    Attributes:
        lines: the costliest first. Their seconds add up to `seconds`.
        compile_seconds: how much longer the first call took, to compile and record.
        overhead_seconds: the part of `seconds` that belongs to no line, such as the conversion of arguments. It
            is shared out among the lines.
    """

    lines: list[LineProfile]
    seconds: float
    compile_seconds: float
    overhead_seconds: float

    def _summary(self) -> str:
        return (
            f"{_duration(self.seconds)} a call, of which {_duration(self.overhead_seconds)} is overhead; "
            f"compilation {_duration(self.compile_seconds)} more in the first"
        )

    def __repr__(self) -> str:
        row = "{:>6} {:>9} {:>9} {:>10} {:>9}  {}".format
        rows = [self._summary(), row("share", "forward", "reverse", "allocated", "held", "line")]
        for line in self.lines[:_MAX_ROWS]:
            times, sizes = (line.forward, line.reverse), (line.bytes, line.bytes_held)
            share = f"{line.seconds / self.seconds:.1%}"
            rows.append(row(share, *map(_duration, times), *map(format_bytes, sizes), line._label))
        if len(self.lines) > _MAX_ROWS:
            rows.append(f"and {len(self.lines) - _MAX_ROWS} more lines")
        return "\n".join(rows)

    def svg(self) -> str:
        """A picture with a bar for the forward and the reverse time of each line."""
        bars = [
            Bar(
                line._label,
                (line.forward, line.reverse),
                f"{_duration(line.seconds)}, {format_bytes(line.bytes)}",
            )
            for line in self.lines[:_MAX_ROWS]
        ]
        return bar_chart(self._summary(), ("forward", "reverse"), bars)

    _repr_svg_ = svg


def _duration(seconds: float) -> str:
    unit, name = (1, "s") if seconds >= 0.9995 else (1e-3, "ms") if seconds >= 0.9995e-3 else (1e-6, "us")
    return f"{round(seconds / unit, 2):.3g} {name}"
