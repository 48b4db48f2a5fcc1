"""`checkpoint` and `scan`, which run their steps again in the reverse pass. See Note [Recording]."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from dualarray.array.base import SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.array.storage import is_recording
from dualarray.autodiff import step_recording
from dualarray.autodiff.checkpoints import strides_for
from dualarray.autodiff.levels import running
from dualarray.autodiff.tape import Tape
from dualarray.core.settings import config, default_device, settings
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import Value, evaluate
from dualarray.ir.dtypes import DType, Shape
from dualarray.loops.marks import call_user, recording
from dualarray.loops.sites import rolled
from dualarray.ops.linear import full
from dualarray.ops.lines import flipped
from dualarray.ops.shaping import narrow
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopted
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import Boundary, Results, Style, common_form, form_of
from dualarray.transforms.derived_attributes import unflatten_arguments
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Structure, Tree

#: A rolled scan may always store this much, which takes no time to speak of.
_MIN_TAPE_BYTES = 1 << 22
#: Beside a larger carry Python's time is slight, and without `jit` its steps keep less in memory than rolled ones.
_MAX_ROLLED_BYTES = 1 << 16


@contextmanager
def _recorded(name: str, strides: Sequence[int]) -> Iterator[list[Tape]]:
    """Make every open tape record. They are given outermost first."""
    tapes = [level for level in running() if isinstance(level, Tape) and level.open][::-1]
    # A replay would not know the user's lines, and a rolled loop has checkpoints of its own.
    if settings().debug_nans or recording.get() is not None:
        tapes = []
    with ExitStack() as stack:
        for tape in tapes:
            step_recording.begin(tape, (), (name, strides))
            stack.callback(step_recording.end, tape, (), None)
        yield tapes


@returns_function
def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but reverse mode keeps only what it reads, and computes the values in between again.

    It is the operations that are repeated, not the Python: `f` is called once, and may branch, draw random
    numbers, close over arrays and write into them.
    """
    require_function("checkpoint", f)

    @functools.wraps(f, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        with _recorded("checkpoint", (1,)):
            return call_user(f, *args, **kwargs)

    return transformed


def _length(xs: Sequence[Any], structure: Structure, length: int | None) -> int:
    lengths = {} if length is None else {operator.index(length): "length"}
    for index, leaf in enumerate(xs):
        name = trees.path("xs", structure, index)
        if form_of(leaf) is None or not np.shape(leaf):
            raise ValueError(
                f"scan: {name} must be an array with an axis to scan along, received {type(leaf).__name__} "
                "with none; close over what is the same in every step"
            )
        lengths.setdefault(len(leaf), name)
    if not lengths:
        raise ValueError("scan: xs holds no arrays, so the number of steps is unknown; give length")
    if len(lengths) > 1 or min(lengths) < 0:
        found = ", ".join(f"{count} for {source}" for count, source in lengths.items())
        raise ValueError(f"scan: needs one number of steps that is not negative, received {found}")
    return next(iter(lengths))


class _Loop:
    """Runs and checks the steps of a scan. A carry is the tuple of its leaves, and so is a `y`."""

    def __init__(
        self, boundary: Boundary, step: Callable[..., Any], init: Tree, xs: Structure, tapes: list[Tape]
    ) -> None:
        self._xs = xs
        self._boundary, self._step, self._tapes = boundary, step, tapes
        leaves, self.structure = trees.flatten(init)
        #: Python's integers stay as they are, so that they keep their weak type and can count and index.
        self.first = tuple(self._carried(leaf, "init", index) for index, leaf in enumerate(leaves))
        #: The shapes of the leaves of the first step's `y`, and their containers.
        self._shapes: list[Shape] | None = None
        self.row_structure: Structure = None
        #: By leaf of `y`, the dtypes that it has had, other than weak ones.
        self._dtypes: defaultdict[int, set[DType]] = defaultdict(set)

    def followed(self, value: Value) -> Value:
        for tape in self._tapes if recording.get() is None else ():
            (value,) = step_recording.follow(tape, [value], None)
        return value

    def _carried(self, leaf: Any, root: str, index: int) -> Any:
        form = form_of(leaf)
        if form is None:
            raise TypeError(
                f"scan: {trees.path(root, self.structure, index)} must be a number or an array, received "
                f"{type(leaf).__name__}; close over anything else"
            )
        if isinstance(leaf, int):
            return leaf
        return DualArray._of(self.followed(self._boundary.value(leaf)), form.kind)

    def advance(
        self, carry: Sequence[Any], x: Sequence[Any], number: Any
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        before = [_described(leaf) for leaf in carry]
        # Copies, so that what the step writes into them reaches nothing else.
        carry, x = (
            [leaf.copy() if isinstance(leaf, DualArray) else leaf for leaf in leaves] for leaves in (carry, x)
        )
        returned = call_user(
            self._step, unflatten_arguments(self.structure, carry), unflatten_arguments(self._xs, x)
        )
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError(
                f"scan: the step must return a pair (carry, y), received {type(returned).__name__}; "
                "return (carry, None) if there is nothing to collect"
            )
        leaves = trees.flatten_like("scan", "carry", returned[0], "initial carry", self.structure)
        carry = tuple(self._carried(leaf, "carry", index) for index, leaf in enumerate(leaves))
        for index, (leaf, (shape, dtype)) in enumerate(zip(carry, before)):
            new_shape, new_dtype = _described(leaf)
            if new_shape != shape or (dtype and new_dtype and new_dtype != dtype):
                raise TypeError(
                    f"scan: {trees.path('carry', self.structure, index)} went into a step as "
                    f"{dtype or 'a number'} of shape {shape} and came out as {new_dtype or 'a number'} of shape "
                    f"{new_shape}; give init the dtype and shape that the step returns"
                )
        row = self._row(returned[1], number)
        if recording.get() is None:  # each step is evaluated by itself, so that they all share one plan
            evaluate(
                [leaf._read() for leaf in (*carry, *row) if isinstance(leaf, DualArray)],
                "the end of a step of scan",
            )
            for tape in self._tapes:
                step_recording.cut(tape, (), None)
        return carry, row

    def _row(self, y: Tree, number: Any) -> tuple[DualArray, ...]:
        row, structure = self._boundary.results(y, "Return None if there is nothing to collect.")
        if self._shapes is None:
            self._shapes, self.row_structure = [value.shape for value in row], structure
        trees.flatten_like("scan", "y of each step", y, "first", self.row_structure)
        for index, (value, shape) in enumerate(zip(row, self._shapes)):
            if value.shape != shape:
                raise TypeError(
                    f"scan: {trees.path('y', structure, index)} had shape {shape} in the first step "
                    f"and {value.shape} in step {number}; it must keep one shape to be stacked"
                )
        for index, (leaf, value) in enumerate(zip(trees.flatten(y)[0], row)):
            if (form := form_of(leaf)) and form.kind != WEAK:
                self._dtypes[index].add(value.dtype)
        return tuple(map(DualArray._of, row))

    def stacks(self, rows: Sequence[Sequence[DualArray]], reverse: bool) -> list[Value]:
        """Each leaf of `y` over all the steps."""
        stacks = []
        for index, items in enumerate(zip(*rows)):
            seen = {item._storage.value.dtype for item in items}
            weak = [np.zeros((), dtype).item() for dtype in seen - self._dtypes[index]]
            stack = to_value("scan", items, None, np.result_type(*self._dtypes[index], *weak))
            stacks.append(flipped(stack, 0) if reverse else stack)
        return stacks


def _steps(loop: _Loop, carry: Any, xs: Sequence[DualArray], indices: range) -> tuple[Any, list[Any]]:
    rows = []
    for number, index in enumerate(indices):
        carry, row = loop.advance(carry, tuple(map(operator.getitem, xs, (index,) * len(xs))), number)
        if row:
            rows.append(row)
    return carry, rows


_rolled_steps = rolled(_steps)


def _tape_bytes(state: int, count: int, levels: int) -> int:
    """What a rolled scan may store: as much as the carries, of `state` bytes, that its `levels` allow."""
    return min(settings().tape_bytes, max(_MIN_TAPE_BYTES, int(levels * count ** (1 / levels) * state)))


def _described(leaf: Any) -> tuple[tuple[int, ...], str | None]:
    """The shape, and the dtype unless that is weak."""
    if isinstance(leaf, (int, float, complex)) or leaf._kind == WEAK:
        return (), None
    return leaf.shape, leaf.dtype.name


@with_short_tracebacks
def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    *,
    levels: int = 1,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run ``carry, y = step(carry, x)`` for each `x` along the first axis of `xs`. Gives ``(carry, ys)``.

    Reverse mode keeps carries and nothing from inside a step, which it computes again as `checkpoint` does.

    Args:
        init: the first carry. Every later one must have its containers, shapes and dtypes.
        xs: arrays in any containers, or None.
        length: the number of steps, which is needed only without `xs`.
        levels: with k levels, reverse mode keeps about ``k * n**(1/k)`` of the n carries at a time, and
            computes each step k more times.
        reverse: go from the last `x` to the first. Each `y` still lands at the place of its `x`.
    """
    if not callable(step):
        raise TypeError(f"scan: the step must be a function, received {type(step).__name__}")
    if isinstance(levels, bool) or not isinstance(levels, (int, np.integer)) or levels < 1:
        raise ValueError(f"scan: levels must be a positive integer, received {levels!r}")
    (starts, _), (sequences, structure) = trees.flatten(init), trees.flatten(xs)
    count = _length(sequences, structure, length)
    forms = [form for leaf in (*starts, *sequences) if (form := form_of(leaf))]
    form = common_form(forms)
    device = default_device() if form.style < Style.NUMPY else None  # numbers live nowhere

    def run(boundary: Boundary) -> Results:
        values = [boundary.value(leaf) for leaf in sequences]
        evaluate(values, "the inputs of scan")
        with _recorded("scan", strides_for(count, int(levels))) as tapes:
            loop = _Loop(boundary, step, init, structure, tapes)
            arrays = tuple(DualArray._of(loop.followed(value)) for value in values)
            state = sum(leaf.nbytes for leaf in loop.first if isinstance(leaf, DualArray))
            steps = _rolled_steps if state < _MAX_ROLLED_BYTES or is_recording() else _steps
            with config(tape_bytes=_tape_bytes(state, count, int(levels))):
                last, rows = steps(loop, loop.first, arrays, range(count)[:: -1 if reverse else 1])
            if not count:  # only a step can show the shapes of `y`
                blanks = [DualArray._of(full(0, x.shape[1:], x.dtype, x.device)) for x in values]
                with np.errstate(all="ignore"):
                    last, *rows = loop.advance(last, blanks, 0)
            carry = [boundary.value(leaf) for leaf in (last if count else starts)]
            stacks = [narrow(y, 0, range(count)) for y in loop.stacks(rows, reverse)]
        results = Results()
        kinds = [leaf._kind if isinstance(leaf, DualArray) else SCALAR for leaf in last]
        results.add(loop.structure, carry, [form._replace(kind=kind) for kind in kinds])
        results.add(loop.row_structure, stacks, form)
        return results

    with (
        Boundary("scan", step, [*starts, *sequences], device, borrow=False) as boundary,
        adopted(step, init, xs),
    ):
        carry, ys = run(boundary).finish("scan")
    return carry, ys
