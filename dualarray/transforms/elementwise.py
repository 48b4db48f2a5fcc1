"""`elementwise`: a scalar Python function as a fused, differentiable ufunc."""

import functools
import inspect
from collections import deque
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from dualarray.array.dualarray import wrap
from dualarray.array.hooks import hooks
from dualarray.array.operands import to_value
from dualarray.capture.current import note_compiled
from dualarray.ops.scalar.scalar_primitive import call
from dualarray.transforms import trees
from dualarray.transforms.transformed import returns_function

#: Programs kept for one function: one for each combination of dtypes and of captured objects.
_MAX_TRACES = 32


class _Traces(deque[Any]):
    """Programs hold this process's primitives, so a function that is sent to another one starts afresh."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Traces, ((), self.maxlen)


@returns_function
def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of scalars, with its branches and loops, so that it broadcasts over arrays.

    The result takes NumPy, CuPy and dual arrays, gives DualArrays, fuses with the operations around it,
    and is differentiable in both modes to any order. The numbers and arrays that the function captures are
    read at each call, derivatives included. A ``while`` loop raises RuntimeError after
    ``config(max_iterations=...)`` turns. ``docs/elementwise.md`` lists the syntax that it supports.
    """
    # On first use: most programs never need the front end.
    from dualarray.frontend.reads import original
    from dualarray.frontend.source import source_of
    from dualarray.frontend.tracing import forwarding, trace

    if isinstance(function, MethodType):
        return MethodType(elementwise(function.__func__), function.__self__)
    if original(function) is not function:
        return function
    if not isinstance(function, FunctionType):
        if not callable(function):
            raise TypeError(f"elementwise: needs a function, received {type(function).__name__}")
        return elementwise(forwarding(function))
    source, parameters = source_of(function), inspect.signature(function, follow_wrapped=False)
    traces = _Traces(maxlen=_MAX_TRACES)

    @functools.wraps(function)
    def broadcast(*args: Any, **kwargs: Any) -> Any:
        note_compiled(function)
        bound = parameters.bind(*map(_operand, args), **{key: _operand(each) for key, each in kwargs.items()})
        bound.apply_defaults()
        found = next((each for each in list(traces) if each.serves(bound.arguments)), None)
        if found is None:
            found = trace(function, source, bound.arguments)
            traces.appendleft(found)
        outputs = call(found.program, found.inputs(bound.arguments))
        return trees.unflatten(found.structure, [wrap(output) for output in outputs])

    vars(broadcast)["_elementwise"] = function
    return broadcast


def _operand(argument: Any) -> Any:
    """A list or a Series is an array, as it is to a ufunc. A tuple stays a tuple."""
    is_array = isinstance(argument, (list, range)) or hooks.is_foreign_vector(argument)
    return wrap(to_value("elementwise", argument)) if is_array else argument
