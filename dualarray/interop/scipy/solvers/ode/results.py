"""The parts of ``solve_ivp``'s result whose lengths depend on the steps."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.dualarray import DualArray
from dualarray.interop.scipy.solvers.arrays import array, is_traced, real
from dualarray.interop.scipy.solvers.ode.segments import polynomial_at
from dualarray.interop.scipy.solvers.ode.stepping import Log
from dualarray.transforms.solver_support import constant, over_slices


def common_length(name: str, what: str, count: Any) -> int:
    """A length that all the slices of `vmap` must share."""
    most, fewest = int(over_slices(np.max, count)), int(over_slices(np.min, count))
    if most != fewest:
        raise ValueError(
            f"{name}: under vmap every slice must have the same number of {what}, received from {fewest} to {most}; "
            "use a Python loop, or ask for less"
        )
    return most


class _Pending(NamedTuple):
    make: Callable[[], Any]
    #: The array at the last step, without the axis of steps.
    last: Any
    is_by_rows: bool


_SLOT: Any = vars(ArrayBase)["_storage"]


def _resolving(name: str) -> property:
    def read(self: Any) -> Any:
        made = _SLOT.__get__(self).make()
        self.__class__ = DualArray
        self._storage, self._chain, self._kind = made._storage, made._chain, made._kind
        return getattr(self, name)

    return property(read)


class _AlongSteps(DualArray):
    """An array with an axis of steps, which becomes a plain DualArray when anything but its last step is used.

    Its length is a guard of `jit` that would fail at most new points, and ``result.y[:, -1]`` has no need of it.
    """

    __slots__ = ()
    _storage, _chain, _kind = map(_resolving, ("_storage", "_chain", "_kind"))

    def __getitem__(self, key: Any, /) -> Any:
        _, last, is_by_rows = _SLOT.__get__(self)
        keys = list(key) if type(key) is tuple else [key]
        if len(keys) == 2 and keys[0] is ...:
            keys[:1] = [slice(None)] * last.ndim
        keys += [slice(None)] * (last.ndim + 1 - len(keys))
        step = keys.pop(0 if is_by_rows else -1)
        if len(keys) == last.ndim and all(type(each) in (int, slice) for each in (step, *keys)):
            if step == -1:
                return last[tuple(keys)].copy()
            if step == slice(None):
                return _along_steps(lambda: DualArray.__getitem__(self, key), last[tuple(keys)], is_by_rows)
        self._read()
        return self[key]

    def __iter__(self) -> Iterator[Any]:
        _, last, is_by_rows = _SLOT.__get__(self)
        return (self[row] for row in range(len(last) if last.ndim and not is_by_rows else len(self)))

    @property
    def T(self) -> DualArray:
        _, last, is_by_rows = _SLOT.__get__(self)
        return _along_steps(lambda: np.transpose(self), last, not is_by_rows)


def _along_steps(make: Callable[[], Any], last: Any, is_by_rows: bool) -> Any:
    pending = object.__new__(_AlongSteps)
    _SLOT.__set__(pending, _Pending(make, last, is_by_rows))
    return pending


def _with_last(starts: Any, filled: Any, last: Any) -> Any:
    """The filled rows and then `last`, along the last axis. Slices with fewer steps repeat it."""
    count = int(over_slices(np.max, filled)) + 1
    return np.where(np.arange(count) < filled, starts[:count].T, last[..., None])


def at_steps(steps: Log, t0: Any, y0: Any, last: tuple[Any, Any]) -> tuple[Any, Any]:
    """The times of the steps and the solution at them. The first and the last have the derivatives of the ends."""

    def times() -> Any:
        return _with_last(np.concatenate([t0[None], constant(steps.rows[1:, 0].real)]), steps.filled, last[0])

    def states() -> Any:
        return _with_last(np.concatenate([y0[None], steps.rows[1:, 2 : 2 + y0.size]]), steps.filled, last[1])

    if is_traced(steps.filled):
        return _along_steps(times, last[0], False), _along_steps(states, last[1], False)
    return times(), states()


class DenseOutput:
    """The solution as a function of time, as SciPy's ``OdeSolution`` is."""

    def __init__(
        self, steps: Log, direction: float, times: Any, t0: Any, y0: Any, last: tuple[Any, Any]
    ) -> None:
        self._steps, self._direction, self._y0 = steps, direction, y0
        self.ts, self.ascending = times, direction > 0
        self.t_min, self.t_max = (t0, last[0]) if self.ascending else (last[0], t0)

    @property
    def n_segments(self) -> int:
        return len(self.ts) - 1

    def __call__(self, t: Any) -> Any:
        t, (rows, filled) = real(t), self._steps
        if t.ndim > 1:
            raise ValueError(f"the dense output takes a time or a vector of times, received shape {t.shape}")
        starts = np.where(np.arange(len(rows)) < filled, self._direction * constant(rows[:, 0].real), np.inf)
        chosen = rows[np.maximum(np.searchsorted(starts, self._direction * constant(t).ravel()) - 1, 0)]
        start, h = constant(chosen[:, :2].real).T
        coefficients = chosen[:, 2:].T.reshape(-1, self._y0.size, t.size)
        y = polynomial_at(coefficients, (t.ravel() - start) / np.where(filled > 0, h, 1.0))
        return array(np.where(filled > 0, y, self._y0[:, None]).reshape(self._y0.size, *t.shape))
