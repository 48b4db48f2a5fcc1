"""Whether a class has live instances, each of which holds a reference to it."""

import sys
from typing import Any

from dualarray.pyinternals import self_test


def references(kind: type) -> int | None:
    """A number that rises by one with each live instance of a class, or None if the interpreter has none."""
    return sys.getrefcount(kind) if instances_are_counted() else None


@self_test
def instances_are_counted() -> bool:
    kind: Any = type("Probe", (), {"__slots__": ()})
    before = sys.getrefcount(kind)
    instances = [kind(), kind()]
    return sys.getrefcount(kind) - before == len(instances)
