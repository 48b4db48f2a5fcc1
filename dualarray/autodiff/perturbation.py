"""Limits in the reverse pass, for a rule that divides zero by zero.

The rule's operation perturbs one of its results: it adds a tangent at a level just beneath the
tape. All that follows carries it, the reverse pass too, and so the cotangent comes back with the rate at which
it changes. That is the numerator of l'Hopital's rule.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dualarray.autodiff.batching import Batched
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.step_recording import StepRecorder
from dualarray.autodiff.tape import Tape
from dualarray.core.values import Value, live_value, open_levels
from dualarray.ops.linear import full
from dualarray.ops.shaping import reshape
from dualarray.ops.ufuncs import add


class Perturbation(ForwardLevel):
    """The forward level of a tape's perturbations. It is open while its tape is, and during each sweep."""

    __slots__ = ("_sweeps", "_tape")
    hidden = True

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape.height - 0.125)
        self._tape = tape
        self._sweeps: list[None] = []

    @property
    def open(self) -> bool:
        return self._tape.open or bool(self._sweeps)

    @open.setter
    def open(self, unused: bool) -> None:
        pass

    @contextmanager
    def sweeping(self) -> Iterator[None]:
        self._sweeps.append(None)
        try:
            yield
        finally:
            self._sweeps.pop()


def only_tape(value: Value) -> Tape | None:
    """The tape that the value is on, if no other derivative of it is being taken."""
    levels: set[Any] = {level for level in open_levels(value) if level.differentiates}
    tapes = {level.tape if isinstance(level, StepRecorder) else level for level in levels}
    tape = tapes.pop() if len(tapes) == 1 else None
    return tape if isinstance(tape, Tape) else None


def perturb(tape: Tape, value: Value, direction: Value) -> Value:
    if not isinstance(tape.perturbation, Perturbation):
        tape.perturbation = Perturbation(tape)
    zeros = full(-0.0, direction.shape, direction.dtype, direction.device)
    return add(value, Dual(tape.perturbation, zeros, reshape(direction, (1, *direction.shape))))


def perturbation_tangent(cotangent: Value) -> Value | None:
    """The tangent of a cotangent along the perturbation, or None if it has none."""
    value = live_value(cotangent)
    if isinstance(value, Batched):
        rate = perturbation_tangent(value.primal)
        return rate and value.replaced(primal=rate)
    if isinstance(value, Dual) and isinstance(value.level, Perturbation):
        return reshape(value.partials, value.shape)
    return None
