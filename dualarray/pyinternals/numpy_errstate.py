"""NumPy's error state. `numpy.geterr` takes microseconds, so its answer is cached by NumPy's own state object."""

import functools
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from dualarray.pyinternals import self_test

_STATE: Any = getattr(sys.modules.get("numpy._core._multiarray_umath"), "_extobj_contextvar", None)


@self_test
def state_follows_errstate() -> bool:
    before = _STATE.get()
    with np.errstate(all="raise"):
        return _STATE.get() is not before


_current = (_STATE if state_follows_errstate() else SimpleNamespace(get=object)).get


@functools.lru_cache(maxsize=16)
def _traps(state: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


def traps_errors() -> bool:
    """Whether ``numpy.errstate`` asks for more than a warning, which a kernel could not give."""
    return _traps(_current())
