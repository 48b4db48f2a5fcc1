"""A user's callback as programs whose inputs include all that it closes over.

A solver that holds those is one operation of plain arrays, so `jit` replays it and `vmap` maps it. The callback is
recorded at an example of its argument. If Python looks at a value there, the program holds only where that value is
the same: it is one *path*, and the solver raises `UnknownPath` at a point that needs another.
"""

import contextvars
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import Batched, BatchLevel, detached
from dualarray.autodiff.levels import running
from dualarray.backends.protocol import Replayer
from dualarray.compiler.replay.trace import Trace
from dualarray.core.devices import CPU
from dualarray.core.values import (
    Constant,
    Data,
    Traced,
    Tracer,
    Value,
    has_derivative,
    host_array,
    live_value,
    primal_data,
)
from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.switches import hides_jump_at_kink, through_switches
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops.dynamic import DETACH
from dualarray.ops.ufuncs import power
from dualarray.program.equations import Equation, Program
from dualarray.program.interpreter import Apply, bind, interpret
from dualarray.program.recorder import Recorder
from dualarray.transforms.jit.path import compiled
from dualarray.transforms.solver_support import RecordingLevel, derivative_order

T = TypeVar("T")
#: For each running `vmap`, the index of a slice.
Slice: TypeAlias = dict[Any, int]

_MAX_PATHS, _MAX_READS = 32, 256
#: Without `jit` around it, a function of programs is compiled once it has been called this often.
_HOT = 48


class UnknownPath(Exception):
    """No path of callback number ``args[0]`` holds at the point ``args[1]``."""


class Unrecordable(Exception):
    """The callback needs Python at each point."""


def slices() -> Iterator[Slice]:
    levels = [level for level in running() if isinstance(level, BatchLevel)]
    for indices in itertools.product(*[range(level.count) for level in levels]):
        yield dict(zip(levels, indices))


def _example_of(value: Value, where: Slice) -> Value:
    if isinstance(value, Batched):
        return wrap(_example_of(value.primal, where))[where.get(value.level, 0)]._read()
    if isinstance(value, Tracer):
        return _example_of(value.primal, where)
    return _example_of(value.actual, where) if type(value) is Traced else value


def example_of(x: Any, where: Slice) -> Any:
    """What the array is in one slice of this call, as an ndarray. `jit` makes no guard of it."""
    data = _example_of(x._read(), where)
    assert isinstance(data, Data)
    return np.array(host_array(data, "a solver"))


class _Symbol(Tracer):
    __slots__ = ()


class _Recording(RecordingLevel):
    """It is also the trace of its symbols' primals, through which it sees Python look at them. See Note [Tracing]."""

    __slots__ = ("_captured", "_where", "locating_order", "reads", "recorder", "sources")
    overwrites = False

    def __init__(self, order: int, where: Slice, locating_order: int) -> None:
        super().__init__(order)
        self.locating_order = locating_order
        self.recorder, self._where = Recorder(merge=True), where
        #: The value of each input after the argument, and whether it is an exponent, which kernels specialise on.
        self.sources: list[tuple[Value, bool]] = []
        self._captured: dict[tuple[int, bool], Traced] = {}
        self.reads: dict[int, bytes] = {}

    def argument(self, example: Any) -> Any:
        actual: Any = Data(np.array(example)[()], CPU)
        return wrap(_Symbol(self, Traced(self, self.recorder.input(actual), actual)))

    def traced(self, value: Any, is_exponent: bool = False) -> Traced:
        value = live_value(value)
        own = value.primal if type(value) is _Symbol and value.level is self else value
        if type(own) is Traced and own.trace is self:
            return own
        key = id(value), is_exponent
        if key not in self._captured:
            actual: Any = _example_of(value, self._where)
            self.sources.append((value, is_exponent))
            self._captured[key] = Traced(self, self.recorder.input(value), actual)
        return self._captured[key]

    def record(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not self.open:
            return primitive.bind([_example_of(x, {}) if type(x) is Traced else x for x in inputs], params)
        operands = [self.traced(x, primitive is power and place == 1) for place, x in enumerate(inputs)]
        actual = primitive.bind([x.actual for x in operands], params)
        equation = Equation(
            primitive, params, tuple([x.symbol for x in operands]), actual.shape, actual.dtype
        )
        return Traced(self, self.recorder.add(equation), actual)

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        order = self.locating_order
        written = through_switches(primitive, inputs, params, order) if order else None
        return written or _Symbol(self, self.record(primitive, inputs, params))

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        return [_Symbol(self, out) for out in self.record_multiple(primitive, inputs, params)]

    def record_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        operands = [self.traced(x) for x in inputs]
        actuals = primitive.bind([x.actual for x in operands], params)
        positions = self.recorder.add_many(primitive, params, [x.symbol for x in operands], actuals)
        return [Traced(self, position, actual) for position, actual in zip(positions, actuals)]

    def detach(self, value: Value) -> Value:
        return self.process(DETACH, (value,), None)

    def read(self, value: Traced, reason: str) -> Any:
        seen = host_array(value.actual, reason)
        if self.open:
            self.reads[value.symbol] = seen.tobytes()
            if len(self.reads) > _MAX_READS:
                raise Unrecordable
        return seen


def run_equation(position: int, equation: Equation, operands: Sequence[Any]) -> Any:
    """As `bind`, but what is detached leaves the levels, since a nested solver takes only constants."""
    return detached(operands[0]) if equation.op is DETACH else bind(position, equation, operands)


class Path(NamedTuple):
    """A program whose first output is the result, and whose others must have the `expected` bytes.

    `sources` says where each input after the argument is: a constant, or the number of one of the callback's arrays
    and, for the first two of those, a place in it.
    """

    program: Program
    sources: tuple[Constant | tuple[int, int], ...]
    expected: tuple[bytes, ...]

    def _input(self, source: Constant | tuple[int, int], model: Equation, arrays: Sequence[Any]) -> Value:
        if isinstance(source, Constant):
            return source
        number, start = source
        if number > 1:
            return arrays[number]._read()
        size = int(np.prod(model.shape))
        part = arrays[number][start : start + size] if model.shape else arrays[number][start]
        if model.dtype.kind == "c":
            part = part + 1j * arrays[number][start + size : start + 2 * size]
        return array(part.reshape(model.shape), model.dtype)._read()

    def run(self, x: Any, arrays: Sequence[Any], apply: Apply) -> tuple[Any, Any]:
        """The result at `x`, and whether this path holds there."""
        models = [self.program.equations[position] for position in self.program.inputs[1:]]
        inputs = [self._input(source, model, arrays) for source, model in zip(self.sources, models)]
        result, *seen = map(wrap, interpret(self.program, [x._read(), *inputs], apply))
        holds = array(True)
        for each, expected in zip(seen, self.expected):
            holds = holds & np.all(each == np.frombuffer(expected, each.dtype).reshape(each.shape))
        return result, holds


def evaluate(
    paths: Sequence[Path], x: Any, arrays: Sequence[Any], apply: Apply = run_equation
) -> tuple[Any, Any]:
    """A recorded callback at `x`, and whether one of its paths holds there."""
    result, known = paths[0].run(x, arrays, apply)
    for path in paths[1:]:
        other, holds = path.run(x, arrays, apply)
        result, known = np.where(holds, other, result), known | holds
    return result, known


class Callback:
    """A function of one array, and its paths so far.

    Args:
        order: how many times its programs will be differentiated.
        shows_switches: whether its programs must have every jump and kink as a `Switch`.
    """

    def __init__(self, function: Callable[[Any], Any], order: int, shows_switches: bool = False) -> None:
        self._function, self._order = function, order
        self._locating_order = order if shows_switches else 0
        self.paths: tuple[Path, ...] = ()
        self._parameters: list[Any] = []
        self._numbers: list[Any] = []
        self._others: list[Any] = []

    def record(self, example: Any, where: Slice) -> None:
        """Add the path that holds at this point."""
        if len(self.paths) == _MAX_PATHS:
            raise Unrecordable
        try:
            with _Recording(self._order, where, self._locating_order) as level, np.errstate(all="ignore"):
                result = level.traced(array(self._function(level.argument(example)))._read())
        except (
            Exception
        ) as error:  # if the fault is the callback's own, it comes again when Python calls that
            raise Unrecordable from error
        program = level.recorder.finish([result.symbol, *level.reads])
        if self._locating_order == 1 and hides_jump_at_kink(program):
            self._locating_order = 2
            self.record(example, where)
            return
        self.paths += (
            Path(program, tuple(itertools.starmap(self._place, level.sources)), (*level.reads.values(),)),
        )

    def _place(self, value: Value, is_exponent: bool) -> Constant | tuple[int, int]:
        x = wrap(value)
        if type(value) is Constant and (is_exponent or value.dtype != FLOAT64):
            return value
        if has_derivative(value) and value.dtype.kind in "fc":
            start = sum(each.size for each in self._parameters)
            self._parameters += [x.real, x.imag] if value.dtype.kind == "c" else [x]
            return 0, start
        if not value.shape and value.dtype == FLOAT64:
            self._numbers.append(x)
            return 1, len(self._numbers) - 1
        self._others.append(x)
        return len(self._others) + 1, 0

    def arrays(self) -> list[Any]:
        """What the paths read: a vector of all that has derivatives, one of the other floats, and the rest."""
        parameters = self._parameters
        if any(x.ndim for x in parameters):
            parameters = np.concatenate([x.ravel() for x in parameters])  # type: ignore[assignment]
        return [real(parameters if len(parameters) else [0.0]), real(self._numbers or [0.0]), *self._others]

    def evaluate(self, x: Any) -> Any:
        """The result at a point where one of the paths holds, with its derivatives."""
        return evaluate(self.paths, array(x), self.arrays())[0]

    def derivative_order(self) -> int:
        return derivative_order(*self._parameters)

    def has_branches(self) -> bool:
        return any(path.expected for path in self.paths)


def with_all_paths(callbacks: Sequence[Callback], attempt: Callable[[Slice], T], where: Slice) -> T:
    """``attempt(where)``, which is repeated after recording each path that it lacks."""
    while True:
        try:
            return attempt(where)
        except UnknownPath as unknown:
            callbacks[unknown.args[0]].record(unknown.args[1], where)


class Kernel:
    """A function of DualArrays for calls with ndarrays of one set of shapes. It is interpreted until it is hot.

    It reads nothing but its arguments, so it needs none of the checks of `jit`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._calls = np.errstate(all="ignore")(function), 0
        self._replay: Replayer | None = None

    def __call__(self, is_hot: bool, *arrays: Any) -> list[Any]:
        """The results. The arrays must be contiguous."""
        if self._replay is None:
            self._calls += _HOT if is_hot else 1
            if self._calls >= _HOT:
                self._replay = _alone(self._compiled, arrays)
        return (self._replay and self._replay(arrays)) or _alone(self._interpreted, arrays)

    def _interpreted(self, arrays: Sequence[Any]) -> list[Any]:
        return [np.array(x) for x in self._function(*map(array, arrays))]

    def _compiled(self, arrays: Sequence[Any]) -> Replayer:
        trace = Trace(CPU)
        try:
            inputs = [wrap(trace.input(Data(np.array(x)[()], CPU), np.asarray(x).strides)) for x in arrays]
            symbols = [trace.symbol_of(primal_data(x._read())) for x in self._function(*inputs)]
        finally:
            trace.close()
        return compiled(trace, symbols)


def _alone(function: Callable[..., T], *args: Any) -> T:
    """The call in an empty context, out of sight of the running transforms, of which it is one operation."""
    return contextvars.Context().run(function, *args)


def contiguous(arrays: Sequence[Any]) -> list[Any]:
    return [np.asarray(x, order="C") for x in arrays]


@functools.lru_cache(maxsize=256)
def kernel(function: Callable[..., Any], *structure: Hashable) -> Kernel:
    """``function(*structure, *arrays)`` as a function of the arrays, which callbacks of equal structure share."""
    return Kernel(functools.partial(function, *structure))
