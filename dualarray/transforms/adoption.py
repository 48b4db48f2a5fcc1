"""The transforms' side of adoption, which makes a function's own ``np`` compute with DualArrays.

`dualarray.interop.adoption` does the work, and is imported on first use. See Note [Adoption] there.
"""

from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import library_of
from dualarray.core.cleanup import cancel_cleanup, register_cleanup
from dualarray.core.settings import settings
from dualarray.loops import marks
from dualarray.pyinternals.frames import caller
from dualarray.pyinternals.thread_context import ThreadVar
from dualarray.transforms import refusals


class Context:
    """The patches of one call."""

    __slots__ = ()

    def begin(self, function: Any, others: Iterable[Any]) -> None:
        raise NotImplementedError

    def end(self) -> None:
        raise NotImplementedError

    def returned(self, result: Any) -> Any:
        raise NotImplementedError


_adopter: ThreadVar[Context | None] = ThreadVar("dualarray_adopter", default=None)

#: The innermost adoption of this thread or task. Where there is none, proxies act as their originals.
adopter = _adopter.get

proxy_classes: set[type] = set()
_ARRAYS = frozenset([DualArray])


#: What `substitute` has in force: each substitute, its instance or None, and the original.
substitutes: list[tuple[Any, ...]] = []


def register_proxy(kind: Any) -> Any:
    """Declare a class whose instances are proxies, with their original as ``__wrapped__``."""
    proxy_classes.add(kind)
    return kind


def unadopted(obj: Any) -> Any:
    """The original of a proxy, and anything else as it is."""
    return obj.__wrapped__ if type(obj) in proxy_classes else obj


class _Hooks:
    """What the layer above provides."""

    #: Makes the `Context` of one call, from the packages that are asked for.
    context: Callable[[tuple[str, ...]], Context]


hooks = _Hooks()


class adopted:
    """A ``with`` block in which `function` is adopted, and all that it and `others` lead to.

    With None for the function, NumPy is itself again inside the block.
    """

    __slots__ = ("_context", "_function", "_log_token", "_others", "_refusals", "_token")

    def __init__(self, function: Any, *others: Any) -> None:
        self._function, self._others = function, others

    def __enter__(self) -> None:
        packages = settings().adopt
        self._context = None if packages is None or self._function is None else hooks.context(packages)
        self._token = _adopter.set(self._context)
        self._refusals: list[refusals.Logged] = []
        self._log_token = refusals.log.set(self._refusals)
        refusals.running[id(self)] = self._refusals
        if self._context is not None:
            register_cleanup(self._context.end)
            try:
                self._context.begin(self._function, self._others)
            except BaseException:
                self.__exit__()
                raise

    def __exit__(
        self, kind: object = None, error: BaseException | None = None, traceback: Any = None
    ) -> None:
        _adopter.reset(self._token)
        refusals.log.reset(self._log_token)
        del refusals.running[id(self)]
        if self._context is not None:
            self._context.end()
            cancel_cleanup(self._context.end)
        if self._refusals:
            errors, self._refusals = self._refusals, []  # their frames lead back here
            refusals.check(errors, error, caller())


def _has_no_proxies(function: Any, args: Sequence[Any]) -> bool:
    """Whether a call is of the user's own function on our arrays, so that nothing in it is to be replaced."""
    for arg in args:
        if type(arg) is not DualArray and not (type(arg) is tuple and _ARRAYS.issuperset(map(type, arg))):
            return False
    return type(function) is FunctionType and not substitutes and library_of(function.__globals__) is None


def call_adopted(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    invoke: Callable[[Any, list[Any], dict[str, Any]], Any] | None = None,
) -> Any:
    """``function(*args, **kwargs)``, with proxies for these objects themselves too, as for `math.sin`.

    `invoke` makes the call, if it is given, from the function, a list and a dict.
    """
    if marks.recording.get() is not None:  # the body of a loop calls a transform
        return marks.call_user(function, *args, **(kwargs or {}))
    call, keywords = [function, *args], dict(kwargs) if kwargs else None
    with (
        adopted(function)
        if not keywords and _has_no_proxies(function, args)
        else adopted(function, call, keywords)
    ):
        result = (
            invoke(call[0], call[1:], dict(keywords or {}))
            if invoke
            else call[0](*call[1:], **(keywords or {}))
        )
        return result if (context := adopter()) is None else context.returned(result)
