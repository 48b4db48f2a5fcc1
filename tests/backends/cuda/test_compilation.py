"""The generated CUDA C goes through NVRTC, which needs no GPU."""

import functools
import math
import re

import numpy as np
import pytest

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.backends.cuda import kernel_source, matrix_kernels, scatter, transfers
from dualarray.backends.cuda.backend import TARGET, source
from dualarray.backends.cuda.dispatch import passes_of
from dualarray.backends.cuda.tiled_launches import in_one_block
from dualarray.backends.cuda.toolchain import compile_for_occupancy, compile_source
from dualarray.core.devices import Device
from dualarray.ir.builder import Builder
from dualarray.ir.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    KERNEL_DTYPES,
    signed_dtype,
    unsigned_dtype,
)
from dualarray.ir.kernel import ANY, UNIT, ZERO, Kernel, Launch, Output, Placement
from dualarray.ir.opcodes import FUNCTIONS, identity

nvrtc = pytest.importorskip("cupy", reason="CuPy is published for Linux and Windows only").cuda.nvrtc

VECTOR_LOAD = re.compile(rb"ld\.global(\.nc)?\.(v4\.[fbus]32|v2\.[fbus]64)")
VECTOR_STORE = re.compile(rb"st\.global\.(v4\.[fbus]32|v2\.[fbus]64)")


class Planner(CpuBackend):
    """A device that is planned for as a GPU is, notes its launches, and runs none of them."""

    target = TARGET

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
    return compile_source(nvrtc, text, architecture, "--ptxas-options=-v", "--no-cache")


def is_contiguous(launch):
    """Whether some of its loads move along the lanes, all by whole elements in rows of whole vectors."""
    if not isinstance(launch, Launch):
        return False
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


def test_registers_are_given_up_for_one_more_block():
    text = next(iter(launches_of("black_scholes")))
    free = compiled(text).log
    bounded = compile_for_occupancy(nvrtc, text, "sm_90", "--no-cache").log
    before, after = (max(map(int, re.findall(r"Used (\d+) registers", log))) for log in (free, bounded))
    assert after <= min(before, 128)
    assert set(re.findall(r"(\d+) bytes spill", bounded)) == {"0"}


def test_arithmetic_is_neither_contracted_nor_flushed():
    x = np.ones(64, np.float32)
    (kernel,) = xp.explain(lambda a, b: xp.sqrt(a * b + a) / b, x, x, target="cuda").kernels
    ptx = compiled(kernel.source).ptx
    assert all(each in ptx for each in (b"mul.rn.f32", b"add.rn.f32", b"sqrt.rn.f32", b"div.rn.f32"))
    assert not re.search(rb"fma\.|\.ftz|\.approx|\.f64", ptx)


def every_instruction(dtype):
    """A launch that stores each opcode that `dtype` has, and reduces in each way along each set of axes."""
    builder = Builder()
    x, y = (builder.emit("load", dtype, attr=number) for number in (0, 1))
    unary, binary = ["abs"], ["max", "min"]
    if dtype.kind != "b":
        unary, binary = [*unary, "neg"], [*binary, "add", "sub", "mul"]
    if dtype.kind == "f":
        unary += ["sqrt", "floor", "ceil", "trunc", "rint", *(f for f, n in FUNCTIONS.items() if n == 1)]
        binary += ["div", "copysign", *(f for f, n in FUNCTIONS.items() if n == 2)]
    else:
        unary, binary = [*unary, "not"], [*binary, "and", "or", "xor"]
        binary += ["quot", "rem", "shl", "shr"] if dtype.kind != "b" else []
    terms = [*(x.apply(op) for op in unary), *(x.apply(op, y) for op in binary)]
    terms += [x < y, x <= y, x.eq(y), x.ne(y).select(x, builder.emit("scalar", dtype, attr=0))]
    terms += [x.cast(other) for other in KERNEL_DTYPES] + [
        x.like(identity(op, dtype)) for op in ("max", "min")
    ]
    terms += [x.apply("muladd", y, y), x.bitcast(signed_dtype(dtype))] if dtype.kind == "f" else []
    inside, offset = builder.emit("inside", BOOL, attr=(1, 0)), builder.emit("parameter", INT64, attr=0)
    terms.append(builder.emit("load", dtype, inside, offset, attr=2))

    outputs = [Output(term.position, (ANY, UNIT)) for term in terms]
    for reduction in ("max", "min") if dtype.kind == "b" else ("add", "mul", "max", "min"):
        shapes = {(0,): (ZERO, UNIT), (1,): (ANY, ZERO), (0, 1): (ZERO, ZERO)}
        outputs += [Output(x.position, pattern, reduction, axes) for axes, pattern in shapes.items()]

    def place(number, pattern, size):
        return Placement(number, 0, (999 * size * bool(pattern[0]), size * bool(pattern[1])))

    kernel = Kernel(2, tuple(builder.body), ((ANY, UNIT),) * 3, tuple(outputs), (dtype,), 2)
    kinds = [builder.body[output.value].dtype for output in outputs]
    loads = tuple(place(n, (ANY, UNIT), dtype.itemsize) for n in range(3))
    stores = tuple(place(n, out.pattern, kind.itemsize) for n, (out, kind) in enumerate(zip(outputs, kinds)))
    return Launch(kernel, (999, 999), loads, stores, tuple(((999, 999), kind) for kind in kinds), (0, 9))


@pytest.mark.parametrize("dtype", sorted(KERNEL_DTYPES, key=str), ids=str)
def test_every_instruction_compiles(dtype):
    """The emulated device's compiler knows names that NVRTC does not. PTX is enough to show that."""
    result = compiled(source(every_instruction(dtype)), "compute_80")
    assert b".entry fused" in result.ptx
    assert b".entry totals" in result.ptx
    assert not result.cubin


@pytest.mark.parametrize("dtype", [BOOL, INT8, INT64, FLOAT32, FLOAT64], ids=str)
def test_the_scatter_and_product_kernels_compile(dtype):
    programs = [scatter.program((dtype, True, 2)), scatter.program((unsigned_dtype(dtype), False, 0))]
    programs += [
        matrix_kernels.program((dtype, 3, computes)) for computes in (False, True) if dtype.kind == "f"
    ]
    programs += [transfers.copying_program(32), transfers.comparing_program(None)] if dtype == BOOL else []
    for each in programs:
        cubin, _, log = compiled(kernel_source.text(each))
        assert cubin
        assert "warning" not in log


@xp.elementwise
def halvings(x, limit):
    if x < 0:
        return math.exp(x)
    while x > limit:
        x = x / 2 if x > 4 else math.sqrt(x) / 2
    return x


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_branches_and_loops_compile(architecture):
    gradient = xp.value_and_grad(lambda x: xp.sum(halvings(x, 0.5)))
    texts = [
        kernel.source for kernel in xp.explain(gradient, np.linspace(-9, 9, 4096), target="cuda").kernels
    ]
    assert any("for (bool" in text for text in texts)
    for text in texts:
        assert set(re.findall(r"(\d+) bytes spill", compiled(text, architecture).log)) == {"0"}


def test_64_bit_indices_compile():
    launch = next(iter(launches_of("hmlstm").values()))
    huge = source(launch._replace(extents=(1 << 22, launch.extents[1])))
    assert "typedef int64 Index" in huge
    assert compiled(huge).cubin


def test_scalars_that_ride_with_a_sum_compile():
    passes = [each for launch in launches_of("black_scholes").values() for each in passes_of(launch).passes]
    merged = in_one_block(passes[1:])
    assert len(merged.key.stages) == 2
    assert "warning" not in compiled(kernel_source.text(merged.printer(merged.key))).log


def test_a_compiler_error_is_reported_with_its_log():
    with pytest.raises(xp.DeviceError, match=r"(?s)NVRTC could not compile.*undeclared"):
        compile_source(nvrtc, "__global__ void f() { undeclared(); }", "sm_90")
