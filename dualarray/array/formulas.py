"""Functions that are composed from formulas, which also compute the cases that they do not choose."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.core import nans
from dualarray.core.settings import settings
from dualarray.core.values import Value


def _values(obj: Any) -> Iterator[Value]:
    if isinstance(obj, ArrayBase):
        yield obj._read()
    elif isinstance(obj, (list, tuple)):
        for each in obj:
            yield from _values(each)


def as_one(name: str, formula: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a formula without warnings. ``debug_nans`` checks only its result, unless it calls the user's code."""
    if not settings().debug_nans or not nans.is_watching() or any(map(callable, args)):
        with np.errstate(all="ignore"):
            return formula(*args, **kwargs)
    with nans.discarded():
        result = formula(*args, **kwargs)
    if nans.in_any(_values(result)) and not nans.in_any(_values((args, *kwargs.values()))):
        raise nans.refuse(f"{name} made a NaN", nans.line(), "Check that its arguments are in its domain.")
    return result
