"""What the eigenvalue and singular value decompositions share.

Note [Repeated values]. A perturbation ``p``, written in the basis of eigenvectors, turns vector ``j`` towards
vector ``i`` at the rate ``p[i, j] / (w[j] - w[i])``. Where values repeat, the basis of their eigenspace is
arbitrary and that rate is ``p / 0``, yet a result that does not depend on the choice is smooth. The rules
give its derivative where they can know it, and NaN where they cannot:

* A single forward direction gets the one basis that it does not turn, in which ``p[i, j] = 0``. Nothing is
  then undetermined, for any use of values and vectors. Several directions have no such basis in common, so a
  Jacobian goes on with one at a time; in a `dual` array, a direction that couples two vectors makes their
  tangents NaN. Where the caller sees only the values, no common basis is needed, and a Hessian takes its
  directions `separately`.
* Reverse mode divides the cotangent of the turn by the gap. A result that ignores the basis has none, and if
  it ignores the values too, it has none nearby, so the term is zero. If it uses them, as ``v f(w) v^H`` does,
  the term is a limit. A first derivative finds it by perturbing the values apart. For a higher one the
  cotangents do not hold it, and the term is NaN. A cotangent of zero does not show that the values are
  unused: `UseFlag` does.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError

from dualarray.autodiff.batching import detached
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.perturbation import only_tape, perturb, perturbation_tangent
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value, host_array, is_differentiated, live_value, open_levels, primal_data
from dualarray.ir.dtypes import BOOL, FLOAT32, FLOAT64, Shape, real_dtype
from dualarray.linalg.primitives.gaps import Symmetry, nan_unless_zero
from dualarray.linalg.primitives.matrix_primitive import Factorization, Tangents, pack, transpose
from dualarray.linalg.primitives.separately import has_directions_under_tape, separately
from dualarray.linalg.primitives.stacks import (
    as_column,
    as_matrix,
    as_row,
    columns,
    epsilon,
    largest,
    last_axes,
    on_diagonal,
    real,
    rows,
    total,
)
from dualarray.linalg.primitives.use_flags import FLAGS, PERTURBED, VALUES, VECTORS, flag_use
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, times_partial
from dualarray.ops.indexed import iota
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import broadcast_to, full, zeros_like
from dualarray.ops.reductions import max_over
from dualarray.ops.shaping import reshape

#: What to compute. Only the singular value decomposition has a "full" form.
Extent = Literal["values", "vectors", "full"]

#: Values count as equal within this fraction of the largest. Rounding was seen to split a repeated eigenvalue
#: by up to 26 eps at n = 200. Single precision cannot afford a margin, for distinct values come that close.
_EQUAL = {FLOAT32: 32 * epsilon(FLOAT32), FLOAT64: 256 * epsilon(FLOAT64)}

HERMITIAN_OVER_DIFFERENCES, SKEW_OVER_DIFFERENCES = Symmetry(1, -1), Symmetry(-1, -1)


def _apart(values: Value) -> Value:
    """Distinct positive numbers, one for each value."""
    return ew.add(astype(iota(values.shape[-1], values.device), values.dtype), 1)


class Spectral(Factorization):
    """The factors are the values, matrices whose columns are the vectors, and three entries for `UseFlag`.

    ``params`` is an `Extent`. A second input is a direction that the basis should be adapted to.
    """

    #: Whether the values are real and sorted, so that a basis can be adapted.
    ordered = True

    def vector_shapes(self, height: int, width: int, params: Extent) -> list[Shape]:
        return [(height, width)]

    def decompose(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        """The values, and the vectors if they are wanted."""
        raise NotImplementedError

    def tangents(self, factors: Sequence[Value], divisors: Sequence[Value], da: Value) -> Sequence[Value]:
        """The tangents of the values and the vectors."""
        raise NotImplementedError

    def divisors(self, factors: Sequence[Value]) -> list[Value]:
        """The divisors in `tangents`, which are linear in the values."""
        return [self.gaps(factors)]

    def rough_divisors(self, factors: Sequence[Value]) -> list[Value]:
        """Arrays that have a zero wherever the `divisors` may."""
        return self.divisors(factors)

    def is_singular(self, factors: Sequence[Value]) -> bool:
        """Whether a divisor is zero, in any matrix of a stack or a batch."""
        zeros = [ew.equal(primal, 0) for primal in self.rough_divisors(list(map(detached, factors)))]
        flat = [reshape(primal_data(each), (primal_data(each).size,)) for each in zeros]
        return any(
            each.size and host_array(primal_data(max_over(each, (0,))), "repeated values") for each in flat
        )

    def gaps(self, factors: Sequence[Value]) -> Value:
        return differences(factors[0], resolution(factors[0]))

    def vanishes(self, values: Value) -> Value:
        """Where a value, though simple, makes the tangent of its vector unbounded."""
        return full(False, values.shape, BOOL, values.device)

    def __call__(self, x: Value, extent: Extent) -> list[Value]:
        if extent == "values" and self.ordered and has_directions_under_tape(x):
            row = separately(lambda x: as_row(self._decomposed(x, extent)[0]), x)
            return [reshape(row, row.shape[:-2] + row.shape[-1:])]
        return self._decomposed(x, extent)

    def _decomposed(self, x: Value, extent: Extent) -> list[Value]:
        if extent == "values" or not is_differentiated(x):
            return self.factors(self.bind((x,), extent), x, extent)
        chunked = [
            level for level in open_levels(x) if isinstance(level, ForwardLevel) and level.directions > 1
        ]
        if chunked and self.ordered and self.is_singular(self._decomposed(detached(x), extent)):
            for level in chunked:
                level.directions = 1
        packed = self.bind((x,), extent)
        values, *vectors = self.factors(packed, x, extent)
        if (tape := only_tape(x)) and self.is_singular([values, *vectors]):
            values = perturb(tape, self.factors(flag_use(packed, PERTURBED), x, extent)[0], _apart(values))
        return [values, *vectors]

    def factors(self, packed: Value, x: Value, params: Extent) -> list[Value]:
        if params == "values":
            values, vectors = packed, []
        else:
            values = self.unpack(flag_use(packed, VALUES), x, params)[0]
            vectors = self.unpack(flag_use(packed, VECTORS), x, params)[1:-1]
        return [real(values) if self.ordered else values, *vectors]

    def shapes(self, height: int, width: int, params: Extent) -> list[Shape]:
        values = (min(height, width),)
        return (
            [values] if params == "values" else [values, *self.vector_shapes(height, width, params), (FLAGS,)]
        )

    def factorize(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        try:
            factors = self.decompose(library, params, *buffers)
        except LinAlgError as error:
            raise LinAlgError(
                f"{self.name}: {error}, in an array of shape {buffers[0].shape}; check that it is finite"
            ) from None
        return factors if params == "values" else [*factors, library.zeros((*factors[0].shape[:-1], FLAGS))]

    def bind(self, inputs: Sequence[Value], params: Any = None) -> Value:
        x = live_value(inputs[0])
        if params == "values" and is_differentiated(x):  # their derivative needs the vectors
            values = self.factors(self.bind((x,), "vectors"), x, "vectors")[0]
            return astype(values, self.infer(inputs, params)[1])
        partials = x.level.split(x)[1] if self.ordered and isinstance(x, Dual) else None  # type: ignore[attr-defined]
        if partials and partials.shape[0] == 1:
            direction = reshape(detached(partials), x.shape)
            if (
                direction.height <= detached(x).height
            ):  # a batch of directions must not make a batch of values
                inputs = (x, direction)
        return super().bind(inputs, params)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Extent) -> Value:
        factors = self.factors(out, inputs[0], params)
        return self._packed_tangent(out, factors, self.divisors(factors), tangents[0])

    def _packed_tangent(
        self, out: Value, factors: Sequence[Value], divisors: Sequence[Value], da: Value
    ) -> Value:
        stack, moved = da.shape[:-2], self.tangents(factors, divisors, da)
        return pack(stack, out.dtype, *moved, full(0, (*stack, FLAGS), out.dtype, out.device))

    def _limits(self, rate: Value, out: Value, x: Value, params: Extent) -> Value:
        """The terms whose divisors are zero, from the rate at which the perturbation changes the cotangent."""
        values, *vectors = factors = self.factors(detached(out), x, params)
        pairs = zip(self.divisors(factors), self.divisors([_apart(values), *vectors]))
        divisors = [ew.where(ew.equal(divisor, 0), moved, np.inf) for divisor, moved in pairs]
        of_values, *others = self.unpack(rate, x, params)
        seed = pack(out.shape[:-1], out.dtype, zeros_like(of_values), *others)
        return transpose(lambda da: self._packed_tangent(out, factors, divisors, da), seed, x)

    def cotangent(
        self, seed: Value, index: int, out: Value, inputs: Sequence[Value], params: Extent
    ) -> Value:
        factors = self.factors(detached(out), inputs[0], params)
        of_values, *of_vectors, flags = self.unpack(seed, inputs[0], params)
        uses_values, uses_vectors, was_perturbed = (
            ew.not_equal(as_row(columns(flags, i, i + 1)), 0) for i in (VALUES, VECTORS, PERTURBED)
        )
        rate = perturbation_tangent(seed) if not is_differentiated(inputs[0]) else None
        if rate:
            uses_values = ew.logical_and(uses_values, ew.logical_not(was_perturbed))
            rate = ew.where(reshape(was_perturbed, (*flags.shape[:-1], 1)), rate, 0)
        if rate and self.ordered:
            rates = self.unpack(rate, inputs[0], params)[1:-1]
            widened = map(functools.partial(_with_rounding_of, factors[0]), factors[1:], of_vectors, rates)
            seed = pack(out.shape[:-1], out.dtype, of_values, *widened, flags)
        tied = ew.logical_and(ew.equal(self.gaps(factors), 0), uses_values)
        repeated = max_over(tied, last_axes(tied, 1))
        if is_differentiated(seed) and not rate:
            # The result is v diag(of_values) v^H. Where that diagonal is zero but changing, zero would win
            # over the unbounded tangents of vectors whose values repeat or vanish, and hide a real term.
            faint = math.sqrt(np.finfo(seed.dtype).tiny)
            exposed = ew.logical_or(repeated, self.vanishes(factors[0]))
            lifted = ew.where(exposed, ew.add(of_values, faint), of_values)
            seed = pack(out.shape[:-1], out.dtype, lifted, *of_vectors, flags)
        unequal = broadcast_to(as_row(detached(of_values)), tied.shape)
        doubts = [nan_unless_zero(columns(each, 0, tied.shape[-1]), as_row(repeated)) for each in of_vectors]
        if self.ordered:  # f(w) may be zero, and leave the vectors without a cotangent
            doubts.append(nan_unless_zero(unequal, ew.logical_and(tied, uses_vectors), SKEW_OVER_DIFFERENCES))
        elif is_differentiated(inputs[0]):  # the cotangents of the vectors may cancel, and hide a limit
            doubts.append(nan_unless_zero(astype(ew.logical_and(tied, uses_vectors), seed.dtype), tied))
        pulled = super().cotangent(seed, index, out, inputs, params)
        for doubt in doubts:
            pulled = ew.add(pulled, astype(as_matrix(total(doubt)), pulled.dtype))
        return ew.add(pulled, self._limits(rate, out, inputs[0], params)) if rate else pulled


def _with_rounding_of(values: Value, vectors: Value, cotangent: Value, rate: Value) -> Value:
    """The vectors' cotangent plus real multiples of themselves, which turn nothing.

    The cotangent of a turn counts as zero within the rounding of the whole cotangent. These multiples make
    that as much as the rounding of the values can have changed it, which matters where ``f(w)`` is near zero.
    """
    count = values.shape[-1]
    sizes = max_over(ew.absolute(columns(rate, 0, count)), (len(rate.shape) - 2,))
    weights = times_partial(ew.absolute(values), ew.where(ew.isfinite(sizes), times_partial(sizes, 4), 0))
    own = times_partial(ew.conjugated(columns(vectors, 0, count)), as_row(weights))
    rest = zeros_like(columns(vectors, count, vectors.shape[-1]))
    return ew.add(cotangent, concatenate([own, rest], len(own.shape) - 1))


def resolution(values: Value) -> Value:
    """The least gap that is not put down to rounding, as a matrix of one entry."""
    return ew.multiply(largest(as_row(detached(values))), _EQUAL[real_dtype(values.dtype)])


def differences(values: Value, least: Value) -> Value:
    """``w[j] - w[i]`` at ``[i, j]``; but zero up to `least`, and infinite on the diagonal."""
    gaps = ew.subtract(as_row(values), as_column(values))
    return ew.where(on_diagonal(gaps), np.inf, ew.where(ew.less_equal(ew.absolute(gaps), least), 0, gaps))


def adapting_rotation(library: Any, values: Buffer, coupling: Any) -> Buffer | None:
    """The rotation within each eigenspace that makes the Hermitian ``coupling()`` diagonal there.

    Its diagonal then ascends. None if no value repeats.
    """
    sizes = abs(values).max(axis=-1, keepdims=True)
    apart = abs(values[..., 1:] - values[..., :-1]) > _EQUAL[values.dtype] * sizes
    if apart.all():
        return None
    cluster = library.zeros(values.shape, values.dtype)
    cluster[..., 1:] = library.cumsum(apart, axis=-1)
    identity, p = library.eye(values.shape[-1], dtype=bool), coupling()
    together = cluster[..., None, :] == cluster[..., None]
    p = library.where(together & library.isfinite(p), p, 0)
    bound = abs(p).sum(axis=-1, keepdims=True).max(axis=-2, keepdims=True)
    # The blocks now have eigenvalues within 1 of zero, so shifts keep them apart and in order.
    blocks = p / library.where(bound > 0, bound, 1) + identity * (3 * cluster[..., None])
    alone = (together.sum(axis=-1) == 1)[..., None]
    rotation = library.where(alone, identity, library.linalg.eigh(blocks)[1])
    return library.where(together, rotation, 0).astype(p.dtype)


def phases(library: Any, vectors: Buffer) -> Buffer:
    """The least turn of each complex column that makes its first entry real, as LAPACK's mostly are already."""
    first = vectors[..., :1, :]
    first = library.where(abs(first) < math.sqrt(epsilon(first.dtype)), first.dtype.type(1), first)
    return first.conj() / library.copysign(abs(first), first.real)


def phase_rates(vectors: Value, tangents: Value) -> Value:
    """The imaginary multiple of each complex column that, added to its tangent, keeps its first entry real.

    Where that entry vanishes the phase jumps, and only results that ignore it have a derivative.
    """
    first = real(rows(vectors, 0, 1))
    vanishes = ew.less(ew.absolute(first), math.sqrt(epsilon(first.dtype)))
    rate = times_partial(ew.imag(rows(tangents, 0, 1)), ew.reciprocal(ew.where(vanishes, np.inf, first)))
    return times_partial(astype(rate, vectors.dtype), -1j)
