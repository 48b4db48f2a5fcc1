"""What takes the place of a distribution object, frozen or not."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dualarray.interop.marshalling import has_arrays, writable
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.proxy import Replacement
from dualarray.interop.scipy.replacements import Function
from dualarray.transforms.draws import intercepting

Methods = Mapping[str, Callable[..., Any]]


def by_name(
    name: str, parameters: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    named = dict(zip(parameters, args))
    if len(args) > len(parameters) or not kwargs.keys() <= set(parameters[len(args) :]):
        raise TypeError(
            f"{name}: the parameters are {', '.join(parameters)}; received {len(args)} by position and "
            f"{sorted(kwargs)} by name"
        )
    return named | dict(kwargs)


class Family(NamedTuple):
    """The implementation of a distribution."""

    methods: Methods
    parameters: Sequence[str]


class Distribution(Replacement):
    def __init__(self, name: str, original: Any, family: Family) -> None:
        super().__init__(original)
        self._name, self._methods, self._parameters = name, *family

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name.startswith("_") or not callable(found):
            return found
        found = intercepting(found) if name == "rvs" else found
        method = vars(self)[name] = Function(f"{self._name}.{name}", found, self._methods.get(name))
        return method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Even with plain parameters it gives a replacement, for a prior is later evaluated at a DualArray."""
        if not self._methods or kwargs.get("seed") is not None:
            original = through_numpy(self._name, self.__wrapped__, args, kwargs)
            if not self._methods:
                return original
            kwargs = {key: value for key, value in kwargs.items() if key != "seed"}
        else:
            original = None if has_arrays((*args, *kwargs.values())) else self.__wrapped__(*args, **kwargs)
        return Frozen(self, args, kwargs, original)

    def freeze(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)


class Frozen:
    """A distribution with its parameters. `original` is SciPy's, or None if they hold DualArrays."""

    def __init__(
        self, family: Distribution, args: Sequence[Any], kwargs: dict[str, Any], original: Any
    ) -> None:
        self._family, self._original = family, original
        self._given = by_name(family._name, family._parameters, args, kwargs)
        self.args, self.kwds, self.dist = tuple(args), kwargs, family

    def _plain(self) -> Any:
        if self._original is None:
            self._original = through_numpy(self._family._name, self._family.__wrapped__, (), self._given)
        return self._original

    def __reduce__(self) -> Any:
        return _itself, (self._plain(),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._family._methods:
            return functools.partial(self._call, name)
        if self._original is None and name in self._given and name in ("mean", "cov", "alpha"):
            return self._given[name]
        return _method(self._plain(), name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._original is not None and not has_arrays((*args, *kwargs.values())):
            return writable(_method(self._original, name)(*args, **kwargs))
        if name == "rvs":
            args, kwargs = (), by_name("rvs", ("size", "random_state"), args, kwargs)
        return getattr(self._family, name)(*args, **kwargs, **self._given)


def _method(distribution: Any, name: str) -> Any:
    return intercepting(distribution.rvs) if name == "rvs" else getattr(distribution, name)


def _itself(x: Any) -> Any:
    return x
