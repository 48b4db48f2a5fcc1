"""Python functions of scalars, called on each element of arrays."""

from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays


def as_objects(x: Any) -> Any:
    """An object array of the elements of `x`. Those that carry a derivative keep it."""
    if not isinstance(x, DualArray) and not holds_arrays(x):
        return x
    array = as_array("an object array", x)
    objects = np.empty(array.size, object)
    for place, element in enumerate(array.reshape(-1).tolist()):
        objects[place] = element
    return objects.reshape(array.shape)


def from_objects(result: Any) -> Any:
    """A DualArray if some element carries a derivative, which the array would hide."""
    if isinstance(result, tuple):
        return tuple(map(from_objects, result))
    return as_array("an object array", result) if holds_arrays(result) else result


def call_on_elements(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For a ufunc that ``numpy.frompyfunc`` made."""
    options = {key: np.asarray(value) if key == "where" else value for key, value in kwargs.items()}
    operands = [np.asarray(x) if method == "reduceat" and i else as_objects(x) for i, x in enumerate(inputs)]
    return from_objects(getattr(ufunc, method)(*operands, **options))
