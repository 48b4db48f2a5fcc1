"""`Backend.scatter` on the device, against the CPU's."""

import numpy as np
import pytest

from dualarray.core.devices import CPU, as_device
from dualarray.ir.dtypes import CANONICAL
from tests.checks import assert_same

pytestmark = pytest.mark.usefixtures("gpu")

each_mode = pytest.mark.parametrize("add", [False, True], ids=["write", "add"])


def scattered(target, indices, values, add, view=lambda x: x):
    """The target after the scatter on the GPU, and after that on the CPU."""
    results = []
    for backend in (as_device("cuda").backend, CPU.backend):
        base, part, *places = (backend.from_host(np.asarray(x)) for x in (target, values, *indices))
        backend.scatter(view(base), tuple(places), part, add)
        results.append(backend.to_host(base))
    return results


def small(rng, shape, dtype):
    numbers = rng.integers(0, 4, shape) + 1j * rng.integers(0, 4, shape)
    return (numbers if np.dtype(dtype).kind == "c" else numbers.real).astype(dtype)


@each_mode
@pytest.mark.parametrize("dtype", sorted(CANONICAL, key=str), ids=str)
def test_every_dtype(dtype, add, rng):
    index = rng.integers(0, 6, 40)
    assert_same(*scattered(small(rng, (7, 3), dtype), (index,), small(rng, (40, 3), dtype), add))


@each_mode
@pytest.mark.parametrize("places", [1, 3, 500])
def test_runs_that_span_many_chunks(places, add, rng):
    index = rng.integers(0, places, 3000)
    assert_same(*scattered(small(rng, (500, 2), float), (index,), small(rng, (3000, 2), float), add))


@each_mode
def test_several_indices_into_a_transposed_and_reversed_target(add, rng):
    indices = rng.integers(0, 3, (2, 5, 4))
    target, values = small(rng, (2, 6, 4, 3), np.complex64), small(rng, (5, 4, 6, 2), np.complex64)
    assert_same(*scattered(target, tuple(indices), values, add, lambda x: x.T[::-1]))


@each_mode
def test_an_index_without_axes(add):
    assert_same(*scattered(np.arange(4.0), (np.int64(2),), np.float64(7), add))


def test_additions_keep_subnormals_and_their_order():
    tiny = np.finfo(np.float32).smallest_subnormal
    values = np.array([1e30, tiny, -1e30, tiny, 1], np.float32)
    got, expected = scattered(np.zeros(2, np.float32), (np.array([0, 1, 0, 1, 0]),), values, True)
    assert_same(got, expected)
    assert got.tolist() == [1, 2 * tiny]
