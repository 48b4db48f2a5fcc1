"""`numerical`: derivatives by central differences, for code that cannot be given DualArrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import redirected
from dualarray.array.operands import to_value
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import has_derivative
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopted, unadopted
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import form_of
from dualarray.transforms.custom.jvp import custom_jvp
from dualarray.transforms.transformed import returns_function

#: A step grows by this factor while the change that it makes in the results is lost in their rounding.
_GROWTH = 100


@returns_function
def numerical(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with derivatives by finite differences. It is given NumPy's arrays, and so may call compiled code.

    The derivative is in the arrays and numbers among its arguments, and costs two calls for each of their elements.
    It has about two thirds of the digits of the results. `f` must give the same results for the same arguments.
    """
    require_function("numerical", f)

    @functools.wraps(f, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        leaves = list(map(redirected, leaves))
        places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, DualArray)]
        returned: list[Any] = []

        def on_host(*arrays: Any) -> list[Any]:
            given = dict(zip(places, map(_plain, arrays)))
            args, kwargs = trees.unflatten(
                structure, [given.get(i, unadopted(x)) for i, x in enumerate(leaves)]
            )
            with adopted(None):
                results, shape = trees.flatten(f(*args, **kwargs))
            if any(isinstance(x, DualArray) and has_derivative(x._read()) for x in results):
                raise DerivativeError(
                    f"numerical: {getattr(f, '__name__', f)} uses a value with a derivative that is not among its "
                    f"arguments, in the call at {user_line()}. Pass that value as an argument."
                )
            returned[:] = returned or (results, shape)
            return [x for x in results if form_of(x)]

        function = custom_jvp(on_host)
        moving = [has_derivative(leaves[place]._read()) for place in places]
        function.defjvp(functools.partial(_rule, function, moving))
        numbers = iter(function(*[leaves[place] for place in places]))
        results, shape = returned
        found = [next(numbers) if form_of(x) else x for x in results]
        return trees.unflatten(shape, [x if type(x) in (bool, int) else y for x, y in zip(results, found)])

    return call


def _plain(x: Any) -> Any:
    if not isinstance(x, DualArray):
        return x
    array = np.array(peek(x._read(), "numerical"))
    return array if x._kind == ARRAY else array.item() if x._kind == WEAK else array[()]


def _rule(
    function: Any, moving: Sequence[bool], primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Any, Any]:
    """The results and their tangents. The differences are of `function` itself, which gives the higher orders."""
    results = function(*primals)
    totals: list[Any] = [np.zeros_like(x) for x in results]
    for place, (x, tangent) in enumerate(zip(primals, tangents)):
        if not moving[place] or not np.size(x):
            continue
        parts = {1: np.real(tangent), 1j: np.imag(tangent)} if np.iscomplexobj(x) else {1: tangent}
        for unit, part in parts.items():
            columns = [
                _partials(function, primals, results, place, index, unit) for index in range(np.size(x))
            ]
            for number, column in enumerate(zip(*columns)):
                totals[number] = totals[number] + np.tensordot(np.ravel(part), _array(list(column)), 1)
    return results, totals


def _array(x: Any) -> DualArray:
    return DualArray._of(to_value("numerical", x))


def _size(arrays: Sequence[Any]) -> float:
    """The greatest magnitude among the elements, which is NaN if one of them is."""
    return float(np.max([np.max(np.abs(_plain(x)), initial=0) for x in arrays], initial=0))


def _partials(function: Any, primals: Any, results: Any, place: int, index: int, unit: complex) -> list[Any]:
    """The derivative of each result in one element. Beside the edge of the domain, the differences are one-sided."""
    x, values = primals[place], np.asarray(_plain(primals[place]))
    relative, size = float(np.finfo(values.dtype).eps) ** (1 / 3), float(abs(values.flat[index]))
    direction = (np.arange(values.size) == index).reshape(values.shape) * np.array(unit, values.dtype)

    def change(step: float) -> list[Any]:
        moved = DualArray._of(_array(x + step * direction)._read(), getattr(x, "_kind", ARRAY))
        found = function(*primals[:place], moved, *primals[place + 1 :])
        # Results that are not finite to begin with have no derivative to find.
        return [
            np.where(np.isfinite(old), np.multiply(new, 1.0) - old, 0.0) for new, old in zip(found, results)
        ]

    step, level = (
        relative * (size or 1),
        _size([np.nan_to_num(_plain(y), posinf=0, neginf=0) for y in results]),
    )
    with np.errstate(all="ignore"):
        ahead = change(step)
        while step * _GROWTH <= relative and _size(ahead) < relative / _GROWTH * level:
            ahead = change(step := step * _GROWTH)
        behind = change(-step)
        if np.isfinite(_size(ahead)) == np.isfinite(_size(behind)):
            return [(a - b) / (2 * step) for a, b in zip(ahead, behind)]
        near, step = (ahead, step) if np.isfinite(_size(ahead)) else (behind, -step)
        return [(4 * a - b) / (2 * step) for a, b in zip(near, change(2 * step))]
