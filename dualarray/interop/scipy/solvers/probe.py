"""The level through which a callback is called, to see how it depends on what is being differentiated.

Note [Probe]. Steps that suit the state may be far too long for its derivatives, which can move while it is at rest.
Reverse mode does not have those derivatives until the end. So the solver carries one of its own, the *probe*, along a
fixed pseudo-random direction, and controls its error too. The parameters may be anywhere in a closure: every operand
that has a derivative gets its share of the direction when it first meets the time or the state.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import detached
from dualarray.autodiff.duals import Dual
from dualarray.autodiff.levels import running
from dualarray.core.values import Tracer, Value, has_derivative, live_value
from dualarray.interop.scipy.solvers.arrays import Variable, array, for_scipy, real
from dualarray.interop.scipy.solvers.switches import (
    Switch,
    hides_switch,
    refuse_unlocated,
    switch_of,
    tests_equality,
    through_switches,
)
from dualarray.ir.dtypes import Shape
from dualarray.loops.symbols import NotRollable
from dualarray.ops import ufuncs as ew
from dualarray.ops.linear import full
from dualarray.transforms.solver_support import HiddenLevel, running_order


@functools.lru_cache(maxsize=1024)
def _weights(seed: int, shape: Shape) -> Any:
    """Unrelated numbers near 1, so that the effects of equal parameters do not cancel."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


def direction_for(value: Value, seed: int) -> Any:
    """A change of `value` that is as large as itself, and at least 1."""
    return (np.maximum(np.abs(wrap(detached(value))), 1) * _weights(seed, value.shape)).astype(value.dtype)


class Watched(Tracer):
    """A value that depends on the time or the state, and does not move with the probe."""

    __slots__ = ()
    passive = True


class Crossing(NamedTuple):
    """One operation of `SWITCHES`: the quantity that it tests, the side that this is on, and the side taken."""

    quantity: Any
    natural: Any
    taken: Any


class ProbeLevel(HiddenLevel):
    """One call of a right-hand side. The results keep their other derivatives, and the probe has none.

    Args:
        order: that of the derivatives being taken.
        signature: an array of one element, to which each switch adds a number that depends on its side.
        sides: those that the first switches must take. If it is given, `crossings` lists every switch and kink.
    """

    __slots__ = (
        "_magnitudes",
        "_order",
        "_sides",
        "_signature",
        "_switches",
        "branches",
        "crossings",
        "is_paused",
        "parameters",
    )

    def __init__(self, order: int, signature: Any = None, sides: Sequence[Any] | None = None) -> None:
        super().__init__()
        self._order, self._signature, self._sides = order, signature, sides
        self._switches = 0
        #: The operands of the absolute values whose kinks matter only if a division follows.
        self._magnitudes: list[Value] = []
        self.crossings: list[Crossing] = []
        #: How many operands had a derivative.
        self.parameters = 0
        #: Whether another time or state could lead to other operations.
        self.branches = False
        self.is_paused = False

    @property
    def locating_order(self) -> int:
        return 0 if self.is_paused else self._order if self._sides is None else max(self._order, 2)

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        primals = [value.primal if value.height == self.height else value for value in inputs]
        if self.is_paused:
            return primitive.bind(primals, params)
        tangents = [self.tangent(value) for value in inputs]
        if any(tangents):
            if written := through_switches(primitive, inputs, params, self.locating_order):
                return written
            refuse_unlocated(primitive, inputs[0], params, self._order)
        out: Value = primitive.bind(primals, params)
        switch = switch_of(primitive, primals[0], out, self.locating_order)
        if switch or out.dtype.kind not in "fc":
            self.branches = True
        if switch and any(tangents):
            out = self._switched(switch, primals, out)
        elif any(tangents) and tests_equality(primitive, primals[0], out):
            out = self._equality(out)
        elif any(tangents):
            self._note_quotient_of_magnitude(primitive, primals, tangents)
        if not any(tangents) or out.dtype.kind not in "fc":
            return Watched(self, out)
        partials = primitive.jvp(detached(out), [detached(value) for value in primals], tangents, params)
        return Dual(self, out, partials or full(0, (1, *out.shape), out.dtype, out.device))

    def process_multiple(self, primitive: Any, inputs: Sequence[Any], params: Any) -> list[Value]:
        primals = [value.primal if value.height == self.height else value for value in inputs]
        if not self.open or self.is_paused:
            return primitive.bind(primals, params)
        self.branches, tangents = True, [self.tangent(value) for value in inputs]
        if not any(tangents):
            return [Watched(self, out) for out in primitive.bind(primals, params)]
        if (self._signature is not None or self._sides is not None) and hides_switch(params, self._order):
            raise NotRollable("a solver's callback may jump within it")
        pairs = zip(*primitive.jvp(primals, tangents, params))
        return [
            Dual(self, out, detached(partials)) if partials else Watched(self, out) for out, partials in pairs
        ]

    def tangent(self, value: Value) -> Value | None:
        """How an operand moves with the probe, behind an axis of length 1."""
        if value.height == self.height:
            return value.partials if isinstance(value, Dual) else None
        if value.dtype.kind not in "fc" or not has_derivative(value):
            return None
        self.parameters += 1
        return direction_for(value, self.parameters)[None]._read()

    def _switched(self, switch: Switch, operands: Sequence[Value], out: Value) -> Value:
        if self._sides is None:
            self._sign(lambda: switch.side_of(out, operands))
            return out
        natural = switch.side_of(out, operands)
        taken = self._taken(natural)
        self.crossings.append(Crossing(wrap(switch.crossing(*operands)), natural, taken))
        return switch.result(taken._read(), *operands)

    def _taken(self, natural: Any) -> Any:
        sides, number = self._sides or (), len(self.crossings)
        return sides[number] if number < len(sides) else natural

    def _equality(self, out: Value) -> Value:
        """It is held like a switch, but is never on the wrong side. See Note [Jumps at kinks]."""
        if self._sides is None:
            self._sign(lambda: wrap(detached(out)))
            return out
        taken = self._taken(wrap(detached(out)))
        self.crossings.append(Crossing(real(np.zeros(taken.shape)), taken, taken))
        held: Value = taken._read()
        return held

    def _note_quotient_of_magnitude(
        self, primitive: Any, operands: Sequence[Value], tangents: Sequence[Value | None]
    ) -> None:
        """Sign for the kinks of the earlier absolute values, at a division by something that moves."""
        if primitive is ew.absolute and operands[0].dtype.kind == "f":
            self._magnitudes.append(operands[0])
        elif self._magnitudes and primitive in (ew.divide, ew.reciprocal) and tangents[-1]:
            self.branches = True
            while self._magnitudes:
                x = self._magnitudes.pop()
                self._sign(lambda x=x: wrap(ew.signbit(detached(x))))

    def _sign(self, side: Callable[..., Any]) -> None:
        """Add a side to the signature, if one is wanted."""
        if self._signature is not None:
            found, self._switches = real(side()), self._switches + 1
            self._signature[0] = self._signature[0] + np.sum(found * _weights(self._switches, found.shape))

    def observe(
        self, function: Callable[..., Any], arguments: Sequence[Any], probe: Any = None
    ) -> tuple[Any, Any]:
        """The function's result, and its change along the probe, which moves the last argument by `probe`."""
        with self:
            values: list[Value] = [Watched(self, x._read()) for x in arguments]
            if probe is not None:
                values[-1] = Dual(self, arguments[-1]._read(), probe[None]._read())
            result = live_value(array(function(*map(wrap, values)))._read())
            change = self.tangent(result)
        primal = wrap(result.primal if isinstance(result, Tracer) and result.level is self else result)
        return primal, wrap(detached(change))[0] if change else np.zeros_like(primal)


@contextlib.contextmanager
def probes_paused() -> Iterator[None]:
    """A block for a search inside a callback. The number of its calls must not change the directions that follow."""
    levels = [level for level in running() if isinstance(level, ProbeLevel) and not level.is_paused]
    for level in levels:
        level.is_paused = True
    try:
        yield
    finally:
        for level in levels:
            level.is_paused = False


def watched_for_scipy(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `for_scipy`, but the attempt also ends if an argument is compared with a parameter.

    The result of ``1 if t < p else 0`` has no derivative, though its integral has one. A function in which the first
    call finds no switch is not watched again.
    """
    call, may_branch = for_scipy(function), bool(running_order())

    def watched(*args: Any) -> Any:
        nonlocal may_branch
        if may_branch:
            level = ProbeLevel(1)
            with contextlib.suppress(
                TypeError, AttributeError
            ):  # compiled code takes ndarrays, and no parameters
                level.observe(function, [array(x) for x in args])
            if level.parameters:
                raise Variable
            may_branch = level.branches
        return call(*args)

    return watched
