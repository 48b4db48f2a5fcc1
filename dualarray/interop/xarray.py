"""xarray's objects as containers of arrays, and the methods of theirs that would drop a derivative.

xarray takes a DualArray for a duck array, so most of it works as it is.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import is_adopted
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import is_active
from dualarray.pyinternals.call_sites import caller_globals
from dualarray.pyinternals.frames import caller
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopter
from dualarray.transforms.forward import stop_gradient

#: Methods of `interp` that pick one element, that weigh two neighbours, and that are linear in all the elements.
_STEPS, _LINES = ("nearest", "zero"), ("linear", "slinear")
_SPLINES = ("quadratic", "cubic", "quintic", "polynomial", "barycentric", "krogh")


def _xarray() -> Any:
    return sys.modules.get("xarray")


def _is_dataset(obj: Any) -> bool:
    return isinstance(obj, _xarray().Dataset)


def _with_data(obj: Any, arrays: list[Any], deep: bool = False) -> Any:
    return obj.copy(deep, dict(zip(obj.data_vars, arrays)) if _is_dataset(obj) else arrays[0])


class _Labels:
    """The dimensions, coordinates, names and attributes of an object, without its data."""

    def __init__(self, obj: Any, variables: list[Any]) -> None:
        self.shapes = tuple(each.shape for each in variables)
        self.model = _with_data(obj, [np.broadcast_to(False, shape) for shape in self.shapes], deep=True)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Labels) and self.shapes == other.shapes and self.model.identical(other.model)
        )

    def __hash__(self) -> int:
        return hash(self.shapes)

    def __repr__(self) -> str:
        return repr(dict(self.model.sizes))


def _open(obj: Any) -> tuple[list[Any], _Labels, list[Hashable]]:
    variables = dict(obj.data_vars) if _is_dataset(obj) else {"data": obj}
    return [each.data for each in variables.values()], _Labels(obj, list(variables.values())), list(variables)


def _close(labels: _Labels, children: Any) -> Any:
    """The labelled arrays. Those that the labels do not fit, such as Jacobians and slices, stay bare."""
    model, arrays = labels.model, list(children)
    if tuple(getattr(each, "shape", None) for each in arrays) == labels.shapes:
        return _with_data(
            model, [each[...] if isinstance(each, DualArray) else each for each in arrays], deep=True
        )
    return dict(zip(model.data_vars, arrays)) if _is_dataset(model) else arrays[0]


def container_of(kind: type) -> trees.Container | None:
    """How to take apart the objects of a class, if it is one of xarray's."""
    xr = _xarray()
    if not hasattr(xr, "Variable") or not issubclass(kind, (xr.DataArray, xr.Dataset)):
        return None
    return trees.Container(_open, _close, is_array=not issubclass(kind, xr.Dataset))


class HiddenFromXarray:
    """A method that xarray does not find.

    Without ``__array_namespace__``, it uses NumPy's functions and NumPy's indexing, which can do more than the
    standard's.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        frame = caller() if _xarray() else None
        if frame is not None and str(frame.f_globals.get("__name__")).startswith("xarray."):
            raise AttributeError(self._method.__name__)
        return self._method.__get__(instance, owner)


def unlabelled(obj: Any) -> Any:
    """The DualArray in a DataArray or a Variable, and anything else as it is."""
    xr = _xarray()
    is_labelled = hasattr(xr, "Variable") and isinstance(obj, (xr.DataArray, xr.Variable))
    return obj.data if is_labelled and isinstance(obj.data, DualArray) else obj


@functools.cache
def keeping_derivative(original: Any) -> Any:
    """``values`` or ``to_numpy`` of a DataArray, which gives adopted code a DualArray as it is."""
    function: Any = original.fget if isinstance(original, property) else original

    def method(self: Any) -> Any:
        array = unlabelled(self)
        return array if array is not self and adopter() and is_adopted(caller_globals()) else function(self)

    return original.getter(method) if isinstance(original, property) else method


def _is_active(obj: Any) -> bool:
    array = unlabelled(obj)
    return isinstance(array, DualArray) and is_active(array._stored())


def _plain(target: Any) -> Any:
    if not isinstance(array := unlabelled(target), DualArray):
        return target
    numbers = np.asarray(stop_gradient(array))
    return numbers if array is target else target.copy(data=numbers)


@functools.cache
def differentiable_interp(original: Callable[..., Any]) -> Callable[..., Any]:
    """``Dataset.interp``, which the other ways to interpolate call. xarray still finds the labels and the weights."""

    def interp(self: Any, coords: Any = None, method: str = "linear", *args: Any, **options: Any) -> Any:
        targets = {**(coords or {}), **{dim: options.pop(dim) for dim in self.dims if dim in options}}
        is_moving = any(map(_is_active, targets.values()))
        names = [
            name
            for name, each in self.data_vars.items()
            if isinstance(each.data, DualArray) or (is_moving and each.dtype.kind in "fciu")
        ]
        places = {dim: _plain(target) for dim, target in targets.items()}
        blank = self.assign(
            {name: self[name].copy(data=np.broadcast_to(0.0, self[name].shape)) for name in names}
        )
        result = original(blank, places, method, *args, **options)
        if names and (method not in (*_STEPS, *_LINES, *_SPLINES) or (is_moving and method in _SPLINES)):
            what = "coordinates" if method in _SPLINES else "data"
            raise DerivativeError(
                f"interp: method={method!r} has no derivative in the {what}, at {user_line()}. Use 'linear', "
                "or call scipy.interpolate on the .data."
            )
        ordered = self.sortby([dim for dim in targets if dim in self.coords]) if names else self
        probe = functools.partial(_probe, original, ordered, places, options.get("kwargs") or {})
        for name in names:
            result[name] = _interpolated(ordered[name], result[name].variable, targets, method, probe)
        return result

    return interp


def _probe(
    interp: Callable[..., Any], dataset: Any, places: Any, options: Any, dim: Any, method: str, data: Any
) -> Any:
    """What xarray makes of `data` along one dimension: a Variable, with NaN where there would be a fill value."""
    extrapolates = (
        options.get("fill_value", np.nan) is None or str(options.get("fill_value")) == "extrapolate"
    )
    options = options | {"fill_value": "extrapolate" if extrapolates else np.nan}
    dims = (dim, ("source", dim))[: data.ndim]
    source = _xarray().Dataset({"data": (dims, data)}, {dim: dataset[dim].variable})
    return interp(source, {dim: places[dim]}, method, kwargs=options)["data"].variable


def _interpolated(array: Any, blank: Any, targets: Mapping[Any, Any], method: str, probe: Any) -> Any:
    """One variable of the result. `blank` is what xarray gives for zeros, which are fill values outside the range."""
    xr, dims = _xarray(), [dim for dim in targets if dim in array.dims]
    is_outside: Any = False
    weights, neighbours = [], []
    for dim in dims:
        count = array.sizes[dim]
        if method in _SPLINES:
            found = probe(dim, method, np.eye(count))
            is_outside = is_outside | found.isnull().any([("source", dim)])
            weights.append(xr.DataArray(found.fillna(0)))
            continue
        position = probe(dim, method, np.arange(count, dtype=float))
        is_outside, position = is_outside | position.isnull(), position.fillna(0)
        if method in _STEPS:
            neighbours.append([(position.round().astype(int), 1)])
            continue
        left = (np.ceil(position) - 1).clip(0, count - 2).astype(int)
        fraction = position - left
        if _is_active(targets[dim]):
            target = targets[dim]
            target = (
                xr.as_variable(target) if hasattr(target, "dims") else xr.Variable(left.dims, target[...])
            )
            nodes = xr.Variable(dim, array[dim].data)
            fraction = (target - nodes[{dim: left}]) / (nodes[{dim: left + 1}] - nodes[{dim: left}])
        neighbours.append([(left, 1 - fraction), (left + 1, fraction)])
    if weights:
        sources = {dim: ("source", dim) for dim in dims}
        renamed = xr.DataArray(array.variable).rename(sources)
        total = xr.dot(renamed, *weights, dim=list(sources.values())).variable
    else:
        total = 0
        for corner in itertools.product(*neighbours):
            term = array.variable[{dim: index for dim, (index, _) in zip(dims, corner)}]
            total = total + functools.reduce(np.multiply, [weight for _, weight in corner], term)
    value = xr.where(is_outside, blank, total) if np.any(is_outside) else total
    return blank.copy(data=value.set_dims(blank.sizes).data)
