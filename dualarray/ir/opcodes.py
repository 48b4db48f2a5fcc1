"""What each instruction means, and roughly what it costs.

Operands have the dtype of the result unless stated. Float operations round as IEEE 754 says and are
never contracted; integer operations wrap. The set is small on purpose: NumPy's edge cases (division by
zero, wide shifts) are spelled out in these opcodes by the primitives, once for all back ends.

Sources
    const      `attr` is the bit pattern, as an unsigned integer
    scalar     the launch's scalar number `attr`
    parameter  the launch's int64 parameter number `attr`
    inside     with `attr = (axis, p, usual)`: is parameters[p] <= index along axis < parameters[p + 1]?
               `usual` is a hint: the middle of the axis is BEFORE that range, WITHIN it or AFTER it.
    load       the element of input `attr`. Where the optional first argument is false, memory is not
               touched and the result is zero. An optional second argument is an int64 count of bytes
               added to the address. Any nonzero byte loads as a true bool.

Arithmetic
    add sub mul neg abs    integers and floats
    max min                any dtype; a NaN operand wins
    div sqrt floor ceil trunc rint copysign    floats
    scale                  floats: a * b, but 0 where that is NaN and a or b is zero
    muladd                 a * b + c, rounded once or twice; for the library's own approximations only
    quot rem               integers, truncating; the divisor is neither 0 nor, if signed, -1

Logic
    lt le eq ne            a bool from two operands of any one dtype; only `ne` is true of a NaN
    and or xor not         integers and bools
    shl shr                by a count from 0 to the width less one; `shr` keeps the sign if signed
    select                 (bool, if true, if false)
    cast                   C's conversion; to bool it tests for nonzero, and a float that the integer
                           cannot hold gives an arbitrary value
    bitcast                the same bits as another dtype of the same width

Control
    branch     as `select`, and what only the side that is not chosen needs may be skipped (`branches`)
    carry      with `attr = (depth, name)`: a variable of the enclosing loop of that depth, which starts as
               the one argument. What depends on it is inside that loop (`loop_bodies`).
    loop       of depth `attr`, with arguments (enter, again, carry, next value, carry, next value ...).
               If `enter`, set all the carries to their next values, and repeat while `again` was true.
    result     the last value of the variable named `attr`, of the loop that is the argument
    abandon    its bool argument. Where that is true the launch will be thrown away, so from then on the
               back end may skip any loop at any point.

Within the CPU back end only (Note [Speculation])
    shortcut   (bool, quick, full): `full`, which has the bits of `quick` wherever the bool is true
    guard      (bool, value): the value. Where the bool is false, the fast body bails out.
    patch      (bool, x, estimate): the estimate, or the C function `attr` of x where the bool is true
    unordered  a bool: is either of two floats a NaN?

The elementary functions are those of `FUNCTIONS`.
"""

import numpy as np

from dualarray.ir.dtypes import DType

#: Float functions of the C library, by their C names, and their numbers of operands.
LIBRARY_FUNCTIONS = {
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc"), 1),
    **dict.fromkeys(("pow", "atan2", "hypot", "fmod", "nextafter"), 2),
}

#: All transcendental opcodes. ``sech2`` is 1 / cosh(x)**2, the derivative of tanh, accurate in its tails.
FUNCTIONS = {**LIBRARY_FUNCTIONS, "sech2": 1}

SOURCES = frozenset({"const", "scalar", "parameter", "inside", "load"})

_COSTS = {
    **dict.fromkeys(FUNCTIONS, 20),
    **dict.fromkeys(("quot", "rem"), 40),
    **dict.fromkeys(("div", "sqrt"), 8),
    "loop": 200,
    **dict.fromkeys(("const", "scalar", "parameter", "bitcast"), 0),
}


def cost(op: str) -> int:
    """The time that an instruction takes, in additions."""
    return _COSTS.get(op, 1)


def identity(reduction: str, dtype: DType) -> float:
    """The value that leaves a reduction's total unchanged."""
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    if dtype.kind == "b":
        return reduction == "min"
    least, greatest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return greatest if reduction == "min" else least
