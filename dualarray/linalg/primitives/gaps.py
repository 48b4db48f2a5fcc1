"""Dividing by the gaps between eigenvalues, some of which may be zero. See Note [Repeated values]."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Data, Value, constant
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.linalg.primitives.stacks import epsilon
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import times_partial
from dualarray.ops.primitive import Pullback

#: A numerator has cancelled if it is below this many roundings of its terms, for each row of the matrix.
_CANCELLED = 64


class Symmetry(NamedTuple):
    #: The numerator is ``x + numerator * x^H``.
    numerator: int
    #: The gaps, unless `numerator` is 0, are real and equal to this multiple of their transpose.
    gaps: int


PLAIN = Symmetry(0, 0)


class Quotient(MatrixFunction):
    """``(x +- x^H) / gaps`` entry by entry, where the gaps broadcast to ``x``. ``params`` is a `Symmetry`.

    Over a gap of zero it is zero if the numerator is, to the rounding of the sum, and otherwise NaN. It is
    linear in ``x``, and its transpose is a quotient again, so both modes and all orders make that test.
    """

    def must_run_now(self, inputs: Sequence[Data], params: Symmetry) -> bool:
        return False

    def evaluate(self, backend: Backend, params: Symmetry, *buffers: Buffer) -> Buffer:
        library, (x, gaps) = backend.library, buffers
        noise = 0
        if params.numerator:
            sizes = library.where(library.isfinite(x), abs(x), 0).max(axis=(-2, -1), keepdims=True)
            noise = _CANCELLED * x.shape[-1] * epsilon(x.dtype) * sizes
            x = x + params.numerator * x.conj().swapaxes(-1, -2)
        with np.errstate(all="ignore"):
            over_zero = library.where(abs(x) <= noise, 0, np.nan)
            out = library.where(gaps == 0, over_zero, library.where(library.isinf(gaps), 0, x / gaps))
        return out.astype(x.dtype, copy=False)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Symmetry) -> Value:
        gaps, (dx, dgaps) = inputs[1], tangents
        terms = [quotient(dx, _nan_where_undetermined(gaps, out), params)] if dx else []
        if dgaps:
            rate = times_partial(ew.negative(out), ew.reciprocal(ew.where(ew.equal(gaps, 0), np.inf, gaps)))
            terms.append(times_partial(dgaps, rate))
        return ew.add(*terms) if len(terms) > 1 else terms[0]

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Symmetry) -> Pullback | None:
        if index:
            return super().vjp(index, out, inputs, params)
        return quotient, (
            _nan_where_undetermined(inputs[1], out),
            Symmetry(params.numerator * params.gaps, params.gaps),
        )


def _nan_where_undetermined(gaps: Value, out: Value) -> Value:
    """The gaps, with NaN where the quotient is undetermined, so that its derivatives are too."""
    return ew.where(ew.isnan(out), np.nan, gaps)


_QUOTIENT = Quotient("quotient")


def quotient(x: Value, gaps: Value, symmetry: Symmetry = PLAIN) -> Value:
    return _QUOTIENT.bind((x, gaps), symmetry)


def nan_unless_zero(x: Value, mask: Value, symmetry: Symmetry = PLAIN) -> Value:
    """Zeros, but NaN within the mask where ``x +- x^H`` or one of its derivatives is not zero."""
    return quotient(x, ew.where(mask, 0, constant(np.inf, x.dtype, x.device)), symmetry)
