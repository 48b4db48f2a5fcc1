"""Products, powers and diagonals, which take any numeric dtype."""

import operator

from dualarray.api import statistical
from dualarray.api.arguments import ArrayLike, DTypeLike, as_axis
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import promoted, to_value
from dualarray.core.values import Value
from dualarray.linalg.decompositions import identities
from dualarray.linalg.primitives import stacks
from dualarray.linalg.primitives.inverses import inverse
from dualarray.linalg.validation import for_lapack, require_matrices
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import broadcast_shapes
from dualarray.ops.joining import roll
from dualarray.ops.matmul import matmul


def _as_integer(name: str, what: str, number: int) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise TypeError(f"{name}: {what} must be an integer, received {number!r}") from None


def _diagonal(name: str, x: ArrayLike, offset: int) -> DualArray:
    value = require_matrices(name, to_value(name, x))
    return wrap(stacks.diagonal(value, _as_integer(name, "offset", offset)))


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> DualArray:
    """A copy of the diagonal that lies `offset` above the main one."""
    return _diagonal("diagonal", x, offset)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> DualArray:
    """The sum of the diagonal that lies `offset` above the main one."""
    return statistical.sum(_diagonal("trace", x, offset), axis=-1, dtype=dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The matrix of the products of two vectors' elements."""
    a, b = promoted("outer", x1, x2)
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise ValueError(f"outer: needs two vectors, received shapes {a.shape} and {b.shape}; flatten them")
    return wrap(ew.multiply(stacks.as_column(a), b))


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> DualArray:
    """The cross products of the vectors of length three along `axis`. The other axes broadcast."""
    a, b = promoted("cross", x1, x2)
    if a.dtype.kind == "b":
        raise TypeError("cross: not defined for bool; convert with astype first")
    places = [as_axis("cross", axis, len(x.shape)) - len(x.shape) for x in (a, b)]
    if places[0] != places[1]:
        raise ValueError(
            f"cross: axis {axis} differs between shapes {a.shape} and {b.shape}; count from the end"
        )
    if a.shape[places[0]] != 3 or b.shape[places[0]] != 3:
        raise ValueError(f"cross: axis {axis} must have length 3, received shapes {a.shape} and {b.shape}")
    broadcast_shapes("cross", a.shape, b.shape)

    def ahead(x: Value, steps: int) -> Value:
        return roll(x, -steps, len(x.shape) + places[0])

    return wrap(ew.subtract(ew.multiply(ahead(a, 1), ahead(b, 2)), ew.multiply(ahead(a, 2), ahead(b, 1))))


def matrix_power(x: ArrayLike, n: int, /) -> DualArray:
    """The product of `n` factors `x`, or for a negative `n`, of its inverse."""
    base = require_matrices("matrix_power", to_value("matrix_power", x), square=True)
    n = _as_integer("matrix_power", "n", n)
    if n < 0:
        base, n = inverse(for_lapack("matrix_power", base), "matrix_power"), -n
    power = None
    while n:
        if n % 2:
            power = matmul(power, base) if power else base
        if n := n // 2:
            base = matmul(base, base)
    return wrap(power or identities(base, *base.shape[-2:]))
