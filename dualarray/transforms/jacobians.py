"""Dense Jacobians, Hessians, and products with a Hessian.

A Jacobian is the image of a basis: of the arguments under tangents, or of the results under cotangents.
The basis goes through in chunks, which are as large as the widest array of the function allows.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.tape import MultiOutputNode
from dualarray.core.cleanup import in_copied_context
from dualarray.core.devices import Device
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import Value, evaluate
from dualarray.ops.broadcast import as_inexact
from dualarray.ops.linear import with_batch, zeros_like
from dualarray.ops.shaping import reshape
from dualarray.ops.ufuncs import conjugated
from dualarray.transforms import trees
from dualarray.transforms.argnums import Call, checked_argnums, require_function
from dualarray.transforms.basis import split_images, unit_vectors
from dualarray.transforms.conversion import Boundary, Results, common_form, split_aux
from dualarray.transforms.draws import RepeatedDraws
from dualarray.transforms.forward import push_forward
from dualarray.transforms.reverse import Recording, gradient_of
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Structure, Tree

#: The most elements in an array of tangents or cotangents, unless one direction alone has more.
_BUDGET = 1 << 21


class _Blocks(NamedTuple):
    """``blocks[i][j]`` is the derivative of leaf i of the result with respect to variable j."""

    blocks: list[list[Value]]
    structure: Structure
    aux: Any


class _Job(NamedTuple):
    boundary: Boundary
    function: Callable[..., Any]
    call: Call
    has_aux: bool
    holomorphic: bool
    draws: RepeatedDraws

    def check_dtypes(self, what: str, leaves: Sequence[Any], allow_complex: bool) -> None:
        """`leaves` have a dtype."""
        name = self.boundary.name
        for leaf in leaves:
            if self.holomorphic and leaf.dtype.kind != "c":
                raise TypeError(f"{name}: holomorphic=True needs complex {what}, received {leaf.dtype}")
            if leaf.dtype.kind == "c" and not (self.holomorphic or allow_complex):
                other = "jacrev" if what == "arguments" else "jacfwd"
                raise TypeError(
                    f"{name}: needs real {what}, received {leaf.dtype}. Pass holomorphic=True if the function "
                    f"is holomorphic, use {other} if only its {what} are complex, or take real and imaginary parts."
                )


Mode: TypeAlias = Callable[[_Job], _Blocks]


def _forward(job: _Job) -> _Blocks:
    boundary, call = job.boundary, job.call
    variables = call.variables(boundary)
    job.check_dtypes("arguments", variables, False)
    total = sum(value.size for value in variables)
    width = max(1, _BUDGET // max([1, *(value.size for value in variables)]))
    chunks: list[list[Value]] = []
    done, layout = 0, None
    while done < total or not chunks:
        chunk = range(done, min(done + width, total))
        with ForwardLevel(directions=len(chunk), budget=_BUDGET) as level, job.draws.run():
            duals = [
                Dual(level, x, dx) if dx else x for x, dx in zip(variables, unit_vectors(variables, chunk))
            ]
            returned, aux = split_aux(boundary.name, call.run(boundary, job.function, duals), job.has_aux)
            values, structure = boundary.results(returned)
            values = list(map(as_inexact, values))
        job.check_dtypes("results", values, True)
        if layout not in (None, layout := (structure, [value.shape for value in values])):
            raise ValueError(
                f"{boundary.name}: the function is called once for each chunk of directions, and its results "
                "changed their containers or shapes between calls; make it repeatable, or use jacrev"
            )
        width = level.directions
        chunks.append(
            [level.split(value)[1] or with_batch(zeros_like(value), False, width) for value in values]
        )
        done += width
        if width < total:
            evaluate(chunks[-1], "a chunk of a Jacobian")
    shapes = [value.shape for value in variables]
    blocks = [split_images(images, shapes, len(images[0].shape) - 1) for images in zip(*chunks)]
    return _Blocks(blocks, structure, aux)


def _swept(job: _Job, recording: Recording) -> _Blocks:
    values, sources = list(map(as_inexact, recording.values)), recording.sources
    job.check_dtypes("arguments", sources, True)
    job.check_dtypes("results", values, False)
    recording.settle("auto")
    total = sum(value.size for value in values)
    widest = max([1, *(math.prod(node.shape) for node in (*recording.nodes, *sources))])
    width = max(1, _BUDGET // widest)
    chunks = [[with_batch(zeros_like(source), False, 0) for source in sources]]
    for start in range(0, total, width):
        chunk = range(start, min(start + width, total))
        with BatchLevel(len(chunk)) as level:
            seeds = [
                (end, Batched(level, stack) if len(chunk) > 1 else reshape(stack, stack.shape[1:]))
                for end, stack in zip(recording.ends, unit_vectors(values, chunk))
                if stack
            ]
            rows = [level.stack(each) for each in recording.vjp(seeds, consume=chunk.stop == total)]
        chunks.append([conjugated(each) for each in rows] if job.holomorphic else rows)
        if width < total:
            evaluate(chunks[-1], "a chunk of a Jacobian")
    columns = [split_images(images, [value.shape for value in values], 0) for images in zip(*chunks)]
    blocks = [[column[index] for column in columns] for index in range(len(values))]
    return _Blocks(blocks, recording.structure, recording.aux)


def _reverse(job: _Job) -> _Blocks:
    return _swept(job, Recording(job.boundary, job.function, job.call, job.has_aux))


def _cheaper(job: _Job) -> _Blocks:
    """The Jacobian by the mode that suits the result's size, which a taped run shows."""
    with job.draws.run():
        recording = Recording(job.boundary, job.function, job.call, job.has_aux)
    complex_in, complex_out = (
        any(each.dtype.kind == "c" for each in side) for side in (recording.sources, recording.values)
    )
    inputs, outputs = (
        sum(math.prod(each.shape) for each in side) for side in (recording.sources, recording.values)
    )
    if complex_in != complex_out:
        reverse = complex_in
    else:
        reverse = outputs <= inputs or any(
            type(node) is MultiOutputNode and node.custom for node in recording.nodes
        )
    if reverse:
        return _swept(job, recording)
    del recording
    return _forward(job)


def _jacobian_of(
    name: str, mode: Mode, f: Callable[..., Any], argnums: Any, has_aux: bool, holomorphic: bool, device: Any
) -> Callable[..., Any]:
    require_function(name, f)
    argnums = checked_argnums(name, argnums)

    def differentiate(boundary: Boundary, call: Call) -> tuple[Results, Structure]:
        blocks, structure, aux = mode(_Job(boundary, f, call, has_aux, holomorphic, RepeatedDraws(name)))
        results = Results()
        for row in blocks:
            for containers, span in call.spans.values():
                results.add(containers, row[span], call.forms[span])
        results.add_aux(aux, common_form(call.forms))
        return results, structure

    @functools.wraps(f, updated=())
    @in_copied_context
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Call(name, argnums, args, kwargs)
        with Boundary(name, f, call.leaves, device, borrow=True) as boundary:
            results, structure = differentiate(boundary, call)
            *finished, aux = results.finish(name)
        count, leaves = len(call.spans), 1 if structure is None else structure.num_leaves
        rows = [call.select(finished[index * count : (index + 1) * count]) for index in range(leaves)]
        return (trees.unflatten(structure, rows), aux) if has_aux else trees.unflatten(structure, rows)

    return transformed


@returns_function
def jacfwd(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    device: Device | str | None = None,
) -> Callable[..., Any]:
    """The Jacobian by forward mode, which suits few inputs and many outputs.

    Each leaf of the result of `f` is replaced by a tree like the argument, whose leaves have the shape
    ``(*output shape, *input shape)``. When the directions would take too much memory together, `f` is
    called once for each chunk of them, so it must do the same every time. It gets the same random draws.

    Args:
        argnums, has_aux, device: as for `grad`.
        holomorphic: the arguments and results are complex, and the Jacobian is the complex derivative.
    """
    return _jacobian_of("jacfwd", _forward, f, argnums, has_aux, holomorphic, device)


@returns_function
def jacrev(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    device: Device | str | None = None,
) -> Callable[..., Any]:
    """Like `jacfwd`, by reverse mode, which suits many inputs and few outputs. It calls `f` once."""
    return _jacobian_of("jacrev", _reverse, f, argnums, has_aux, holomorphic, device)


@returns_function
def jacobian(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    device: Device | str | None = None,
) -> Callable[..., Any]:
    """`jacfwd` if `f` has more outputs than inputs and uses no `custom_vjp`, and otherwise `jacrev`."""
    return _jacobian_of("jacobian", _cheaper, f, argnums, has_aux, holomorphic, device)


@returns_function
def hessian(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    device: Device | str | None = None,
) -> Callable[..., Any]:
    """The second derivatives, of shape ``(*output shape, *input shape, *input shape)``: `jacfwd` of `jacrev`."""
    inner = _jacobian_of("hessian", _reverse, f, argnums, has_aux, holomorphic, None)
    return _jacobian_of("hessian", _forward, inner, argnums, has_aux, holomorphic, device)


@with_short_tracebacks
def hvp(
    f: Callable[..., Any],
    primals: Sequence[Tree],
    tangents: Sequence[Tree],
    *,
    device: Device | str | None = None,
) -> Any:
    """The Hessian of a real scalar function times a vector, without forming the Hessian.

    `primals` and `tangents` are as for `jvp`. With one argument the result is a tree like it; with several
    it is a tuple of such trees.
    """
    require_function("hvp", f)

    @functools.wraps(f, updated=())
    def gradient(*args: Any) -> Any:
        return gradient_of("hvp", f, range(len(args)) if len(args) > 1 else 0, False, None, "auto")(*args)

    return push_forward("hvp", gradient, primals, tangents, False, device, with_value=False)[0]
