"""Generated kernels on the device, at the shapes and alignments that select each part of the printer."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.array.dualarray import wrap
from dualarray.backends.cuda import schedule
from dualarray.core.devices import as_device
from dualarray.core.values import Data
from tests.checks import assert_same, together
from tests.programs import check
from tests.test_workloads import SMALL_SIZES

pytestmark = pytest.mark.usefixtures("gpu")

#: Large enough for vectors, and for reductions that take a second pass.
SIZES = {
    name: {key: size if key == "steps" else 6 * size for key, size in sizes.items()}
    for name, sizes in SMALL_SIZES.items()
}


def whole_numbers(rng, shape, dtype=np.float32):
    """Their sums are exact, so a term that is lost or counted twice cannot hide in the rounding."""
    return rng.integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_agree_with_the_cpu(name):
    loss, params, data = WORKLOADS[name](xp, **SIZES[name])
    with xp.config(fusion="off"):
        value, gradients = xp.value_and_grad(loss, device="cpu")(params, *data)
    got_value, got_gradients = xp.value_and_grad(loss, device="cuda")(params, *data)
    for got, expected in zip((got_value, *got_gradients), (value, *gradients), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        assert_allclose(got, expected, rtol=0, atol=200 * np.finfo(got.dtype).eps * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(200, 216))
def test_random_programs(seed):
    check(seed, large=False)


@pytest.mark.parametrize(
    "shape", [(5, 6), (9, 8), (700, 12), (6, 2500), (130, 131), (70, 260), (3000, 5)], ids=str
)
def test_stores_and_reductions_over_every_axis_share_one_kernel(shape, rng):
    def f(x, row, column):
        y = x * row + column
        return y, y.sum(), y.sum(axis=0), y.sum(axis=1), y.max(axis=0), y.min(axis=1)

    args = [whole_numbers(rng, each) for each in (shape, shape[1:], (shape[0], 1))]
    ours = [xp.asarray(x) for x in args]
    for got, expected in zip(together(f(*ours)), f(*args), strict=True):
        assert_array_equal(got, expected, strict=True)
    assert len(xp.explain(f, *ours).kernels) == 1


@pytest.mark.parametrize("shape", [(37, 1100), (9, 300, 20)], ids=str)
def test_warps_that_make_many_steps(shape, rng, monkeypatch):
    """As they do for arrays of many millions of elements."""
    monkeypatch.setattr(schedule, "_ENOUGH_ITEMS", 8)
    x, row = whole_numbers(rng, shape), whole_numbers(rng, shape[-1])
    for axes in ((), (-1,), (-2,), (-2, -1)):
        assert_same(xp.sum(xp.asarray(x) * abs(xp.asarray(row)) + 1, axis=axes), (x * abs(row) + 1).sum(axes))


def test_the_parts_of_complex_numbers(rng):
    real = whole_numbers(rng, (90, 132))
    z = real + 1j * whole_numbers(rng, real.shape)
    f = lambda z, real: (z * z + real, (z * real).sum(), z.sum(axis=0), z.sum(axis=1))
    for got, expected in zip(together(f(xp.asarray(z), xp.asarray(real))), f(z, real)):
        assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (3,), (0, 2), (1, 3), (0, 1, 3)], ids=str)
def test_reductions_of_a_box_whose_axes_do_not_merge(axes, rng):
    x = whole_numbers(rng, (6, 8, 21, 41), np.int64)
    part = np.s_[:, 1:, 1:, 1:]
    assert_same(xp.sum(xp.asarray(x)[part], axis=axes), x[part].sum(axes))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.float64])
def test_every_length_of_tail(dtype, rng):
    for length in [*range(1, 36), 127, 128, 129, 1023, 4099]:
        x = whole_numbers(rng, length, dtype)
        ours = xp.asarray(x)
        doubled, greatest = together([ours + ours, xp.max(ours - 20)])
        assert_same(doubled, x + x)
        assert_same(greatest, np.max(x - 20))


@pytest.mark.parametrize(
    "key", [np.s_[:, 1:-3], np.s_[:, 2:-2], np.s_[:, 4:], np.s_[::-1, ::-1], np.s_[::2, ::3]], ids=str
)
def test_views(key, rng):
    x = whole_numbers(rng, (40, 260))
    ours = xp.asarray(x)
    assert_same(ours[key] * 2, x[key] * 2)
    assert_same(ours[key].T + 1, x[key].T + 1)


def test_one_plan_serves_buffers_at_every_alignment(rng):
    x = whole_numbers(rng, 1004)
    ours = xp.asarray(x)
    for start in range(5):
        part = ours[start : start + 1000].copy()
        together([part])  # it is now a buffer that starts inside another
        assert_same(part * part, x[start : start + 1000] ** 2)


def test_forward_mode_gives_the_value_its_sum_and_all_partials(rng):
    x, directions = whole_numbers(rng, 3000), whole_numbers(rng, (5, 3000))
    y = xp.dual(xp.asarray(x), directions) ** 2
    total = xp.sum(y)
    assert_array_equal(total.partials, (2 * x * directions).sum(axis=1))
    assert_array_equal(total.primal, (x * x).sum())
    assert_array_equal(y.partials, 2 * x * directions)
    assert_array_equal(y.primal, x * x)


def test_gathers_and_rolls_stay_inside_their_buffers(rng):
    x, index = whole_numbers(rng, (50, 133)), rng.integers(-50, 50, 77)
    ours = xp.asarray(x)
    assert_same(ours[index] + 1, x[index] + 1)
    assert_same(ours[:, index] + 1, x[:, index] + 1)
    assert_same(xp.roll(ours, (3, -5), axis=(0, 1)) + ours, np.roll(x, (3, -5), (0, 1)) + x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_are_as_accurate_as_pairwise(dtype):
    # Equal terms round the same way each time, which is the worst case for a running sum.
    count, term = 1 << 20, dtype(0.1)
    x = xp.asarray(np.full(count, term))
    bound = math.log2(count) / 2 * np.finfo(dtype).eps
    assert_allclose(xp.sum(x), count * term, rtol=bound)
    assert_allclose(xp.sum(x.reshape(8, -1), axis=1), count // 8 * term, rtol=bound)
    assert_allclose(xp.sum(x.reshape(-1, 8), axis=0), count // 8 * term, rtol=bound)


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_special_values_survive_both_passes(special):
    x = np.ones(20_000)
    x[12_345] = special
    ours = xp.asarray(x)
    assert_array_equal(together([ours.sum(), ours.max(), ours.min()]), [x.sum(), x.max(), x.min()])


def test_sums_repeat(rng):
    x = xp.asarray(rng.standard_normal((300, 301), np.float32))
    first, second = (together([x.sum(), x.sum(axis=0), x.sum(axis=1)]) for _ in range(2))
    for a, b in zip(first, second):
        assert a.tobytes() == b.tobytes()


def test_offsets_beyond_32_bits(cupy):
    step = (1 << 30) + 64
    memory = cupy.empty(3 * step, np.uint8).reshape(3, step)
    x = np.arange(3 * 40, dtype=np.uint8).reshape(3, 40)
    memory[:, :40] = cupy.asarray(x)
    ours = wrap(Data(memory[:, :40], as_device("cuda")))
    (kernel,) = xp.explain(lambda y: y + 1, ours).kernels
    assert "typedef int64 Index" in kernel.source
    assert_same(ours + 1, x + 1)
    assert_same(xp.max(ours, axis=1), x.max(axis=1))
