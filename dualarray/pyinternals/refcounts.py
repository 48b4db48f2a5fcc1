"""Reference counts, which tell whether an object has one owner.

Read a count through an attribute, as in ``getrefcount(owner.value) == SOLE``. That takes one temporary
reference in every version of CPython, whereas a local variable is only borrowed from 3.14 on.
"""

import sys
from collections.abc import Callable
from types import SimpleNamespace

from dualarray.pyinternals import self_test

SOLE = 2  # the owner's reference and the argument's


@self_test
def counts_are_exact() -> bool:
    owner = SimpleNamespace(value=[])
    alone = sys.getrefcount(owner.value)
    alias = owner.value
    return (alone, sys.getrefcount(owner.value)) == (SOLE, SOLE + 1) and alias is owner.value


#: Where counts are not exact, every object seems to be shared.
getrefcount: Callable[[object], int] = sys.getrefcount if counts_are_exact() else lambda _: sys.maxsize
