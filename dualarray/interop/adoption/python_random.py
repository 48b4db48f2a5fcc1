"""The standard library's `random`, with draws that the running transforms see."""

import functools
import random
from typing import Any

from dualarray.capture.kinds import is_value
from dualarray.interop.proxy import Replacement
from dualarray.transforms.draws import draw

#: The draws that are a standard one, moved and stretched, with the names and defaults of their parameters.
_LOCATED = {"gauss": {"mu": 0.0, "sigma": 1.0}, "normalvariate": {"mu": 0.0, "sigma": 1.0}}


def _is_small(argument: Any) -> bool:
    return is_value(argument) and not (type(argument) is int and abs(argument) >= 1 << 61)


def _draw(generator: random.Random, name: str, /, *args: Any, **kwargs: Any) -> Any:
    method = getattr(random.Random, name)
    if name in _LOCATED and len(args) <= 2 and kwargs.keys() <= set(list(_LOCATED[name])[len(args) :]):
        mu, sigma = (_LOCATED[name] | dict(zip(_LOCATED[name], args)) | kwargs).values()
        return mu + draw(generator, name, method, 0.0, 1.0) * sigma
    if name == "uniform" and len(args) == 2 and not kwargs:
        return args[0] + (args[1] - args[0]) * draw(generator, "random", random.Random.random)
    if name == "choice" and len(args) == 1 and not kwargs and len(args[0]):
        return args[0][draw(generator, "randrange", random.Random.randrange, len(args[0]))]
    if name == "shuffle" or (name != "getrandbits" and all(map(_is_small, (*args, *kwargs.values())))):
        return draw(generator, name, method, *args, **kwargs)
    return method(generator, *args, **kwargs)


class Draws(Replacement):
    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if callable(found) and not name.startswith("_"):
            found = vars(self)[name] = functools.partial(_draw, self.__wrapped__, name)
        return found
