"""What `custom_jvp` and `custom_vjp` share: finding the level that a call serves, and pushing tangents."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.autodiff import rules
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.duals import ForwardLevel, count_directions
from dualarray.autodiff.linearity import Linearity
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Level, Value, has_derivative, live_value
from dualarray.ops.linear import zeros_like
from dualarray.ops.shaping import reshape
from dualarray.pyinternals.thread_context import ThreadVar
from dualarray.transforms import trees
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import Boundary
from dualarray.transforms.custom.foreign_calls import Layout, call_leniently, separated, slice_of
from dualarray.transforms.transformed import Wrapper, findable
from dualarray.transforms.trees import Structure, Tree

#: The functions whose rules are running, each with the level that it serves.
_running: ThreadVar[tuple[tuple[object, Level], ...]] = ThreadVar("dualarray_rules", default=())


class Site(NamedTuple):
    """One call that has a derivative. `layout` and `values` are of the arguments that are differentiated."""

    boundary: Boundary
    level: Level
    static: tuple[Tree, ...]
    layout: Layout
    values: Sequence[Value]

    def primals(self) -> list[Value]:
        return [rules.without_derivative(self.level, value) for value in self.values]

    def refuse_closures(self, values: Sequence[Value], donors: Sequence[Value] = ()) -> None:
        """A rule's values cannot have the level's derivative, and its `donors` none above it, but by closure."""
        own, other = rules.highest_derivative(values), rules.highest_derivative(donors)
        if (own and own.height >= self.level.height) or (other and other.height > self.level.height):
            raise DerivativeError(
                f"{self.boundary.name}: the function or its rule closes over an array that is being differentiated, "
                f"in the call at {user_line()}. A rule covers only arguments, so pass that array as one."
            )


class CustomFunction(Wrapper):
    """A function, and the positions of the arguments that its rule does not differentiate."""

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        require_function(type(self).__name__, fun)
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun
        self.nondiff_argnums = tuple(sorted(nondiff_argnums))
        self._name = f"{type(self).__name__} function {getattr(fun, '__name__', type(fun).__name__)}"
        self._signature = None
        with contextlib.suppress(TypeError, ValueError):  # compiled functions may have none
            self._signature = inspect.signature(fun) if not isinstance(fun, np.ufunc) else None

    def __reduce__(self) -> Any:
        if self._is_importable():
            return self.__qualname__
        state = {name: findable(member) for name, member in list(vars(self).items())}
        return object.__new__, (type(self),), state

    def _differentiate(self, site: Site) -> tuple[Sequence[Value], Structure]:
        """The results, with the derivative that the rule gives them."""
        return self._pushed(site) if isinstance(site.level, ForwardLevel) else self._traced(site)

    def _push(
        self, site: Site, primals: Sequence[Value], tangents: Sequence[Value]
    ) -> tuple[list[Value], list[Value | None], Structure]:
        """The results and their tangents, which are None for integers."""
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = self._positional(args, kwargs)
        leaves = trees.flatten(args)[0]
        arrays = [leaf._read() for leaf in leaves if isinstance(leaf, DualArray)]
        if not arrays:
            return self.fun(*args)
        level = rules.highest_derivative(arrays)
        with Boundary(self._name, self.fun, leaves, None, borrow=False) as boundary:
            # A rule that applies its own function to a tangent is transposed through the function's body.
            if level is None or (self, level) in _running.get():
                layout, values = separated(self._name, call_leniently(self._name, self.fun, args))
                return layout.filled(values)
            token = _running.set((*_running.get(), (self, level)))
            try:
                results, structure = self._differentiate(self._site(boundary, level, args))
            finally:
                _running.reset(token)
        return trees.unflatten(structure, [DualArray._of(value) for value in results])

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Every argument by position, defaults included, as a rule is given them."""
        if self._signature is not None:
            bound = self._signature.bind(*args, **kwargs)
            kwargs = {key: kwargs[key] for key in bound.kwargs if self._is_keyword_only(key)}
            bound.apply_defaults()
            args = bound.args
        if kwargs:
            raise TypeError(
                f"{self._name}: a rule cannot be given the keywords {list(kwargs)}; pass by position"
            )
        if not all(0 <= number < len(args) for number in self.nondiff_argnums):
            raise TypeError(
                f"{self._name}: nondiff_argnums={self.nondiff_argnums} must be among the {len(args)} arguments"
            )
        return args

    def _is_keyword_only(self, key: str) -> bool:
        parameter = self._signature and self._signature.parameters.get(key)
        return not parameter or parameter.kind is not parameter.POSITIONAL_OR_KEYWORD

    def _site(self, boundary: Boundary, level: Level, args: tuple[Any, ...]) -> Site:
        static = tuple(args[number] for number in self.nondiff_argnums)
        for number, tree in zip(self.nondiff_argnums, static):
            if any(isinstance(x, DualArray) and has_derivative(x._read()) for x in trees.flatten(tree)[0]):
                raise DerivativeError(
                    f"{self._name}: argument {number} is in nondiff_argnums but carries a derivative, at "
                    f"{user_line()}. Give the rule a derivative for it, or pass stop_gradient(x)."
                )
        moving = tuple(arg for number, arg in enumerate(args) if number not in self.nondiff_argnums)
        return Site(boundary, level, static, *separated(self._name, moving))

    def _pushed(self, site: Site) -> tuple[list[Value], Structure]:
        """Run the rule on the tangents, with the directions as a batch."""
        level = site.level
        assert isinstance(level, ForwardLevel)
        primals, partials = site.primals(), [rules.partials_of(level, value) for value in site.values]
        with BatchLevel(count_directions(self._name, partials)) as batch:
            tangents = [
                zeros_like(x)
                if dx is None
                else reshape(dx, x.shape)
                if batch.count == 1
                else Batched(batch, dx)
                for x, dx in zip(primals, partials)
            ]
            results, pushed, structure = self._push(site, primals, tangents)
            # If the rule had to be called once for each direction, each call gave the same results.
            results = [slice_of(batch, live_value(value), 0) for value in results]
            stacks = [each and batch.stack(each) for each in pushed]
        site.refuse_closures([*results, *filter(None, stacks)])
        return [rules.with_partials(level, y, dy) if dy else y for y, dy in zip(results, stacks)], structure

    def _traced(self, site: Site) -> tuple[list[Value], Structure]:
        """Run the rule on zeros that have the arguments' derivatives. It is linear, so it passes them on."""
        level, primals = site.level, site.primals()
        remedy = (
            f"Reverse mode transposes the rule of the {self._name}, which must be linear in its tangents."
        )
        with Linearity(remedy) as guard, np.errstate(all="ignore"):
            tangents = [
                guard.watch(rules.with_derivative_of(level, zeros_like(x), x))
                if rules.carries(level, x)
                else zeros_like(x)
                for x in site.values
            ]
            results, pushed, structure = self._push(site, primals, tangents)
        site.refuse_closures(results, [each for each in pushed if each])
        return [
            rules.with_derivative_of(level, y, dy) if dy else y for y, dy in zip(results, pushed)
        ], structure
