"""What earlier recordings of a function saw, which tells the state that keeps changing from the rest."""

import copy
from collections import Counter
from typing import Any

from dualarray.capture.kinds import are_alike

_MAX_ROUTES = 1 << 16


class History:
    """State is known by its route: the way to it, as the user would write it.

    Attributes:
        written: the routes that the function has written to.
        lists_grown, lists_read: the lists that it has only added to, and those that it was then seen to read.
        shared: the routes of arrays that share memory with another, where the function writes to one.
        constants: the routes that must not become inputs.
        allows_inputs: False once the function has failed on state that was made an input.
        has_company: whether another thread has called the function while it was being recorded.
        allows_copied_views: False once it has written to a view, or its source, that a changing index chose.
    """

    def __init__(self) -> None:
        self._last: dict[tuple[str, int], Any] = {}
        self._changes: Counter[str] = Counter()
        self._free_integers: set[str] = set()
        self.written: set[str] = set()
        self.lists_grown: set[str] = set()
        self.lists_read: set[str] = set()
        self.shared: set[str] = set()
        self.constants: set[str] = set()
        self.allows_inputs = self.allows_copied_views = True
        self.has_recorded = self.has_company = False

    def copy(self) -> "History":
        duplicate = History()
        vars(duplicate).update({name: copy.copy(value) for name, value in vars(self).items()})
        return duplicate

    def observe(self, route: str, occurrence: int, summary: Any) -> bool:
        """Note what a recording finds. True if the one before found something else.

        `occurrence` tells apart the things that have one route, such as variables of two closures.
        """
        if len(self._last) >= _MAX_ROUTES:
            self._last.clear()
        has_changed = not are_alike(self._last.get((route, occurrence), summary), summary)
        self._last[route, occurrence] = summary
        if has_changed:
            self._changes[route] += 1
        return has_changed

    def may_be_input(self, route: str) -> bool:
        return self.allows_inputs and route not in self.constants

    def note_integer(self, route: str, was_needed: bool) -> None:
        """Learn whether a recording needed the value of an input. If none has done without, it is no use as one."""
        if not was_needed:
            self._free_integers.add(route)
        elif route not in self._free_integers:
            self.constants.add(route)

    def may_be_log(self, route: str) -> bool:
        return route in self.lists_grown and route not in self.lists_read and self.may_be_input(route)

    def keeps_changing(self, route: str, times: int) -> bool:
        """Whether the function writes to it, or it has been found changed so many times."""
        return route in self.written or self._changes[route] >= times
