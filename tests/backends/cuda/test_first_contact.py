"""What the back end assumes of CuPy and the driver. On a new GPU, run these before anything else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cuda.c_expressions import c_type
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import TARGET, ArgumentBlock
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.ir.dtypes import KERNEL_DTYPES
from tests.checks import assert_same, together

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_cubin_loads_and_echoes_every_type_of_argument(cupy):
    dtypes = sorted(KERNEL_DTYPES, key=str)  # an order that needs padding
    block = ArgumentBlock("Echo", [("out", TARGET), *((f"x{n}", dtype) for n, dtype in enumerate(dtypes))])
    stores = "".join(f"*({c_type(dtype)}*)(a.out + {8 * n}) = a.x{n};" for n, dtype in enumerate(dtypes))
    function = f'extern "C" __global__ void echo(const Echo a) {{ if (threadIdx.x == 0) {{ {stores} }} }}'
    kernel = Toolchain(cupy, 0).load(
        lambda name: Program(name, block, [block.declaration(), function]), "echo"
    )

    numbers = [np.array(-3 - n).astype(dtype)[()] for n, dtype in enumerate(dtypes)]
    out = cupy.zeros(len(dtypes), np.uint64)
    kernel.function((1,), (32,), block.pack(out.data.ptr, *numbers))
    assert out.get().tobytes() == b"".join(number.tobytes().ljust(8, b"\0") for number in numbers)


def test_a_graph_is_captured_and_replays_after_other_allocations(cupy):
    """A capture that fails gives a warning, which is an error here."""
    jitted = xp.jit(lambda x: x / xp.sum(x) + xp.max(x * x))
    for scale in range(1, 5):
        host, unrelated = np.arange(3000.0) * scale, cupy.ones(3000 * scale)
        assert_allclose(jitted(xp.asarray(host)), host / host.sum() + host.max() ** 2)
        del unrelated


def test_a_block_passes_a_tile_through_shared_memory():
    host = np.sin(np.arange(1030 * 130, dtype=np.float32)).reshape(1030, 130)
    softmax = lambda x: (e := np.exp(x - np.max(x, 1, keepdims=True))) / np.sum(e, 1, keepdims=True)
    assert "__shared__ Chunk" in xp.explain(softmax, xp.asarray(host)).kernels[0].source
    assert_allclose(softmax(xp.asarray(host)), softmax(host), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subnormals_zeros_infinities_and_nan_survive(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.array([tiny, -tiny, -0.0, 0.0, np.inf, -np.inf, np.nan], dtype)
    ours = xp.asarray(x)
    assert_same(ours, x)
    assert_same(ours + ours, x + x)
    assert_same(ours > 0, x > 0)
    assert_same(xp.astype(ours, xp.float64), x.astype(np.float64))
    assert_same(xp.sum(xp.asarray(np.full(5000, tiny))), 5000 * tiny)
    for number in x:
        assert_same(xp.asarray(np.array(number)), number)
        assert_same(xp.full(3, number), np.full(3, number))
        assert_same(xp.ones(3, dtype=dtype) * number, np.full(3, number))


def test_a_product_and_a_sum_round_separately():
    x = np.full(64, 1 + 2.0**-13, np.float32)
    ours = xp.asarray(x)
    assert_same(ours * ours - 1, x * x - 1)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:0],
        lambda x: x[3],
        lambda x: x[1:],
        lambda x: x[::-1],
        lambda x: np.broadcast_to(x, (3, 1000)),
    ],
    ids=["empty", "no axes", "offset by one", "reversed", "broadcast"],
)
def test_layouts(view):
    x = np.arange(1000, dtype=np.float32) % 7
    part = view(xp.asarray(x))
    for got, expected in zip(together([part + 1, xp.sum(part)]), [view(x) + 1, np.sum(view(x))]):
        assert_same(got, expected)


def test_more_elements_than_32_bits_count(request):
    # The emulated device would take an hour; `test_offsets_beyond_32_bits` is its test of wide indices.
    count = 5005 if "emulator" in request.fixturenames else (1 << 31) + 5
    x = xp.ones(count, dtype=xp.int8)
    x[-1] = 3
    assert int(xp.sum(x + 1)) == 2 * count + 2
    assert_array_equal(x[-3:], [1, 1, 3])


def test_work_follows_the_current_stream(cupy):
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:  # on any other stream, the kernels would run before their input is ready
        ready = cupy.ones((256, 256)) @ cupy.ones((256, 256))
        gradient = xp.grad(lambda x: xp.sum(x * x))(ready)
        assert float((gradient == 512).sum()) == 256 * 256


def test_memory_comes_from_the_current_allocator(cupy):
    x, pool = xp.asarray(np.ones(4096)), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        together([x + 1])
    assert pool.total_bytes() >= x.nbytes


def test_other_threads_can_use_the_device():
    x = xp.asarray(np.arange(3000.0))
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda k: float(xp.sum(x * k)), range(2, 10)))
    assert sums == [k * 2999 * 1500 for k in range(2, 10)]
