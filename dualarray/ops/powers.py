"""The primitive ``x ** y``, and what it makes of the constant exponents that programs are full of."""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.core.values import Constant, Data, Value, buffer_of
from dualarray.ir.builder import Pair, Term
from dualarray.ops import complex_lowerings, lowerings
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE

#: Exponents for which another primitive gives the same bits.
_SHORT_CUTS = {2: "square", 1: "positive", -1: "reciprocal"}

#: Those that kernels spell out, by dtype kind. A float result suffers at most four roundings, so 4 ULP.
_SPELLED_OUT = {
    "f": frozenset({-4, -3, -2, 3, 4, 5, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5}),
    "c": frozenset(range(-8, 9)) - {0},
    **dict.fromkeys("iu", frozenset(range(1, 17))),
}


class Power(Elementwise):
    """``x ** y``. Its ``params`` is the exponent if the kernel spells that out."""

    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        x, exponent = inputs
        if type(exponent) is Constant:
            number, kind = exponent.buffer.item(), x.dtype.kind
            if number in _SHORT_CUTS and (kind in "fc" or number > 0):
                return TABLE[_SHORT_CUTS[number]].bind((x,))
            if number == 0.5 and kind == "c":
                return TABLE["sqrt"].bind((x,))
            if number in _SPELLED_OUT[kind]:
                return super().bind(inputs, number.real)
        return super().bind(inputs)

    def apply(self, inputs: Sequence[Data], params: Any) -> Data:
        x, exponent = inputs
        constant = type(exponent) is Constant
        if x.dtype.kind == "i" and x.size and exponent.size:
            # The error belongs at the user's line, so the exponents cannot wait. The bases can.
            least = (
                exponent.buffer if constant else buffer_of(exponent, "the check of integer exponents").min()
            )
            if least < 0:
                raise ValueError(
                    f"power: integers to negative integer powers are not allowed, received the exponent "
                    f"{least}; convert the base or the exponent to a float"
                )
        return super().apply(inputs, params)

    def lower(self, terms: Sequence[Term], params: float | None) -> Term:
        x = terms[0]
        if params is None:
            return super().lower(terms, params)
        if isinstance(x, Pair):
            return complex_lowerings.whole_power(x, int(params))
        if params % 1 == 0 and params > 0:
            return lowerings.repeated_product(x, int(params))
        # One factor at a time, nothing overflows before the result does, and the derivative shares the steps.
        if params % 1:
            x = (x.eq(0) | x.eq(-math.inf)).select(abs(x), x)
            total = x.apply("sqrt") if params > 0 else 1 / x.apply("sqrt")
        else:
            total = x.like(1)
        for _ in range(int(abs(params))):
            total = total * x if params > 0 else total / x
        return total
