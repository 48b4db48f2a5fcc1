"""Which transform is running.

Each call of a transform opens a level above all earlier ones, so nested derivatives cannot be confused:
to an inner level, an outer level's tracer is just a constant.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

from dualarray.core.errors import user_line
from dualarray.core.values import Level, Tracer, Value, live_value
from dualarray.pyinternals.thread_context import ThreadVar

#: Height 1 is that of the `dual` arrays made outside any transform.
_heights = itertools.count(2)

#: Each level takes some ten frames of Python's stack.
MAX_LEVELS = 64

_innermost: ThreadVar["Scope | None"] = ThreadVar("dualarray_scope", default=None)

#: The level of the innermost running transform, if there is one.
innermost = _innermost.get


class StructuralTracer(Tracer):
    """A tracer that is nothing but its parts, unlike one that has a place on a tape."""

    __slots__ = ()

    def replaced(self, **parts: Value) -> Self:
        """A copy of the tracer with other parts of the same shapes, or the tracer itself if none differs."""
        if all(getattr(self, name) is part for name, part in parts.items()):
            return self
        twin = copy.copy(self)
        for name, part in parts.items():
            setattr(twin, name, part)
        return twin


class Scope(Level):
    """A level that is open within a ``with`` block."""

    __slots__ = ("_token", "companion", "depth")

    def __init__(self, height: float | None = None) -> None:
        super().__init__(height or next(_heights))
        #: The level of the `dual` arrays made directly inside this one, which closes with it.
        self.companion: Level | None = None

    def __enter__(self) -> Self:
        outer = innermost()
        self.depth: int = outer.depth + 1 if outer else 1
        if self.depth > MAX_LEVELS:
            raise RecursionError(
                f"transforms are nested more than {MAX_LEVELS} deep, at {user_line()}; look for a function that "
                "transforms itself, or use jacfwd or dual for several directions at once"
            )
        self._token = _innermost.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _innermost.reset(self._token)
        self.open = False
        if self.companion:
            self.companion.open = False

    def bypass(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        """What a closed level does with an operation: its tracers have become constants."""
        return primitive.bind([live_value(value) for value in inputs], params)


def running() -> Iterator[Scope]:
    """The levels of the running transforms, innermost first."""
    scope = innermost()
    while scope is not None:
        yield scope
        outer = scope._token.old_value
        scope = outer if isinstance(outer, Scope) else None
