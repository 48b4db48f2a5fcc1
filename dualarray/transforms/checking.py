"""`check_grads`: both modes against finite differences, along random directions."""

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.array.conversions import peek
from dualarray.array.foreign import device_of, is_cupy_array
from dualarray.array.operands import to_value
from dualarray.autodiff.levels import innermost
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import Style, form_of
from dualarray.transforms.derived_attributes import unflatten_arguments
from dualarray.transforms.forward import jvp
from dualarray.transforms.reverse import vjp

Vector: TypeAlias = np.ndarray[Any, Any]
#: A function of inexact numbers and arrays that gives a list of the same.
Flat: TypeAlias = Callable[..., list[Any]]

_MODES = {"fwd": "forward", "rev": "reverse"}
#: How far from a kink the derivatives are checked instead, relative to the arguments.
_NUDGE = 0.01


class _Slopes(NamedTuple):
    """The difference quotient of each element of the result. Where it is `rough`, that says nothing."""

    slope: Vector
    error: Vector
    rough: Vector


def _host(leaf: Any) -> Vector:
    return np.array(peek(to_value("check_grads", leaf), "check_grads"))


def _vector(leaves: Sequence[Any]) -> Vector:
    return np.concatenate([np.zeros(0), *[_host(leaf).ravel() for leaf in leaves]])


def _is_inexact(leaf: Any) -> bool:
    return form_of(leaf) is not None and np.dtype(getattr(leaf, "dtype", type(leaf))).kind in "fc"


def _moved(leaf: Any, step: Vector) -> Any:
    """The leaf plus a step, in the leaf's own type and dtype."""
    step = np.asarray(step, np.dtype(getattr(leaf, "dtype", type(leaf))))
    if is_cupy_array(leaf):
        return leaf + device_of(leaf).backend.from_host(step)
    if isinstance(leaf, np.ndarray):
        return np.asarray(leaf + step)
    return leaf + (step if step.shape or hasattr(leaf, "dtype") else step.item())


def _flattened(f: Callable[..., Any], args: Sequence[Any]) -> tuple[Flat, list[Any]]:
    leaves, structure = trees.flatten(tuple(args))
    places = [index for index, leaf in enumerate(leaves) if _is_inexact(leaf)]

    def flat(*variables: Any) -> list[Any]:
        given = dict(zip(places, variables))
        passed = [given.get(index, leaf) for index, leaf in enumerate(leaves)]
        # The function may write into its arguments.
        passed = [x.copy() if (form := form_of(x)) and form.style >= Style.NUMPY else x for x in passed]
        arguments = unflatten_arguments(structure, passed)
        # The differences are of the function as it runs without a transform.
        result = call_adopted(f, arguments) if innermost() else f(*arguments)
        return list(filter(_is_inexact, trees.flatten(result)[0]))

    return flat, [leaves[index] for index in places]


def _differences(
    f: Flat, point: Sequence[Any], direction: Sequence[Vector], centre: Vector, eps: float
) -> _Slopes:
    """Central differences, each at the step where two in a row agree best."""

    def at(step: float) -> Vector:
        try:
            found = _vector(f(*[_moved(x, step * v) for x, v in zip(point, direction)]))
        except (ArithmeticError, ValueError):  # outside the domain
            return centre * np.nan
        return found if found.shape == centre.shape else centre * np.nan

    steps = np.geomspace(eps**0.2, 10 * eps**0.5, 5)[:, None]
    after, before = (np.array([at(sign * step) for step in steps[:, 0]]) for sign in (1, -1))
    slopes, gaps = (after - before) / (2 * steps), abs(after - 2 * centre + before) / steps
    # An ill-conditioned function is noisier than its last rounding. That shows in tiny steps to one side.
    ripples = abs(np.diff([at(k * steps[-1, 0] / 64) for k in range(1, 7)], 3, axis=0))
    measured = np.nan_to_num(np.median(ripples, axis=0), posinf=0) / 4
    noise = np.maximum(eps * (abs(after) + abs(before) + abs(slopes)), measured) / steps
    errors = np.nan_to_num(abs(np.diff(slopes, axis=0)) + noise[1:], nan=np.inf, posinf=np.inf)
    best, each = errors.argmin(axis=0), np.arange(len(centre))
    slope, error = slopes[best + 1, each], errors[best, each]
    # The gap between the slopes to either side falls with the step where the function is smooth. It stays
    # at a kink, and grows at a jump, as it does where the function is only noisy.
    growth, shrinking = gaps[-1] / gaps[-2], float(steps[-1, 0] / steps[-2, 0])
    lasting = (gaps[-1] > 20 * noise[-1] + eps**0.4 * np.nanmax(abs(slope), initial=0)) & (
        growth > shrinking**0.3
    )
    unresolved = ~(error < 0.01 * abs(slope))
    return _Slopes(slope, error, ~np.isfinite(error) | (lasting & ((growth < shrinking**-0.3) | unresolved)))


class _Check:
    def __init__(self, modes: Sequence[str], rtol: float | None, atol: float) -> None:
        self._modes, self._rtol, self._atol = modes, rtol, atol
        self._rng = np.random.default_rng(0)

    def _random(self, like: Vector) -> Vector:
        real, imag = self._rng.uniform(0.5, 1.5, (2, *like.shape)) * self._rng.choice(
            (-1, 1), (2, *like.shape)
        )
        return np.asarray(real + 1j * imag if like.dtype.kind == "c" else real, like.dtype)

    def direction(self, point: Sequence[Any]) -> list[Vector]:
        """A random direction in proportion to each element, but not so short that a small one goes untested."""
        arrays = [_host(leaf) for leaf in point]
        floors = [1e-2 * min(abs(x).max(initial=0), 1) or 1 for x in arrays]
        return [np.asarray(self._random(x) * np.maximum(abs(x), floor)) for x, floor in zip(arrays, floors)]

    def run(self, f: Flat, point: Sequence[Any], order: int, path: tuple[str, ...] = ()) -> bool:
        """Whether the function is smooth here. It raises if a derivative is wrong."""
        direction, results = self.direction(point), [_host(leaf) for leaf in f(*point)]
        eps = max(float(np.finfo(x.dtype).eps) for x in (*direction, *results))
        slope, error, rough = _differences(f, point, direction, _vector(results), eps)
        slope, rtol = np.where(rough, 0, slope), eps**0.36 if self._rtol is None else self._rtol
        allowed = np.where(rough, 0, 10 * error + rtol * abs(slope) + 100 * eps * abs(slope).max(initial=0))
        weights = [self._random(y) for y in results]
        for weight, skipped in zip(weights, np.split(rough, np.cumsum([y.size for y in results]))):
            weight[skipped.reshape(weight.shape)] = 0
        derivatives: dict[str, Flat] = {
            "fwd": lambda *x: jvp(f, x, direction)[1],
            "rev": lambda *x: list(vjp(f, *x)[1](weights)),
        }
        for mode in self._modes:
            found, names = _vector(derivatives[mode](*point)), (_MODES[mode], *path)
            if mode == "fwd":
                self._compare(names, np.where(rough, 0, found), slope, allowed)
            elif not rough.any() or np.isfinite(found).all():
                w, v = _vector(weights), _vector(direction)
                self._compare(names, np.vdot(found, v).real, np.vdot(w, slope).real, abs(w) @ allowed)
        if order == 1 or rough.any():
            return not rough.any()
        return all(
            self.run(derivatives[mode], point, order - 1, (_MODES[mode], *path)) for mode in self._modes
        )

    def _compare(self, names: Sequence[str], found: Any, expected: Any, allowed: Any) -> None:
        found, expected, allowed = np.atleast_1d(found, expected, allowed + self._atol)
        wrong = np.flatnonzero(~(abs(found - expected) <= allowed))
        if len(wrong):
            index = wrong[0]
            place = f" for element {index} of the result, one of {len(wrong)}" if len(found) > 1 else ""
            raise AssertionError(
                f"check_grads: the derivative of order {len(names)} is wrong in {' over '.join(names)} mode. Along "
                f"a random direction it is {found[index]:.8g}{place}, where finite differences give "
                f"{expected[index]:.8g} to within {allowed[index]:.1g}. The function is smooth there, so look for "
                "a wrong custom rule, a stop_gradient, or a branch that is taken at this one point alone."
            )


@with_short_tracebacks
def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
) -> None:
    """Compare the derivatives of ``f(*args)`` with finite differences, and raise AssertionError if they differ.

    Where `f` has a kink or a jump it has no derivative to get wrong. That gives a RuntimeWarning, and the
    derivatives are checked at a point nearby. Integers and other objects among `args` stay fixed.

    Args:
        order: the highest order to check, in every combination of the `modes`.
        atol, rtol: the tolerances, on top of the estimated error of the differences. By default there is
            no absolute one, and the relative one is about 2e-6 for float64 and 3e-3 for float32.
    """
    require_function("check_grads", f)
    if not isinstance(args, (tuple, list)):
        raise TypeError(
            f"check_grads: args must be a tuple, received {type(args).__name__}; write check_grads(f, (x,))"
        )
    if operator.index(order) < 1 or not modes or not set(modes) <= _MODES.keys():
        raise ValueError(
            f"check_grads: needs an order of 1 or more and modes among 'fwd' and 'rev', received {order} and {modes!r}"
        )
    flat, point = _flattened(f, args)
    if not point:
        raise TypeError(
            "check_grads: no argument holds floats or complex numbers; convert one with float or astype"
        )
    check = _Check(modes, rtol, atol or 0)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        if check.run(flat, point, order):
            return
        offset, outcome = check.direction(point), "No point nearby could be checked in full."
        for step in (_NUDGE, -_NUDGE):
            try:
                if check.run(flat, [_moved(x, step * v) for x, v in zip(point, offset)], order):
                    outcome = "The derivatives are right at a point nearby."
            except (ArithmeticError, ValueError):  # outside the domain
                continue
    warnings.warn(
        "check_grads: the function has a kink, a jump or the edge of its domain at these arguments, so any "
        f"derivative there is a convention. {outcome}",
        RuntimeWarning,
        stacklevel=2,
    )
