"""Arithmetic on series in any family of polynomials of ``numpy.polynomial``.

Coefficients run along axis 0, lowest degree first. A family is its recurrence,
``P[k+1] = (a * x + b) * P[k] - c * P[k-1]``. NumPy drops trailing coefficients that happen to be zero;
these functions keep them, since their derivatives need not be.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray import linalg
from dualarray.api import creation, manipulation, searching
from dualarray.api.arguments import as_array, as_axis, as_count
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.support import inexact, on_host, with_rank


def _coefficients(c: Any) -> DualArray:
    return inexact(with_rank(as_array("a polynomial", c), 1))


def _points(x: Any) -> Any:
    """Anything else, such as a number or another polynomial, only has to support arithmetic."""
    return as_array("a polynomial", x) if isinstance(x, (list, tuple, np.ndarray)) else x


def _applied(matrix: np.ndarray[Any, Any], c: DualArray) -> DualArray:
    return np.tensordot(creation.asarray(matrix, dtype=c.dtype, device=c.device), c, 1)  # type: ignore[return-value]


def _padded(c: DualArray, length: int) -> DualArray:
    return manipulation.concat([c, creation.zeros_like(c[0])[None].repeat(length - len(c), 0)])


class Family(NamedTuple):
    #: NumPy's module, and what the names of its functions start with.
    module: Any
    prefix: str
    #: ``k -> (a, b, c)``
    recurrence: Callable[[int], tuple[float, float, float]]

    def original(self, suffix: str) -> Any:
        """None if this family, or this version of NumPy, has no such function."""
        return getattr(self.module, self.prefix + suffix, None)

    def _factor(self, k: int, x: Any) -> Any:
        a, b, _ = self.recurrence(k)
        scaled = x if a == 1 else x * a
        return scaled + b if b else scaled

    # Evaluation

    def val(self, x: Any, c: Any, tensor: bool = True) -> Any:
        """Clenshaw's sum, which for powers is Horner's."""
        x, c = _points(x), _coefficients(c)
        if tensor and c.ndim > 1 and isinstance(x, DualArray):
            c = c.reshape(c.shape + (1,) * x.ndim)
        total, later = c[-1] if len(c) > 1 else c[0] + x * 0, None
        for k in reversed(range(len(c) - 1)):
            step, damping = c[k] + total * self._factor(k, x), self.recurrence(k + 1)[2]
            total, later = step - later * damping if damping and later is not None else step, total
        return total

    def valnd(self, pts: Sequence[Any], c: Any) -> Any:
        shapes = [np.shape(_points(x)) for x in pts]
        if len(set(shapes)) > 1:
            raise ValueError(
                f"{self.prefix}val{len(shapes)}d: the coordinates must have one shape, received {shapes}"
            )
        for place, x in enumerate(pts):
            c = self.val(x, c, tensor=not place)
        return c

    def val2d(self, x: Any, y: Any, c: Any) -> Any:
        return self.valnd((x, y), c)

    def val3d(self, x: Any, y: Any, z: Any, c: Any) -> Any:
        return self.valnd((x, y, z), c)

    def grid2d(self, x: Any, y: Any, c: Any) -> Any:
        return self.val(y, self.val(x, c))

    def grid3d(self, x: Any, y: Any, z: Any, c: Any) -> Any:
        return self.val(z, self.grid2d(x, y, c))

    def vander(self, x: Any, deg: int) -> DualArray:
        x = _coefficients(x)
        columns = [x * 0 + 1]
        for k in range(as_count(f"{self.prefix}vander", "the degree", deg)):
            column, damping = columns[k] * self._factor(k, x), self.recurrence(k)[2]
            columns.append(column - columns[k - 1] * damping if k and damping else column)
        return manipulation.stack(columns, axis=-1)

    def _vander_of_products(self, coordinates: Sequence[Any], degrees: Sequence[int]) -> DualArray:
        if len(degrees) != len(coordinates):
            raise ValueError(
                f"{self.prefix}vander: needs {len(coordinates)} degrees, received {len(degrees)}"
            )

        def outer(left: DualArray, right: DualArray) -> DualArray:
            products = left[..., :, None] * right[..., None, :]
            return products.reshape(*products.shape[:-2], left.shape[-1] * right.shape[-1])

        return functools.reduce(outer, map(self.vander, coordinates, degrees))

    def vander2d(self, x: Any, y: Any, deg: Sequence[int]) -> DualArray:
        return self._vander_of_products((x, y), deg)

    def vander3d(self, x: Any, y: Any, z: Any, deg: Sequence[int]) -> DualArray:
        return self._vander_of_products((x, y, z), deg)

    # Calculus. These maps are linear, so NumPy's images of the unit series are their matrices.

    def der(self, c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> DualArray:
        name, c = f"{self.prefix}der", _coefficients(c)
        c = manipulation.moveaxis(c, as_axis(name, axis, c.ndim), 0)
        derived = _applied(self.original("der")(np.eye(len(c)), m), c) * scl ** as_count(name, "the order", m)
        return manipulation.moveaxis(derived, 0, axis)

    def int(self, c: Any, m: Any = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: Any = 0) -> DualArray:
        name, c = f"{self.prefix}int", _coefficients(c)
        constants = list(k) if np.iterable(k) else [k]
        if len(constants) > as_count(name, "the order", m) or np.ndim(lbnd) or np.ndim(scl):
            raise ValueError(f"{name}: takes at most m={m} constants k, and one number each for lbnd and scl")
        c = manipulation.moveaxis(c, as_axis(name, axis, c.ndim), 0).copy()
        for constant in constants + [0] * (m - len(constants)):
            c = _applied(self.original("int")(np.eye(len(c))), c * scl)
            c = manipulation.concat([(c[0] + (constant - self.val(lbnd, c)))[None], c[1:]])
        return manipulation.moveaxis(c, 0, axis)

    # Algebra

    def add(self, c1: Any, c2: Any) -> DualArray:
        left, right = _coefficients(c1), _coefficients(c2)
        length = max(len(left), len(right))
        return _padded(left, length) + _padded(right, length)

    def sub(self, c1: Any, c2: Any) -> DualArray:
        return self.add(c1, -_coefficients(c2))

    def _times_x(self, length: Any) -> np.ndarray[Any, Any]:
        """The matrix of ``x * P[k] = (P[k+1] - b * P[k] + c * P[k-1]) / a``."""
        a, b, c = np.array([self.recurrence(k) for k in range(length)], float).T
        shape = (length + 1, length)
        return (np.eye(*shape, -1) - b * np.eye(*shape) + c * np.eye(*shape, 1)) / a

    def mulx(self, c: Any) -> DualArray:
        c = _coefficients(c)
        return _applied(self._times_x(len(c)), c)

    def _multiples(self, c: DualArray, count: Any) -> DualArray:
        """The series ``c * P[k]``, for each k below `count`, as columns."""
        length = len(c) + count - 1
        columns, times_x = [_padded(c, length)], self._times_x(length)[:-1]
        for k in range(count - 1):
            a, b, damping = self.recurrence(k)
            column = _applied(times_x, columns[k]) * a + columns[k] * b
            columns.append(column - columns[k - 1] * damping if k else column)
        return manipulation.stack(columns, axis=1)

    def mul(self, c1: Any, c2: Any) -> DualArray:
        right = _coefficients(c2)
        return self._multiples(_coefficients(c1), len(right)) @ right

    def div(self, c1: Any, c2: Any) -> tuple[DualArray, DualArray]:
        left, right = _coefficients(c1), _coefficients(c2)
        if not right[-1]:
            raise ZeroDivisionError(f"{self.prefix}div: the divisor's last coefficient is zero; leave it out")
        if len(left) < len(right):
            return left[:1] * 0, left.copy()
        multiples, degree = self._multiples(right, len(left) - len(right) + 1), len(right) - 1
        quotient = linalg.solve(multiples[degree:], left[degree:])
        return quotient, left[:degree] - multiples[:degree] @ quotient if degree else left[:1] * 0

    def pow(self, c: Any, pow: Any, maxpower: Any = None) -> DualArray:
        if pow != round(pow) or not 0 <= pow <= (pow if maxpower is None else maxpower):
            raise ValueError(
                f"{self.prefix}pow: the power must be an integer from 0 to maxpower, received {pow}"
            )
        return functools.reduce(self.mul, [c] * round(pow), creation.ones_like(_coefficients(c)[:1]))

    def line(self, off: Any, scl: Any) -> DualArray:
        a, b, _ = self.recurrence(0)
        return _coefficients([off - scl * (b / a), scl / a])

    def fromroots(self, roots: Any) -> DualArray:
        roots = _coefficients(roots)
        one = creation.ones(1, dtype=roots.dtype, device=roots.device)
        return functools.reduce(lambda c, root: self.sub(self.mulx(c), c * root), roots, one)

    def trim(self, c: Any, tol: Any = 0) -> DualArray:
        c = _coefficients(c)
        kept = self.original("trim")(on_host("trimming a polynomial", c), tol)
        return c[: len(kept)] * bool(kept.any())

    def companion(self, c: Any) -> DualArray:
        """It is affine in the coefficients of the series that ends in 1."""
        c = _coefficients(c)
        units = np.eye(len(c))
        base = self.original("companion")(units[-1])
        slopes = np.stack([self.original("companion")(unit + units[-1]) - base for unit in units[:-1]], -1)
        return _applied(slopes, c[:-1] / c[-1]) + base.astype(c.dtype)

    def roots(self, c: Any) -> Any:
        c = _coefficients(c)
        if len(c) < 2:
            return c[:0].copy()
        roots = np.sort(np.linalg.eigvals(self.companion(c)))
        # Whether real roots get a complex dtype depends on the family and on NumPy's version.
        sample = self.original("roots")(self.original("fromroots")([1, 2]))
        return roots if "c" in (c.dtype.kind, sample.dtype.kind) or roots.imag.any() else roots.real

    def fit(self, x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None) -> Any:
        x, y = _coefficients(x), _coefficients(y)
        self.original("fit")(
            np.arange(len(x) * 1.0).reshape(x.shape), np.zeros(y.shape), deg, full=True
        )  # its errors
        degrees = np.sort(deg) if np.ndim(deg) else np.arange(deg + 1)
        design = self.vander(x, degrees[-1])[:, degrees]
        if w is not None:
            design, y = design * _coefficients(w)[:, None], (y.T * w).T
        # Columns of one length make the problem better conditioned.
        lengths = linalg.vector_norm(design, axis=0)
        lengths = searching.where(lengths == 0, 1, lengths)
        rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
        solution, *diagnostics = np.linalg.lstsq(design / lengths, y, rcond)
        c = creation.zeros((degrees[-1] + 1, *y.shape[1:]), dtype=solution.dtype, device=x.device)
        c[degrees] = (solution.T / lengths).T
        return (c, [*diagnostics, rcond]) if full else c

    def converted(self, original: Any, c: Any) -> DualArray:
        """For NumPy's changes of basis."""
        c = _coefficients(c)
        images = [original(unit) for unit in np.eye(len(c))]
        return _applied(np.array([np.pad(image, (0, len(c) - len(image))) for image in images]).T, c)
