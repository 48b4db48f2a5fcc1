"""``scipy.spatial.transform.Rotation``, as unit quaternions with the scalar last."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import transform

from dualarray.api.arguments import as_array
from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.marshalling import Holder, any_active, constant_of, inexact, is_unbatched, writable
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import entry_of, replace
from dualarray.transforms.adoption import unadopted


def _vectors(name: str, x: Any, shape: tuple[int, ...]) -> Any:
    (x,) = inexact(name, x)
    if x.shape[x.ndim - len(shape) :] != shape:
        raise ValueError(f"Rotation.{name}: the last axes must have shape {shape}, received shape {x.shape}")
    return x.astype(float)


def _join(vector: Any, scalar: Any) -> Any:
    return np.concatenate([vector, scalar], axis=-1)


def _dot(a: Any, b: Any) -> Any:
    return (a * b).sum(axis=-1, keepdims=True)


def _product(p: Any, q: Any) -> Any:
    u, a, v, b = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    return _join(a * v + b * u + np.cross(u, v), a * b - _dot(u, v))


def _canonical(q: Any) -> Any:
    """With the sign that makes the scalar positive, or failing that the first element which is not zero."""
    leading = functools.reduce(lambda first, i: np.where(first == 0, q[..., i], first), range(3), q[..., 3])
    return np.where(leading[..., None] < 0, -q, q)


def _from_quat(quat: Any, *, scalar_first: bool = False) -> Any:
    q = _vectors("from_quat", quat, (4,))
    if is_unbatched(q) and not q.any(axis=-1).all():
        raise ValueError("Rotation.from_quat: a quaternion has zero norm")
    return (np.roll(q, -1, axis=-1) if scalar_first else q) / np.sqrt(_dot(q, q))


def _from_rotvec(rotvec: Any, degrees: bool = False) -> Any:
    """Near zero, series in the squared angle keep every derivative."""
    v = _vectors("from_rotvec", rotvec, (3,)) * (np.pi / 180 if degrees else 1)
    square = _dot(v, v) / 4
    small, half = square < 1e-3, np.sqrt(np.maximum(square, 1e-4))
    sine = np.where(
        small, np.polyval([1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1], square), np.sin(half) / half
    )
    return _join(
        v * sine / 2,
        np.where(small, np.polyval([1 / 40320, -1 / 720, 1 / 24, -0.5, 1], square), np.cos(half)),
    )


def _from_mrp(mrp: Any) -> Any:
    v = _vectors("from_mrp", mrp, (3,))
    return _join(2 * v, 1 - _dot(v, v)) / (1 + _dot(v, v))


def _axes(name: str, seq: str) -> list[int]:
    transform.Rotation.from_euler(
        seq, np.zeros(len(seq))[: 1 if len(seq) == 1 else None].squeeze()
    )  # its errors
    return ["xyz".index(letter) for letter in seq.lower()]


def _from_euler(seq: str, angles: Any, degrees: bool = False) -> Any:
    (angles,) = inexact("from_euler", angles)
    stack = transform.Rotation.from_euler(seq, np.zeros(angles.shape)).as_quat().shape[:-1]
    halves = angles.reshape(*stack, len(seq)) * (np.pi / 360 if degrees else 0.5)
    turns = [
        _join(np.sin(halves[..., i, None]) * np.eye(3)[axis], np.cos(halves[..., i, None]))
        for i, axis in enumerate(_axes("from_euler", seq))
    ]
    return functools.reduce(_product, turns if seq.isupper() else turns[::-1])


def _from_matrix(matrix: Any, *, assume_valid: bool = False) -> Any:
    """The rotation nearest to the matrix, whose quaternion is the leading eigenvector of Davenport's matrix."""
    m = _vectors("from_matrix", matrix, (3, 3))
    theirs = through_numpy(
        "from_matrix", lambda x: transform.Rotation.from_matrix(x).as_quat(), (m,), {}, True
    )
    trace = np.trace(m, axis1=-2, axis2=-1)[..., None]
    skew = np.stack(
        [m[..., 2, 1] - m[..., 1, 2], m[..., 0, 2] - m[..., 2, 0], m[..., 1, 0] - m[..., 0, 1]], -1
    )
    top = _join(m + m.mT - trace[..., None] * np.eye(3), skew[..., None])
    k = np.concatenate([top, _join(skew, trace)[..., None, :]], axis=-2)
    # The other eigenvalues coincide, so the vector comes from powers of a shifted matrix rather than from `eigh`.
    power = k + constant_of(np.sqrt((m * m).mean(axis=(-2, -1), keepdims=True) * 3)) * np.eye(4)
    for _ in range(_SQUARINGS):
        power = power / np.trace(power, axis1=-2, axis2=-1)[..., None, None]
        power = power @ power
    return _from_quat((power @ theirs[..., None])[..., 0])


#: Enough for a matrix whose singular values differ by a factor of ten.
_SQUARINGS = 9


def _quaternions(rotation: Any) -> Any:
    rotation = unadopted(rotation)
    return (
        rotation._quat
        if isinstance(rotation, Rotation)
        else as_array("Rotation", np.asarray(rotation.as_quat()))
    )


class Rotation(Holder):
    """SciPy's class, for rotations that carry derivatives."""

    def __init__(self, quat: Any) -> None:
        self._quat, self.single, self.shape = quat, quat.ndim == 1, quat.shape[:-1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(transform.Rotation, name):
            raise AttributeError(f"'Rotation' object has no attribute {name!r}")
        raise DerivativeError(
            f"Rotation.{name} has no derivative in dualarray, and the rotation carries one, at {user_line()}. Wrap "
            "the function that makes the rotation in xp.numerical."
        )

    def prototype(self) -> Any:
        return transform.Rotation.identity()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self._quat)

    def __getitem__(self, key: Any) -> "Rotation":
        len(self)  # its error
        return Rotation(self._quat[key].copy())

    def __mul__(self, other: Any) -> Any:
        return (
            Rotation(_product(self._quat, _quaternions(other)))
            if hasattr(other, "as_quat")
            else NotImplemented
        )

    def __rmul__(self, other: Any) -> Any:
        return (
            Rotation(_product(_quaternions(other), self._quat))
            if hasattr(other, "as_quat")
            else NotImplemented
        )

    def __pow__(self, n: Any) -> "Rotation":
        return Rotation(_from_rotvec(n * self.as_rotvec()))

    def inv(self) -> "Rotation":
        return Rotation(self._quat * np.array([-1.0, -1, -1, 1]))

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Any:
        q = _canonical(self._quat) if canonical else self._quat.copy()
        return np.roll(q, 1, axis=-1) if scalar_first else q

    def as_matrix(self) -> Any:
        v, w = self._quat[..., None, :3], self._quat[..., None, 3:]
        return (w * w - _dot(v, v)) * np.eye(3) + 2 * (v.mT * v + w * np.cross(np.eye(3), v))

    def as_rotvec(self, degrees: bool = False) -> Any:
        q = _canonical(self._quat)
        v, w = q[..., :3], q[..., 3:]
        square = _dot(v, v)
        sine, tangent = np.sqrt(np.maximum(square, 1e-5)), square / np.maximum(w * w, 0.5)
        series = np.polyval([1 / 9, -1 / 7, 1 / 5, -1 / 3, 1], tangent) / np.maximum(w, 0.5)
        return (
            v * np.where(square < 1e-4, series, np.arctan2(sine, w) / sine) * (360 / np.pi if degrees else 2)
        )

    def as_mrp(self) -> Any:
        q = np.where(self._quat[..., 3:] < 0, -self._quat, self._quat)
        return q[..., :3] / (1 + q[..., 3:])

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Any:
        """The half sum and half difference of the outer angles are phases of pairs of the quaternion's elements."""
        transform.Rotation.identity().inv().as_euler("xyz" if len(seq) == 3 else seq)  # its errors
        i, j, k = _axes("as_euler", seq)[:: -1 if seq.isupper() else 1]
        proper, k = i == k, 3 - i - j
        sign, q = (i - j) * (j - k) * (k - i) // 2, self._quat
        a, b, c, d = q[..., 3], q[..., i], q[..., j], q[..., k] * sign
        a, b, c, d = (a, b, c, d) if proper else (a - c, b + d, c + a, d - b)
        middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
        if is_unbatched(middle) and (abs(middle - np.pi / 2) > np.pi / 2 - 1e-7).any():
            raise DerivativeError(
                f"Rotation.as_euler: the angles {seq!r} have no derivative in gimbal lock, at {user_line()}. Use "
                "another sequence, or as_rotvec."
            )
        total, difference = np.arctan2(b, a), np.arctan2(d, c)
        angles = [
            total - difference,
            middle - (not proper) * np.pi / 2,
            (total + difference) * (1 if proper else sign),
        ]
        wrapped = np.stack(angles[:: -1 if seq.isupper() else 1], axis=-1)
        wrapped = wrapped - 2 * np.pi * np.round(wrapped / (2 * np.pi))
        return np.degrees(wrapped) if degrees else wrapped

    def magnitude(self) -> Any:
        return 2 * np.arctan2(np.linalg.norm(self._quat[..., :3], axis=-1), abs(self._quat[..., 3]))

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        matrix = self.as_matrix()
        return ((matrix.mT if inverse else matrix) * _vectors("apply", vectors, (3,))[..., None, :]).sum(
            axis=-1
        )

    def mean(self, weights: Any = None) -> "Rotation":
        q = self._quat.reshape(-1, 4)
        scatter = q.T @ (q if weights is None else q * as_array("mean", weights).reshape(-1, 1))
        return Rotation(np.linalg.eigh(scatter)[1][:, -1])


class _Plain(Replacement):
    """One of SciPy's rotations, which can be applied to vectors that carry derivatives."""

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        return functools.partial(self._call, name) if callable(found) and name[0] != "_" else found

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if any_active((*args, *kwargs.values())):
            return getattr(Rotation(_quaternions(self.__wrapped__)), name)(*args, **kwargs)
        return _by_scipy(getattr(self.__wrapped__, name), args, kwargs)

    __class__ = property(lambda self: transform.Rotation)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __reduce__(self) -> Any:
        return self.__wrapped__.__reduce__()


for _name in ("__getitem__", "__mul__", "__pow__"):
    setattr(_Plain, _name, functools.partialmethod(_Plain._call, _name))


def _own(x: Any) -> Any:
    x = unadopted(x)
    return list(map(_own, x)) if type(x) is list else x.__wrapped__ if isinstance(x, _Plain) else x


def _by_scipy(function: Any, args: Any, kwargs: Any) -> Any:
    result = through_numpy(f"Rotation.{function.__name__}", function, tuple(map(_own, args)), kwargs)
    return _Plain(result) if isinstance(result, transform.Rotation) else writable(result)


def _constructor(name: str, ours: Callable[..., Any] | None) -> Any:
    def construct(*args: Any, **kwargs: Any) -> Any:
        if ours and any_active((*args, *kwargs.values())):
            return Rotation(ours(*args, **kwargs))
        return _by_scipy(getattr(transform.Rotation, name), args, kwargs)

    return staticmethod(construct)


class _Class(Replacement):
    from_quat = _constructor("from_quat", _from_quat)
    from_rotvec = _constructor("from_rotvec", _from_rotvec)
    from_mrp = _constructor("from_mrp", _from_mrp)
    from_euler = _constructor("from_euler", _from_euler)
    from_matrix = _constructor("from_matrix", _from_matrix)
    identity = _constructor("identity", None)
    random = _constructor("random", None)

    def __call__(self, quat: Any, *args: Any, **kwargs: Any) -> Any:
        return self.from_quat(quat) if any_active([quat]) else _Plain(self.__wrapped__(quat, *args, **kwargs))

    def concatenate(self, rotations: Any) -> Any:
        if not any_active(rotations):
            return _by_scipy(self.__wrapped__.concatenate, (list(rotations),), {})
        return Rotation(np.concatenate([np.atleast_2d(_quaternions(each)) for each in rotations]))


replace(transform.Rotation, _Class(transform.Rotation))
entry_of(transform.Rotation).replace_instance = _Plain
