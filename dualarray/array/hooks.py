"""The calls from arrays to the layers above, which fill them in when the package is imported."""

from collections.abc import Callable
from types import ModuleType
from typing import Any


class Hooks:
    #: ``__array_namespace__``, by the version of the standard.
    namespace: Callable[[str | None], ModuleType]
    #: NumPy's dispatch: ``(ufunc, method, inputs, kwargs)`` and ``(function, args, kwargs)``.
    ufunc: Callable[..., Any]
    function: Callable[..., Any]
    #: An operator with another library's operand: ``(the ufunc's name, *operands, **options)``.
    operate: Callable[..., Any]
    #: Whether an object is another library's vector or tensor, which ufuncs and transforms take as an array.
    is_foreign_vector: Callable[[object], bool]
    #: The array in another library's tensor or labelled array, and anything else as it is.
    unwrap: Callable[[Any], Any]
    #: How to take apart another library's class that holds arrays, or None. See `transforms.trees`.
    container_of: Callable[[type], Any]
    #: ``(array, kind, model=None)``: the array as the counterpart of another library's class, or else itself.
    imitate: Callable[..., Any]
    #: Whether the caller of ``__array__`` only tries out an operand, and yields to it if it gets no numbers.
    is_probing: Callable[[], bool]
    #: Whether the numbers that are asked for are only to be drawn, so that no derivative is lost.
    is_plotting: Callable[[], bool]
    #: Whether the function that is being transformed has a handler for the exceptions of Python's floats.
    handles_float_errors: Callable[[], bool] = staticmethod(lambda: False)
    #: ``(the ufunc's name, result, x, y)``: the result of an operation by which code may test a cache.
    compared: Callable[..., Any] = staticmethod(lambda name, result, x, y: result)
    #: ``(array, text)``: the ``repr`` of a scalar with a derivative, which code may go on to evaluate.
    note_repr: Callable[[Any, str], str] = staticmethod(lambda array, text: text)


hooks = Hooks()
