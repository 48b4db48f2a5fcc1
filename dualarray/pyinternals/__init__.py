"""Every use of bytecode, frames, reference counts and other libraries' private names, one module per trick.

No release of Python or NumPy promises that a trick works, so each has a self-test. Where that fails, the
trick takes a slower way or refuses; it never guesses. This package imports nothing else of dualarray.
"""

import functools
from collections.abc import Callable

#: The self-tests of the modules that have been imported, by qualified name.
SELF_TESTS: dict[str, Callable[[], bool]] = {}


def self_test(check: Callable[[], bool]) -> Callable[[], bool]:
    """Declare a trick's self-test. It runs once, on its first call, and an exception counts as failure."""

    @functools.cache
    def passes() -> bool:
        try:
            return bool(check())
        except Exception:
            return False

    SELF_TESTS[f"{check.__module__}.{check.__name__}"] = passes
    return passes
