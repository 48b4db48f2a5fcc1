"""``poly1d``, with coefficients and points that may carry derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.interop.marshalling import holds_active
from dualarray.interop.numpy.namespace.constructors import array
from dualarray.interop.numpy.namespace.dispatchers import dispatching
from dualarray.interop.registry import named_after, replace


def _keeping_class(original: Any, rewraps: bool = True) -> Callable[..., Any]:
    """NumPy's functions of coefficients give a poly1d if they are given one."""
    function = dispatching(original)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(arg, np.poly1d) for arg in args):
            return function(*args, **kwargs)
        if original is np.polyval and len(args) > 1 and isinstance(args[1], np.poly1d):
            return poly1d(args[0])(args[1])
        result = function(*[array(x.coeffs) if isinstance(x, np.poly1d) else x for x in args], **kwargs)
        if not rewraps:
            return result
        return tuple(map(poly1d, result)) if isinstance(result, tuple) else poly1d(result)

    replace(original, named_after(original, call))
    return call


_add, _subtract, _multiply, _divide, _derivative, _integral = map(
    _keeping_class, (np.polyadd, np.polysub, np.polymul, np.polydiv, np.polyder, np.polyint)
)
_value, _roots = (_keeping_class(original, False) for original in (np.polyval, np.roots))


def _is_number(x: Any) -> bool:
    return not isinstance(x, (np.poly1d, list, tuple)) and np.ndim(x) == 0


class poly1d(np.poly1d):
    """As ``numpy.poly1d``. Leading zeros that carry a derivative are kept, since that need not be zero."""

    __module__ = "dualarray.numpy"
    __array_ufunc__ = None  # so that a DualArray on the left leaves the operator to this class

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        if isinstance(c_or_r, np.poly1d):
            c_or_r, variable = c_or_r.coeffs, variable or c_or_r.variable
        coefficients = np.atleast_1d(dispatching(np.poly)(c_or_r) if r else array(c_or_r))
        if not holds_active(coefficients):
            super().__init__(np.array(coefficients), variable=variable)
            return
        if coefficients.ndim > 1:
            raise ValueError(
                f"poly1d: the coefficients must be a vector, received shape {coefficients.shape}"
            )
        super().__init__([1], variable=variable)
        self._coeffs = coefficients

    r = roots = property(_roots)

    def __call__(self, val: Any) -> Any:
        if not isinstance(val, np.poly1d):
            return _value(self.coeffs, val)
        total = poly1d(self.coeffs[:1])
        for coefficient in self.coeffs[1:]:
            total = total * val + coefficient
        return total

    def __neg__(self) -> "poly1d":
        return poly1d(-self.coeffs)

    def __add__(self, other: Any) -> "poly1d":
        return _add(self, poly1d(other))

    def __sub__(self, other: Any) -> "poly1d":
        return _subtract(self, poly1d(other))

    def __rsub__(self, other: Any) -> "poly1d":
        return _subtract(poly1d(other), self)

    def __mul__(self, other: Any) -> "poly1d":
        return _multiply(self, poly1d(other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        return poly1d(self.coeffs / other) if _is_number(other) else _divide(self, poly1d(other))

    def __rtruediv__(self, other: Any) -> Any:
        return poly1d(other / self.coeffs) if _is_number(other) else _divide(poly1d(other), self)

    def __pow__(self, val: Any) -> "poly1d":
        if not _is_number(val) or int(val) != val or val < 0:
            raise ValueError(f"poly1d: the power must be an integer that is not negative, received {val}")
        result = poly1d([1])
        for _ in range(int(val)):
            result = result * self
        return result

    def __setitem__(self, key: Any, val: Any) -> None:
        if key < 0:
            raise ValueError(f"poly1d: there are no negative powers, received {key}")
        coefficients = array([0] * (key - self.order) + list(self.coeffs), self.coeffs.dtype)
        coefficients[-1 - key] = val
        self._coeffs = coefficients if holds_active(coefficients) else np.array(coefficients)

    def deriv(self, m: Any = 1) -> "poly1d":
        return _derivative(self, m)

    def integ(self, m: Any = 1, k: Any = 0) -> "poly1d":
        return _integral(self, m, k)


replace(np.poly1d, poly1d)
