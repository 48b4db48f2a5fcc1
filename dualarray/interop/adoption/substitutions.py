"""The functions that `substitute` has put in the place of others, and the proxies that lead to them."""

from collections.abc import Callable
from types import MethodType
from typing import Any

from dualarray.interop.proxy import Proxy, Replacement, class_proxy
from dualarray.pyinternals.thread_context import ThreadVar

#: By the id of an original: its proxy. That stays when the substitution ends, so that cached searches hold.
proxies: dict[int, Any] = {}
_replacements: dict[int, "Substituted"] = {}
#: The ids of the originals whose substitutes are running, and may call them.
_inside: ThreadVar[frozenset[int]] = ThreadVar("dualarray_substituted", default=frozenset())


class Substituted(Replacement):
    """A function whose calls go to its latest substitute, or if it has none, to `fallback`."""

    def __init__(self, original: Any, fallback: Any) -> None:
        super().__init__(original)
        self._fallback = fallback
        #: Each substitute, with the instance whose method alone it replaces, or None.
        self.substitutes: list[tuple[Callable[..., Any], Any]] = []

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for function, instance in () if id(self) in _inside.get() else reversed(self.substitutes):
            if instance is None or (args and args[0] is instance):
                token = _inside.set(_inside.get() | {id(self)})
                try:
                    return function(*args[instance is not None :], **kwargs)
                finally:
                    _inside.reset(token)
        return self._fallback(*args, **kwargs)


def replacement_for(original: Any, fallback: Any) -> Substituted:
    """The object that holds the substitutes of a function or class, which is made if there is none."""
    if id(original) not in _replacements:
        ours = _replacements[id(original)] = Substituted(original, fallback)
        proxies[id(original)] = (
            class_proxy(original, ours) if type(original) is type else Proxy(original, ours)
        )
    return _replacements[id(original)]


def proxy_for(obj: Any) -> Any:
    """The proxy of an object that has, or has had, a substitute. Otherwise None."""
    if type(obj) is MethodType and (proxy := proxies.get(id(obj.__func__))) is not None:
        return Proxy(obj, MethodType(proxy, obj.__self__))
    return proxies.get(id(obj))


def functions() -> list[Callable[..., Any]]:
    """The substitutes that are in force."""
    return [function for each in _replacements.values() for function, _ in each.substitutes]
