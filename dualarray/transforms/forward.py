"""Forward mode: `dual`, `jvp`, and `stop_gradient`, which serves both modes."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.api.arguments import ArrayLike
from dualarray.array.base import ARRAY
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import device_among, to_value
from dualarray.autodiff.batching import detached
from dualarray.autodiff.duals import Dual, ForwardLevel, make_dual
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import Device
from dualarray.core.errors import DeviceError
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import live_value
from dualarray.ops.broadcast import astype
from dualarray.ops.linear import zeros_like
from dualarray.ops.shaping import reshape
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.conversion import (
    Boundary,
    Results,
    as_argument,
    common_form,
    differentiable_leaves,
    form_of,
    split_aux,
)
from dualarray.transforms.derived_attributes import unflatten_arguments
from dualarray.transforms.trees import Tree


def dual(value: ArrayLike, partials: ArrayLike) -> DualArray:
    """An array that carries its derivatives along k directions through everything computed from it.

    Args:
        value: floats or complex numbers.
        partials: of shape ``(k, *value.shape)``. All dual arrays in one computation must have the same k.
    """
    device = device_among((value, partials))
    primal, directions = (live_value(to_value("dual", each, device)) for each in (value, partials))
    if primal.dtype.kind not in "fc":
        raise TypeError(f"dual: an array of {primal.dtype} has no derivatives; convert the value to float")
    if directions.shape[1:] != primal.shape or not directions.shape:
        raise ValueError(
            f"dual: a value of shape {primal.shape} needs partials of shape (k, *{primal.shape}), received "
            f"{directions.shape}. For one direction, pass partials[None]."
        )
    if not np.can_cast(directions.dtype, primal.dtype, "same_kind"):
        raise TypeError(
            f"dual: a value of {primal.dtype} cannot have partials of {directions.dtype}; make it complex"
        )
    if directions.device is not primal.device:
        raise DeviceError(
            f"dual: the value is on {primal.device} and the partials on {directions.device}; use .to_device"
        )
    form = form_of(value)
    return DualArray._of(make_dual(primal, astype(directions, primal.dtype)), form.kind if form else ARRAY)


@with_short_tracebacks
def jvp(
    f: Callable[..., Any],
    primals: Sequence[Tree],
    tangents: Sequence[Tree],
    has_aux: bool = False,
    *,
    device: Device | str | None = None,
) -> tuple[Any, ...]:
    """``f(*primals)`` and its derivative along `tangents`: ``(result, tangent)``, and `aux` if there is one.

    `primals` and `tangents` are tuples with one entry per argument, and have the same containers and shapes.
    """
    return push_forward("jvp", f, primals, tangents, has_aux, device, with_value=True)


def _tangents(name: str, tangents: Tree, structure: Any, may_have_gaps: bool) -> list[Any]:
    """A tangent for each leaf of the primals. That of a leaf which is not differentiated may be None."""
    if may_have_gaps:
        with contextlib.suppress(ValueError):
            return list(structure.flatten_up_to(tangents))
    return trees.flatten_like(name, "tangents", tangents, "primals", structure)


@in_copied_context
def push_forward(
    name: str,
    f: Callable[..., Any],
    primals: Any,
    tangents: Any,
    has_aux: bool,
    device: Any,
    with_value: bool,
) -> tuple[Any, ...]:
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError(
            f"{name}: primals and tangents must be tuples with one entry per argument, received "
            f"{type(primals).__name__} and {type(tangents).__name__}; write {name}(f, (x,), (dx,))"
        )
    leaves, structure = trees.flatten(tuple(primals))
    chosen: dict[int, Any] = {}
    start = 0
    for own, _ in map(trees.flatten, primals):
        chosen |= {start + place: leaf for place, leaf in differentiable_leaves(own).items()}
        start += len(own)
    directions = _tangents(name, tuple(tangents), structure, len(chosen) < len(leaves))

    def differentiate(boundary: Boundary) -> Results:
        arrays, forms = [], []
        with ForwardLevel() as level:
            for index, (leaf, direction) in enumerate(zip(leaves, directions)):
                if index not in chosen:
                    arrays.append(boundary.constant(leaf, [leaf], None))
                    continue
                value, form = boundary.variable(chosen[index], "primals", structure, index)
                tangent = boundary.matching(direction, value, trees.path("tangents", structure, index))
                arrays.append(
                    as_argument(Dual(level, value, reshape(tangent, (1, *value.shape))), form, leaf)
                )
                forms.append(form)
            returned, aux = split_aux(name, call_adopted(f, unflatten_arguments(structure, arrays)), has_aux)
            outputs, shape = boundary.results(returned)
        split = [level.split(value) for value in outputs]
        results, form = Results(), common_form(forms)
        if with_value:
            results.add(shape, [y for y, _ in split], form)
        results.add(
            shape,
            [reshape(dy, y.shape) if dy else zeros_like(y) for y, dy in split],
            form,
        )
        if has_aux:
            results.add_aux(aux, form)
        return results

    with Boundary(name, f, [*leaves, *directions], device, borrow=True) as boundary:
        return tuple(differentiate(boundary).finish(name))


def stop_gradient(x: Tree) -> Tree:
    """The same values, as constants to every derivative that is being taken."""
    leaves, structure = trees.flatten(x)
    return trees.unflatten(
        structure,
        [
            DualArray._of(detached(leaf._read()), leaf._kind) if isinstance(leaf, DualArray) else leaf
            for leaf in leaves
        ],
    )
