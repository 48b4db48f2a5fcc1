"""`custom_jvp`."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.core.errors import DerivativeError
from dualarray.core.values import Value
from dualarray.transforms import trees
from dualarray.transforms.conversion import pair
from dualarray.transforms.custom.dispatch import CustomFunction, Site
from dualarray.transforms.custom.foreign_calls import call_leniently
from dualarray.transforms.trees import Structure, Tree


class custom_jvp(CustomFunction):
    """A function with a rule for its tangents, which every mode and order of derivative then uses.

    The function and its rule may call foreign code on the primals. For reverse mode, the rule must apply
    only linear array operations to the tangents.

    Args:
        nondiff_argnums: the positions of arguments that have no derivative. The rule is given them first.
    """

    jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """Set the rule: ``jvp(*nondiff_args, primals, tangents)`` returns ``(result, tangent)``."""
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set one rule for each argument: ``jvp(tangent, result, *primals)`` returns its term. None is zero."""
        if self.nondiff_argnums:
            raise TypeError(f"{self._name}: defjvps cannot be used with nondiff_argnums; use defjvp")

        def jvp(primals: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
            if len(jvps) != len(primals):
                raise TypeError(
                    f"{self._name}: defjvps received {len(jvps)} rules for {len(primals)} arguments; "
                    "give None for an argument that has no derivative"
                )
            result = self(*primals)
            leaves, structure = trees.flatten(result)
            terms = [
                trees.flatten_like(
                    self._name, "tangent", rule(tangent, result, *primals), "result", structure
                )
                for rule, tangent in zip(jvps, tangents)
                if rule
            ]
            sums = [functools.reduce(operator.add, each) for each in zip(map(np.zeros_like, leaves), *terms)]
            return result, trees.unflatten(structure, sums)

        self.jvp = jvp

    def _push(
        self, site: Site, primals: Sequence[Value], tangents: Sequence[Value]
    ) -> tuple[list[Value], list[Value | None], Structure]:
        if self.jvp is None:
            raise DerivativeError(f"{self._name}: it has no rule yet; give it one with defjvp")
        args = (*site.static, site.layout.filled(primals), site.layout.of_tangents().filled(tangents))
        returned = call_leniently(self._name, self.jvp, args)
        result, tangent = pair(self._name, "its rule must return a pair (result, tangent)", returned)
        results, structure = site.boundary.results(result, "Compute other things outside it.")
        leaves = trees.flatten_like(self._name, "tangent", tangent, "result", structure)
        pushed = [
            site.boundary.matching(leaf, value, trees.path("the tangent", structure, index))
            if value.dtype.kind in "fc"
            else None
            for index, (leaf, value) in enumerate(zip(leaves, results))
        ]
        return results, pushed, structure
