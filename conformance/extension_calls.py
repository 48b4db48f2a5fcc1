"""Random calls of the linalg and fft extensions, in the form of `conformance.calls`."""

import math

import numpy as np
from hypothesis import strategies as st

from conformance import calls
from conformance.calls import FLOATS, INEXACT, NUMERIC, an_axis, array, call, flags, shapes, some_axes

_COMPLEX = [dtype for dtype in INEXACT if dtype.kind == "c"]
_NORMS = st.sampled_from(["backward", "ortho", "forward"])


def _matrices(draw, square=False, hermitian=False):
    """A stack with a heavy, uneven diagonal, so that its factors are well conditioned."""
    rows, columns = draw(shapes(2, 1, 2))
    shape = (rows, rows if square or hermitian else columns)
    x = array(draw, INEXACT, draw(shapes(max_dims=1)) + shape, special=False) / 16
    x = x + x.conj().mT if hermitian else x
    return (x + np.eye(*shape) * 3 * (1 + np.arange(shape[1]))).astype(x.dtype)


def _of_matrices(*options, **kind):
    return lambda draw: call(_matrices(draw, **kind), **flags(draw, *options))


def _solve(draw):
    a = _matrices(draw, square=True)
    shape = draw(st.sampled_from([a.shape[-1:], (a.shape[-1], 2), (*a.shape[:-1], 1)]))
    return call(a, array(draw, INEXACT, shape, special=False))


def _vector_norm(draw):
    x = array(draw, INEXACT, special=False, min_dims=1, min_side=1)
    order = draw(st.sampled_from([0, 1, 2, 3, 0.5, -1, math.inf, -math.inf]))
    return call(x, axis=some_axes(draw, x.ndim), ord=order, **flags(draw, "keepdims"))


def _matrix_norm(draw):
    order = draw(st.sampled_from(["fro", "nuc", 1, 2, math.inf, -1, -2, -math.inf]))
    return call(_matrices(draw), ord=order, **flags(draw, "keepdims"))


def _pair(draw, own_shapes):
    operands = zip(calls.promotable(draw, "add"), own_shapes)
    return call(*(array(draw, *each, special=False) for each in operands))


def _along_a_diagonal(draw):
    return call(array(draw, NUMERIC, special=False, min_dims=2), offset=draw(st.integers(-5, 5)))


def _transform(dtypes):
    def of_one_axis(draw):
        x = array(draw, dtypes, special=False, min_dims=1, min_side=2)
        return call(x, n=draw(st.none() | st.integers(1, 8)), axis=an_axis(draw, x.ndim), norm=draw(_NORMS))

    return of_one_axis


def _transform_of_axes(dtypes):
    def of_several_axes(draw):
        x = array(draw, dtypes, special=False, min_dims=1, min_side=2)
        axes = tuple(draw(st.permutations(range(x.ndim))))[: draw(st.integers(1, x.ndim))]
        lengths = st.tuples(*[st.integers(1, 6)] * len(axes))
        return call(x, s=draw(st.none() | lengths), axes=axes, norm=draw(_NORMS))

    return of_several_axes


def _shift(draw):
    x = array(draw, INEXACT, min_dims=1)
    return call(x, axes=draw(st.none() | st.integers(-x.ndim, x.ndim - 1)))


def _frequencies(draw):
    return call(draw(st.integers(1, 9)), d=draw(st.sampled_from([1.0, 0.3, 7])))


_LINALG = {
    **{name: calls.CALLS[name] for name in ("matmul", "matrix_transpose", "tensordot", "vecdot")},
    **dict.fromkeys(("det", "eig", "eigvals", "inv", "slogdet"), _of_matrices(square=True)),
    **dict.fromkeys(("eigh", "eigvalsh"), _of_matrices(hermitian=True)),
    **dict.fromkeys(("matrix_rank", "pinv", "svdvals"), _of_matrices()),
    **dict.fromkeys(("diagonal", "trace"), _along_a_diagonal),
    "cholesky": _of_matrices("upper", hermitian=True),
    "svd": _of_matrices("full_matrices"),
    "qr": lambda draw: call(_matrices(draw), mode=draw(st.sampled_from(["reduced", "complete"]))),
    "matrix_power": lambda draw: call(_matrices(draw, square=True), draw(st.integers(-3, 5))),
    "cross": lambda draw: _pair(draw, [(*shape, 3) for shape in calls.broadcastable(draw, 2)]),
    "outer": lambda draw: _pair(draw, [draw(shapes(1, 0, 1)) for _ in range(2)]),
    "solve": _solve,
    "vector_norm": _vector_norm,
    "matrix_norm": _matrix_norm,
}
_FFT = {
    **dict.fromkeys(("fft", "hfft", "ifft", "irfft"), _transform(_COMPLEX)),
    **dict.fromkeys(("ihfft", "rfft"), _transform(FLOATS)),
    **dict.fromkeys(("fftn", "ifftn", "irfftn"), _transform_of_axes(_COMPLEX)),
    "rfftn": _transform_of_axes(FLOATS),
    **dict.fromkeys(("fftshift", "ifftshift"), _shift),
    **dict.fromkeys(("fftfreq", "rfftfreq"), _frequencies),
}

CALLS = {
    f"{extension}.{name}": each
    for extension, table in (("linalg", _LINALG), ("fft", _FFT))
    for name, each in table.items()
}
