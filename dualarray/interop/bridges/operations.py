"""The operations that another library asks of a function: its call, and derivatives and batches of any operation.

An operation takes a flat list of arrays. It gives a tree of results and a *checksum*, a sample of the function's
own results. A derivative that runs the function again compares checksums, since the derivative of another random
draw would be silently wrong.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.api.creation import asarray
from dualarray.api.manipulation import concat, stack
from dualarray.array.borrowing import Borrower
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core.cleanup import in_copied_context
from dualarray.core.errors import DerivativeError
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.conversion import Boundary
from dualarray.transforms.forward import jvp, stop_gradient
from dualarray.transforms.jit import jit
from dualarray.transforms.reverse import vjp
from dualarray.transforms.transformed import Transformed
from dualarray.transforms.trees import Tree

_SAMPLED = 32


class Call(NamedTuple):
    """The function itself. Its operands go to `places` among the leaves of the *arguments*, ``(args, kwargs)``."""

    places: tuple[int, ...]
    #: The name of the real dtype whose precision the results get, or "" for their own.
    precision: str


class Jvp(NamedTuple):
    """The tangents of the inexact results of `inner`. Its operands are followed by a tangent for each of `wrt`."""

    inner: "Operation"
    wrt: tuple[int, ...]


class Vjp(NamedTuple):
    """The cotangents of the operands `wrt` of `inner`. Its `count` operands are followed by the results' cotangents."""

    inner: "Operation"
    wrt: tuple[int, ...]
    count: int  # type: ignore[assignment]


class Map(NamedTuple):
    """`inner` for each slice of the operands that are `mapped`, one at a time, so that it may branch."""

    inner: "Operation"
    mapped: tuple[bool, ...]


Operation: TypeAlias = Call | Jvp | Vjp | Map


def split_arguments(
    args: Any, kwargs: Any, is_operand: Callable[[Any], bool], precision: Callable[[list[Any]], str]
) -> tuple[Call, Tree, list[Any]]:
    """A call, its arguments without the other library's arrays, and those arrays, which are its operands."""
    leaves, structure = trees.flatten((args, kwargs))
    places = tuple(place for place, leaf in enumerate(leaves) if is_operand(leaf))
    operands = [leaves[place] for place in places]
    arguments = trees.unflatten(structure, _replaced(leaves, places, [...] * len(places)))
    return Call(places, precision(operands)), arguments, operands


def _replaced(items: Sequence[Any], places: Sequence[int], new: Sequence[Any]) -> list[Any]:
    changes = dict(zip(places, new))
    return [changes.get(place, item) for place, item in enumerate(items)]


def _inexact(tree: Tree) -> list[DualArray]:
    return [leaf for leaf in trees.flatten(tree)[0] if leaf.dtype.kind in "fc"]


def _with_precision(x: DualArray, precision: str) -> DualArray:
    if x.dtype.kind not in "fc" or not precision:
        return x
    return x.astype(np.result_type(precision, 1j if x.dtype.kind == "c" else 1.0), copy=False)


def _checksum(results: Sequence[DualArray]) -> DualArray:
    lines = [stop_gradient(x).reshape(-1) for x in results]
    samples = [abs(line[:: line.size // _SAMPLED | 1]).astype(np.float32) for line in lines]
    return concat(samples) if samples else asarray(np.zeros(0, np.float32))


def checksum_length(sizes: Sequence[int]) -> int:
    """The length of the checksum of results with these numbers of elements."""
    return sum(len(range(0, size, size // _SAMPLED | 1)) for size in sizes)


@in_copied_context
def _call(
    name: str, f: Callable[..., Any], call: Call, arguments: Tree, operands: Sequence[DualArray]
) -> tuple[Tree, DualArray]:
    leaves, structure = trees.flatten(arguments)
    leaves = _replaced(leaves, call.places, operands)
    with Boundary(name, f, leaves, None, borrow=False) as boundary:
        args, kwargs = boundary.constant(trees.unflatten(structure, leaves), leaves, structure)
        values, structure = boundary.results(
            call_adopted(f, args, kwargs), "Compute other things outside it."
        )
        results = [_with_precision(wrap(value), call.precision) for value in values]
        return trees.unflatten(structure, results), _checksum(results)


def _evaluate(
    name: str, f: Callable[..., Any], op: Operation, arguments: Tree, operands: Sequence[DualArray]
) -> tuple[Tree, Any]:
    if isinstance(op, Call):
        return _call(name, f, op, arguments, operands)
    if isinstance(op, Map):
        count = next(len(x) for x, is_mapped in zip(operands, op.mapped) if is_mapped)
        if not count:
            raise ValueError(f"{name}: cannot map over an axis of length 0, as no call would give the shapes")
        slices = (
            [x[i] if is_mapped else x for x, is_mapped in zip(operands, op.mapped)] for i in range(count)
        )
        flat = [trees.flatten(_evaluate(name, f, op.inner, arguments, each)) for each in slices]
        return trees.unflatten(flat[0][1], [stack(each) for each in zip(*(leaves for leaves, _ in flat))])
    count = op.count if isinstance(op, Vjp) else len(operands) - len(op.wrt)

    def inner(*variables: DualArray) -> tuple[list[DualArray], DualArray]:
        tree, checksum = _evaluate(
            name, f, op.inner, arguments, _replaced(operands[:count], op.wrt, variables)
        )
        return _inexact(tree), checksum

    variables = [operands[place] for place in op.wrt]
    if isinstance(op, Jvp):
        return jvp(inner, variables, list(operands[count:]), has_aux=True)[1:]
    _, pullback, checksum = vjp(inner, *variables, has_aux=True)
    return list(pullback(list(operands[count:]))), checksum


def _agree(found: Any, expected: Any, tolerance: float = 1e-5) -> bool:
    found, expected = np.asarray(found), np.asarray(expected)
    least = tolerance * np.max(expected, initial=0, where=np.isfinite(expected))
    return found.shape == expected.shape and np.allclose(found, expected, tolerance, least, equal_nan=True)


class Bridge:
    """Runs the operations of one function."""

    def __init__(self, name: str, f: Callable[..., Any]) -> None:
        self.name = name
        #: Whether the user gave ``jit(f)``, which would do nothing under a derivative and so is moved outside.
        self.replays = isinstance(f, Transformed) and f.recipe.transform is jit
        self._f = f.recipe.function if isinstance(f, Transformed) and self.replays else f
        self._functions: dict[str, Callable[..., Any]] = {}
        self._is_repeatable = False

    def run(
        self, op: Operation, arguments: Tree, operands: Sequence[DualArray], expected: Any = None
    ) -> tuple[Tree, DualArray]:
        """The results and the checksum of an operation. `expected` is the checksum of the call that it repeats."""
        if (function := self._functions.get(repr(op))) is None:
            function = functools.wraps(self._f, updated=())(
                functools.partial(_evaluate, self.name, self._f, op)
            )
            function = self._functions[repr(op)] = jit(function) if self.replays else function
        results, checksum = function(arguments, operands)
        if expected is not None and not _agree(checksum, expected):
            # A solver may take other steps when it carries derivatives, but ends nearby, and the same each time.
            is_near = _agree(checksum, expected, 0.05)
            if not is_near or not (self._is_repeatable or _agree(function(arguments, operands)[1], checksum)):
                raise DerivativeError(
                    f"{self.name}: this derivative runs the function again, and it gave other results. Seed its "
                    "random numbers inside it, or pass the draws and any state that changes as arguments."
                )
            self._is_repeatable = True
        return results, checksum

    def run_taped(
        self, op: Operation, arguments: Tree, operands: Sequence[DualArray], wrt: Sequence[int]
    ) -> tuple[Tree, DualArray, Callable[[Sequence[DualArray]], Sequence[DualArray]]]:
        """`run`, and a function that gives the `Vjp` from the tape, without another run."""

        def inner(*variables: DualArray) -> tuple[list[DualArray], Any]:
            tree, checksum = _evaluate(self.name, self._f, op, arguments, _replaced(operands, wrt, variables))
            return _inexact(tree), (tree, checksum)

        _, pullback, (tree, checksum) = vjp(inner, *[operands[place] for place in wrt], has_aux=True)
        return tree, checksum, lambda cotangents: pullback(list(cotangents))


@contextlib.contextmanager
def borrowed(arrays: Sequence[Any]) -> Iterator[list[DualArray]]:
    """DualArrays that read large ndarrays in place. What still needs one after the block gets a copy."""
    borrower = Borrower(None)

    def as_operand(array: Any) -> DualArray:
        value = borrower.borrow_view(array) if type(array) is np.ndarray and 0 not in array.strides else None
        return DualArray._of(value) if value else asarray(array, device=getattr(array, "device", None))[()]

    operands = list(map(as_operand, arrays))
    try:
        yield operands
    finally:
        operands.clear()
        borrower.end(None)
