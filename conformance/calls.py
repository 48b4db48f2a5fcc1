"""Random calls of the standard's functions, within what the standard specifies.

`CALLS` maps a name to a function of hypothesis's ``draw`` that gives a `Call`. Its ndarrays and NumPy dtypes
stand for those of whichever library is called.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import array_api_strict as strict
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

_info = strict.__array_namespace_info__()


def _dtypes(*kinds):
    return [np.dtype(name) for name in _info.dtypes(kind=kinds or None)]


ALL, NUMERIC, INTEGRAL = _dtypes(), _dtypes("numeric"), _dtypes("integral")
REAL, FLOATS = _dtypes("integral", "real floating"), _dtypes("real floating")
INEXACT = _dtypes("real floating", "complex floating")


class Call(NamedTuple):
    args: tuple[Any, ...]
    options: dict[str, Any]


def call(*args, **options):
    return Call(args, options)


@functools.cache
def elements(dtype, special=True):
    """Floats are quarters, so that ties are common and sums are exact in any order.

    Complex ones are finite: array-api-strict gives NumPy's special cases, not always the standard's.
    """
    if dtype.kind == "b":
        return st.booleans()
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return st.integers(max(info.min, -4), 4) | st.integers(info.min, info.max)
    quarters = st.integers(-12, 12).map(lambda n: n / 4)
    if dtype.kind == "c":
        return st.builds(complex, quarters, quarters)
    edges = st.sampled_from([-0.0, math.inf, -math.inf, math.nan])
    return st.one_of(quarters, quarters.map(lambda x: -x), edges) if special else quarters


def shapes(min_dims=0, min_side=0, max_dims=3):
    return hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=5)


def array(draw, dtypes=ALL, shape=None, *, special=True, **limits):
    dtype = draw(st.sampled_from(dtypes))
    shape = draw(shapes(**limits)) if shape is None else shape
    return draw(hnp.arrays(dtype, shape, elements=elements(dtype, special), fill=st.nothing()))


def broadcastable(draw, count):
    return draw(hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0, max_side=5))[0]


def an_axis(draw, rank):
    return draw(st.integers(-rank, rank - 1))


def some_axes(draw, rank):
    return draw(
        st.none() | hnp.valid_tuple_axes(rank) | (st.integers(-rank, rank - 1) if rank else st.none())
    )


def flags(draw, *names):
    return {name: draw(st.booleans()) for name in names}


def _indices(draw, extent, shape):
    return draw(hnp.arrays(np.int64, shape, elements=st.integers(-extent, extent - 1)))


@functools.cache
def _accepted(name, count):
    """The combinations of dtypes that array-api-strict lets a function take."""
    found = []
    for combination in itertools.product(ALL, repeat=count):
        try:
            getattr(strict, name)(*(strict.ones(0, dtype=getattr(strict, each.name)) for each in combination))
        except TypeError:
            continue
        found.append(combination)
    return found


def promotable(draw, name="equal"):
    return [[dtype] for dtype in draw(st.sampled_from(_accepted(name, 2)))]


def _unary(name):
    return lambda draw: call(array(draw, [dtype for (dtype,) in _accepted(name, 1)]))


def _binary(name):
    def calls(draw):
        special = name != "floor_divide"  # at infinities NumPy follows Python, not the standard's preference
        operands = zip(promotable(draw, name), broadcastable(draw, 2))
        x1, x2 = (array(draw, *each, special=special) for each in operands)
        if x2.dtype.kind in "iu" and name in ("pow", "bitwise_left_shift", "bitwise_right_shift"):
            x2 = np.asarray(x2 % 70)  # a negative one is unspecified
        # NumPy takes a square root for an exponent of one half that does not vary, against the standard.
        if name == "pow":
            x2[x2 == 0.5] = 2
        if x1.dtype == x2.dtype and not x2.shape and draw(st.booleans()):
            x2 = x2.item()
        return call(x1, x2)

    return calls


def _reduction(dtypes, **limits):
    def calls(draw):
        x = array(draw, dtypes, **limits)
        return call(x, axis=some_axes(draw, x.ndim), **flags(draw, "keepdims"))

    return calls


def _along_an_axis(dtypes, *options, **limits):
    def calls(draw):
        x = array(draw, dtypes, min_dims=1, **limits)
        return call(x, axis=an_axis(draw, x.ndim), **flags(draw, *options))

    return calls


def _spread(draw):
    found = _reduction(FLOATS, min_side=1)(draw)
    count = np.sum(np.ones_like(found.args[0]), axis=found.options["axis"]).min()
    corrections = [each for each in (0, 0.5, 1) if each < count]
    return call(*found.args, correction=draw(st.sampled_from(corrections)), **found.options)


def _optional_dtype(draw):
    return draw(st.none() | st.sampled_from(ALL))


def _number(draw, dtypes=ALL):
    return array(draw, dtypes, ()).item()


CALLS = {
    **{
        name: _unary(name)
        for name in (
            "abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor "
            "imag isfinite isinf isnan log log10 log1p log2 logical_not negative positive real "
            "reciprocal round sign signbit sin sinh sqrt square tan tanh trunc".split()
        )
    },
    **{
        name: _binary(name)
        for name in (
            "add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor "
            "copysign divide equal floor_divide greater greater_equal hypot less less_equal "
            "logaddexp logical_and logical_or logical_xor maximum minimum multiply nextafter "
            "not_equal pow remainder subtract".split()
        )
    },
    **dict.fromkeys(("all", "any", "count_nonzero"), _reduction(ALL)),
    **dict.fromkeys(("max", "min"), _reduction(REAL, min_side=1)),
    **dict.fromkeys(("sum", "prod"), _reduction(NUMERIC, max_dims=2)),
    "mean": _reduction(INEXACT, min_side=1),
    **dict.fromkeys(("std", "var"), _spread),
    **dict.fromkeys(("argmax", "argmin"), _along_an_axis(REAL, "keepdims", min_side=1)),
    **dict.fromkeys(("argsort", "sort"), _along_an_axis(REAL, "descending")),
    **dict.fromkeys(("cumulative_prod", "cumulative_sum"), _along_an_axis(NUMERIC, "include_initial")),
    "unstack": _along_an_axis(ALL),
    **dict.fromkeys(
        ("unique_all", "unique_counts", "unique_inverse", "unique_values"), lambda draw: call(array(draw))
    ),
    # array-api-strict can pass `copy` on only from NumPy 2.1.
    "from_dlpack": lambda draw: call(array(draw), **flags(draw, *["copy"] * (np.__version__[:4] != "2.0."))),
    "nonzero": lambda draw: call(array(draw, min_dims=1)),
    "matrix_transpose": lambda draw: call(array(draw, min_dims=2)),
    **dict.fromkeys(("tril", "triu"), lambda draw: call(array(draw, min_dims=2), k=draw(st.integers(-6, 6)))),
    "tile": lambda draw: call(array(draw), draw(shapes())),
    "broadcast_shapes": lambda draw: call(*broadcastable(draw, 3)),
    "broadcast_arrays": lambda draw: call(*(array(draw, shape=each) for each in broadcastable(draw, 3))),
    "asarray": lambda draw: call(array(draw, [each for each in ALL if each != np.uint64]).tolist()),
    **dict.fromkeys(("ones", "zeros"), lambda draw: call(draw(shapes()), dtype=_optional_dtype(draw))),
    **dict.fromkeys(("ones_like", "zeros_like"), lambda draw: call(array(draw), dtype=_optional_dtype(draw))),
    "full": lambda draw: call(draw(shapes()), _number(draw, [each for each in ALL if each != np.uint64])),
    "eye": lambda draw: call(*draw(shapes(2, 0, 2)), k=draw(st.integers(-6, 6)), dtype=_optional_dtype(draw)),
    "result_type": lambda draw: call(*(dtype for (dtype,) in promotable(draw))),
    "can_cast": lambda draw: call(*(dtype for (dtype,) in promotable(draw))),
    "isdtype": lambda draw: call(
        draw(st.sampled_from(ALL)),
        tuple(
            draw(
                st.lists(
                    st.sampled_from(["bool", "signed integer", "integral", "real floating", "numeric", *ALL]),
                    max_size=2,
                )
            )
        ),
    ),
}

#: What has no value to compare, or only attributes, which array-api-tests checks.
NOT_COMPARED = {"__array_namespace_info__", "empty", "empty_like", "finfo", "iinfo"}


def _registered(calls):
    CALLS[calls.__name__.lstrip("_")] = calls
    return calls


@_registered
def _arange(draw):
    numbers = st.integers(-9, 9) | elements(np.dtype(float), False)
    return call(draw(numbers), draw(st.none() | numbers), draw(numbers.filter(bool)))


@_registered
def _linspace(draw):
    start, stop = array(draw, INEXACT, (2,), special=False).tolist()
    return call(start, stop, draw(st.integers(0, 9)), **flags(draw, "endpoint"))


@_registered
def _full_like(draw):
    x = array(draw)
    return call(x, _number(draw, [x.dtype]))


@_registered
def _meshgrid(draw):
    dtypes, lengths = [draw(st.sampled_from(NUMERIC))], draw(shapes(1))
    return call(*(array(draw, dtypes, (n,)) for n in lengths), indexing=draw(st.sampled_from(["xy", "ij"])))


@_registered
def _astype(draw):
    target = draw(st.sampled_from(ALL))
    if target.kind in "iu":  # a float that it cannot hold is unspecified
        x = array(draw, REAL, special=False)
        return call(np.asarray(abs(x)) if x.dtype.kind == "f" else x, target)
    return call(array(draw, REAL if target.kind == "f" else ALL), target)


@_registered
def _clip(draw):
    x = array(draw, REAL)
    low, high = np.sort(array(draw, [x.dtype], (2, *x.shape[1:]), special=False), axis=0)
    return call(x, *(draw(st.sampled_from([None, np.asarray(end)])) for end in (low, high)))


@_registered
def _where(draw):
    return call(
        *(array(draw, *each) for each in zip([_dtypes("bool"), *promotable(draw)], broadcastable(draw, 3)))
    )


@_registered
def _searchsorted(draw):
    table = array(draw, REAL, min_dims=1, max_dims=1)
    queries, side = array(draw, [table.dtype]), draw(st.sampled_from(["left", "right"]))
    if draw(st.booleans()):
        return call(table, queries, side=side, sorter=np.argsort(table))
    return call(np.sort(table), queries, side=side)


@_registered
def _isin(draw):
    """Without `invert`, which array-api-strict 2.6 ignores."""
    return call(*(array(draw, dtypes) for dtypes in promotable(draw, "bitwise_left_shift")))


@_registered
def _take(draw):
    x = array(draw, min_dims=1, min_side=1)
    axis = an_axis(draw, x.ndim)
    return call(x, _indices(draw, x.shape[axis], draw(shapes(1, 0, 1))), axis=axis)


def _with_length(shape, axis, length):
    shape = list(shape)
    shape[axis] = length
    return tuple(shape)


@_registered
def _take_along_axis(draw):
    x = array(draw, min_dims=1, min_side=1)
    axis = an_axis(draw, x.ndim)
    return call(
        x, _indices(draw, x.shape[axis], _with_length(x.shape, axis, draw(st.integers(0, 4)))), axis=axis
    )


@_registered
def _matmul(draw):
    found = draw(
        hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=4)
    )
    return call(*(array(draw, *each, special=False) for each in zip(promotable(draw, "add"), found[0])))


@_registered
def _tensordot(draw):
    left, inner, right = (draw(shapes(max_dims=2)) for _ in range(3))
    operands = zip(promotable(draw, "add"), (left + inner, inner + right))
    return call(*(array(draw, *each, special=False) for each in operands), axes=len(inner))


@_registered
def _vecdot(draw):
    length = draw(st.integers(0, 5))
    operands = zip(promotable(draw, "divide"), broadcastable(draw, 2))
    return call(*(array(draw, dtypes, (*shape, length), special=False) for dtypes, shape in operands))


@_registered
def _broadcast_to(draw):
    own, other = broadcastable(draw, 2)
    return call(array(draw, shape=own), np.broadcast_shapes(own, other))


@_registered
def _concat(draw):
    shape = draw(shapes(1))
    axis = an_axis(draw, len(shape))
    pieces = [
        array(draw, dtypes, _with_length(shape, axis, draw(st.integers(0, 3)))) for dtypes in promotable(draw)
    ]
    return call(pieces, axis=draw(st.sampled_from([axis, None])))


@_registered
def _stack(draw):
    shape = draw(shapes())
    return call(
        [array(draw, dtypes, shape) for dtypes in promotable(draw)], axis=an_axis(draw, len(shape) + 1)
    )


@_registered
def _diff(draw):
    x = array(draw, NUMERIC, min_dims=1)
    axis = an_axis(draw, x.ndim)
    edge = _with_length(x.shape, axis, 2)
    ends = {end: array(draw, [x.dtype], edge) for end in ("prepend", "append") if draw(st.booleans())}
    return call(x, axis=axis, n=draw(st.integers(1, 3)), **ends)


@_registered
def _expand_dims(draw):
    x, count = array(draw), draw(st.integers(1, 2))
    return call(x, draw(hnp.valid_tuple_axes(x.ndim + count, min_size=count, max_size=count)))


@_registered
def _squeeze(draw):
    x, axes = _expand_dims(draw).args
    return call(np.expand_dims(x, axes), axes)


@_registered
def _flip(draw):
    x = array(draw)
    return call(x, axis=some_axes(draw, x.ndim))


@_registered
def _moveaxis(draw):
    x = array(draw, min_dims=1)
    count = draw(st.integers(1, x.ndim))
    return call(x, *(draw(hnp.valid_tuple_axes(x.ndim, min_size=count, max_size=count)) for _ in range(2)))


@_registered
def _permute_dims(draw):
    x = array(draw)
    return call(x, tuple(draw(st.permutations(range(x.ndim)))))


@_registered
def _repeat(draw):
    x = array(draw, min_dims=1)
    axis = draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    length, counts = x.size if axis is None else x.shape[axis], st.integers(0, 3)
    vectors = hnp.arrays(st.sampled_from(INTEGRAL), st.sampled_from([length, 1]), elements=counts)
    return call(x, draw(vectors | counts), axis=axis)


@_registered
def _reshape(draw):
    x = array(draw)
    shape = draw(st.permutations(x.shape))
    return call(x, (-1, *shape[2:]) if x.size and draw(st.booleans()) else tuple(shape))


@_registered
def _roll(draw):
    x = array(draw, min_dims=1)
    axes, shifts = some_axes(draw, x.ndim), st.integers(-7, 7)
    return call(x, tuple(draw(shifts) for _ in axes) if isinstance(axes, tuple) else draw(shifts), axis=axes)
