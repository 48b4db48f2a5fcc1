"""The transforms' side of adoption, which makes a function's own ``np`` compute with DualArrays.

`dualarray.interop.adoption` does the work, and is imported on first use. See Note [Adoption] there.
"""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from dualarray.core.cleanup import cancel_cleanup, register_cleanup
from dualarray.core.errors import DerivativeError
from dualarray.core.settings import settings


class Context:
    """What the layer above provides."""

    __slots__ = ()

    def begin(self, function: Any, others: Iterable[Any]) -> None:
        raise NotImplementedError

    def end(self) -> None:
        raise NotImplementedError

    def returned(self, result: Any) -> Any:
        raise NotImplementedError


_adopter: ContextVar[Context | None] = ContextVar("dualarray_adopter", default=None)

#: The innermost adoption of this thread or task. Where there is none, stand-ins act as their originals.
adopter = _adopter.get

_stand_in_classes: set[type] = set()


def register_stand_in(kind: type) -> None:
    """Its instances have their original as ``__wrapped__``."""
    _stand_in_classes.add(kind)


def unadopted(obj: Any) -> Any:
    """The original of a stand-in, and anything else as it is."""
    return obj.__wrapped__ if type(obj) in _stand_in_classes else obj


@functools.cache
def _context() -> Callable[[tuple[str, ...]], Context]:
    return importlib.import_module("dualarray.interop.adoption").Adoption


class adopted:
    """A ``with`` block in which `function` is adopted, and all that it and `others` lead to.

    With None for the function, NumPy is itself again inside the block.
    """

    __slots__ = ("_context", "_function", "_others", "_token")

    def __init__(self, function: Any, *others: Any) -> None:
        self._function, self._others = function, others

    def __enter__(self) -> None:
        packages = settings().adopt
        self._context = None if packages is None or self._function is None else _context()(packages)
        self._token = _adopter.set(self._context)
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
        if self._context is not None:
            self._context.end()
            cancel_cleanup(self._context.end)
        # Compiled code hides a refusal behind "setting an array element with a sequence" and the like.
        if kind in (ValueError, SystemError) and error and isinstance(error.__cause__, DerivativeError):
            raise DerivativeError(*error.__cause__.args).with_traceback(traceback) from None


def call_adopted(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any] | None = None
) -> Any:
    """``function(*args, **kwargs)``, with stand-ins for these objects themselves too, as for `math.sin`."""
    call, keywords = [function, *args], dict(kwargs) if kwargs else None
    with adopted(function, call, keywords):
        result = call[0](*call[1:], **(keywords or {}))
        return result if (context := adopter()) is None else context.returned(result)
