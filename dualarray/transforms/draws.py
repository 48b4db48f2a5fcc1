"""Random draws, as the running transforms see them.

Every draw of adopted code comes through `draw`, which hands it to the innermost `Interceptor`. That may change it
and pass it outwards: `vmap` asks for one for each slice, a Jacobian repeats what its first chunk drew, and `jit`
notes it so that a replay can draw again. The numbers always come from the user's own generator.
"""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.capture.current import seeded
from dualarray.core.errors import user_line
from dualarray.core.values import Value
from dualarray.ir.dtypes import CANONICAL
from dualarray.pyinternals.thread_context import ThreadVar
from dualarray.transforms.adoption import unadopted

#: For the draws whose elements are independent, how many parameters come before ``size``.
_PARAMETERS = {
    name: count
    for count, names in enumerate(
        (
            "random random_sample standard_cauchy standard_exponential standard_normal",
            "chisquare exponential geometric pareto poisson power rayleigh standard_gamma standard_t weibull",
            "beta binomial gamma gumbel integers laplace logistic lognormal normal randint uniform vonmises wald",
        )
    )
    for name in names.split()
}
#: The methods that put a generator into a state of the caller's choice.
SEEDING = frozenset({"seed", "set_state", "setstate"})


def global_generator() -> Any:
    """The generator behind the functions of ``np.random``."""
    return np.random.random.__self__  # type: ignore[attr-defined]


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.bit_generator.state


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.bit_generator.state = state


def are_same_states(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(are_same_states(a[key], b[key]) for key in a)
    return bool(a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b)


def is_numeric(result: Any) -> bool:
    """Whether what a draw gave can be a DualArray."""
    if type(result) is int:
        return abs(result) < 1 << 62
    is_numpys = type(result) is np.ndarray or isinstance(result, np.generic)
    return type(result) is float or (is_numpys and result.dtype in CANONICAL)


def as_numpy(contents: Any, kind: int) -> Any:
    """A copy of an ndarray, as the array or the number that a DualArray of this kind stands for."""
    return np.array(contents) if kind == ARRAY else contents.item() if kind == WEAK else contents[()]


class Draw(NamedTuple):
    """The call ``function(generator, *args, **kwargs)``. With `repeats`, a stack of that shape of its results."""

    generator: Any
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    repeats: tuple[int, ...] = ()

    def arguments(self) -> dict[Any, Any]:
        """The arguments, by position or keyword."""
        return {**dict(enumerate(self.args)), **self.kwargs}

    def with_arguments(self, arguments: dict[Any, Any]) -> "Draw":
        args = tuple(arguments[position] for position in range(len(self.args)))
        return self._replace(args=args, kwargs={key: arguments[key] for key in self.kwargs})

    def with_numbers(self, read: Callable[[Value], Any]) -> "Draw":
        """The same draw with NumPy's arrays and numbers for its DualArrays, whose values `read` gives."""
        ours = {key: each for key, each in self.arguments().items() if type(each) is DualArray}
        numbers = {key: as_numpy(read(each._read()), each._kind) for key, each in ours.items()}
        return self.with_arguments(self.arguments() | numbers) if ours else self

    def perform_now(self) -> Any:
        return self.with_numbers(lambda value: peek(value, f"the parameters of {self.name}")).perform(
            self.generator
        )

    def perform(self, generator: Any) -> Any:
        """Draw from this generator, which stands for the draw's own."""
        function, args, kwargs, repeats = self[2:]
        if not repeats:
            return function(generator, *args, **kwargs)
        count = _PARAMETERS.get(self.name) if not isinstance(generator, random.Random) else None
        if count is None or len(args) > count + 1 or "out" in kwargs:
            results = [function(generator, *args, **kwargs) for _ in range(math.prod(repeats) or 1)]
            if not all(map(is_numeric, results)) or "out" in kwargs:
                raise TypeError(
                    f"vmap: {self.name} at {user_line()} would have to differ for each slice, and only draws "
                    "that return numbers can. Draw indices or numbers, or draw outside and pass the result in."
                )
            return np.array(results)[: math.prod(repeats)].reshape(repeats + np.shape(results[0]))
        size = args[count] if len(args) > count else kwargs.get("size")
        if size is None:
            parameters = (*args[:count], *(each for key, each in kwargs.items() if key != "dtype"))
            size = np.broadcast_shapes(*map(np.shape, parameters))
        return function(generator, *args[:count], **{**kwargs, "size": repeats + np.broadcast_shapes(size)})


_innermost: ThreadVar["Interceptor | None"] = ThreadVar("dualarray_draws", default=None)


class Interceptor:
    """Sees the draws that are made within a ``with`` block."""

    def __enter__(self) -> Self:
        self._outer = _innermost.get()
        self._token = _innermost.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _innermost.reset(self._token)

    def draw(self, request: Draw) -> Any:
        """The result, as NumPy gives it or as a DualArray. This passes the request outwards."""
        return request.perform_now() if self._outer is None else self._outer.draw(request)

    def note_seeded(self, generator: Any) -> None:
        """Learn that a generator has been made from a seed, or given one."""
        if self._outer is not None:
            self._outer.note_seeded(generator)


def draw(generator: Any, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """``function(generator, *args, **kwargs)``, whose arguments are DualArrays only while `jit` records."""
    interceptor = _innermost.get()
    if interceptor is None:
        return function(generator, *args, **kwargs)
    result = interceptor.draw(Draw(generator, name, function, args, kwargs))
    if name in SEEDING and any(each is not None for each in (*args, *kwargs.values())):
        interceptor.note_seeded(generator)
    return result


def intercepting(method: Any) -> Callable[..., Any]:
    """The ``rvs`` method of one of SciPy's distributions, as a function whose calls are draws."""

    def from_given(generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(*args, random_state=generator, **kwargs)

    def from_own(generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    def rvs(*args: Any, random_state: Any = None, **kwargs: Any) -> Any:
        args, given = tuple(map(unadopted, args)), unadopted(random_state)
        if isinstance(given, (np.random.Generator, np.random.RandomState)):
            return draw(given, "rvs", from_given, *args, **kwargs)
        if given is None:
            return draw(method.__self__.random_state, "rvs", from_own, *args, **kwargs)
        with seeded():
            return method(*args, random_state=given, **kwargs)

    return rvs


def note_seeded(generator: Any) -> None:
    if (interceptor := _innermost.get()) is not None:
        interceptor.note_seeded(generator)


class DrawsPerSlice(Interceptor):
    """Gives each slice of a `vmap` its own draws, unless the function seeds them, as in a loop over the slices."""

    def __init__(self, level: BatchLevel) -> None:
        self._level = level
        self._seeded: list[Any] = []

    def note_seeded(self, generator: Any) -> None:
        self._seeded.append(generator)
        super().note_seeded(generator)

    def draw(self, request: Draw) -> Any:
        is_shared = request.name in (*SEEDING, "get_state", "getstate", "spawn")
        if is_shared or any(request.generator is each for each in self._seeded):
            return super().draw(request)
        stack = super().draw(request._replace(repeats=(self._level.count, *request.repeats)))
        gives_python_numbers = request.name not in ("choice", "integers", "rvs")
        value = Batched(self._level, to_value(request.name, stack))
        return DualArray._of(value, WEAK if gives_python_numbers else SCALAR)


class RepeatedDraws(Interceptor):
    """Gives every run of a function the draws of its first. The generators advance as in one run."""

    def __init__(self, name: str) -> None:
        self._name = name
        #: For each draw, its name, its result, and the generator's state before it if that is no number.
        self._log: list[tuple[str, Any, Any]] = []
        self._position: int | None = None
        self._has_run = False

    @contextmanager
    def run(self) -> Iterator[None]:
        self._position = 0 if self._has_run else None
        before = state_of(global_generator()) if self._has_run else None
        with self:
            yield
        self._has_run = True
        if before and not are_same_states(before, state_of(global_generator())):
            raise self._unrepeatable("code that is not adopted draws from np.random")

    def _unrepeatable(self, reason: str) -> ValueError:
        return ValueError(
            f"{self._name}: the function is called once for each chunk of directions, but {reason}, so the "
            "chunks would not belong together. Draw outside the function and pass the result in, or use jacrev."
        )

    def draw(self, request: Draw) -> Any:
        if self._position is None:
            in_place = request.name == "shuffle" or "out" in request.kwargs or request.name not in _PARAMETERS
            state = state_of(request.generator) if in_place else None
            result = super().draw(request)
            is_kept = (is_numeric(result) or type(result) is DualArray) and "out" not in request.kwargs
            self._log.append((request.name, _copy(result), None) if is_kept else (request.name, None, state))
            return result
        if self._position == len(self._log) or self._log[self._position][0] != request.name:
            raise self._unrepeatable(f"it makes another draw at {user_line()} than it did before")
        _, result, state = self._log[self._position]
        self._position += 1
        if state is None:
            return _copy(result)
        current = state_of(request.generator)
        set_state(request.generator, state)
        try:
            return request.perform_now()
        finally:
            set_state(request.generator, current)


def _copy(result: Any) -> Any:
    return result.copy() if isinstance(result, (np.ndarray, DualArray)) else result
