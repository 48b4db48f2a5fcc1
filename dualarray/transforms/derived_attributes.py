"""Keeps what a dataclass derives from its fields in step with them, in the copy that a transform passes.

A copy has other fields than its original, and the same other attributes. Those that ``cached_property`` stored are
dropped. Those that ``__post_init__`` computes are computed again, but only if doing so on the original's fields gives
what the original has: the method may not be repeatable, and the user may have changed the attribute since.
"""

import copy
import dataclasses
import functools
import inspect
import warnings
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.autodiff.levels import innermost
from dualarray.capture.holders import MISSING, attributes_of, slot_value
from dualarray.capture.kinds import is_value
from dualarray.core.errors import user_line
from dualarray.core.values import has_derivative, is_active
from dualarray.transforms import draws, trees
from dualarray.transforms.adoption import call_adopted, unadopted
from dualarray.transforms.trees import Structure, Tree

_NUMERIC = (DualArray, np.ndarray, np.number, float, complex)
_MAX_DEPTH = 6


def unflatten_arguments(structure: Structure, leaves: Sequence[Any]) -> Tree:
    """`trees.unflatten`, for what a function is to be called with."""
    if structure is None:
        return leaves[0]
    copies: list[tuple[Any, Any]] = []
    token = trees.copied_dataclasses.set(copies)
    try:
        tree = trees.unflatten(structure, leaves)
    finally:
        trees.copied_dataclasses.reset(token)
    for duplicate, original in copies:  # the inner ones first
        _follow_fields(duplicate, original)
    return tree


class _UndoneDraws(draws.Interceptor):
    """Leaves every generator as it was, since the plain call would not have drawn."""

    def __init__(self) -> None:
        self._states: list[tuple[Any, Any]] = []

    def draw(self, request: draws.Draw) -> Any:
        self._states.append((request.generator, draws.state_of(request.generator)))
        return request.perform_now()

    def note_seeded(self, generator: Any) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        for generator, state in reversed(self._states):
            draws.set_state(generator, state)


def _follow_fields(duplicate: Any, original: Any) -> None:
    kind, stored = type(original), attributes_of(original)
    given = {field.name for field in dataclasses.fields(original) if field.init}
    changed = {name for name in given & stored.keys() if slot_value(duplicate, name) is not stored[name]}
    if not changed or stored.keys() <= given:
        return
    for name in stored.keys() - given:
        if isinstance(inspect.getattr_static(kind, name, None), functools.cached_property):
            del vars(duplicate)[name], stored[name]
    if stored.keys() <= given or not hasattr(kind, "__post_init__"):
        return
    try:
        repeated = _derived(copy.copy(original), given)
        moved = _derived(duplicate, given)
    except Exception as error:
        if _may_read(kind, changed):
            _warn(kind, "its attributes", f"running it again raised {type(error).__name__} ({error})")
        return
    for name in stored.keys() & moved.keys() - given:
        carries = _holds(moved[name], is_active)
        if not _are_close(repeated.get(name, MISSING), stored[name]):
            if carries and _holds(moved[name], has_derivative):
                _warn(kind, f".{name}", "running it again on the same fields gives another value")
        elif carries or not _are_close(moved[name], stored[name], exactly=True):
            object.__setattr__(duplicate, name, moved[name])


def _derived(instance: Any, given: set[str]) -> dict[str, Any]:
    """The attributes that ``__post_init__`` gives an instance. The instance is left as it was."""
    kind, before = type(instance), attributes_of(instance)
    parameters = list(inspect.signature(kind.__post_init__).parameters)[1:]
    extras = [getattr(kind, name, None) for name in parameters]  # of InitVar, of which only defaults are left
    try:
        for name, value in before.items():  # it may write into what it is given
            if name not in given and isinstance(
                inspect.getattr_static(kind, name, None), functools.cached_property
            ):
                del vars(instance)[name]
            elif isinstance(value, (DualArray, np.ndarray, list, dict, set)):
                object.__setattr__(instance, name, copy.copy(value))
        with _UndoneDraws():
            if innermost() is None:
                instance.__post_init__(*extras)
            else:
                call_adopted(kind.__post_init__, (instance, *extras))
        return attributes_of(instance)
    finally:
        for name in attributes_of(instance).keys() - before.keys():
            object.__delattr__(instance, name)
        for name, value in before.items():
            object.__setattr__(instance, name, value)


def _may_read(kind: Any, fields: set[str]) -> bool:
    """Whether ``__post_init__`` names one of these fields, or a method that might."""
    names = getattr(getattr(kind.__post_init__, "__code__", None), "co_names", fields)
    return any(
        name in fields or isinstance(getattr(kind, name, None), (FunctionType, property)) for name in names
    )


def _warn(kind: type, what: str, reason: str) -> None:
    warnings.warn(
        f"{kind.__name__}.__post_init__ derives {what} from fields that are being transformed, at {user_line()}, but "
        f"{reason}. What it stored counts as a constant, with no derivative. Compute it in a property instead.",
        RuntimeWarning,
        stacklevel=2,
    )


def _parts(obj: Any) -> list[Any]:
    """The objects that an object holds, as far as Python shows them."""
    if isinstance(obj, dict):
        return [*obj, *obj.values()]
    if isinstance(obj, (list, tuple)):
        return list(obj)
    if isinstance(obj, MethodType):
        return [obj.__func__, obj.__self__]
    if isinstance(obj, functools.partial):
        return [obj.func, obj.args, obj.keywords]
    if isinstance(obj, FunctionType):
        cells = [slot_value(cell, "cell_contents") for cell in obj.__closure__ or ()]
        return [obj.__qualname__, obj.__defaults__, *cells]
    return [] if isinstance(obj, type) or inspect.ismodule(obj) else list(attributes_of(obj).values())


def _holds(obj: Any, test: Any, depth: int = _MAX_DEPTH) -> bool:
    if isinstance(obj, DualArray):
        return bool(test(obj._read()))
    return bool(depth) and not is_value(obj) and any(_holds(part, test, depth - 1) for part in _parts(obj))


def _are_close(a: Any, b: Any, exactly: bool = False, depth: int = _MAX_DEPTH) -> bool:
    """Whether two objects are alike, but for rounding and for the class of their arrays."""
    a, b = unadopted(a), unadopted(b)
    if a is b or not depth:
        return True
    if isinstance(a, _NUMERIC) and isinstance(b, _NUMERIC):
        if np.shape(a) != np.shape(b) or exactly or np.result_type(b).kind not in "fc":
            return bool(np.array_equal(a, b))
        tolerance = float(np.finfo(np.result_type(b)).eps) ** 0.75
        scale = np.max(np.where(np.isfinite(b), np.abs(b), 0), initial=0)
        return bool(np.all((a == b) | (np.abs(a - b) <= tolerance * scale) | ((a != a) & (b != b))))
    if is_value(a) or is_value(b):
        return bool(a == b)
    if type(a) is not type(b):  # adoption has its own classes for some of SciPy's
        return not exactly and type(a).__module__.startswith("dualarray")
    ours, theirs = _parts(a), _parts(b)
    return len(ours) == len(theirs) and all(
        _are_close(x, y, exactly, depth - 1) for x, y in zip(ours, theirs)
    )
