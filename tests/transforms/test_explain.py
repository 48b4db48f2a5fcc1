import numpy as np
import pytest

import dualarray as xp
from tests.checks import LARGE

X = np.linspace(0, 1, LARGE)


def chain(x, y):
    return xp.sum(xp.tanh(xp.exp(x) * y + 1) * x)


def test_a_fused_broadcast_is_one_node_and_one_kernel():
    report = xp.explain(xp.value_and_grad(chain, (0, 1)), X, X + 1)
    broadcast, total = report.tape
    assert (broadcast.kind, total.kind) == ("broadcast", "sum")
    assert broadcast.operations == ("exp", "multiply", "add", "tanh", "multiply")
    assert broadcast.inputs == (X.shape, X.shape)
    (kernel,) = report.kernels
    assert (kernel.bytes_read, kernel.bytes_written) == (2 * X.nbytes, 2 * X.nbytes + 8)
    assert "define void @kernel" in kernel.source
    assert "broadcast" in str(report)


def test_store_holds_diagonals_and_recompute_holds_inputs():
    w, x = np.ones(200), np.ones((300, 1))
    f = lambda w, x: xp.sum(xp.sin(w * x))
    stored, recomputed = (xp.explain(xp.grad(f, partials=p), w, x) for p in ("store", "recompute"))
    assert (stored.tape[0].partials, stored.bytes_held) == ("store", 300 * 200 * 8)
    assert (recomputed.tape[0].partials, recomputed.bytes_held) == ("recompute", w.nbytes + x.nbytes)
    assert {"sin", "cos"} <= set(stored.kernels[0].operations)
    assert "cos" not in stored.kernels[1].operations
    assert [kernel.bytes_written for kernel in recomputed.kernels] == [w.nbytes]


def test_auto_stores_only_what_is_dearer_to_make_again():
    def written(depth, partials):
        def f(w, x):
            for _ in range(depth):
                x = xp.sin(x)
            return xp.sum(w * x) ** 2

        return (
            sum(k.bytes_written for k in xp.explain(xp.grad(f, partials=partials), X, X).kernels) // X.nbytes
        )

    assert (written(1, "auto"), written(8, "auto"), written(8, "recompute")) == (1, 2, 1)


def test_it_says_what_forced_each_evaluation():
    def f(x):
        return x * 2 if xp.sum(x * x) > 0 else x

    first, last = xp.explain(f, X).evaluations
    assert first.reason == "bool()"
    assert first.line == f"{__file__}:{f.__code__.co_firstlineno + 1}"
    assert (first.kernels, first.calls) == ((0,), ("greater",))
    assert (last.reason, last.kernels) == ("the results", (1,))


def test_cuda_source_needs_no_gpu():
    (kernel,) = xp.explain(xp.value_and_grad(chain), X[:10], X[:10], target="cuda").kernels
    assert "__global__" in kernel.source


def test_bad_input():
    with pytest.raises(ValueError, match="target must be"):
        xp.explain(chain, X, X, target="tpu")
    with pytest.raises(TypeError, match="needs a function"):
        xp.explain(X)
