"""Opening a GPU, its memory, its caches, and what crosses to the host."""

import ctypes
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.__main__ import main
from dualarray.backends import cache
from dualarray.backends.cuda import discovery
from dualarray.backends.cuda.backend import open_backend
from dualarray.backends.cuda.toolchain import architecture
from dualarray.core import devices
from dualarray.core.values import evaluate
from tests.backends.cuda.test_kernels import SIZES
from tests.checks import assert_same, together
from tests.ops.cases import CASES, case_id, on_device
from tests.processes import python


def finish(*arrays):
    evaluate([array._read() for array in arrays], "a test")


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(discovery, "driver_version", lambda: None)
    monkeypatch.setattr(devices, "_gpus", {})


def test_an_absent_gpu_is_an_error_with_the_install_command(no_driver):
    with pytest.raises(xp.DeviceError, match=r'no NVIDIA driver.*pip install "cupy-cuda13x\[ctk\]"'):
        xp.zeros(3, device="cuda")


def test_the_install_command_suits_the_driver(monkeypatch):
    monkeypatch.setattr(discovery, "driver_version", lambda: 12040)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(xp.DeviceError, match=r'CuPy cannot be imported.*pip install "cupy-cuda12x\[ctk\]"'):
        open_backend(0)


def test_the_driver_is_asked_for_its_version(monkeypatch):
    class Driver:
        def cuDriverGetVersion(self, reference):
            ctypes.cast(reference, ctypes.POINTER(ctypes.c_int))[0] = 12080
            return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda name: Driver())
    assert discovery.driver_version() == 12080


def test_neither_a_machine_without_a_driver_nor_explain_imports_cupy():
    program = """
import sys, numpy as np, dualarray as xp
from dualarray.backends.cuda import discovery
discovery.driver_version = lambda: None
report = xp.explain(xp.sum, np.ones(9), target="cuda")
print(xp.zeros(1).device, "__global__" in report.kernels[0].source, "cupy" in sys.modules)
"""
    assert python(program, DUALARRAY_DEVICE="") == "cpu True False"


def test_a_broken_compiler_makes_the_gpu_unusable(emulator, monkeypatch):
    def refuse():
        raise OSError("libnvrtc.so.13: cannot open shared object file")

    monkeypatch.setattr(sys.modules["cupy"].cuda.nvrtc, "getSupportedArchs", refuse)
    with pytest.raises(xp.DeviceError, match=r"cuda:0 is not usable: OSError: libnvrtc.*pip install"):
        open_backend(0)


def test_an_index_beyond_the_last_gpu(emulator):
    with pytest.raises(xp.DeviceError, match="cuda:7 does not exist; the devices are cpu, cuda:0, cuda:1"):
        xp.zeros(3, device="cuda:7")


def test_architectures():
    assert [architecture(each, (75, 80, 90)) for each in (80, 86, 130)] == [
        "sm_80",
        "compute_80",
        "compute_90",
    ]
    with pytest.raises(xp.DeviceError, match=r"7\.0.*starts at 7\.5"):
        architecture(70, (75, 80, 90))


def test_info_says_why_there_is_no_gpu(no_driver, capsys):
    main(["info"])
    text = " ".join(capsys.readouterr().out.split())
    for expected in (
        f"numpy {np.__version__}",
        "cuda:0 not usable: no NVIDIA driver",
        str(cache.directory()),
    ):
        assert expected in text


def test_info_lists_the_gpus(emulator, capsys):
    main(["info"])
    lines = [line.split(",")[:2] for line in capsys.readouterr().out.splitlines() if line.startswith("cuda:")]
    assert [(name.split()[0], capability) for name, capability in lines] == [
        (f"cuda:{index}", " compute capability 9.0") for index in (0, 1)
    ]


def test_the_second_gpu_computes_its_own_arrays(emulator, rng):
    x, w = rng.standard_normal((2, 40, 40))
    loss = lambda w: xp.sum(xp.tanh(x @ w)[[1, 1, 3]])
    gradient = xp.grad(loss)(xp.asarray(w, device="cuda:1"))
    assert gradient.device == "cuda:1"
    assert_allclose(gradient.to_device("cuda:0") + 0, xp.grad(loss)(w))
    with pytest.raises(xp.DeviceError, match="different devices"):
        gradient + xp.ones(40, device="cuda:0")


def test_running_out_of_memory_leaves_arrays_intact(emulator):
    x = xp.asarray(np.arange(5000.0), device="cuda")
    alias, pending = x.copy(), x * 2
    emulator.free_bytes = 1000
    attempts = (
        lambda: finish(pending),
        lambda: xp.grad(lambda y: xp.sum(y * y))(x),
        lambda: xp.asarray(np.ones(999), device="cuda"),
    )
    for attempt in attempts:
        with pytest.raises(MemoryError, match=r"cuda:0 is out of memory.*to_device"):
            attempt()
    emulator.free_bytes = np.inf
    for got, factor in ((x, 1), (alias, 1), (pending, 2)):
        assert_array_equal(got, factor * np.arange(5000.0))


def test_a_result_larger_than_the_gpu(cupy, request):
    if "emulator" in request.fixturenames:
        request.getfixturevalue("emulator").free_bytes = 1 << 33
    x = xp.asarray(np.arange(float(1 << 20)), device="cuda")
    with pytest.raises(MemoryError, match="out of memory"):
        finish(x[:, None] * x)
    assert float(xp.max(x)) == (1 << 20) - 1


def test_a_second_process_loads_cubins_from_disk(cupy, tmp_path, monkeypatch):
    monkeypatch.setenv("DUALARRAY_CACHE_DIR", str(tmp_path))
    counts = []
    for _ in range(2):
        before = cache.counts.copy()
        open_backend(0)  # it has no kernels in memory, and runs one
        counts.append(cache.counts - before)
    assert counts == [{"compiled": 1}, {"loaded": 1}]


def test_new_lengths_and_scalars_compile_few_kernels(gpu):
    before = cache.counts.total()
    for length in range(1000, 1040):
        assert float(xp.sum(xp.asarray(np.ones(length, np.float32)) * (length + 0.5) - length)) == length / 2
    assert cache.counts.total() - before <= 2


def test_one_element_is_written_in_place(gpu):
    x = xp.asarray(np.zeros(1000))
    address = x._read().buffer.data.ptr
    x[3] = 1
    x[[5, 5]] = np.array([2.0, 3.0])
    assert x._read().buffer.data.ptr == address
    assert_array_equal(x[:6], [0, 0, 0, 1, 0, 3])


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_sends_nothing_to_the_host(name, emulator):
    loss, *arrays = WORKLOADS[name](xp, **SIZES[name])
    params, data = (tuple(xp.asarray(x, device="cuda") for x in each) for each in arrays)
    emulator.uploads.clear()
    value, gradients = xp.value_and_grad(loss)(params, *data)
    finish(value, *gradients)
    assert emulator.launches
    assert emulator.downloads == []
    assert max(emulator.uploads, default=0) <= 8  # single numbers of the program's text


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_a_primitive_sends_the_host_single_numbers_at_most(case, emulator):
    """Those are the outcomes of checks, such as whether an index is in range."""
    with xp.config(device="cuda"):
        finish(xp.asarray(case.function(*on_device(case.args))))
    assert max(emulator.downloads, default=0) <= 16


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stacks", [((), ()), ((2, 1), (3,))], ids=str)
def test_zero_cotangents_win_in_a_product(gpu, dtype, stacks, rng):
    a, b = (
        rng.integers(1, 4, (*stack, *shape)).astype(dtype) for stack, shape in zip(stacks, [(3, 4), (4, 5)])
    )
    a[..., 0, 1], b[..., 2, 3], b[..., 1, 0] = np.inf, np.nan, -np.inf
    weight = np.ones((3, 5), dtype)
    weight[0, 1:] = weight[1:, 3] = weight[2, 0] = 0

    def pulled(device):
        _, pullback = xp.vjp(xp.matmul, *(xp.asarray(x, device=device) for x in (a, b)))
        return together(pullback(xp.asarray(weight + 0 * np.isnan(a @ b).astype(dtype), device=device)))

    with np.errstate(all="ignore"):
        for got, expected in zip(pulled("cuda"), pulled("cpu")):
            assert np.isinf(expected).any()
            assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("function", [np.floor_divide, np.remainder])
def test_cupys_division_is_corrected(gpu, function, dtype):
    sizes = np.array([0, 0.1, 1, 1.5, 7, 6000, np.inf], dtype)
    x, y = np.meshgrid(*[np.array([*sizes, *-sizes, np.nan], dtype)] * 2)
    with xp.config(fusion="off"), np.errstate(all="ignore"):
        assert_same(*(function(xp.asarray(x, device=device), y) for device in ("cuda", "cpu")))


@pytest.mark.parametrize("function", [np.logical_and, np.logical_or, np.logical_xor, np.logical_not])
def test_logic_on_complex_numbers(gpu, function):
    operands = [np.array([0, 1j, 0, 2]), np.array([0, 0, 1j, 3])][: function.nin]
    with xp.config(fusion="off"):
        assert_same(function(*map(xp.asarray, operands)), function(*operands))
