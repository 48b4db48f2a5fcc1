import ctypes
import mmap
import platform
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.backends.cpu import launch, llvm, pool
from dualarray.compiler.plans import plan_for
from dualarray.core.devices import CPU
from dualarray.core.values import Data
from tests.checks import LARGE, together
from tests.programs import check


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_transcendental_functions_are_inline_vector_code(name):
    (kernel,) = xp.explain(getattr(xp, name), np.ones(LARGE, np.float32)).kernels
    lanes = max(map(int, re.findall(r"@llvm.fmuladd.v(\d+)f32", kernel.source)))
    assert lanes >= 2 * llvm.toolchain().vector_bytes // 4
    assert f"@{name}f" not in kernel.source


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3_000_017,), (3001, 1000), (200_000, 16)])
def test_sums_are_as_accurate_as_pairwise(dtype, shape):
    x = xp.asarray(np.full(shape, 0.1, dtype))
    assert_allclose(xp.sum(x * 2), np.longdouble(dtype(0.2)) * x.size, rtol=8 * np.finfo(dtype).eps)


def test_results_do_not_depend_on_the_number_of_threads(rng):
    x, results = xp.asarray(rng.standard_normal((700, 5001), np.float32)), []
    for threads in (1, 2, 7):
        with xp.config(threads=threads):
            results.append(together([xp.sum(xp.tanh(x), axis=axis) for axis in (None, 0, 1)]))
    for other in results[1:]:
        for got, expected in zip(other, results[0]):
            assert_array_equal(got, expected)


@pytest.mark.parametrize("shape", [(2_200_003,), (1100, 2048), (1100, 2047)])
def test_results_too_large_for_the_caches(shape, rng):
    x, row = rng.random(shape), rng.random(shape[-1])
    y = xp.asarray(x) * row
    for got, expected in zip(
        together([y, y > 0.5, y.astype("f4")]), [x * row, x * row > 0.5, (x * row).astype("f4")]
    ):
        assert_array_equal(got, expected)


def between_guard_pages(array, at_end):
    """A copy that touches an inaccessible page at one end."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8)
    for page in (0, 2):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = 2 * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    guarded = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    guarded[...] = array
    return guarded


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_stay_inside_their_buffers(at_end, fused, monkeypatch, rng):
    monkeypatch.setattr(
        pool, "empty", lambda shape, dtype: between_guard_pages(np.zeros(shape, dtype), at_end)
    )
    programs = [
        lambda x: x * 2,
        lambda x: x[::-1, ::-2].T > 0.5,
        lambda x: np.roll(x, (1, -2), axis=(0, 1)) + x,
        lambda x: np.concatenate([x[[-1, 0]], x[:, :1] * x], axis=0),
        lambda x: np.sum(x, axis=0) + np.max(x),
    ]
    for shape in [(1, 1), (2, 5), (3, 37), (2, 101)]:
        plain = rng.random(shape)
        for program in programs:
            assert_allclose(program(wrap(Data(between_guard_pages(plain, at_end), CPU))), program(plain))


def test_kernels_compile_side_by_side_to_the_same_code(monkeypatch):
    monkeypatch.setenv("DUALARRAY_CACHE_DIR", "")
    sources = [xp.explain(f, np.ones(LARGE)).kernels[0].source for f in (np.exp, np.sqrt, np.sum)]
    toolchain, objects = llvm.toolchain(), []
    monkeypatch.setattr(toolchain, "_linker", lambda code, names: objects.append(code))
    toolchain.link_all(sources)
    assert objects == [
        toolchain.machine.emit_object(toolchain._module(each, toolchain.machine)) for each in sources
    ]
    with pytest.raises(RuntimeError, match="parsing"):
        toolchain.link_all([*sources, "nonsense"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize(("processor", "features"), [("x86-64", "+sse2"), ("haswell", "+avx,+avx2,+fma")])
def test_narrower_instruction_sets(processor, features, monkeypatch):
    if not set(features.split(",")) <= set(llvm.toolchain().description.split()[-1].split(",")):
        pytest.skip(f"this processor lacks {features}")
    narrow = llvm.Toolchain(processor, features)
    monkeypatch.setattr(llvm, "toolchain", lambda: narrow)
    monkeypatch.setattr(launch, "_printed", launch._printed.__wrapped__)
    plan_for.cache_clear()
    try:
        for seed in range(1000, 1008):
            check(seed, large=seed % 4 == 0)
    finally:
        plan_for.cache_clear()
