"""Keeps a write after a rolled loop from reaching only one of two names that Python would have left on one array.

The results of a loop are new arrays. So where one may stand for the memory of another, the first write into either
makes the other unreadable: what would have been a wrong number is an error. See Note [Aliases].
"""

import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from dualarray.api.sets import isin
from dualarray.array.dualarray import DualArray
from dualarray.array.storage import Storage
from dualarray.array.write_watchers import watch
from dualarray.autodiff.batching import detached
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import primal_data
from dualarray.transforms.adoption import unadopted


def _refusal(where: str) -> Callable[[], NoReturn]:
    written = user_line()

    def refuse() -> NoReturn:
        raise DerivativeError(
            f"the loop at {where} may have left two names on one array, and the write at {written} has reached only "
            "one of them. If they are meant to be apart, assign a .copy() in the loop. If not, write through each."
        )

    return refuse


def _may_be_part(part: Storage, whole: Any) -> bool:
    """False if the values show that a result is no view of an older array."""
    x = DualArray._of(detached(part.read(None)))
    others = DualArray._of(detached(whole.read(None))) if isinstance(whole, Storage) else unadopted(whole)
    if x.dtype != others.dtype:
        return others.dtype.kind == "c"
    return bool(DualArray._of(primal_data((isin(x, others) | np.isnan(x)).all()._read())).any())


def tie(result: Storage, other: Any, where: str, is_older: bool) -> None:
    """Note that a result may share memory with a storage or an ndarray. That `is_older` if it may be part of it."""
    pair, is_settled = (weakref.ref(result), weakref.ref(other)), list[bool]()

    def before_write(side: int) -> None:
        part, whole = pair[0](), pair[1]()
        if is_settled or part is None or whole is None:
            return
        is_settled.append(True)
        if any(type(x) is Storage and x.is_refused() for x in (part, whole)):
            return
        if not is_older or _may_be_part(part, whole):
            unwritten = (whole, part)[side]
            if not isinstance(unwritten, Storage):
                _refusal(where)()
            unwritten.refuse_with(_refusal(where))

    watch(result, lambda: before_write(0), other)
    watch(other, lambda: before_write(1), result)
