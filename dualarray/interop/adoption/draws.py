"""Random generators that give DualArrays while a function is adopted, and NumPy's arrays once it has returned."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.workspaces import all_current, opened
from dualarray.interop.adoption.standins import Proxy
from dualarray.interop.numpy.namespace.random import draw
from dualarray.transforms.adoption import unadopted


def _draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if opened:
        args, kwargs = all_current((args, kwargs))
    return _wrapped(draw(original, *map(unadopted, args), **kwargs))


def _wrapped(result: Any) -> Any:
    if isinstance(result, (np.random.Generator, np.random.RandomState)):
        return Proxy(result, Draws)
    return [_wrapped(each) for each in result] if type(result) is list else result  # a list is of spawn


def draw_function(original: Any) -> Callable[..., Any]:
    return functools.partial(_draw, original)


class Draws:
    """A generator's methods."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._generator, name)
        if callable(found):
            found = vars(self)[name] = draw_function(found)
        return found
