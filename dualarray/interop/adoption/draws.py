"""Random generators that give DualArrays while a function is adopted, and NumPy's arrays once it has returned."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.foreign import redirected, work_arrays
from dualarray.interop.numpy.namespace.random import draw
from dualarray.interop.proxy import Proxy, Replacement
from dualarray.transforms.adoption import unadopted
from dualarray.transforms.trees import mapped


def _draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if work_arrays:
        args, kwargs = mapped(redirected, (args, kwargs))
    return _wrapped(draw(original, *map(unadopted, args), **kwargs))


def _wrapped(result: Any) -> Any:
    if isinstance(result, (np.random.Generator, np.random.RandomState)):
        return Proxy(result, Draws(result))
    return [_wrapped(each) for each in result] if type(result) is list else result  # a list is of spawn


def drawing(original: Any) -> Callable[..., Any]:
    return functools.partial(_draw, original)


class Draws(Replacement):
    """A generator whose methods give DualArrays."""

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if callable(found):
            found = vars(self)[name] = drawing(found)
        return found
