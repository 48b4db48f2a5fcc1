"""Runs one of SciPy's searches on the plain values of callbacks and arrays that transforms are following.

Under `jit` and `vmap` the search is one operation, which holds the callbacks as programs. Otherwise, and for callbacks
that cannot be recorded, SciPy calls them in Python.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import OptimizeResult

from dualarray.array.storage import is_recording
from dualarray.autodiff.levels import running
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import array, plain
from dualarray.interop.scipy.solvers.callbacks import (
    Callback,
    Path,
    Slice,
    UnknownPath,
    Unrecordable,
    contiguous,
    evaluate,
    example_of,
    kernel,
    slices,
    with_all_paths,
)
from dualarray.interop.scipy.solvers.probe import probes_paused
from dualarray.transforms.solver_support import constant, running_order

#: From a function of one DualArray to another, such as its gradient.
Transform: TypeAlias = Callable[[Callable[[Any], Any]], Callable[..., Any]]


def itself(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


class Function:
    """A callback of one DualArray.

    Under `vmap`, Python cannot branch on the solution. So a search leaves here the paths that it has found, and they
    serve for the calls that follow.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.current = function

    def __call__(self, x: Any) -> Any:
        return self.current(x)


class PlainFunction:
    """A callback as SciPy calls it, with ndarrays like `model`."""

    def __init__(self, function: Callable[[Any], Any], model: Any) -> None:
        self._function, self._model = function, model

    def derived(self, transform: Transform) -> Callable[[Any], Any]:
        function = transform(lambda x: array(self._function(x)))
        return lambda x: plain(function(array(_like(self._model, x))))

    @property
    def value(self) -> Callable[[Any], Any]:
        return self.derived(itself)


def _like(model: Any, x: Any) -> Any:
    return np.asarray(x).astype(model.dtype, "C", "same_kind").reshape(model.shape)


def _transformed(paths: tuple[Path, ...], transform: Transform, x: Any, *arrays: Any) -> Any:
    """The transformed programs at `x`, and if they branch, whether a path holds."""
    result = transform(lambda x: evaluate(paths, x, arrays)[0])(x)
    return (result, evaluate(paths, x, arrays)[1]) if paths[0].expected else (result,)


class Compiled:
    """The kernels of a recorded callback, which is number `number` of its search."""

    def __init__(self, number: int, paths: tuple[Path, ...], model: Any) -> None:
        self.number, self.model, self.is_hot = number, model, is_recording()
        self.kernel = functools.cache(functools.partial(kernel, _transformed, paths))


class RecordedFunction(PlainFunction):
    """A recorded callback, with the values in one call of the arrays that it closes over."""

    def __init__(self, compiled: Compiled, arrays: Sequence[Any]) -> None:
        self._compiled, self._arrays = compiled, contiguous(arrays)

    def derived(self, transform: Transform) -> Callable[[Any], Any]:
        compiled, arrays = self._compiled, self._arrays
        run, model, is_hot = compiled.kernel(transform), compiled.model, compiled.is_hot
        ready = float if model.dtype == float and not model.shape else None

        def call(x: Any) -> Any:
            results = run(is_hot, x if type(x) is ready else _like(model, x), *arrays)
            if len(results) > 1 and not results[1]:
                raise UnknownPath(compiled.number, _like(model, x))
            return results[0][()]

        return call


#: ``run(functions, *inputs)`` calls SciPy, and gives its results by name.
Run: TypeAlias = Callable[..., dict[str, Any]]


class Deferred:
    """A result that is no number, such as a message. Only a program that reads it pays with a guard of `jit`."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self.read = read


class Report(OptimizeResult):  # type: ignore[misc]
    """SciPy's dictionary with attributes, whose deferred entries are read when they are asked for."""

    def __getitem__(self, key: str) -> Any:
        entry = super().__getitem__(key)
        return entry.read() if isinstance(entry, Deferred) else entry

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> Any:
        return [(key, self[key]) for key in self]

    def values(self) -> Any:
        return [self[key] for key in self]


def _is_numeric(entry: Any) -> bool:
    return (
        isinstance(entry, (int, float, complex, np.generic, np.ndarray))
        and np.asarray(entry).dtype.kind in "biufc"
    )


class _Packing:
    """Results like those of a first run, as one vector. A string is its number among those that have been seen."""

    def __init__(self, first: dict[str, Any]) -> None:
        self._first = first
        self._strings: dict[str, int] = {}
        self._numeric = {key: np.asarray(entry) for key, entry in first.items() if _is_numeric(entry)}
        self._texts = [key for key, entry in first.items() if isinstance(entry, str)]
        self.length = sum(model.size for model in self._numeric.values()) + len(self._texts)
        self.dtype = np.result_type(float, *self._numeric.values())

    def packed(self, results: dict[str, Any]) -> Any:
        vector, start = np.empty(self.length, self.dtype), 0
        for key, model in self._numeric.items():
            if model.shape:
                vector[start : start + model.size] = np.reshape(results[key], model.size)
            else:
                vector[start] = results[key]
            start += model.size
        vector[start:] = [self._strings.setdefault(results[key], len(self._strings)) for key in self._texts]
        return vector

    def unpacked(self, vector: Any) -> Report:
        def first_only(key: str) -> Any:
            plain(vector)  # any other object is that of the first run, so the run must be the same
            return self._first[key]

        report, start = Report({key: Deferred(functools.partial(first_only, key)) for key in self._first}), 0
        for key, model in self._numeric.items():
            part = vector[start : start + model.size].reshape(model.shape)
            report[key], start = (
                array(part if model.dtype.kind == "c" else part.real, model.dtype),
                start + model.size,
            )
        for place, key in enumerate(self._texts, start):
            report[key] = Deferred(lambda place=place: list(self._strings)[int(vector[place].real)])  # type: ignore[misc]
        return report


def _recorded(
    run: Run, functions: Sequence[Function], start: Any, inputs: Sequence[Any], order: int
) -> Report:
    callbacks = [Callback(function, order) for function in functions]
    model = example_of(start, {})
    for callback in callbacks:
        callback.record(model, {})
    branches = any(callback.has_branches() for callback in callbacks)
    serves_later = branches and any(not level.differentiates for level in running())
    if serves_later and order < running_order() + 2:  # the derivative of a minimum takes a Hessian
        return _recorded(run, functions, start, inputs, running_order() + 2)

    def prepared() -> tuple[Callable[..., dict[str, Any]], list[Any]]:
        groups = [callback.arrays() for callback in callbacks]
        compiled = [Compiled(number, callback.paths, model) for number, callback in enumerate(callbacks)]
        ends = list(itertools.accumulate([len(inputs), *map(len, groups)]))

        def on_host(*arrays: Any) -> dict[str, Any]:
            plains = [RecordedFunction(each, arrays[a:b]) for each, a, b in zip(compiled, ends, ends[1:])]
            return run(plains, *[np.array(x)[()] for x in arrays[: ends[0]]])

        return on_host, [*inputs, *[x for group in groups for x in group]]

    def attempt(where: Slice) -> dict[str, Any]:
        on_host, arrays = prepared()
        return on_host(*[example_of(x, where) for x in arrays])

    firsts = [with_all_paths(callbacks, attempt, where) for where in (slices() if branches else [{}])]
    packing, (on_host, arrays) = _Packing(firsts[0]), prepared()
    call = lambda *arrays: packing.packed(on_host(*arrays))
    for function, callback in zip(functions, callbacks) if serves_later else ():
        function.current = callback.evaluate
    return packing.unpacked(host_call(call, arrays, (), (packing.length,), packing.dtype))


def search(
    run: Run,
    functions: Sequence[Function],
    start: Any,
    inputs: Sequence[Any] = (),
    order: int = 2,
) -> Report:
    """The results of `run`, whose arrays of floats are constant DualArrays.

    Args:
        functions: of one array like `start`, which is in their domain.
        inputs: the other arrays that `run` takes.
        order: how many times `run` may differentiate the functions; or -1 if they must be called in Python.
    """
    if order >= 0 and (
        is_recording() or any(level.symbolic or not level.differentiates for level in running())
    ):
        with contextlib.suppress(Unrecordable):
            return _recorded(run, functions, start, inputs, order)
    with probes_paused():
        results = run(
            [PlainFunction(function, start) for function in functions], *plain(tuple(map(constant, inputs)))
        )
    is_inexact: Callable[..., Any] = lambda entry: _is_numeric(entry) and np.asarray(entry).dtype.kind in "fc"
    return Report({key: array(entry) if is_inexact(entry) else entry for key, entry in results.items()})
