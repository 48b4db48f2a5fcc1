"""Sparse forward mode: each value carries its whole Jacobian, as `terms`.

The weights come from the primitives' own derivative rules. What this adds is where the entries go.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.autodiff import probing
from dualarray.autodiff.levels import Scope
from dualarray.autodiff.terms import Array, Term, assembled, merged, numbered, on_host, terms_of
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.values import Data, Tracer, Value, live_value
from dualarray.ops.broadcast import Elementwise, times_partial
from dualarray.ops.indexed import Gather, Scatter
from dualarray.ops.joining import Concatenate
from dualarray.ops.linear import Linear, full, view, zeros_like
from dualarray.ops.matmul import Matmul
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import Reshape, Update, ViewOp, reshape
from dualarray.ops.transfer import Transfer

#: With more terms than this, a value's Jacobian becomes a matrix, which holds only the entries that are there.
_MAX_TERMS = 24
#: A sum of up to this many elements is taken as a sum of slices, which keeps its terms.
_SHORT = 4


class Sparse(Tracer):
    __slots__ = ("terms",)

    def __init__(self, level: "SparseLevel", primal: Value, terms: Sequence[Term]) -> None:
        super().__init__(level, primal)
        self.terms = terms


class _Operation(NamedTuple):
    primitive: Any
    params: Any
    inputs: Sequence[Value]
    #: Those of each input. One that is constant has none.
    terms: Sequence[Sequence[Term]]
    out: Value

    def pushed(self, index: int, tangents: Value) -> Value | None:
        """The result's tangents when one input alone has some."""
        given = [tangents if place == index else None for place in range(len(self.inputs))]
        return self.primitive.jvp(self.out, self.inputs, given, self.params)


class SparseLevel(Scope):
    """`width` is the number of inputs of the function, and so of columns."""

    __slots__ = ("_expanding", "width")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self._expanding: set[Any] = set()

    def watch(self, value: Value, start: int) -> Value:
        """An argument, whose elements are the columns from `start` on."""
        ones = full(1, value.shape, value.dtype, value.device)
        return Sparse(self, value, [Term(None, numbered(value.shape, start), ones)]) if value.size else value

    def terms(self, value: Value) -> Sequence[Term]:
        value = live_value(value)
        return value.terms if isinstance(value, Sparse) and value.level is self else ()

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        primals = [value.primal if value.height == self.height else value for value in inputs]
        out: Value = primitive.bind(primals, params)
        if out.dtype.kind not in "fc" or not out.size:
            return out
        given = [value.terms if value.height == self.height else () for value in inputs]
        with np.errstate(all="ignore"):
            terms = self._propagated(_Operation(primitive, params, primals, given, out))
            if len(terms) > _MAX_TERMS:
                terms = self._collapsed(terms, out)
        return Sparse(self, out, terms) if terms else out

    def _collapsed(self, terms: Sequence[Term], model: Value, targets: Sequence[Array] = ()) -> list[Term]:
        return terms_of(assembled(terms, model.size, self.width, targets), model)

    def _propagated(self, op: _Operation) -> list[Term]:
        primitive = op.primitive
        if isinstance(primitive, Elementwise):
            return _scaled(op)
        if primitive is sum_over:
            return self._summed(op)
        if isinstance(primitive, Matmul):
            return self._multiplied(op)
        if isinstance(primitive, Update) and op.params[1]:
            return merged(
                [*op.terms[0], *_moved(op._replace(params=(op.params[0], False), terms=((), op.terms[1])))]
            )
        if isinstance(primitive, Scatter) and op.params:
            targets = numbered(op.out.shape)[tuple(map(on_host, op.inputs[2:]))]
            added = op.terms[1] and self._collapsed(op.terms[1], op.out, [targets] * len(op.terms[1]))
            return [*op.terms[0], *added]
        if isinstance(primitive, Concatenate) and len(_layers(op)) > _MAX_TERMS:
            windows = primitive.windows([value.shape for value in op.inputs], op.params)
            places = numbered(op.out.shape)
            spots = [
                views.apply_view(np, places, window)
                for window, terms in zip(windows, op.terms)
                for _ in terms
            ]
            return self._collapsed([term for terms in op.terms for term in terms], op.out, spots)
        if isinstance(primitive, (ViewOp, Reshape, Gather, Scatter, Update, Concatenate, Transfer)):
            return _moved(op)
        if isinstance(primitive, Linear) or primitive in self._expanding:
            return self._probed(op)
        return self._expanded(op)

    def _summed(self, op: _Operation) -> list[Term]:
        (x,), (terms,), axes = op.inputs, op.terms, op.params
        if math.prod(x.shape[axis] for axis in axes) > _SHORT:
            targets = views.apply_view(np, numbered(op.out.shape), views.spreading(x.shape, axes))
            return self._collapsed(terms, op.out, [targets] * len(terms))
        kept = iter(views.whole(op.out.shape).axes)
        choices = [
            [(index, 0, views.FIXED) for index in range(extent)] if axis in axes else [next(kept)]
            for axis, extent in enumerate(x.shape)
        ]
        slices = [views.View(op.out.shape, entries) for entries in itertools.product(*choices)]
        return merged(
            Term(base, views.apply_view(np, rows, each), view(weights, each))
            for each in slices
            for base, rows, weights in terms
        )

    def _multiplied(self, op: _Operation) -> list[Term]:
        """The terms of a matrix product, as the sum over k of a broadcast with the axes (i, k, j)."""
        (a, b), products = op.inputs, []
        shapes = (*a.shape, 1), (*b.shape[:-2], 1, *b.shape[-2:])
        for side, terms in enumerate(op.terms):
            other = reshape(op.inputs[1 - side], shapes[1 - side])
            for base, rows, weights in self._collapsed(terms, op.inputs[side]) if len(terms) > 2 else terms:
                products.append(
                    Term(
                        base, rows.reshape(shapes[side]), times_partial(reshape(weights, shapes[side]), other)
                    )
                )
        return self._collapsed(products, op.out, [numbered(op.out.shape)[..., None, :]] * len(products))

    def _expanded(self, op: _Operation) -> list[Term]:
        """Follow the operations that the primitive's own rule applies to a tangent, which are linear."""
        tangents = [
            reshape(Sparse(self, zeros_like(x), terms), (1, *x.shape)) if terms else None
            for x, terms in zip(op.inputs, op.terms)
        ]
        self._expanding.add(op.primitive)
        try:
            pushed = op.primitive.jvp(op.out, op.inputs, tangents, op.params)
        finally:
            self._expanding.remove(op.primitive)
        return list(self.terms(reshape(pushed, op.out.shape))) if pushed else []

    def _probed(self, op: _Operation) -> list[Term]:
        found, targets = [], []
        for index, (x, terms) in enumerate(zip(op.inputs, op.terms)):
            # The bases are the real and the imaginary part of the input's Jacobian.
            for (base, _, _), unit in zip(terms and self._collapsed(terms, x), (1, 1j)):
                jvp = functools.partial(_pushed_on_host, op, index, unit)
                for rows, columns, values in probing.entries(jvp, x.shape, op.out.shape):
                    found.append(Term(base, columns, Data(values, CPU)))
                    targets.append(rows)
        return self._collapsed(found, op.out, targets)


def _pushed_on_host(op: _Operation, index: int, unit: complex, stack: Array) -> Array:
    x = op.inputs[index]
    pushed = op.pushed(index, Data(x.device.backend.from_host((stack * unit).astype(x.dtype)), x.device))
    return on_host(pushed) if pushed else np.zeros((len(stack), *op.out.shape))


def _scaled(op: _Operation) -> list[Term]:
    """The Jacobian of a broadcast is diagonal, so each term's weights go through it as a tangent would."""
    shape, scaled = op.out.shape, []
    for index, terms in enumerate(op.terms):
        for base, rows, weights in terms:
            if pushed := op.pushed(index, reshape(weights, (1, *weights.shape))):
                stretched = rows if rows.shape == shape else np.broadcast_to(rows, shape)
                scaled.append(Term(base, stretched, reshape(pushed, shape)))
    return merged(scaled)


def _layers(op: _Operation) -> list[dict[int, Term]]:
    """Groups of terms that have one base and come from different inputs, by the input's position."""
    layers: dict[tuple[int, int], dict[int, Term]] = {}
    for index, terms in enumerate(op.terms):
        for base in {id(term.base): None for term in terms}:
            for depth, term in enumerate(term for term in terms if id(term.base) == base):
                layers.setdefault((base, depth), {})[index] = term
    return list(layers.values())


def _moved(op: _Operation) -> list[Term]:
    """The terms of a result that only rearranges its inputs' elements, so that the terms can share arrays."""
    primitive, moved = op.primitive, []
    blanks = [
        (np.broadcast_to(np.int32(0), x.shape), zeros_like(x)) if x.dtype.kind in "fc" else (on_host(x), x)
        for x in op.inputs
    ]
    for layer in _layers(op):
        rows, weights = zip(*(layer[i][1:] if i in layer else blank for i, blank in enumerate(blanks)))
        if isinstance(primitive, Transfer):
            places = rows[0]
        else:
            widest = np.result_type(*(term.rows for term in layer.values()))
            places = primitive.evaluate(CPU.backend, op.params, rows[0].astype(widest, copy=False), *rows[1:])
        base = next(iter(layer.values())).base
        moved.append(Term(base, np.asarray(places), primitive.bind(weights, op.params)))
    return moved
