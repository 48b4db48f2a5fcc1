"""The variables of a function that is being interpreted, and the functions that it defines."""

import builtins
from collections.abc import Iterable
from dataclasses import dataclass
from types import CellType
from typing import Any, Final

from dualarray.loops.syntax import Names, Syntax
from dualarray.loops.tracing.joins import IGNORED
from dualarray.loops.tracing.objects import Objects
from dualarray.loops.tracing.places import CONTENTS, UNBOUND, Location, Place

#: The variables of a frame that are not the user's: the jump that is being taken, and what was returned.
JUMP: Final = "<jump>"
RESULT: Final = "<result>"
#: The values of `JUMP`. A ``while`` loop is `FINISHED` when its test is false.
RUNNING, CONTINUE, BREAK, RETURN, FINISHED = range(5)


class Frame(Place):
    """Attributes:
    parent: the interpreted frame that defined the function, if there is one.
    cells: the real cells of its closure, and of its own variables if it is the frame of the loop.
    loop_names: for each loop that is running, the variables that are live at its head.
    """

    def __init__(
        self,
        objects: Objects,
        syntax: Syntax,
        names: dict[str, Any],
        cells: dict[str, CellType],
        parent: "Frame | None",
    ) -> None:
        super().__init__(objects.journal.depth)
        self._objects, self.syntax, self.names, self.cells, self.parent = (
            objects,
            syntax,
            names,
            cells,
            parent,
        )
        self.loop_names: list[Names] = []
        self.set(JUMP, RUNNING)
        self.set(RESULT, IGNORED)

    def start_from(self, variables: dict[str, Any]) -> None:
        """Stand for a real frame that has these variables."""
        self._fetch = lambda name: self._objects.load(variables.get(name, UNBOUND))

    def locate(self, name: str) -> Location:
        frame: Frame | None = self
        while frame is not None and name not in frame.syntax.globals:
            if name in frame.cells and (name not in frame.syntax.local or name in frame.syntax.shared):
                return self._outside(frame.cells[name], lambda cell, key: _contents(cell)), CONTENTS
            if name in frame.syntax.local:
                return frame, name
            frame = frame.parent
        return module_place(self._objects, self.names), name

    def _outside(self, holder: Any, fetch: Any) -> Place:
        return _place_for(self._objects, holder, fetch)

    def builtin(self, name: str) -> Any:
        found = self.names.get("__builtins__", builtins)
        return (found if type(found) is dict else vars(found)).get(name, UNBOUND)

    def liveness(self, names: Iterable[str]) -> Any:
        """The test for locations that may be read, where these are the variables of this frame that may be."""
        live = {*names, *self.syntax.shared}
        return lambda location: location[0] is not self or location[1] in live


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def _place_for(objects: Objects, holder: Any, fetch: Any) -> Place:
    key = id(holder) + 1  # a dict that holds globals may also be loaded as a dict
    if key not in objects.outside:
        objects.outside[key] = holder, Place(0, holder, lambda name: objects.load(fetch(holder, name)))
    return objects.outside[key][1]


def module_place(objects: Objects, names: dict[str, Any]) -> Place:
    return _place_for(objects, names, lambda holder, name: holder.get(name, UNBOUND))


@dataclass(frozen=True, eq=False)
class Function:
    """A function that the interpreter runs."""

    syntax: Syntax
    names: dict[str, Any]
    cells: dict[str, CellType]
    parent: Frame | None
    defaults: tuple[Any, ...] = ()
    keyword_defaults: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Bound:
    """A callable with its first arguments, as a method or a `functools.partial` is."""

    function: Any
    args: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Method:
    """The method of this name of an array, a list or a dict."""

    owner: Any
    name: str


@dataclass(frozen=True, eq=False)
class Range:
    """A range whose bounds are symbols."""

    start: Any
    stop: Any
    step: int
