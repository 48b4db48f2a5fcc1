"""Elementwise primitives: what they have in common, and the few that their derivatives are made of."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import nans
from dualarray.core.devices import CPU
from dualarray.core.values import Constant, Data, Value, constant
from dualarray.ir.builder import Pair, Term
from dualarray.ir.dtypes import BOOL, FLOAT64, FUSED_DTYPES, DType, Shape
from dualarray.ops import lowerings
from dualarray.ops.linear import Broadcasting, aligned, broadcast_to
from dualarray.ops.primitive import TABLE, Pullback, runs_at_once

#: The derivative with respect to one operand, as a function of those among ``x``, ``y``, ``z`` (the
#: operands) and ``out`` that it names; the tape keeps only those. It gives the local partial. If it names
#: ``t`` first, it gives the product with the tangent or cotangent ``t`` instead. None means zero.
Partial: TypeAlias = Callable[..., Any] | None

#: An opcode, or a function that writes an operation in kernel instructions.
Lowering: TypeAlias = str | Callable[..., Term]

#: The `kinds` of a lowering that serves complex numbers too.
ALL_KINDS = "biufc"

#: On NumPy's scalars these take a tenth of the time of the ufuncs, and on arrays they are the ufuncs.
_OPERATORS: dict[str, Callable[..., Buffer]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    shape = _broadcast_shapes(shapes)
    if shape is None:
        raise ValueError(
            f"{name}: operands could not be broadcast together with shapes {' '.join(map(str, shapes))}; "
            "counted from the last axis, lengths must be equal or 1 (add an axis with x[:, None])"
        )
    return shape


@functools.lru_cache(maxsize=2048)
def _broadcast_shapes(shapes: tuple[Shape, ...]) -> Shape | None:
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            return None
        result.append(extents.pop() if extents else 1)
    return tuple(result)


class Elementwise(Broadcasting):
    """A broadcast call.

    Args:
        name: that of the NumPy ufunc, unless `evaluate` is given.
        lower: the opcode, or a function that writes the operation in kernel instructions.
        partials: one per operand, or none at all for a function that is constant between jumps.
        kinds: the dtype kinds that `lower` handles. Others go to NumPy or CuPy.
        on_complex: a lowering of their own for complex operands.
        result: the dtype of the result from that of the last operand, if they differ.
        evaluate: ``(NumPy or CuPy, *buffers) -> buffer``.
        corrected: by dtype kind, an `evaluate` for where the library's result is not the one wanted.
    """

    is_elementwise = True

    def __init__(
        self,
        name: str,
        lower: Lowering,
        *partials: Partial,
        kinds: str = "biuf",
        on_complex: Lowering | None = None,
        result: Callable[[DType], DType] | None = None,
        evaluate: Callable[..., Buffer] | None = None,
        corrected: Mapping[str, Callable[..., Buffer]] | None = None,
    ) -> None:
        super().__init__(name)
        self._lower = lower
        self._on_complex = on_complex or lower
        self._kinds = kinds + "c" if on_complex else kinds
        self._result = result
        # By dtype kind: what replaces the library's function, and what to call for NumPy's buffers.
        self._evaluations = {**dict.fromkeys(ALL_KINDS if evaluate else "", evaluate), **(corrected or {})}
        self.on_host = {
            kind: functools.partial(own, np)
            if (own := self._evaluations.get(kind))
            else getattr(np, name, None)
            for kind in ALL_KINDS
        }
        if name in _OPERATORS and "f" not in self._evaluations:
            self.on_host["f"] = _OPERATORS[name]
        self.rules = [partial and _rule(partial) for partial in partials] or [None] * 3

    def __call__(self, *operands: Any) -> Value:
        """Apply it to values of one dtype. Python numbers among them take that dtype."""
        for operand in operands:
            if type(operand) is not Data and not isinstance(operand, Value):
                return self.bind(_as_values(operands))
        return self.bind(operands)

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        shape, dtype = inputs[0].shape, inputs[-1].dtype
        for value in inputs:
            if value.shape != shape and value.shape:
                shape = broadcast_shapes(self.name, shape, value.shape) if shape else value.shape
        return shape, self._result(dtype) if self._result else dtype

    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        # Most operations come here, so one and two operands get no more handling than they need.
        if len(inputs) > 2:
            return super().bind(inputs, params)
        x, y = inputs[0], inputs[-1]
        if x.height or y.height:
            return (x if x.height > y.height else y).level.process(self, inputs, params)
        if (
            (x.shape == y.shape or not x.shape or not y.shape)
            and runs_at_once(x.size if x.shape else y.size, x, y)
            and (function := self.on_host[y.dtype.kind]) is not None
        ):
            return Data(function(x.buffer, y.buffer) if len(inputs) == 2 else function(x.buffer), CPU)
        return self.apply(inputs, params)

    def evaluate(self, backend: Backend, params: Any, *buffers: Buffer) -> Buffer:
        if own := self._evaluations.get(buffers[-1].dtype.kind):
            return own(backend.library, *buffers)
        return getattr(backend.library, self.name)(*buffers)

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        operand = inputs[-1].dtype
        return {dtype, operand} <= FUSED_DTYPES and operand.kind in self._kinds

    def inherited_nans(self, inputs: Sequence[Data]) -> Any:
        return functools.reduce(np.logical_or, map(nans.places, inputs))

    def lower(self, terms: Sequence[Term], params: Any) -> Term:
        lower = self._on_complex if isinstance(terms[-1], Pair) else self._lower
        return terms[0].apply(lower, *terms[1:]) if isinstance(lower, str) else lower(*terms)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Any) -> Pullback | None:
        rule = self.rules[index]
        return rule and (rule[0], rule[1]((*inputs, out)))

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: Any
    ) -> Value | None:
        # A diagonal is its own transpose, so the rule for cotangents serves tangents too.
        total: Any = None
        for index, tangent in enumerate(tangents):
            if tangent is not None and (pullback := self.vjp(index, out, inputs, params)):
                term: Any = pullback[0](aligned(tangent, len(out.shape)), *pullback[1])
                term = astype(term, out.dtype)
                total = term if total is None else TABLE["add"].bind((total, term))
        return total and broadcast_to(total, (total.shape[0], *out.shape))


def _as_values(operands: Sequence[Any]) -> list[Value]:
    for model in reversed(operands):
        if isinstance(model, Value):
            break
    return [x if isinstance(x, Value) else constant(x, model.dtype, model.device) for x in operands]


def _rule(partial: Callable[..., Any]) -> tuple[Callable[..., Value], Callable[[Any], tuple[Value, ...]]]:
    """The partial as a function of ``(t, *saved)``, and what picks `saved` from ``(*operands, out)``."""
    names = partial.__code__.co_varnames[: partial.__code__.co_argcount]
    places = [{"x": 0, "y": 1, "z": 2, "out": -1}[name] for name in names if name != "t"]
    if len(places) > 1:
        pick: Any = operator.itemgetter(*places)
    else:  # a slice, for one item alone would not be a tuple
        pick = operator.itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))
    return partial if names[:1] == ("t",) else lambda t, *saved: times_partial(t, partial(*saved)), pick


class Cast(Elementwise):
    """``params`` is the new dtype. From complex to real it keeps the real part."""

    def infer(self, inputs: Sequence[Any], params: DType) -> tuple[Shape, DType]:
        return inputs[0].shape, params

    def evaluate(self, backend: Backend, params: DType, *buffers: Buffer) -> Buffer:
        (x,) = buffers
        return (x.real if x.dtype.kind == "c" and params.kind not in "bc" else x).astype(params)

    def lower(self, terms: Sequence[Term], params: DType) -> Term:
        return lowerings.cast(terms[0], params)


# The engine casts every tangent and cotangent to the dtype of its value.
_CAST = Cast("cast", "cast", lambda t: t, kinds=ALL_KINDS)


def astype(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else _CAST.bind((x,), dtype)


def as_inexact(x: Value) -> Value:
    """`x` as floats or complex numbers. Integers and bools become float64, as in NumPy."""
    return x if x.dtype.kind in "fc" else astype(x, FLOAT64)


def may_have_nan(library: Any, x: Buffer) -> bool:
    """The quickest test that misses no NaN. Small arrays take a dot product, and large ones spare the BLAS."""
    if library is np and x.size < 8192:
        flat = x if x.ndim == 1 else x.ravel("K")
        witness = flat.dot(flat)
    else:
        witness = x.max() if x.dtype.kind == "f" else x.sum()
    return bool(witness != witness)


def _strong_multiply(library: Any, x: Buffer, y: Buffer) -> Buffer:
    product = x * y
    # Without a NaN, no zero has met an infinity.
    if library is np and not (may_have_nan(np, product) if product.shape else product != product):
        return product
    return library.where((x == 0) | (y == 0), product.dtype.type(0), product)


#: ``x * y``, except that zero wins over infinity and NaN. It is a primitive of its own because
#: ``where(x == 0, 0, x * y)`` would have the wrong derivative at zero.
strong_multiply: Elementwise = Elementwise(
    "scale",
    lambda x, y: x.apply("scale", y) if x.dtype.kind == "f" else (x.eq(0) | y.eq(0)).select(0, x * y),
    lambda y: y,
    lambda x: x,
    kinds=ALL_KINDS,
    evaluate=_strong_multiply,
)


def times_partial(t: Value, partial: Any) -> Value:
    """A tangent or cotangent times a local partial, which may be a Python number or of another dtype."""
    if (
        type(t) is Data is type(partial)
        and t.dtype is partial.dtype
        and t.shape == partial.shape
        and runs_at_once(t.size, t, partial)
    ):  # the usual step of a reverse pass over small arrays
        product = t.buffer * partial.buffer
        if not (may_have_nan(np, product) if t.shape else product != product):
            return Data(product, CPU)
    if not isinstance(partial, Value):
        partial = constant(partial, t.dtype, t.device)
    elif partial.dtype is not t.dtype:
        dtype = np.promote_types(t.dtype, partial.dtype)
        t, partial = astype(t, dtype), astype(partial, dtype)
    if type(t) is Constant:
        t, partial = partial, t
    if type(partial) is Constant and partial.dtype.kind == "f":
        number = float(partial.buffer)
        if number == 1:
            return t
        if number and math.isfinite(number):
            return TABLE["multiply"].bind((t, partial))
    return strong_multiply.bind((t, partial))


def predicate(name: str, lower: Lowering, **options: Any) -> Elementwise:
    """An elementwise primitive whose result is a bool."""
    return Elementwise(name, lower, result=lambda dtype: BOOL, **options)
