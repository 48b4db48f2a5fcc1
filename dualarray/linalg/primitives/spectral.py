"""What the eigenvalue and singular value decompositions share.

Note [Repeated values]. A perturbation ``p``, written in the basis of eigenvectors, turns vector ``j`` towards
vector ``i`` at the rate ``p[i, j] / (w[j] - w[i])``. Where values repeat, the basis of their eigenspace is
arbitrary and that rate is ``p / 0``, yet a result that does not depend on the choice is smooth. The rules
give its derivative where they can know it, and NaN where they cannot:

* A single forward direction gets the one basis that it does not turn, in which ``p[i, j] = 0``. Nothing is
  then undetermined, for any use of values and vectors. Several directions have no such basis in common, and
  a direction that couples two vectors makes their tangents NaN. Where the caller sees only the values, no
  common basis is needed, and a Hessian takes its directions `separately`.
* Reverse mode divides the cotangent of the turn by the gap. A result that ignores the basis has none, and if
  it ignores the values too, it has none nearby, so the term is zero. If it uses them, as ``v f(w) v^H`` does,
  the limit is ``f'(w)`` times something that the cotangents do not hold, so the term is NaN. A cotangent of
  zero does not show that the values are unused: `Mark` does.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError

from dualarray.autodiff.batching import detached
from dualarray.autodiff.forward import Dual
from dualarray.backends.protocol import Buffer
from dualarray.core import views
from dualarray.core.values import Data, Value, current, open_levels
from dualarray.ir.dtypes import BOOL, FLOAT32, FLOAT64, DType, Shape, real_dtype
from dualarray.linalg.primitives.base import Factorization, Tangents, pack
from dualarray.linalg.primitives.gaps import Symmetry, nan_unless_zero
from dualarray.linalg.primitives.matrices import (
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
from dualarray.linalg.primitives.separately import has_directions_under_tape, separately
from dualarray.ops import elementwise as ew
from dualarray.ops.broadcast import astype, times
from dualarray.ops.linear import Linear, broadcast_to, full
from dualarray.ops.primitive import Pullback
from dualarray.ops.reductions import max_over
from dualarray.ops.shaping import reshape, update

#: What to compute. Only the singular value decomposition has a "full" form.
Extent = Literal["values", "vectors", "full"]

#: Values count as equal within this fraction of the largest. Rounding was seen to split a repeated eigenvalue
#: by up to 26 eps at n = 200. Single precision cannot afford a margin, for distinct values come that close.
_EQUAL = {FLOAT32: 32 * epsilon(FLOAT32), FLOAT64: 256 * epsilon(FLOAT64)}

HERMITIAN_OVER_DIFFERENCES, SKEW_OVER_DIFFERENCES = Symmetry(1, -1), Symmetry(-1, -1)


class Mark(Linear):
    """The identity, except that reverse mode sets entry ``params`` of each cotangent, to show that it came by."""

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def apply(self, inputs: Sequence[Data], params: int) -> Data:
        return inputs[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        return self.bind(inputs, params)

    def pull(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _marked, (params,)


def _marked(cotangent: Value, entry: int) -> Value:
    window = views.slicing(cotangent.shape, len(cotangent.shape) - 1, range(entry, entry + 1))
    return update(cotangent, full(1, window.shape, cotangent.dtype, cotangent.device), window)


_MARK = Mark("mark")


def is_differentiated(x: Value) -> bool:
    return any(level.differentiates for level in open_levels(x))


class Spectral(Factorization):
    """The factors are the values, matrices whose columns are the vectors, and two entries for `Mark`.

    ``params`` is an `Extent`. A second input is a direction that the basis should be adapted to.
    """

    #: Whether the values are real and sorted, so that a basis can be adapted.
    ordered = True

    def vector_shapes(self, height: int, width: int, params: Extent) -> list[Shape]:
        return [(height, width)]

    def decompose(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        """The values, and the vectors if they are wanted."""
        raise NotImplementedError

    def tangents(self, factors: Sequence[Value], da: Value) -> Sequence[Value]:
        """Those of the values and the vectors."""
        raise NotImplementedError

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
        return self.factors(self.bind((x,), extent), x, extent)

    def factors(self, packed: Value, x: Value, params: Extent) -> list[Value]:
        if params == "values":
            values, vectors = packed, []
        else:
            values = self.unpack(_MARK.bind((packed,), packed.shape[-1] - 2), x, params)[0]
            vectors = self.unpack(_MARK.bind((packed,), packed.shape[-1] - 1), x, params)[1:-1]
        return [real(values) if self.ordered else values, *vectors]

    def shapes(self, height: int, width: int, params: Extent) -> list[Shape]:
        values = (min(height, width),)
        return [values] if params == "values" else [values, *self.vector_shapes(height, width, params), (2,)]

    def factorize(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        try:
            factors = self.decompose(library, params, *buffers)
        except LinAlgError as error:
            raise LinAlgError(
                f"{self.name}: {error}, in an array of shape {buffers[0].shape}; check that it is finite"
            ) from None
        return factors if params == "values" else [*factors, library.zeros((*factors[0].shape[:-1], 2))]

    def bind(self, inputs: Sequence[Value], params: Any = None) -> Value:
        x = current(inputs[0])
        if params == "values" and is_differentiated(x):  # their derivative needs the vectors
            return astype(self(x, "vectors")[0], self.infer(inputs, params)[1])
        if self.ordered and isinstance(x, Dual) and x.partials.shape[0] == 1:
            direction = reshape(detached(x.partials), x.shape)
            if (
                direction.height <= detached(x).height
            ):  # a batch of directions must not make a batch of values
                inputs = (x, direction)
        return super().bind(inputs, params)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Extent) -> Value:
        stack = tangents[0].shape[:-2]
        moved = self.tangents(self.factors(out, inputs[0], params), tangents[0])
        return pack(stack, out.dtype, *moved, full(0, (*stack, 2), out.dtype, out.device))

    def cotangent(
        self, seed: Value, index: int, out: Value, inputs: Sequence[Value], params: Extent
    ) -> Value:
        factors = self.factors(detached(out), inputs[0], params)
        of_values, *of_vectors, marks = self.unpack(seed, inputs[0], params)
        uses_values, uses_vectors = (ew.not_equal(as_row(columns(marks, i, i + 1)), 0) for i in (0, 1))
        tied = ew.logical_and(ew.equal(self.gaps(factors), 0), uses_values)
        repeated = max_over(tied, last_axes(tied, 1))
        if is_differentiated(seed):
            # The result is v diag(of_values) v^H. Where that diagonal is zero but changing, zero would win
            # over the unbounded tangents of vectors whose values repeat or vanish, and hide a real term.
            faint = math.sqrt(np.finfo(seed.dtype).tiny)
            exposed = ew.logical_or(repeated, self.vanishes(factors[0]))
            lifted = ew.where(exposed, ew.add(of_values, faint), of_values)
            seed = pack(out.shape[:-1], out.dtype, lifted, *of_vectors, marks)
        unequal = broadcast_to(as_row(detached(of_values)), tied.shape)
        doubts = [nan_unless_zero(columns(each, 0, tied.shape[-1]), as_row(repeated)) for each in of_vectors]
        if self.ordered:  # f(w) may be zero, and leave the vectors without a cotangent
            doubts.append(nan_unless_zero(unequal, ew.logical_and(tied, uses_vectors), SKEW_OVER_DIFFERENCES))
        pulled = super().cotangent(seed, index, out, inputs, params)
        for doubt in doubts:
            pulled = ew.add(pulled, astype(as_matrix(total(doubt)), pulled.dtype))
        return pulled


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
    rate = times(ew.imag(rows(tangents, 0, 1)), ew.reciprocal(ew.where(vanishes, np.inf, first)))
    return times(astype(rate, vectors.dtype), -1j)
