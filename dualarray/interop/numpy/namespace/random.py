"""Random draws that can be written to, and that are differentiable in their location and scale.

The draws are NumPy's own, so a seed gives the numbers that it gives without a transform.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.conversions import is_being_recorded
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.capture.current import seeded
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import Data, is_active
from dualarray.interop.marshalling import from_numpy, is_numeric, is_unbatched, stack_nested
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.registry import entry_of, named_after, replace
from dualarray.transforms import draws


def _standard(draw: Any, fixed: tuple[Any, ...], size: Any, *parameters: Any) -> Any:
    if size is None:
        size = np.broadcast_shapes(*map(np.shape, parameters)) or None
    return draw(*fixed, size=size)


def _checked(scale: Any) -> Any:
    """A scale that NumPy would accept."""
    if (type(scale) is not DualArray or is_unbatched(scale)) and np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    return scale


def _shifted(draw: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + _checked(scale) * _standard(draw, (0.0, 1.0), size, loc, scale)


def _scaled(draw: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _checked(scale) * _standard(draw, (1.0,), size, scale)


def _uniform(draw: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + np.subtract(high, low) * _standard(draw, (0.0, 1.0), size, low, high)


def _lognormal(draw: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(mean + _checked(sigma) * np.log(_standard(draw, (0.0, 1.0), size, mean, sigma)))


def _gamma(draw: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _checked(scale) * _standard(draw, (shape, 1.0), size, shape, scale)


def _multivariate(draw: Any, mean: Any, cov: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("method") != "cholesky":  # the signs of the other factors are arbitrary
        return mean + draw(np.zeros(len(mean)), cov, *args, **kwargs)
    return mean + draw(np.zeros(len(mean)), np.eye(len(mean)), *args, **kwargs) @ np.linalg.cholesky(cov).T


def _permutation(draw: Any, x: Any, axis: int = 0) -> Any:
    return np.take(x, draw(x.shape[axis]), axis) if np.ndim(x) else draw(x)


def _shuffle(draw: Any, x: Any, axis: int = 0) -> None:
    """`draw` is the generator's ``permutation``, which uses the same random numbers."""
    x[...] = np.take(x, draw(x.shape[axis]), axis)


def _choice(draw: Any, a: Any, *args: Any, axis: int = 0, **kwargs: Any) -> Any:
    if not isinstance(a, DualArray) or not a.shape:
        return draw(a, *args, **kwargs, **({"axis": axis} if axis else {}))
    return np.take(a, draw(a.shape[axis], *args, **kwargs), axis)


#: Each takes NumPy's function and then its arguments.
_DIFFERENTIABLE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("gumbel", "laplace", "logistic", "normal"), _shifted),
    **dict.fromkeys(("exponential", "rayleigh"), _scaled),
    "choice": _choice,
    "gamma": _gamma,
    "lognormal": _lognormal,
    "multivariate_normal": _multivariate,
    "permutation": _permutation,
    "shuffle": _shuffle,
    "uniform": _uniform,
}


_SIZES_AND_PARAMETERS = frozenset({int, float})


def _has_fixed_seed(seed: Any = None, **named: Any) -> bool:
    """Whether a generator that is made from these arguments gives the same draws each time."""
    seed = next(iter(named.values()), seed)
    sequence = getattr(seed, "seed_seq", seed)
    if isinstance(sequence, np.random.SeedSequence):  # the system gives 128 bits
        return not isinstance(sequence.entropy, int) or sequence.entropy < 1 << 96
    return seed is not None and not isinstance(seed, _GENERATORS)


def _intercepted(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a random function so that the running transforms see it."""
    name, owner = original.__name__, getattr(original, "__self__", None)
    if isinstance(owner, _GENERATORS):
        return draws.draw(owner, name, getattr(type(owner), name), *args, **kwargs)
    if not isinstance(original, type) and name != "default_rng":
        return draws.draw(
            draws.global_generator(), name, lambda _, *a, **k: original(*a, **k), *args, **kwargs
        )
    if not _has_fixed_seed(*args, **kwargs):
        return original(*args, **kwargs)
    with seeded():
        generator = original(*args, **kwargs)
    draws.note_seeded(generator)
    return generator


def _can_wait(args: Any, kwargs: Any) -> bool:
    """Whether `jit` computes some of a draw's parameters, and so should make the draw only once it has them."""
    values = [each._read() for each in (*args, *kwargs.values()) if type(each) is DualArray]
    return "out" not in kwargs and any(map(is_being_recorded, values)) and not any(map(is_active, values))


def draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call one of NumPy's random functions, or a generator's method."""
    if not kwargs and _SIZES_AND_PARAMETERS.issuperset(map(type, args)):
        result = _intercepted(original, *args)
        if type(result) is not np.ndarray:
            return result
        # Nothing else has the new array, so it needs no copy.
        return (
            wrap_array(Data(result, CPU))
            if is_numeric(result) and default_device() is CPU
            else from_numpy(result)
        )
    name = f"numpy.random.{original.__name__}"
    if original.__name__ != "shuffle":  # which changes a list in place
        args = tuple(stack_nested(name, arg) for arg in args)
        kwargs = {key: arg if key == "size" else stack_nested(name, arg) for key, arg in kwargs.items()}
    intercepted = functools.partial(_intercepted, original)
    if DualArray not in map(type, (*args, *kwargs.values())):
        result = intercepted(*args, **kwargs)
        return from_numpy(result, tuple(kwargs.values())) if type(result) is np.ndarray else result

    if original.__name__ == "shuffle":
        intercepted = functools.partial(_intercepted, original.__self__.permutation)

    is_draw = (
        isinstance(getattr(original, "__self__", None), _GENERATORS)
        and original.__name__ not in draws.SEEDING
    )

    def plain(*args: Any, **kwargs: Any) -> Any:
        if is_draw and _can_wait(args, kwargs):
            return from_numpy(intercepted(*args, **kwargs))
        return through_numpy(name, intercepted, args, kwargs)

    ours = _DIFFERENTIABLE.get(original.__name__)
    return ours(plain, *args, **kwargs) if ours else plain(*args, **kwargs)


def _generator_class(original: Any) -> None:
    """A subclass whose methods draw from a plain twin on the same stream, as NumPy's call each other."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        self._plain = original(*args, **kwargs)
        original.__init__(self, self._plain._bit_generator)

    def method(name: str) -> Callable[..., Any]:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _of_our_class(draw(getattr(self._plain, name), *args, **kwargs))

        return named_after(getattr(original, name), call)

    def around(plain: Any) -> Any:
        ours = kind.__new__(kind)
        ours._plain = plain
        original.__init__(ours, plain._bit_generator)
        return ours

    members = {
        name: method(name) for name in dir(original) if name[0] != "_" and callable(getattr(original, name))
    }
    members |= {"__init__": __init__, "__reduce__": lambda self: (_of_our_class, (self._plain,))}
    kind: Any = type(
        original.__name__,
        (original,),
        {**members, "__doc__": original.__doc__, "__module__": "dualarray.numpy.random"},
    )
    replace(original, kind)
    entry_of(original).replace_instance = around


def _of_our_class(result: Any) -> Any:
    if type(result) is list:  # of spawn
        return [_of_our_class(each) for each in result]
    wrap = entry_of(type(result)).replace_instance if type(result) in _GENERATORS else None
    return wrap(result) if wrap else result


def _function(original: Any) -> Callable[..., Any]:
    function = named_after(original, lambda *args, **kwargs: _of_our_class(draw(original, *args, **kwargs)))
    function.__qualname__ = original.__name__  # most are methods of a hidden RandomState
    return function


_GENERATORS = (np.random.Generator, np.random.RandomState)

for _original in (getattr(np.random, name) for name in np.random.__all__):
    if _original in _GENERATORS:
        _generator_class(_original)
    elif not isinstance(_original, type):
        replace(_original, _function(_original))
