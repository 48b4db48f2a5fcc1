"""`substitute`: a function of the user's in the place of another, under transforms."""

from collections.abc import Callable
from types import BuiltinMethodType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, Self

from dualarray.interop.adoption import packages, patches, proxy_lookup, substitutions
from dualarray.transforms.adoption import adopter, substitutes, unadopted


class substitute:
    """Under a transform, send the calls of `original` to `function`, which takes the same arguments.

    It holds from now on, in every thread, or in a ``with`` statement until the block ends. `function` may call
    `original`. It works by adoption, and so needs that to be on.

    Args:
        original: a function, a class, or a method that is written in Python. A bound method is replaced for that
            instance alone, and `function` is then not given the instance.
    """

    def __init__(self, original: Callable[..., Any], function: Callable[..., Any]) -> None:
        original, instance = unadopted(original), None
        if not callable(original) or not callable(function):
            raise TypeError(
                f"substitute: needs two functions, received {type(original).__name__} and {type(function).__name__}"
            )
        if type(original) is MethodType:
            original, instance = unadopted(original.__func__), original.__self__
        elif type(original) is MethodDescriptorType or (
            type(original) is BuiltinMethodType and not isinstance(original.__self__, ModuleType | None)
        ):
            raise TypeError(
                f"substitute: {original.__qualname__} is a method of a compiled class, which cannot be changed; "
                "substitute the Python function that calls it"
            )
        self._entry = function, instance
        with patches.lock:
            is_new = id(original) not in substitutions.proxies
            self._replacement = substitutions.replacement_for(
                original, proxy_lookup.proxy_for(original) or original
            )
            self._replacement.substitutes.append(self._entry)
            self._listed = (*self._entry, original)
            substitutes.append(self._listed)
            if is_new:
                packages.forget()
                proxy_lookup.forget_attributes()
        adoption: Any = adopter()
        if adoption is not None:
            adoption.search_again()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with patches.lock:
            self._replacement.substitutes = [x for x in self._replacement.substitutes if x is not self._entry]
            substitutes[:] = [x for x in substitutes if x is not self._listed]
