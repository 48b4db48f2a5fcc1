"""The arguments of a function that is differentiated with respect to some of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dualarray.core.values import Value
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.conversion import Boundary, Form, as_argument, differentiable_leaves
from dualarray.transforms.derived_attributes import unflatten_arguments
from dualarray.transforms.trees import Structure, Tree


def require_function(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name}: needs a function, received {type(function).__name__}; write {name}(f)(x)")


def checked_argnums(name: str, argnums: Any) -> int | tuple[int, ...]:
    several = isinstance(argnums, (tuple, list, range))
    if not all(hasattr(number, "__index__") for number in (argnums if several else (argnums,))):
        raise TypeError(f"{name}: argnums must be an integer or a tuple of them, received {argnums!r}")
    return tuple(argnums) if several else argnums


class Gaps(NamedTuple):
    """The structure of a gradient that has None for the leaves which were not differentiated."""

    structure: Structure
    places: Sequence[int]

    def unflatten(self, leaves: Sequence[Any]) -> Tree:
        by_place = dict(zip(self.places, leaves))
        return self.structure.unflatten(map(by_place.get, range(self.structure.num_leaves)))


class Call:
    """One call's arguments. The floats in those that `argnums` chooses are its *variables*, in order.

    It keeps no values, so that it does not prolong the loan of an ndarray.
    """

    def __init__(
        self, name: str, argnums: int | tuple[int, ...], args: Sequence[Tree], kwargs: dict[str, Tree]
    ) -> None:
        self._several, count = isinstance(argnums, tuple), len(args)
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        self._chosen = []
        for number in numbers:
            if not -count <= number < count:
                raise TypeError(
                    f"{name}: argnums={numbers} needs more than the {count} positional arguments received"
                )
            self._chosen.append(number % count)
        self._inputs: dict[Any, tuple[Tree, list[Any], Structure]] = {}
        self.leaves: list[Any] = []
        for key, tree in (*enumerate(args), *kwargs.items()) if kwargs else enumerate(args):
            leaves, structure = trees.flatten(tree)
            self._inputs[key] = tree, leaves, structure
            self.leaves += leaves
        #: For each chosen argument, its containers and which of the variables are its leaves.
        self.spans: dict[int, tuple[Structure, slice]] = {}
        self._differentiated: dict[int, dict[int, Any]] = {}
        #: Those of the variables.
        self.forms: list[Form] = []

    def variables(self, boundary: Boundary) -> list[Value]:
        values: list[Value] = []
        self.forms = []
        for key in sorted(set(self._chosen)) if self._several else self._chosen:
            _, leaves, structure = self._inputs[key]
            chosen = self._differentiated[key] = differentiable_leaves(leaves)
            shape = structure if len(chosen) == len(leaves) else Gaps(structure, list(chosen))
            self.spans[key] = shape, slice(len(values), len(values) + len(chosen))
            for index, leaf in chosen.items():
                value, form = boundary.variable(leaf, f"argument {key}", structure, index)
                values.append(value)
                self.forms.append(form)
        return values

    def run(self, boundary: Boundary, function: Callable[..., Any], variables: Sequence[Value]) -> Any:
        """Call the function with these in place of the variables."""
        positional, keywords = [], {}
        for key, (tree, leaves, structure) in self._inputs.items():
            if key in self.spans:
                span = self.spans[key][1]
                chosen = self._differentiated[key]
                arrays = list(map(as_argument, variables[span], self.forms[span], chosen.values()))
                if len(arrays) < len(leaves):
                    given = dict(zip(chosen, arrays))
                    arrays = [
                        given[i] if i in given else boundary.constant(x, [x], None)
                        for i, x in enumerate(leaves)
                    ]
                passed = unflatten_arguments(structure, arrays)
            else:
                passed = boundary.constant(tree, leaves, structure)
            if type(key) is int:
                positional.append(passed)
            else:
                keywords[key] = passed
        return call_adopted(function, positional, keywords)

    def release(self) -> None:
        """Let go of the caller's arrays."""
        self._inputs, self._differentiated, self.leaves = {}, {}, []

    def select(self, results: Sequence[Any]) -> Any:
        """From one result for each of `spans`: the one that `argnums` asks for, or the tuple of them."""
        if not self._several:
            return results[0]
        by_position = dict(zip(self.spans, results))
        return tuple(by_position[key] for key in self._chosen)
