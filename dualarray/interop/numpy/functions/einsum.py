"""``numpy.einsum``, as a sequence of products of two operands in the order that costs least."""

import functools
import math
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.api import manipulation, statistical
from dualarray.array.dualarray import DualArray, wrap
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.strided_views import diagonals
from dualarray.interop.numpy.functions.support import cast, fresh, require_cast
from dualarray.ir.dtypes import Shape
from dualarray.ops.matmul import matmul
from dualarray.ops.shaping import reshape

#: Letters are numbered from 0, and the axes of an ellipsis from -1 backwards.
Labels = tuple[int, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: NumPy finds the best order by trying all. For more operands than this it is asked for a good one.
_MAX_FOR_BEST_ORDER = 5
#: A stack of products with sums this short, which a kernel unrolls, is quicker fused than in the BLAS.
_SHORT_SUM = 4


class _Term(NamedTuple):
    array: DualArray
    labels: Labels

    def arranged(self, labels: Sequence[int]) -> DualArray:
        """A view with an axis for each of these labels, which include its own. New ones have length one."""
        if tuple(labels) == self.labels:
            return self.array
        own = tuple(self.labels.index(label) for label in labels if label in self.labels)
        moved = manipulation.permute_dims(self.array, own) if own != tuple(range(len(own))) else self.array
        return moved[(*(slice(None) if label in self.labels else None for label in labels), ...)]

    def summed(self, kept: Sequence[int]) -> "_Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        if not axes:
            return self
        total = statistical.sum(self.array, axis=axes, dtype=self.array.dtype)
        return _Term(total, tuple(label for label in self.labels if label in kept))


def _spelled(sublist: Any) -> str:
    numbers = [item if item is ... else operator.index(item) for item in sublist]
    if any(number is not ... and not 0 <= number < len(_LETTERS) for number in numbers):
        raise ValueError(f"einsum: subscripts must be from 0 to {len(_LETTERS) - 1}, received {numbers}")
    return "".join("..." if number is ... else _LETTERS[number] for number in numbers)


def _labels(word: str, rank: int) -> Labels:
    head, ellipsis, tail = word.partition("...")
    if not set(head + tail) <= set(_LETTERS):
        raise ValueError(f"einsum: subscripts are letters and at most one '...', received {word!r}")
    spare = rank - len(head + tail)
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(
            f"einsum: the subscripts {word!r} do not fit {rank} axes; '...' stands for any others"
        )
    return (*map(_LETTERS.index, head), *range(-spare, 0), *map(_LETTERS.index, tail))


@functools.lru_cache(maxsize=1024)
def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    words = left.split(",")
    if len(words) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} needs {len(words)} operands, received {len(ranks)}")
    inputs = tuple(map(_labels, words, ranks))
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        return inputs, tuple(sorted(label for label, count in counts.items() if count == 1 or label < 0))
    output = _labels(right, len(right.replace("...", "")) + sum(label < 0 for label in counts))
    if len(set(output)) < len(output) or not set(output) <= counts.keys():
        raise ValueError(
            f"einsum: each subscript of the result must be an operand's, once, received {subscripts!r}"
        )
    return inputs, output


def _distinct(array: DualArray, labels: Labels) -> _Term:
    """The diagonals along the axes that share a label."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        pair = tuple(axis for axis, own in enumerate(labels) if own == label)[:2]
        if array.shape[pair[0]] != array.shape[pair[1]]:
            raise ValueError(
                f"einsum: axes {pair} of shape {array.shape} share a subscript, but not their length"
            )
        array = diagonals(manipulation.moveaxis(array, pair, (-2, -1)))
        labels = (*(own for axis, own in enumerate(labels) if axis not in pair), label)
    return _Term(array, labels)


def _without_broadcasts(terms: list[_Term]) -> list[_Term]:
    """An axis of length one, whose label has another length elsewhere, is dropped."""
    lengths: dict[int, int] = {}
    for term in terms:
        for label, length in zip(term.labels, term.array.shape):
            if length != 1 and lengths.setdefault(label, length) != length:
                shapes = [each.array.shape for each in terms]
                raise ValueError(
                    f"einsum: a subscript has lengths {lengths[label]} and {length}, in shapes {shapes}"
                )
    results = []
    for array, labels in terms:
        axes = tuple(axis for axis, label in enumerate(labels) if array.shape[axis] == 1 and label in lengths)
        kept = tuple(label for axis, label in enumerate(labels) if axis not in axes)
        results.append(_Term(manipulation.squeeze(array, axes) if axes else array, kept))
    return results


@functools.lru_cache(maxsize=1024)
def _order(operands: tuple[tuple[Shape, Labels], ...], output: Labels) -> list[tuple[int, ...]]:
    """Which operands to multiply at each step. Their product goes to the end of the list."""
    if len(operands) == 2:
        return [(0, 1)]
    known = sorted({label for _, labels in operands for label in labels})
    arguments: list[Any] = []
    for shape, labels in operands:
        arguments += [np.broadcast_to(0.0, shape), list(map(known.index, labels))]
    search = "optimal" if len(operands) <= _MAX_FOR_BEST_ORDER else "greedy"
    return np.einsum_path(*arguments, list(map(known.index, output)), optimize=(search, 1 << 62))[0][1:]


def _product(a: _Term, b: _Term, kept: Sequence[int]) -> _Term:
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    lengths = dict(zip(a.labels + b.labels, a.array.shape + b.array.shape))
    stack = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    count, m, k, n = (math.prod(lengths[label] for label in group) for group in (stack, rows, inner, columns))
    if k == 1 or m == n == 1 or (count > 1 and (min(m, n) == 1 or k <= _SHORT_SUM)):
        widest = max(a, b, key=lambda term: term.array.size)
        labels = tuple(dict.fromkeys((*kept, *inner) if k == 1 else widest.labels + a.labels + b.labels))
        labels = tuple(label for label in labels if label in lengths)
        return _Term(a.arranged(labels) * b.arranged(labels), labels).summed(kept)
    batch = tuple(lengths[label] for label in stack)
    left = reshape(a.arranged(stack + rows + inner)._read(), (*batch, m, k))
    right = reshape(b.arranged(stack + inner + columns)._read(), (*batch, k, n))
    labels = (*stack, *rows, *columns)
    return _Term(wrap(reshape(matmul(left, right), tuple(lengths[label] for label in labels))), labels)


@implements("einsum")
def _einsum(
    *operands: Any, optimize: Any = False, dtype: Any = None, order: str = "K", casting: Any = "safe"
) -> Any:
    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        subscripts, given = ",".join(map(_spelled, operands[1::2])), operands[:-1:2]
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    arrays = [operand("einsum", x) for x in given]
    inputs, output = _parsed(subscripts, tuple(x.ndim for x in arrays))
    if dtype is None:
        dtype = np.result_type(*(x.dtype for x in arrays))
    else:
        for array in arrays:
            require_cast("einsum", array.dtype, dtype, casting)
    terms = [_distinct(cast(array, dtype), labels) for array, labels in zip(arrays, inputs)]
    if len(terms) > 1:
        terms = _without_broadcasts(terms)
        for step in _order(tuple((term.array.shape, term.labels) for term in terms), output):
            product, *factors = (terms.pop(place) for place in sorted(step, reverse=True))
            while factors:
                factor = factors.pop()
                needed = [*output, *(label for term in terms + factors for label in term.labels)]
                product = _product(factor, product, needed)
            terms.append(product)
    result = terms[0].summed(output).arranged(output)
    return result if output else fresh(result)
