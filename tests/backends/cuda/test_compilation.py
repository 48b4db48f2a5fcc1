"""The generated CUDA C goes through NVRTC, which needs no GPU."""

import functools
import re

import numpy as np
import pytest

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.backends.cuda.backend import source
from dualarray.backends.cuda.toolchain import compile_source
from dualarray.core.devices import Device
from dualarray.ir.kernel import UNIT

nvrtc = pytest.importorskip("cupy", reason="CuPy is published for Linux and Windows only").cuda.nvrtc

VECTOR_LOAD = re.compile(rb"ld\.global(\.nc)?\.(v4\.[fbus]32|v2\.[fbus]64)")
VECTOR_STORE = re.compile(rb"st\.global\.(v4\.[fbus]32|v2\.[fbus]64)")


class Planner(CpuBackend):
    """A device that is planned for as a GPU is, notes its launches, and runs none of them."""

    def prepare(self, launch):
        self.launches.append(launch)
        return lambda *_: [np.zeros(shape, dtype) for shape, dtype in launch.results]


PLANNER = Device("planner", Planner())


@functools.cache
def launches_of(name):
    loss, params, data = WORKLOADS[name](xp)
    launches = PLANNER.backend.launches = []
    xp.value_and_grad(loss, device=PLANNER)(params, *data)
    return {source(launch): launch for launch in launches}


@functools.cache
def compiled(text, architecture="sm_90"):
    return compile_source(nvrtc, text, [f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"])


def is_contiguous(launch):
    """Whether some of its loads move along the lanes, all by whole elements in rows of whole vectors."""
    kernel = launch.kernel
    loads = [(i, launch.loads[i.attr]) for i in kernel.body if i.op == "load" and kernel.inputs[i.attr][-1]]
    places = [place for _, place in loads] + [place for place in launch.stores if place.strides[-1]]
    return (
        bool(loads)
        and launch.extents[-1] >= 8
        and all(kernel.inputs[load.attr][-1] == UNIT and not load.args for load, _ in loads)
        and not any(step % 16 for place in places for step in (place.offset, *place.strides[:-1]))
    )


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_kernels_compile_without_spills_and_load_128_bits(name, architecture):
    assert launches_of(name)
    for text, launch in launches_of(name).items():
        cubin, ptx, log = compiled(text, architecture)
        assert cubin
        assert "warning" not in log
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
        assert VECTOR_LOAD.search(ptx) or not is_contiguous(launch), text


@pytest.mark.parametrize("name", ["hmlstm", "hmlstm_rows", "arity10"])
def test_a_summed_broadcast_is_one_pass_of_128_bit_accesses(name):
    ((text, launch),) = launches_of(name).items()
    ptx = compiled(text).ptx
    assert len(VECTOR_LOAD.findall(ptx)) >= sum(pattern[-1] == UNIT for pattern in launch.kernel.inputs)
    assert len(VECTOR_STORE.findall(ptx)) >= len(launch.results) - 1


def test_hmlstm_leaves_registers_for_a_third_of_the_warps():
    (text,) = launches_of("hmlstm")
    assert max(map(int, re.findall(r"Used (\d+) registers", compiled(text).log))) <= 80


def test_arithmetic_is_neither_contracted_nor_flushed():
    x = np.ones(64, np.float32)
    (kernel,) = xp.explain(lambda a, b: xp.sqrt(a * b + a) / b, x, x, target="cuda").kernels
    ptx = compiled(kernel.source).ptx
    assert all(each in ptx for each in (b"mul.rn.f32", b"add.rn.f32", b"sqrt.rn.f32", b"div.rn.f32"))
    assert not re.search(rb"fma\.|\.ftz|\.approx|\.f64", ptx)
