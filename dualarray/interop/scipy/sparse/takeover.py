"""SciPy's matrices, from the moment that a derivative is written into them.

Such a matrix changes its class to `SparseMatrix`, so that no method of SciPy's is left to work on the entries without
their derivatives. When the transform ends it is SciPy's again, with the values that it would have had.
"""

import functools
import operator
from abc import ABC
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import redirected
from dualarray.core.cleanup import register_cleanup
from dualarray.core.values import is_active
from dualarray.interop.marshalling import holds_active
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix
from dualarray.transforms.adoption import unadopted


@functools.cache
def _class_for(kind: Any) -> type:
    """A `SparseMatrix` with the layout of `kind`, which Python judges by the chain of first bases."""
    while kind.__base__ is not object and kind.__base__ is not None:
        kind = kind.__base__
    bases = {dict: (SparseMatrix, dict), ABC: (ABC, SparseMatrix)}.get(kind)
    # A dict's own methods would answer without the entries.
    hidden = {
        name: property(operator.methodcaller("__getattr__", name))
        for name in ("get", "items", "keys", "values")
    }
    return type(kind)("SparseMatrix", bases, hidden) if bases else SparseMatrix


def take_over(matrix: Any, data: Any = None) -> Any:
    """Make one of SciPy's matrices a `SparseMatrix`, with `data` in the place of its own if that is given."""
    kind: Any = type(matrix)
    before, ours = vars(matrix), as_matrix(matrix, data).asformat(None, copy=data is None)
    matrix.__class__, matrix.__dict__ = _class_for(kind), vars(ours)
    register_cleanup(functools.partial(_give_back, matrix, kind, before))
    return matrix


def _give_back(matrix: Any, kind: Any, before: dict[str, Any]) -> None:
    entries, pattern = matrix._entries, matrix._pattern
    if isinstance(entries, np.ndarray) or not is_active(entries._stored()):  # a batch has no one value
        before = vars(
            kind(scipy.sparse.coo_array((np.array(entries), (pattern.rows, pattern.columns)), matrix.shape))
        )
    matrix.__class__, matrix.__dict__ = kind, before


@functools.cache
def writing(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of SciPy's that changes a matrix, and takes it over first if it is given a derivative."""

    @functools.wraps(method)
    def write(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (
            not any(map(holds_active, map(redirected, (*args, *kwargs.values()))))
            or self.dtype.kind not in "fc"
        ):
            return method(self, *args, **kwargs)
        return getattr(take_over(self), method.__name__)(*args, **kwargs)

    return write


@functools.cache
def reading(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of SciPy's that gives a new matrix, and leaves it to `SparseMatrix` if it is given a derivative."""

    @functools.wraps(method)
    def read(self: Any, other: Any) -> Any:
        if holds_active(moved := redirected(other)):
            return getattr(as_matrix(self), method.__name__)(moved)
        return method(self, other)

    return read


def data_property(capture: Callable[[Any, Callable[[], None]], Any]) -> property:
    """The attribute ``data``, as an array that `capture` makes writable with derivatives and that tells of a write."""

    def get(self: Any) -> Any:
        try:
            data = vars(self)["data"]
        except KeyError:
            raise AttributeError("data") from None
        return capture(data, lambda: take_over(self, redirected(data)))

    def assign(self: Any, data: Any) -> None:
        if holds_active(data := redirected(data)):
            take_over(self, data)
        else:
            vars(self)["data"] = np.asarray(data) if isinstance(data, DualArray) else unadopted(data)

    return property(get, assign)
