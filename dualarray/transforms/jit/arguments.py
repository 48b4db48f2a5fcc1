"""The arguments that a recording passes: DualArrays for the inputs, in copies of the containers.

If the function changes a copy, the caller's container gets the change, and is passed by reference from then on.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias

from dualarray.capture.holders import attributes_of
from dualarray.capture.reads import Way
from dualarray.capture.state import State
from dualarray.pyinternals.accesses import Use, parameter_uses
from dualarray.transforms.conversion import Style
from dualarray.transforms.jit.inputs import Inputs
from dualarray.transforms.jit.signature import Reference, is_dynamic, is_in_key, opened, with_children

#: A position or a keyword.
Parameter: TypeAlias = int | str


@dataclass
class Call:
    """The arguments, of which some may be a `Reference`, and what `sort` made of them."""

    arguments: dict[Parameter, Any]
    inputs: list[Any]
    held: list[Any]
    style: Style


class Copy(NamedTuple):
    """A mutable container that is passed by value."""

    parameter: Parameter
    original: Any
    duplicate: Any
    children: Sequence[Any]

    def changed_contents(self) -> Any:
        """The items or attributes of the duplicate, if the function has changed them. Otherwise None."""
        before, after = opened(self.original), opened(self.duplicate)
        if before and after and before[0] == after[0] and all(map(operator.is_, after[1], self.children)):
            return None
        if type(self.duplicate) in (list, dict):
            return self.duplicate.copy()
        return attributes_of(self.duplicate) if hasattr(self.duplicate, "__dataclass_fields__") else None

    def refill(self, contents: Any) -> None:
        """Give the caller's container what `changed_contents` gave."""
        original = self.original
        if type(original) is list:
            original[:] = contents
        elif type(original) is dict:
            original.clear()
            original.update(contents)
        else:
            for name in attributes_of(original).keys() - contents.keys():
                object.__delattr__(original, name)
            for name, value in contents.items():
                object.__setattr__(original, name, value)


def argument_route(parameter: Parameter) -> str:
    return f"argument {parameter}"


def _uses_of(f: Callable[..., Any], parameter: Parameter) -> set[Use]:
    """What a function does with an argument, if its own code is the only one to be given that."""
    function = f.__func__ if type(f) is MethodType else f
    if type(function) is not FunctionType:
        return {()}
    shift = function is not f
    return parameter_uses(function.__code__, parameter if isinstance(parameter, str) else parameter + shift)


class Arguments:
    """Make it before the inputs' shadows are in use, and call `substituted` once they are."""

    def __init__(self, call: Call, inputs: Inputs) -> None:
        self._call, self._inputs = call, inputs
        leaves = filter(is_dynamic, call.held)
        self._values = [inputs.argument_value(leaf, buffer) for leaf, buffer in zip(leaves, call.inputs)]
        self.copies: list[Copy] = []
        #: What is passed by reference. Only one that is a whole argument has its parameter, and can be replaced.
        self._roots: list[tuple[Parameter | None, Any, Way]] = []

    def substituted(self) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments for the function."""
        names = (f"held[{position}]" for position in range(len(self._call.held)))
        substitute = functools.partial(self._substitute, names, iter(self._values))
        passed = {
            key: substitute(key, item, argument_route(key)) for key, item in self._call.arguments.items()
        }
        self._values = []
        args = [item for key, item in passed.items() if isinstance(key, int)]
        return args, {key: item for key, item in passed.items() if isinstance(key, str)}

    def _substitute(
        self, names: Iterator[str], values: Iterator[Any], key: Parameter, item: Any, route: str
    ) -> Any:
        """Visit the leaves in the order in which `sort` holds them."""
        if is_in_key(item):
            return item
        if is_dynamic(item):
            return self._inputs.argument(item, next(names), *next(values))
        container = None if type(item) is Reference else opened(item)
        if container is None:
            obj, is_whole = item.obj if type(item) is Reference else item, item is self._call.arguments[key]
            self._roots.append(
                (key if is_whole else None, obj, Way(next(names), route, is_whole, varies=True))
            )
            return obj
        children = [
            self._substitute(names, values, key, x, f"{route}[{n}]") for n, x in enumerate(container[1])
        ]
        duplicate = with_children(item, children)
        if isinstance(item, tuple) or hasattr(
            item, "__dataclass_fields__"
        ):  # the function may call its methods
            self._roots.append((None, type(item), Way(None, type(item).__name__)))
        if not isinstance(item, tuple):
            self.copies.append(Copy(key, item, duplicate, children))
        return duplicate

    def add_to(self, state: State, f: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
        """Guard what is passed by reference, and put its inputs into the arguments that adoption has made."""
        for key, obj, way in self._roots:
            if key is None:
                state.add_root(obj, way)
                continue
            passed: Any = kwargs if isinstance(key, str) else args
            replacement = state.add_root(
                passed[key] if isinstance(obj, tuple) else obj, way, _uses_of(f, key)
            )
            if replacement is not None:
                passed[key] = replacement

    def are_shared(self, state: State) -> bool:
        """Whether the function can reach one of the containers in two ways, and so may have missed a write."""
        originals = [id(each.original) for each in self.copies]
        return len(set(originals)) < len(originals) or any(each in state.nodes for each in originals)
