"""Forward mode: dual numbers with any number of directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.levels import Scope, StructuralTracer, innermost
from dualarray.core import nans
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.settings import settings
from dualarray.core.values import Tracer, Value, live_value, open_levels
from dualarray.ops.linear import full
from dualarray.ops.shaping import narrow


class Dual(StructuralTracer):
    """`partials` has the primal's dtype, and its shape behind a leading direction axis."""

    __slots__ = ("partials",)
    parts = ("primal", "partials")

    def __init__(self, level: "ForwardLevel", primal: Value, partials: Value) -> None:
        super().__init__(level, primal)
        self.partials = partials


class ForwardLevel(Scope):
    """Directions are independent, so a level with a `budget` can drop the last ones at any time.

    It does when an array of partials would have more elements than that. `directions` is how many remain.
    """

    __slots__ = ("budget", "directions")
    #: Whether the library opened it for its own ends, so that its NaNs are no concern of the user's.
    hidden = False

    def __init__(self, height: float | None = None, directions: int = 0, budget: int = 0) -> None:
        super().__init__(height)
        self.directions = directions
        self.budget = budget

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        tangents = [value.partials if value.height == self.height else None for value in inputs]
        primals = [value.primal if value.height == self.height else value for value in inputs]
        out: Value = primitive.bind(primals, params)
        if out.dtype.kind not in "fc":
            return out
        if self.budget:
            if out.size * self.directions > self.budget:
                self.directions = max(1, self.budget // out.size)
            tangents = [tangent and self._remaining(tangent) for tangent in tangents]
        count = count_directions(primitive.name, tangents)
        with np.errstate(all="ignore"):
            if settings().debug_nans and not self.hidden:
                partials = _push_watched(primitive, out, primals, tangents, params)
            else:
                partials = primitive.jvp(out, primals, tangents, params)
        return Dual(self, out, partials or full(0, (count, *out.shape), out.dtype, out.device))

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        if not self.open:
            return self.bypass(primitive, inputs, params)  # type: ignore[return-value]
        if self.budget:
            largest = max(value.size for value in inputs)
            self.directions = max(1, min(self.directions, self.budget // max(largest, 1)))
        primals, tangents = zip(*map(self.split, inputs))
        count_directions(primitive.name, tangents)
        return [Dual(self, x, dx) if dx else x for x, dx in zip(*primitive.jvp(primals, tangents, params))]

    def _remaining(self, partials: Value) -> Value:
        return narrow(partials, 0, range(self.directions)) if self.budget else partials

    def split(self, value: Value) -> tuple[Value, Value | None]:
        """The primal and this level's partials, whether or not the level is still open."""
        while isinstance(value, Tracer) and value.level is not self and not value.level.open:
            value = value.primal
        if isinstance(value, Dual) and value.level is self:
            return value.primal, self._remaining(value.partials)
        return value, None


def _push_watched(
    primitive: Any, out: Value, primals: Sequence[Value], tangents: Sequence[Value | None], params: Any
) -> Value | None:
    watching, origin = nans.is_watching(), nans.line()
    inherited = not watching or nans.in_any([out, *tangents])
    with nans.unwatched(origin):
        partials = primitive.jvp(out, primals, tangents, params)
    if not inherited and nans.in_any([partials]):
        raise nans.refuse(
            f"the derivative of {primitive.name} made a NaN in forward mode", origin, nans.SINGULAR
        )
    return partials


def count_directions(name: str, tangents: Sequence[Value | None]) -> int:
    counts = {tangent.shape[0] for tangent in tangents if tangent}
    if len(counts) > 1:
        raise ValueError(
            f"{name}: the operands carry different numbers of partials, {sorted(counts)}; "
            "give every array from dual() the same k, with zeros for directions that do not move it"
        )
    return counts.pop()


class SharedLevel(ForwardLevel):
    """The level of the arrays that `dual` makes.

    Inside a transform they need a level above that transform's, so that it can differentiate their
    partials. They then cannot meet those made outside it, which would be another perturbation.
    """

    __slots__ = ()

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if self is not _OUTERMOST and self.open:
            for value in inputs:
                self._require_no_other(primitive.name, value)
        return super().process(primitive, inputs, params)

    def _require_no_other(self, name: str, value: Value) -> None:
        if any(isinstance(level, SharedLevel) and level is not self for level in open_levels(value)):
            raise DerivativeError(
                f"{name}: an array made by dual() outside the running transform is used as a dual number "
                f"inside it, at {user_line()}. Use jvp inside the transform, or read .primal and .partials "
                "of its result."
            )


_OUTERMOST = SharedLevel(1)


def shared_level() -> SharedLevel:
    scope = innermost()
    if scope is None:
        return _OUTERMOST
    if not isinstance(scope.companion, SharedLevel):
        scope.companion = SharedLevel(scope.height + 0.5)
    return scope.companion


def make_dual(primal: Value, partials: Value) -> Dual:
    for value in (primal, partials):
        if any(isinstance(level, SharedLevel) for level in open_levels(value)):
            raise DerivativeError(
                f"dual: received an array that has partials already, at {user_line()}. "
                "All dual() arrays share one level: pass its .primal, or nest jvp for higher derivatives."
            )
    return Dual(shared_level(), primal, partials)


def split_dual(name: str, value: Value) -> tuple[Value, Value | None]:
    """What ``.primal`` and ``.partials`` give."""
    value = live_value(value)
    if isinstance(value, Dual) and isinstance(value.level, SharedLevel):
        return value.primal, value.partials
    if value.height:
        shared_level()._require_no_other(name, value)
    return value, None
