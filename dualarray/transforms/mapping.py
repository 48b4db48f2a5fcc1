"""`vmap`: run a function once, on values that each stand for all the slices of an array."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.conversions import BatchedValueError
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.duals import Dual, make_dual
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import Device
from dualarray.core.values import Value, live_value
from dualarray.loops.marks import call_user
from dualarray.loops.sites import described, rolled
from dualarray.loops.symbols import NotRollable
from dualarray.ops.shaping import move_axis
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopted, call_adopted
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import Boundary, Results, common_form, form_of
from dualarray.transforms.derived_attributes import unflatten_arguments
from dualarray.transforms.draws import DrawsPerSlice
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Structure, Tree


def _axes(what: str, prefix: Tree, model: str, tree: Tree) -> list[int | None]:
    axes = trees.spread_prefix("vmap", what, prefix, model, tree)
    for axis in axes:
        if axis is not None and (isinstance(axis, bool) or not hasattr(axis, "__index__")):
            raise TypeError(f"vmap: {what} must hold integers or None, received {axis!r}")
    return [axis if axis is None else operator.index(axis) for axis in axes]


def _position(axis: int, rank: int, what: str, leaf: str, shape: Any) -> int:
    if not -rank <= axis < rank:
        raise ValueError(
            f"vmap: {what} names axis {axis} of {leaf}, which has shape {shape}; "
            "name an axis that it has, or None if it is the same for every slice"
        )
    return axis % rank


def _leaf_name(structure: Structure, index: int) -> str:
    """The name of a leaf of ``(args, kwargs)``, for a message."""
    _, key, *rest = structure.paths()[index]
    return f"argument {key}" + "".join(f"[{each!r}]" for each in rest)


def _count(leaves: Sequence[Any], axes: Sequence[int | None], structure: Structure, size: int | None) -> int:
    """The length that the mapped axes share."""
    lengths = {} if size is None else {size: "axis_size"}
    for index, (leaf, axis) in enumerate(zip(leaves, axes)):
        if axis is not None:
            name = _leaf_name(structure, index)
            if form_of(leaf) is None:
                raise TypeError(
                    f"vmap: {name} is a {type(leaf).__name__}, which cannot be mapped; give it None in in_axes"
                )
            shape = np.shape(leaf)
            length = shape[_position(axis, len(shape), "in_axes", name, shape)]
            lengths.setdefault(length, f"axis {axis} of {name}")
    if not lengths:
        raise ValueError("vmap: no argument is mapped; name an axis in in_axes, or give axis_size")
    if len(lengths) > 1:
        found = ", ".join(f"{length} for {source}" for length, source in lengths.items())
        raise ValueError(f"vmap: the mapped axes must have one length, received {found}")
    return next(iter(lengths))


def _restacked(level: BatchLevel, value: Value, axis: int | None, name: str, lead: int = 0) -> Value:
    """All the slices of a result, along `axis` of those that follow the first `lead`."""
    value = live_value(value)
    if axis is None:
        if isinstance(value, Batched) and value.level is level:
            raise ValueError(
                f"vmap: out_axes is None for {name}, but it differs between slices; name an axis"
            )
        return value
    stack = level.stack(value)
    return move_axis(stack, 0, lead + _position(axis, len(stack.shape) - lead, "out_axes", name, stack.shape))


def _result(level: BatchLevel, value: Value, axis: int | None, name: str) -> tuple[Value, Value | None]:
    """The stacked result, and its partials if `dual` gave it some inside the function."""
    value = live_value(value)
    if isinstance(value, Dual) and value.level is level.companion:
        return _restacked(level, value.primal, axis, name), _restacked(level, value.partials, axis, name, 1)
    return _restacked(level, value, axis, name), None


class _Slices:
    """Maps a function that branches on its data, by a native loop in which each slice takes its own way."""

    def __init__(
        self, f: Callable[..., Any], boundary: Boundary, structure: Structure, level: BatchLevel
    ) -> None:
        self._f, self._boundary, self._structure, self._level = f, boundary, structure, level
        self._containers: Structure = None
        self._fixed: Sequence[Any] = ()

    def call(self, slices: Sequence[DualArray | None]) -> tuple[DualArray, ...]:
        given = [fixed if own is None else own for fixed, own in zip(self._fixed, slices)]
        leaves = [leaf.copy() if isinstance(leaf, DualArray) else leaf for leaf in given]
        args, kwargs = unflatten_arguments(self._structure, leaves)
        values, self._containers = self._boundary.results(call_user(self._f, *args, **kwargs))
        return tuple(map(DualArray._of, values))

    def map(self, fixed: Sequence[Any], stacks: Sequence[Value | None], error: Exception) -> Tree:
        """The function's result, as if it had run on the batch. `error` is what that raised."""
        self._fixed, arrays = fixed, tuple(DualArray._of(stack) if stack else None for stack in stacks)
        try:
            with adopted(self._f, fixed):
                rows = _each_slice(self, arrays, self._level.count)
        except NotRollable as refusal:
            error.add_note(f"vmap would run the slices in a native loop, but {described(refusal)}.")
            raise error from None
        if not rows:
            raise error
        leaves = [DualArray._of(Batched(self._level, to_value("vmap", column))) for column in zip(*rows)]
        return trees.unflatten(self._containers, leaves)


@rolled
def _row(array: DualArray | None, index: int) -> DualArray | None:
    return None if array is None else array[index]


@rolled(required=True)
def _each_slice(
    slices: _Slices, arrays: Sequence[DualArray | None], count: int
) -> list[tuple[DualArray, ...]]:
    rows = []
    for index in range(count):
        rows.append(slices.call(tuple(map(_row, arrays, (index,) * len(arrays)))))
    return rows


@returns_function
def vmap(
    f: Callable[..., Any],
    in_axes: Tree = 0,
    out_axes: Tree = 0,
    *,
    axis_size: int | None = None,
    device: Device | str | None = None,
) -> Callable[..., Any]:
    """`f` applied to each slice of its arguments, with the results stacked, in one call of `f`.

    What `f` writes into its arguments does not reach the caller. If `f` branches or loops on its data, the slices
    run one after another in native code. Each slice has its own random draws.

    Args:
        in_axes: the axis to map, or None for none. It may be a tuple with an entry for each positional
            argument, and an entry may follow that argument's containers. Keywords are mapped along axis 0.
        out_axes: likewise, where the mapped axis goes in the results.
        axis_size: the number of slices, which is needed only if no argument is mapped.
        device: where to compute; by default, where the arguments are.
    """
    require_function("vmap", f)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def run(boundary: Boundary, leaves: list[Any], axes: list[int | None], structure: Structure) -> Results:
        with BatchLevel(_count(leaves, axes, structure, axis_size)) as level:
            stacks = [
                None if axis is None else move_axis(boundary.value(leaf), axis % leaf.ndim, 0)
                for leaf, axis in zip(leaves, axes)
            ]

            def fixed() -> list[Any]:
                return [
                    None if stack else boundary.constant(x, [x], None) for x, stack in zip(leaves, stacks)
                ]

            passed = [
                DualArray._of(Batched(level, stack)) if stack else x for x, stack in zip(fixed(), stacks)
            ]
            try:
                with DrawsPerSlice(level):
                    returned = call_adopted(f, *unflatten_arguments(structure, passed))
            except BatchedValueError as error:
                returned = _Slices(f, boundary, structure, level).map(fixed(), stacks, error)
            values, containers = boundary.results(returned, "Compute other things outside vmap.")
            restacked = [
                _result(level, value, axis, trees.path("the result", containers, index))
                for index, (value, axis) in enumerate(
                    zip(values, _axes("out_axes", out_axes, "result", returned))
                )
            ]
        results = Results()
        results.add(
            containers,
            [make_dual(primal, partials) if partials else primal for primal, partials in restacked],
            common_form([form for leaf in leaves if (form := form_of(leaf))]),
        )
        return results

    @functools.wraps(f, updated=())
    @in_copied_context
    def transformed(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = _axes("in_axes", in_axes, "positional arguments", args)
        axes += [0] * (len(leaves) - len(axes))
        with Boundary("vmap", f, leaves, device, borrow=True) as boundary:
            return run(boundary, leaves, axes, structure).finish("vmap")[0]

    return transformed
