"""The emulated device notices planted mistakes, and refuses what CuPy refuses."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from dualarray.backends.cuda import dispatch, launch, parameter_struct, schedule, toolchain, totals
from dualarray.backends.cuda.backend import open_backend
from dualarray.core import values
from dualarray.core.devices import Device
from tests.checks import together
from tests.emulated_cuda.machine import Fault

X = np.arange(64 * 516, dtype=np.float32).reshape(64, 516) % 17


@pytest.fixture
def run(emulator, monkeypatch):
    """Checks a program with both passes, on a device of its own so that no cache has its kernels."""
    monkeypatch.setattr(values, "_constants", {})
    device = Device("cuda:0", open_backend(0))

    def f(x):
        y = x * 3
        return y, y.sum(), y.sum(axis=0)

    def check(start=0):
        x = xp.asarray(X, device=device)[:, start : start + 512].copy()
        together([x])
        for got, expected in zip(together(f(x)), f(X[:, start : start + 512])):
            assert_array_equal(got, expected)

    return check


@pytest.fixture
def plant(monkeypatch):
    def replace(old, new):
        text = toolchain.text
        monkeypatch.setattr(toolchain, "text", lambda program: text(program).replace(old, new))

    return replace


@pytest.mark.parametrize("backwards", [False, True])
def test_the_unchanged_kernels_pass_in_both_thread_orders(run, emulator, backwards):
    emulator.backwards = backwards
    run()
    run(start=1)
    assert emulator.launches[-2:] == ["fused", "totals"]


@pytest.mark.parametrize("backwards", [False, True])
def test_grid_stride_loops_finish_what_a_small_grid_leaves(run, emulator, monkeypatch, backwards):
    emulator.backwards = backwards
    monkeypatch.setattr(schedule, "_MAX_BLOCKS", 3)
    monkeypatch.setattr(totals, "_MAX_BLOCKS", 1)
    run()


def test_a_missing_barrier_before_reading_shared_memory(run, plant):
    plant("__syncthreads();\n      if (y < half)", "if (y < half)")
    with pytest.raises(AssertionError):
        run()


def test_a_missing_barrier_before_reusing_shared_memory(run, plant, emulator, monkeypatch):
    emulator.backwards = True
    monkeypatch.setattr(totals, "_MAX_BLOCKS", 1)
    plant("= total;\n    __syncthreads();", "= total;")
    with pytest.raises(AssertionError):
        run()


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("if (y < half) total", "if (y >= half) return;\ntotal", "only part of a block reached a barrier"),
        ("if (low <= bit &&", "if (threadIdx.x && low <= bit &&", "only part of a warp reached a shuffle"),
        ("row_exists ? top + y : top", "top + y + 1", "illegal address"),
        ("Index start = (stretch", "Index start = 0x7fffffff + (stretch", "undefined behaviour"),
    ],
    ids=["early return", "divergent shuffle", "overrun", "overflow"],
)
def test_faults(run, plant, old, new, report):
    plant(old, new)
    with pytest.raises(Fault, match=report):
        run()


def test_a_misaligned_vector_load(run, monkeypatch):
    monkeypatch.setattr(launch, "passes_of", lambda each, misalignment: dispatch.passes_of(each))
    run()
    with pytest.raises(Fault, match="misaligned address"):
        run(start=1)


def test_an_argument_declared_with_the_wrong_type(run, plant):
    plant("float scalar0;", "int scalar0;")
    with pytest.raises(AssertionError):
        run()


def test_an_argument_packed_with_the_wrong_type(run, monkeypatch):
    code = parameter_struct._code
    monkeypatch.setattr(parameter_struct, "_code", lambda kind: "d" if code(kind) == "f" else code(kind))
    with pytest.raises((Fault, AssertionError)):  # padding may hide the size, but not the value
        run()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda cupy, x: np.asarray(x), TypeError),
        (lambda cupy, x: x + np.ones(4), TypeError),
        (lambda cupy, x: cupy.add(x, [1, 2, 3, 4]), TypeError),
        (lambda cupy, x: cupy.concatenate([x, np.ones(4)]), TypeError),
        (lambda cupy, x: range(x[0].astype(int)), TypeError),
        (lambda cupy, x: cupy.sort(x, stable=True), TypeError),
        (lambda cupy, x: cupy.zeros(3, device="cuda"), TypeError),
        (lambda cupy, x: cupy.add(x, x, where=True), TypeError),
        (lambda cupy, x: x.sum(initial=1), TypeError),
        (lambda cupy, x: cupy.errstate, AttributeError),
        (lambda cupy, x: x.flags.writeable, AttributeError),
    ],
)
def test_what_cupy_refuses(cupy, mistake, error):
    """On a machine with a GPU this shows that the real one refuses it too."""
    with pytest.raises(error):
        mistake(cupy, cupy.ones(4))


def test_an_array_is_used_only_while_its_device_is_current(emulator):
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(1):
        x = cupy.ones(4)
    with pytest.raises(ValueError, match="device 1"):
        x + 1
