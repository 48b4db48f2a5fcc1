"""What the workloads cost on a GPU at full size, counted on the emulated device without running their kernels."""

import pytest

import dualarray as xp
from benchmarks import other_workloads, workloads
from dualarray.backends.cpu.backend import TARGET as CPU_TARGET
from dualarray.compiler.evaluation import observer, planned_target
from dualarray.transforms.report import Reporter

WORKLOADS = workloads.WORKLOADS | other_workloads.WORKLOADS


@pytest.fixture(params=WORKLOADS)
def problem(request, emulator):
    emulator.dry = True
    loss, params, data = WORKLOADS[request.param](xp)
    with xp.config(device="cuda"):
        yield xp.value_and_grad(loss), (tuple(map(xp.asarray, params)), *map(xp.asarray, data))


def bytes_moved(f, args, target):
    """The bytes of the operands and the results of the kernels that are planned for a target."""
    reporter = Reporter(lambda launch, device: "")
    tokens = observer.set(reporter), planned_target.set(target)
    try:
        f(*args)
    finally:
        observer.reset(tokens[0]), planned_target.reset(tokens[1])
    return sum(kernel.bytes_read + kernel.bytes_written for kernel in reporter.report.kernels)


def test_bytes_moved_and_host_calls(problem, emulator):
    f, args = problem
    assert bytes_moved(f, args, None) <= 1.5 * (bytes_moved(f, args, CPU_TARGET) + 8e6)
    jitted = xp.jit(f)
    for _ in range(5):  # the pool's addresses may alternate, and a graph is captured when they come back
        jitted(*args)
    emulator.calls.clear()
    jitted(*args)
    assert 0 < len([call for call in emulator.calls if call != "matmul"]) <= 12, emulator.calls
    assert emulator.calls.count("matmul") <= 8, "only mlp has large products"
    assert emulator.calls.count("download") <= 1
