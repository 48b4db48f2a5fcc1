"""Complex numbers: accuracy, special cases, branch cuts, and the kernels that hold them as pairs."""

import functools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE, assert_same, together
from tests.floats import any_floats, float_edges
from tests.ops.plans import library_calls

INF, NAN = np.inf, np.nan

EXACT = {
    **{name: getattr(mpmath, name) for name in ("sqrt", "exp", "expm1", "log", "log1p", "log10", "sign")},
    **{name: getattr(mpmath, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(mpmath, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "log2": lambda z: mpmath.log(z, 2),
    "abs": abs,
}
PERIODIC = ("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh")

each_dtype = pytest.mark.parametrize("dtype", [np.dtype("complex64"), np.dtype("complex128")], ids=str)


def made_of(a, b, dtype):
    z = np.empty(np.broadcast(a, b).shape, dtype)
    z.real, z.imag = a, b
    return z.ravel()


def edges(dtype, step=1):
    parts = float_edges(np.finfo(dtype).dtype)[::step]
    return made_of(parts[:, None], parts, dtype)


def assert_close(got, expected, ulps, message):
    """Equal in parts that are not finite, and otherwise to within `ulps` of the greater finite part."""
    assert got.dtype == expected.dtype, message
    info, (ours, theirs) = np.finfo(got.dtype), (np.array([z.real, z.imag], float) for z in (got, expected))
    finite = np.isfinite(theirs)
    allowed = ulps * (info.eps * np.where(finite, abs(theirs), 0).max(0) + info.smallest_subnormal)
    with np.errstate(all="ignore"):
        right = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)) | (abs(ours - theirs) <= allowed)
    wrong = np.flatnonzero(~right.all(0))[:5]
    assert not wrong.size, (message, wrong, got[wrong], expected[wrong])


def samples(rng, dtype, count=40):
    """Parts of every size, and points near the origin, the unit circle and the branch points."""
    real = np.finfo(dtype).dtype
    small = lambda: rng.standard_normal(count) * 2 ** rng.uniform(-40, 0, count)
    spread = lambda: any_floats(rng, real, count)
    points = [
        made_of(spread(), spread(), dtype),
        spread() * np.exp(1j * rng.uniform(-4, 4, count)),
        made_of(*rng.uniform(-3, 3, (2, 2 * count)), dtype),
        np.exp(small() + 1j * rng.uniform(-4, 4, count)),
        rng.choice([0, 1, -1, 1j, -1j], count) + small() + 1j * small(),
    ]
    z = np.concatenate(points).astype(dtype)
    return z[(z.real != 0) & (z.imag != 0)]


@functools.cache
def points_and_truths(name, dtype):
    rng = np.random.default_rng(0)
    z = samples(rng, dtype)
    if name in PERIODIC:  # around the overflow of exp, and with the growing part short of absurd
        limit = np.log(np.finfo(dtype).max)
        growing = rng.uniform(-2.2, 2.2, 60) * limit
        z = np.concatenate(
            [z[abs(z.real) < 2000], made_of(growing, any_floats(rng, z.real.dtype, 60), dtype)]
        )
        z = made_of(z.imag, z.real, dtype) if name in ("sin", "cos", "tan") else z
    with mpmath.workprec(3 * np.finfo(dtype).maxexp), np.errstate(all="ignore"):
        return z, np.array([complex(EXACT[name](mpmath.mpc(each))) for each in z.tolist()]).astype(dtype)


@each_dtype
@pytest.mark.parametrize("name", EXACT)
def test_accurate_over_the_whole_range(name, dtype, path):
    z, expected = points_and_truths(name, dtype)
    with np.errstate(all="ignore"):
        got = np.asarray(getattr(xp, name)(xp.asarray(z)))
    assert_close(got, expected.real if name == "abs" else expected, 4, name)


@each_dtype
@pytest.mark.parametrize("name", EXACT)
def test_special_cases_are_the_same_fused_and_eager(name, dtype):
    z, results = edges(dtype), []
    for fusion in ("off", "always"):
        with xp.config(fusion=fusion), np.errstate(all="ignore"):
            results.append(np.asarray(getattr(xp, name)(xp.asarray(z))))
    # C and the standard leave some signs open where a part of the argument is NaN or an infinite angle.
    open_signs = np.isnan(z) | (
        np.isinf(z.real if name in ("sin", "cos", "tan") else z.imag) & (name in PERIODIC)
    )
    eager, fused = (np.where(open_signs, made_of(abs(r.real), abs(r.imag), dtype), r) for r in results)
    assert_close(fused, eager, 8, name)
    for ours, theirs in ((fused.real, eager.real), (fused.imag, eager.imag)):
        assert_same(np.signbit(ours[theirs == theirs]), np.signbit(theirs[theirs == theirs]))


@each_dtype
@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(
    ("name", "cases"),
    [
        (
            "expm1",
            [(INF, 0, INF, 0), (NAN, 0, NAN, 0), (-INF, 2, -1, 0), (-INF, INF, -1, 0), (-0.0, 0, 0, 0)],
        ),
        ("tanh", [(INF, 2, 1, 0), (-INF, -2, -1, -0.0), (0, INF, 0, NAN), (0, NAN, 0, NAN)]),
        ("acosh", [(0, NAN, NAN, np.pi / 2), (-INF, 1, INF, np.pi)]),
        ("log1p", [(-1, 0, -INF, 0), (1e-30, 0, 1e-30, 0), (NAN, INF, INF, NAN)]),
        ("sign", [(INF, NAN, NAN, NAN), (-0.0, -0.0, 0, 0), (3, -INF, 0, -1)]),
    ],
)
def test_the_standard_wins_over_numpy(name, cases, size, dtype, path):
    a, b, real, imag = np.repeat(cases, size, axis=0).T
    got = np.asarray(getattr(xp, name)(xp.asarray(made_of(a, b, dtype))))
    assert_same(got.real, real.astype(got.real.dtype))
    assert_same(got.imag, imag.astype(got.real.dtype))


@each_dtype
def test_arithmetic_and_logic_match_numpy(dtype, path, rng):
    x, y = (grid.ravel() for grid in np.meshgrid(edges(dtype, 2), edges(dtype, 2)))
    exact = [np.add, np.subtract, np.equal, np.not_equal, np.logical_and, np.logical_xor, np.logical_not]
    exact += [np.negative, np.conjugate, np.rint, np.isnan, np.isinf, np.isfinite]
    with np.errstate(all="ignore"):
        got = together([f(*map(xp.asarray, (x, y)[: f.nin])) for f in exact])
        for result, f in zip(got, exact):
            assert_same(result, f(*(x, y)[: f.nin]), message=f.__name__)
        assert_close(np.asarray(xp.asarray(x) / xp.asarray(y)), x / y, 4, "divide")
        assert_close(np.asarray(xp.reciprocal(xp.asarray(x))), np.reciprocal(x), 4, "reciprocal")
    x, y = (made_of(*rng.uniform(-3, 3, (2, 200)), dtype) for _ in range(2))
    x[:20], y[10:15], y[15:40] = 0, 0, np.arange(-12, 13)
    with np.errstate(all="ignore"):
        for f, ulps in ((np.multiply, 2), (np.power, 32)):
            assert_close(np.asarray(f(xp.asarray(x), xp.asarray(y))), f(x, y), ulps, f.__name__)


@each_dtype
def test_casts_match_numpy(dtype, path):
    z = made_of(np.array([[0.0], [-0.0], [2.7], [100.5]]), [0.0, -3.5, NAN], dtype)
    others = ["bool", "int8", "uint64", "float32", "float64", "complex64", "complex128"]
    sources = [(z if other[0] in "bc" else z.real).astype(other) for other in others]
    got = [
        xp.astype(xp.asarray(z), other) if other[0] in "bc" else xp.real(z).astype(other) for other in others
    ]
    got += [xp.astype(xp.asarray(x), dtype) for x in sources]
    for result, expected in zip(together(got), sources + [x.astype(dtype) for x in sources]):
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        *((name, [-2.5, -0.5]) for name in ("sqrt", "log", "log2", "log10")),
        *((name, [-2.5, 2.5]) for name in ("asin", "acos", "atanh")),
        *((name, [-2.5j, 2.5j]) for name in ("asinh", "atan")),
        ("acosh", [-2.5, -0.5, 0.5]),
        ("log1p", [-2.5]),
    ],
)
def test_on_a_branch_cut_the_slope_is_that_of_the_side_taken(name, cut, path):
    cut, function = np.array(cut, complex)[:, None], getattr(xp, name)
    along = 1j if cut.imag.any() else 1
    z = made_of([0.0, -0.0], cut.imag, complex) if cut.imag.any() else made_of(cut.real, [0.0, -0.0], complex)
    moved = lambda step: made_of(z.real, z.imag + step, complex) if along == 1j else z + complex(step, -0.0)
    ahead, behind = (np.asarray(function(xp.asarray(moved(step)))) for step in (1e-6, -1e-6))
    slope = xp.jvp(function, (xp.asarray(z),), (xp.ones(z.shape, dtype=z.dtype),))[1]
    assert_allclose(slope, (ahead - behind) / (2e-6 * along), rtol=1e-8)


@pytest.mark.parametrize(
    ("function", "z", "expected"),
    [
        (xp.tan, 1 + 800j, 0),
        (xp.tanh, 30 + 1j, 4 * np.exp(-60 - 2j)),
        (xp.atan, 1e200 + 1e200j, 0),
        (xp.atanh, 1e200 + 1e200j, 0),
        (xp.atan, 1e-20 + 1j, -0.5e20j),
        (xp.asin, 1e200 + 1e200j, 1j / (1e200 + 1e200j)),
        (xp.asinh, 1e200 + 1e200j, 1 / (1e200 + 1e200j)),
        (xp.abs, (3 + 4j) * 2.0**-1070, 0.6),
        (xp.abs, 0j, 0),
        (xp.sign, 0j, 0),
        (xp.round, 0.3 + 0.3j, 0),
    ],
)
def test_slopes_at_extremes(function, z, expected, path):
    assert_allclose(xp.jvp(function, (xp.asarray([z]),), (xp.asarray([1 + 0j]),))[1], [expected], rtol=1e-14)


def test_contiguous_complex_arrays_need_no_gather_or_scatter():
    z = np.ones(LARGE, complex)
    (kernel,) = xp.explain(lambda z: z * z + 1j, z).kernels
    assert "masked.load" in kernel.source
    assert "gather" not in kernel.source
    assert "scatter" not in kernel.source


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "float32", "int64"])
def test_every_other_real_element_is_read_as_complex_parts_are(dtype, fused, rng):
    x = rng.integers(0, 2, (3, 151)).astype(dtype)
    program = lambda x: np.concatenate([x[:, 2::2] * x[:, 1::2], x[:, ::2]], axis=1)
    assert_same(program(xp.asarray(x)), program(x))


def written(z, w):
    z = z * 2
    z[1:, ::-1] = w[:-1] + (0.5 - 2j)
    return z


PROGRAMS = {
    "views": lambda z, w: z[::-1, 1:].T * w[:, :-1].T + z[2, 3],
    "update": written,
    "concatenate": lambda z, w: np.concatenate([z * 1j, np.roll(w, 5, axis=1)]),
    "gather": lambda z, w: z[[3, 0, 3]] * w[:, 2][[1, 1, 0], None],
    "where": lambda z, w: np.where(z.real > w.imag, z, 1j),
    "sum": lambda z, w: np.sum(z * np.conj(w)),
    "row sums": lambda z, w: np.sum(z * w, axis=1),
    "column sums": lambda z, w: np.sum(z * w, axis=0),
    "short sums": lambda z, w: np.sum(z[:, :3] * w[:, :3], axis=1),
    "short products": lambda z, w: np.prod(z[:, :3] + w[:, :3], axis=1),
}


@each_dtype
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_fuse(name, dtype, fused, rng):
    # Small whole parts make every result exact. The size takes reductions through partial results.
    z, w = (made_of(*rng.integers(-3, 4, (2, 301, 67)), dtype).reshape(301, 67) for _ in range(2))
    assert not library_calls(PROGRAMS[name], z, w)
    assert_same(PROGRAMS[name](xp.asarray(z), xp.asarray(w)), PROGRAMS[name](z, w))
