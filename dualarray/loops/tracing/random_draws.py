"""Random draws in a loop, which are made before it runs, in the order in which it would make them.

Draws of one kind from one generator are a *stream*, which the body takes from wherever it draws. Draws of several
kinds must each be made once in every iteration, and are then interleaved as the loop would have them.
"""

import copy
import functools
import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.capture.current import note_unreplayable, seeded
from dualarray.core.values import Value
from dualarray.core.views import View
from dualarray.ir.dtypes import FLOAT64, INT64, DType, Shape
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.flow import Flow, Tally
from dualarray.loops.tracing.places import Place
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.dynamic import Window, dynamic_view
from dualarray.ops.linear import full
from dualarray.ops.shaping import reshape
from dualarray.transforms.draws import Draw, Interceptor, is_numeric, set_state, state_of

#: For the draws that shift and scale a standard one: that one, and the names and defaults of their parameters.
_STANDARD: dict[str, tuple[str, dict[str, float]]] = {
    **dict.fromkeys(("standard_normal", "randn"), ("standard_normal", {})),
    **dict.fromkeys(("random", "random_sample", "rand"), ("random", {})),
    "standard_exponential": ("standard_exponential", {}),
    "normal": ("standard_normal", {"loc": 0.0, "scale": 1.0}),
    "uniform": ("random", {"low": 0.0, "high": 1.0}),
    "exponential": ("standard_exponential", {"scale": 1.0}),
}


class Kind(NamedTuple):
    """A draw of `size` numbers. Draws of equal kinds can take each other's place."""

    generator: Any
    name: str
    arguments: str
    size: int
    dtype: DType


class Draws(Interceptor):
    """Gives each draw of a recording the next numbers of its stream.

    How long the streams must be is known only from a recording, so a loop that draws is recorded without them
    first, and then again once they are `prepared`. `taken` holds how many draws of each kind have been taken.
    """

    def __init__(self, flow: Flow, streams: dict[Kind, Value]) -> None:
        self._flow, self._streams = flow, streams
        self.taken = Place(0, fetch=lambda kind: 0)
        self.requests: dict[Kind, Draw] = {}

    def note_seeded(self, generator: Any) -> None:
        raise NotRollable("it seeds a generator")

    def draw(self, request: Draw) -> Any:
        sample = request.perform(_copied(request.generator))
        if request.repeats or not is_numeric(sample) or "out" in request.kwargs:
            raise NotRollable(f"it draws with {request.name}, in a way that cannot be done beforehand")
        shape, dtype = np.shape(sample), np.asarray(sample).dtype
        kind = WEAK if type(sample) in (int, float) else ARRAY if type(sample) is np.ndarray else SCALAR
        if request.name not in _STANDARD or isinstance(request.generator, random.Random) or dtype != FLOAT64:
            return DualArray._of(self._take(request, 1, math.prod(shape), shape, dtype), kind)
        name, defaults = _STANDARD[request.name]
        given = {**defaults, **dict(zip(defaults, request.args)), **request.kwargs}
        standard = Draw(request.generator, name, getattr(type(request.generator), name), (), {})
        numbers: Any = DualArray._of(self._take(standard, math.prod(shape), 1, shape, dtype))
        if "low" in given:
            numbers = given["low"] + np.subtract(given["high"], given["low"]) * numbers
        elif "scale" in given:
            numbers = given.get("loc", 0.0) + given["scale"] * numbers
        return DualArray._of(numbers._read(), kind)

    def _take(self, request: Draw, count: int, size: int, shape: Shape, dtype: DType) -> Value:
        flow, total = self._flow, count * size
        with np.printoptions(threshold=1 << 30, floatmode="unique"):
            kind = Kind(request.generator, request.name, repr((request.args, request.kwargs)), size, dtype)
        self.requests[kind] = request
        flow.count(kind, count)
        taken, stream = self.taken.get(kind), self._streams.get(kind) or full(1, (total,), dtype, flow.device)
        flow.journal.write(self.taken, kind, taken + count)
        first = flow.lifted(to_value("a draw", taken * size, flow.device, INT64))
        if not flow.is_certain():
            flow.note_overflow(DualArray._of(ew.greater(first, stream.size - total), WEAK))
        window = Window(View((total,), ((0, 1, 0),)) if total > 1 else View((total,), ((0, 0, -1),)), (0,))
        return reshape(dynamic_view(stream, window, [ew.minimum(first, stream.size - total)]), shape)


def _copied(generator: Any) -> Any:
    with seeded():
        return copy.deepcopy(generator)


def _interleaved(schedule: Sequence[Draw], generator: Any, iterations: int) -> np.ndarray[Any, Any]:
    """A row for each iteration, with the numbers of its draws in turn."""
    calls = [functools.partial(request.perform, generator) for request in schedule]
    rows = [[call() for call in calls] for _ in range(iterations)]
    columns = [np.array([row[n] for row in rows], FLOAT64).reshape(iterations, -1) for n in range(len(calls))]
    return np.concatenate(columns, axis=1)


class Streams:
    """The numbers for the draws that a recording has counted, and what moves the generators on afterwards.

    Where the number of draws is certain they are made for real, so that `jit` and `vmap` see them. Otherwise they
    are made on a copy of the generator, and the real one draws as many as the loop took.
    """

    def __init__(self, draws: Draws, tallies: Sequence[Tally], iterations: int) -> None:
        self._draws, self._outer = draws, draws._outer or _direct()
        self._by_generator: dict[Any, list[Tally]] = {}
        for tally in tallies:
            self._by_generator.setdefault(tally.key.generator, []).append(tally)
        self.is_certain = all(tally.is_certain for tally in tallies)
        if draws._outer is not None and not self.is_certain:
            note_unreplayable("how often a loop draws depends on the data")  # without jit it can roll
            raise NotRollable("how often it draws depends on the data, which this transform cannot repeat")
        for own in self._by_generator.values():
            if len({tally.key for tally in own}) > 1 and any(tally.depth > 1 for tally in own):
                raise NotRollable(
                    "it draws from several distributions, and not once from each in every iteration"
                )
        self._before = {generator: state_of(generator) for generator in self._by_generator}
        self.values: dict[Kind, Value] = {}
        for generator, own in self._by_generator.items():
            request = self._request(own, iterations, sum(tally.total for tally in own))
            drawn = self._outer.draw(request) if self.is_certain else request.perform(_copied(generator))
            self._split(own, to_value("a draw", drawn, draws._flow.device), iterations)

    def _request(self, own: Sequence[Tally], iterations: int, count: int) -> Draw:
        requests = [self._draws.requests[tally.key] for tally in own]
        if len({tally.key for tally in own}) == 1:
            return requests[0]._replace(repeats=(count,))
        schedule = [x._replace(repeats=(tally.each,) * (tally.each > 1)) for x, tally in zip(requests, own)]
        return Draw(
            requests[0].generator, "interleaved", functools.partial(_interleaved, schedule), (iterations,), {}
        )

    def _split(self, own: Sequence[Tally], drawn: Value, iterations: int) -> None:
        kinds = [tally.key for tally in own for _ in range(tally.each * tally.key.size)]
        for kind in dict.fromkeys(kinds):
            numbers = drawn
            if len(set(kinds)) > 1:
                numbers = DualArray._of(drawn)[:, [n for n, each in enumerate(kinds) if each == kind]]._read()
            self.values[kind] = astype(reshape(numbers, (numbers.size,)), kind.dtype)

    def settle(self, iterations: int | None, taken: dict[Kind, int]) -> None:
        """Leave the generators as these iterations do. None stands for all that the streams were made for."""
        if iterations is None and self.is_certain:
            return
        for generator, own in self._by_generator.items():
            if self.is_certain:
                set_state(generator, self._before[generator])
            if count := taken.get(own[0].key, 0):
                self._outer.draw(
                    self._request(own, count // sum(x.each for x in own if x.key == own[0].key), count)
                )


def _direct() -> Interceptor:
    """An interceptor that only makes the draws."""
    direct = Interceptor()
    direct._outer = None
    return direct
