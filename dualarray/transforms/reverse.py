"""Reverse mode: `grad`, `value_and_grad` and `vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from dualarray.autodiff import regions
from dualarray.autodiff.backward import sweep
from dualarray.autodiff.planned_sweeps import recurring_sweep
from dualarray.autodiff.tape import Node, Tape
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import Device
from dualarray.core.settings import settings
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import Value, constant, evaluate
from dualarray.ops.broadcast import as_inexact
from dualarray.ops.linear import zeros_like
from dualarray.ops.ufuncs import conjugated
from dualarray.transforms import trees
from dualarray.transforms.argnums import Call, checked_argnums, require_function
from dualarray.transforms.conversion import Boundary, Results, common_form, split_aux
from dualarray.transforms.report import note_tape
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Structure, Tree

Partials: TypeAlias = Literal["auto", "store", "recompute"]


class Recording:
    """A run of the function, with the tape that leads back from its results to the call's variables."""

    def __init__(self, boundary: Boundary, function: Callable[..., Any], call: Call, has_aux: bool) -> None:
        self._call = call
        with Tape() as tape:
            watched = list(map(tape.watch, call.variables(boundary)))
            self.sources = [each.node for each in watched]
            returned, self.aux = split_aux(boundary.name, call.run(boundary, function, watched), has_aux)
            values, self.structure = boundary.results(returned)
            self.nodes, self._perturbation = tape.nodes, tape.perturbation
        #: The results, and the node of each that depends on the arguments.
        self.values: list[Value] = []
        self.ends: list[Node | None] = []
        for value, end in map(tape.split, values):
            self.values.append(value)
            self.ends.append(end)
        self.form = common_form(call.forms)

    def settle(self, partials: Partials) -> None:
        """Bring the tape into the form in which it is held until the reverse pass."""
        reached, found = list(filter(None, self.ends)), None
        if partials == "store" and not settings().debug_nans:  # a diagonal has no one line
            found = regions.regions_of(self.nodes, reached)
            diagonals = [each for region in found if region.diagonal for each in regions.store(region)]
            evaluate([*self.values, *diagonals], "partials='store'")
        note_tape(self.nodes, reached, found, partials)

    def vjp(self, seeds: Sequence[tuple[Node | None, Value]], consume: bool) -> list[Value]:
        """The cotangent of each variable. See Note [Cotangents] for the conjugates."""
        started = [(node, conjugated(seed)) for node, seed in seeds if node]
        if self._perturbation is None:
            cotangents = recurring_sweep(self.nodes, started, self.sources, consume)
        else:
            with self._perturbation.sweeping():
                cotangents = sweep(self.nodes, started, self.sources, consume)
        return [
            conjugated(cotangent or zeros_like(node)) for node, cotangent in zip(self.sources, cotangents)
        ]

    def deliver(self, cotangents: Sequence[Value], results: Results) -> None:
        """Add a tree to `results` for each argument that is differentiated."""
        for structure, span in self._call.spans.values():
            results.add(structure, cotangents[span], self._call.forms[span])


def _check_options(name: str, function: object, partials: object) -> None:
    require_function(name, function)
    if partials not in ("auto", "store", "recompute"):
        raise ValueError(f"{name}: partials must be 'auto', 'store' or 'recompute', received {partials!r}")


def _loss(name: str, values: Sequence[Value], structure: Structure) -> Value:
    if structure is not None and not trees.is_array(structure):
        raise TypeError(
            f"{name}: the function must return one real number, but returned {structure}. "
            "To return more beside it, use has_aux=True."
        )
    (loss,) = values
    if loss.shape:
        raise TypeError(
            f"{name}: the function must return a scalar, but returned an array of shape {loss.shape}. "
            "Reduce it with sum or mean, or use vjp."
        )
    if loss.dtype.kind == "c":
        raise TypeError(
            f"{name}: the function must return a real number, but returned {loss.dtype}. "
            "Take its .real or abs, or use vjp."
        )
    return loss if loss.dtype.kind == "f" else as_inexact(loss)


def gradient_of(
    name: str, f: Callable[..., Any], argnums: Any, has_aux: bool, device: Any, partials: Partials
) -> Callable[..., Any]:
    _check_options(name, f, partials)
    argnums = checked_argnums(name, argnums)
    with_value = name == "value_and_grad"

    # In a function of its own, so that nothing but the results is alive when they are evaluated.
    def differentiate(boundary: Boundary, call: Call) -> Results:
        recording, results = Recording(boundary, f, call, has_aux), Results()
        loss = _loss(name, recording.values, recording.structure)
        recording.settle(partials)
        seed = constant(1, loss.dtype, loss.device)
        recording.deliver(recording.vjp([(recording.ends[0], seed)], True), results)
        if with_value:
            results.add(None, [loss], recording.form)
        if has_aux:
            results.add_aux(recording.aux, recording.form)
        return results

    @functools.wraps(f, updated=())
    @in_copied_context
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Call(name, argnums, args, kwargs)
        with Boundary(name, f, call.leaves, device, borrow=True) as boundary:
            finished = differentiate(boundary, call).finish(name, share=partials != "recompute")
        gradient = call.select(finished)
        if with_value:
            return (finished[-2], finished[-1]) if has_aux else finished[-1], gradient
        return (gradient, finished[-1]) if has_aux else gradient

    return transformed


@returns_function
def grad(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    device: Device | str | None = None,
    partials: Partials = "auto",
) -> Callable[..., Any]:
    """The gradient of a function that returns one real number.

    The gradient has the containers, shapes, dtypes and array type of the argument. At a complex argument
    ``x + iy`` it is ``dL/dx + i dL/dy``. What `f` writes into its arguments does not reach the caller.

    Args:
        argnums: the positional argument to differentiate, or a tuple of them for a tuple of gradients.
        has_aux: `f` returns ``(loss, aux)``, and the result is ``(gradient, aux)``.
        device: where to compute; by default, where the arguments are.
        partials: when a fused broadcast makes its local partials. ``"store"`` writes them beside the value;
            ``"recompute"`` makes them again from the inputs as the reverse pass needs them; ``"auto"``
            recomputes, but stores the intermediate values that are cheaper to read than to make.
    """
    return gradient_of("grad", f, argnums, has_aux, device, partials)


@returns_function
def value_and_grad(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    device: Device | str | None = None,
    partials: Partials = "auto",
) -> Callable[..., Any]:
    """Like `grad`, but the result is ``(value, gradient)``, or ``((value, aux), gradient)``.

    The two are computed together, often in one pass over memory.
    """
    return gradient_of("value_and_grad", f, argnums, has_aux, device, partials)


@with_short_tracebacks
@in_copied_context
def vjp(
    f: Callable[..., Any],
    *primals: Tree,
    has_aux: bool = False,
    device: Device | str | None = None,
    partials: Partials = "auto",
) -> tuple[Any, ...]:
    """Run `f` and return ``(result, pullback)``, or ``(result, pullback, aux)``.

    ``pullback(cotangent)`` takes a tree like the result and gives a tuple with one cotangent per argument:
    the gradient of ``sum(real(conj(cotangent) * result))``. It can be called any number of times.
    """
    _check_options("vjp", f, partials)
    call, results = Call("vjp", tuple(range(len(primals))), primals, {}), Results()
    with Boundary("vjp", f, call.leaves, device, borrow=False) as boundary:
        recording = Recording(boundary, f, call, has_aux)
        call.release()
        recording.settle(partials)
        structure = recording.structure
        results.add(structure, recording.values, recording.form)
        results.add_aux(recording.aux, recording.form)
        # The tape must not keep the results alive, or handing them over would copy them.
        models = [Node(None, (), value, False) for value in recording.values]
        recording.values, recording.aux = [], None
        result, aux = results.finish("vjp")

    @with_short_tracebacks
    @in_copied_context
    def pullback(cotangent: Tree) -> tuple[Tree, ...]:
        given = trees.flatten_like("vjp", "cotangent", cotangent, "result", structure)
        cotangents = Results()
        with Boundary("vjp", None, (), boundary.device, borrow=False) as edge:
            seeds = [
                (end, edge.matching(leaf, model, trees.path("the cotangent", structure, index)))
                for index, (leaf, model, end) in enumerate(zip(given, models, recording.ends))
                if model.dtype.kind in "fc"
            ]
            recording.deliver(recording.vjp(seeds, False), cotangents)
            return tuple(cotangents.finish("a pullback", share=partials != "recompute"))

    return (result, pullback, aux) if has_aux else (result, pullback)
