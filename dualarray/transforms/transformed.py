"""The function that a transform returns: it can be pickled, and its errors show the user's frames alone."""

import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, cast

from dualarray.backends.cpu.pool import blame_memory
from dualarray.core.tracebacks import shorten
from dualarray.pyinternals.thread_context import ThreadVar

F = TypeVar("F", bound=Callable[..., Any])


#: While `profile` runs, what makes each call of a `Transformed`: ``(it, its closure, args, kwargs)``.
interceptor: ThreadVar[Callable[..., Any] | None] = ThreadVar("dualarray_interceptor", default=None)


class Recipe(NamedTuple):
    """The call of a transform that made a function."""

    transform: Callable[..., Any]
    function: Any
    args: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]

    def apply(self) -> Any:
        return self.transform(self.function, *self.args, **dict(self.options))


class Wrapper:
    """A callable that may take the name of the function that it wraps, where pickle would look for that."""

    __qualname__: str
    __wrapped__: Any

    def _is_importable(self) -> bool:
        """Whether to save it by name. cloudpickle sends what is in ``__main__`` to workers that cannot import it."""
        return _named(self) is self and self.__module__ != "__main__"

    @functools.cached_property
    def _undecorated(self) -> Any:
        """A copy of the function under the decorators, with a name by which pickle can find it."""
        f = _innermost(self)
        copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        vars(copy).update(vars(f))
        copy.__kwdefaults__, copy.__module__ = f.__kwdefaults__, f.__module__
        copy.__qualname__ = f"{f.__qualname__}._undecorated"
        return copy


class Transformed(Wrapper):
    """Stands for a closure, which pickle cannot save, and is saved as its recipe."""

    def __init__(self, call: Any, recipe: Recipe) -> None:
        functools.update_wrapper(self, call)
        self.__wrapped__ = getattr(call, "__wrapped__", recipe.function)
        self._call, self.recipe = call, recipe

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if intercept := interceptor.get():
                return intercept(self, self._call, args, kwargs)
            return self._call(*args, **kwargs)
        except Exception as error:
            blame_memory(error)
            shorten(error)
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<{self.recipe.transform.__name__} of {self.recipe.function!r}>"

    def __deepcopy__(self, memo: object = None) -> "Transformed":
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> Any:
        if self._is_importable():
            return self.__qualname__
        transform, f, args, options = self.recipe
        return rebuild, (transform, findable(f), args, options)


def findable(f: Any) -> Any:
    """`f`, or a copy that pickle can find if a decorator of ours has taken its name."""
    owner = _named(f) if type(f) is FunctionType else None
    return owner._undecorated if isinstance(owner, Wrapper) and _innermost(owner) is f else f


def _named(function: Any) -> Any:
    """The object that the function's module and qualified name lead to, if any."""
    try:
        return operator.attrgetter(function.__qualname__)(sys.modules[function.__module__])
    except (AttributeError, KeyError):
        return None


def _innermost(function: Any) -> Any:
    while isinstance(function, Wrapper):
        function = function.__wrapped__
    return function


_apply_once = functools.lru_cache(maxsize=32)(Recipe.apply)


def rebuild(transform: Callable[..., Any], f: Any, args: Any, options: Any) -> Any:
    """Unpickle a transformed function. A worker that receives one with each task keeps what `jit` recorded."""
    recipe, is_imported = Recipe(transform, f, args, options), _named(_innermost(f)) is _innermost(f)
    settings = (*args, *dict(options).values())
    is_simple = all(isinstance(each, (int, str, range, type(None))) or _is_indices(each) for each in settings)
    return _apply_once(recipe) if (is_imported or _named(f) is f) and is_simple else recipe.apply()


def _is_indices(obj: object) -> bool:
    return type(obj) is tuple and all(each is None or type(each) is int for each in obj)


def returns_function(transform: F) -> F:
    """Make a transform, whose first parameter is the user's function, give a `Transformed`."""
    first = transform.__code__.co_varnames[0]

    @functools.wraps(transform)
    def apply(*args: Any, **options: Any) -> Any:
        made = transform(*args, **options)
        f = args[0] if args else options.pop(first)
        if made is f or isinstance(made, MethodType):
            return made
        call = made._call if isinstance(made, Transformed) else made
        return Transformed(call, Recipe(apply, f, args[1:], tuple(options.items())))

    return cast(F, apply)
