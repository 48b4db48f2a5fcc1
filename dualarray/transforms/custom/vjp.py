"""`custom_vjp`."""

from collections.abc import Callable, Sequence
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.autodiff import rules
from dualarray.autodiff.backward import pull_back
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.linearity import Linearity, NotLinear
from dualarray.autodiff.tape import Node, Tape
from dualarray.core.errors import DerivativeError
from dualarray.core.values import Value
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops.broadcast import astype, times_partial
from dualarray.ops.linear import full, zeros_like
from dualarray.ops.reductions import sum_over
from dualarray.ops.ufuncs import add, conjugated
from dualarray.transforms import trees
from dualarray.transforms.basis import split_images, unit_vectors
from dualarray.transforms.conversion import Boundary, pair
from dualarray.transforms.custom.dispatch import CustomFunction, Site
from dualarray.transforms.custom.foreign_calls import Layout, call_leniently, separated
from dualarray.transforms.trees import Structure

#: The largest Jacobian that forward mode builds from a backward rule that cannot be transposed.
_MAX_ENTRIES = 1 << 24


class _Pullback:
    """The backward rule of one call, as a `rules.Backward` between its inexact results and its arguments.

    It keeps no values: they come in as residuals, which a checkpoint can compute again.
    """

    def __init__(
        self,
        site: Site,
        bwd: Callable[..., Any],
        saved: Layout,
        results: Sequence[Value],
        structure: Structure,
    ) -> None:
        self._name, self._device, self._arguments = site.boundary.name, site.boundary.device, site.layout
        self._bwd, self._saved, self._structure = bwd, saved, structure
        self._inputs, self._results = (
            [Node(None, (), value, False) for value in values] for values in (site.values, results)
        )

    def __call__(self, residuals: Sequence[Value], cotangents: Sequence[Value]) -> list[Value | None]:
        remaining = map(conjugated, cotangents)
        leaves = [
            DualArray._of(next(remaining) if model.dtype.kind in "fc" else zeros_like(model))
            for model in self._results
        ]
        static, kept = self._saved.filled(residuals)
        with Boundary(self._name, None, (), self._device, borrow=False) as boundary:
            args = (*static, kept, trees.unflatten(self._structure, leaves))
            entries = self._entries(call_leniently(self._name, self._bwd, args))
            return [
                conjugated(boundary.matching(entry, model, what))
                if entry is not None and model.dtype.kind in "fc"
                else None
                for (entry, what), model in zip(entries, self._inputs)
            ]

    def _entries(self, returned: Any) -> list[tuple[Any, str]]:
        """What the rule returned for each array among the arguments, and how to name that."""
        structure, leaves = self._arguments
        if not isinstance(returned, (tuple, list)) or len(returned) != structure.num_children:
            received = f"{len(returned)}" if isinstance(returned, (tuple, list)) else type(returned).__name__
            raise TypeError(
                f"{self._name}: its backward rule must return a tuple of {structure.num_children} cotangents, one "
                f"for each argument that is differentiated, received {received}; for one, write return (g,)"
            )
        outline = trees.unflatten(structure, range(len(leaves)))
        entries = trees.spread_prefix(self._name, "the cotangents", tuple(returned), "arguments", outline)
        if sum(entry is not None for entry in entries) != len(trees.flatten(returned)[0]):
            trees.flatten_like(self._name, "cotangents", tuple(returned), "arguments", structure)
        return [
            (entry, trees.path("cotangents", structure, index))
            for index, (entry, (kind, _)) in enumerate(zip(entries, leaves))
            if kind is not None
        ]


class custom_vjp(CustomFunction):
    """A function with a rule for its cotangents. The function and both parts of the rule may be foreign code.

    Forward mode transposes the backward rule, which must then be linear in the cotangent.

    Args:
        nondiff_argnums: the positions of arguments that have no derivative. `bwd` is given them first.
    """

    fwd: Callable[..., Any] | None = None
    bwd: Callable[..., Any] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the rule.

        Args:
            fwd: takes the function's arguments and returns ``(result, residuals)``.
            bwd: ``bwd(*nondiff_args, residuals, cotangent)`` returns a tuple with the cotangent of each other
                argument, where None is zero. Complex cotangents are as for `vjp`.
        """
        self.fwd, self.bwd = fwd, bwd

    def _forward(
        self, site: Site, primals: Sequence[Value]
    ) -> tuple[list[Value], Structure, list[Value], _Pullback]:
        """The results and their containers, the residuals, and the way back."""
        if self.fwd is None or self.bwd is None:
            raise DerivativeError(f"{self._name}: it has no rule yet; give it one with defvjp")
        args = list(site.layout.filled(primals))
        for number, arg in zip(self.nondiff_argnums, site.static):
            args.insert(number, arg)
        returned = call_leniently(self._name, self.fwd, tuple(args))
        result, kept = pair(self._name, "its forward rule must return a pair (result, residuals)", returned)
        results, structure = site.boundary.results(result, "Compute other things outside it.")
        saved, residuals = separated(self._name, (site.static, kept))
        site.refuse_closures([*results, *residuals])
        return results, structure, residuals, _Pullback(site, self.bwd, saved, results, structure)

    def _differentiate(self, site: Site) -> tuple[Sequence[Value], Structure]:
        if not isinstance(site.level, Tape):
            return super()._differentiate(site)
        results, structure, residuals, pullback = self._forward(site, site.primals())
        inexact = [value for value in results if value.dtype.kind in "fc"]
        taped = iter(
            rules.with_backward_rule(site.level, inexact, site.values, residuals, pullback) if inexact else ()
        )
        return [next(taped) if value.dtype.kind in "fc" else value for value in results], structure

    def _push(
        self, site: Site, primals: Sequence[Value], tangents: Sequence[Value]
    ) -> tuple[list[Value], list[Value | None], Structure]:
        results, structure, residuals, pullback = self._forward(site, primals)
        inexact = [value for value in results if value.dtype.kind in "fc"]
        try:
            pushed = self._transposed(pullback, residuals, inexact, tangents)
        except NotLinear:
            raise
        except Exception:  # foreign code, or else a fault that will show again
            pushed = self._by_rows(pullback, residuals, inexact, tangents)
        return results, [pushed.pop(0) if value.dtype.kind in "fc" else None for value in results], structure

    def _transposed(
        self,
        pullback: _Pullback,
        residuals: Sequence[Value],
        results: Sequence[Value],
        tangents: Sequence[Value],
    ) -> list[Value]:
        remedy = (
            f"Forward mode transposes the backward rule of the {self._name}, which must be linear in its "
            "cotangent. Use reverse mode, or custom_jvp."
        )

        def backward(*cotangents: Value) -> list[Value | None]:
            with Linearity(remedy) as guard:
                return pullback(residuals, list(map(guard.watch, cotangents)))

        return pull_back(backward, list(map(zeros_like, results)), tangents, Tape())

    def _by_rows(
        self,
        pullback: _Pullback,
        residuals: Sequence[Value],
        results: Sequence[Value],
        tangents: Sequence[Value],
    ) -> list[Value]:
        """The tangents from the whole Jacobian, of which each call of the backward rule gives one row."""
        rows, columns = (sum(value.size for value in values) for values in (results, tangents))
        if rows * columns > _MAX_ENTRIES or any(value.dtype.kind == "c" for value in results):
            raise DerivativeError(
                f"{self._name}: its backward rule cannot be transposed, and forward mode would have to call it for "
                f"each row of a {rows} by {columns} Jacobian, which must be small and real. Use reverse mode, or "
                "custom_jvp."
            )
        with BatchLevel(rows) as batch:
            basis = zip(unit_vectors(results, range(rows)), results)
            images = pullback(residuals, [Batched(batch, e) if e else zeros_like(y) for e, y in basis])
            stacks = [image and batch.stack(image) for image in images]
        total = full(0, (rows,), FLOAT64, results[0].device)
        for stack, tangent in zip(stacks, tangents):
            if stack:
                product = sum_over(times_partial(tangent, stack), tuple(range(1, len(stack.shape))))
                total = add(total, astype(product, total.dtype))
        pushed = split_images([total], [value.shape for value in results], 0)
        return [astype(each, value.dtype) for each, value in zip(pushed, results)]
