"""What loops and their nests cost to record, to compile and to reverse."""

from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.loops import sites
from dualarray.loops.native import nest
from dualarray.loops.native.runner import NativeLoop
from dualarray.loops.tracing.statements import Statements
from tests.loops.rolling import check


def filtered(image, weights):
    out = np.zeros((12, 12))
    for i in range(12):
        for j in range(12):
            out[i, j] = np.sum(image[i : i + 3, j : j + 3] * weights)
    return (out * out).sum()


def test_a_small_convolution_rolls_under_jit():
    image, weights = np.sin(np.arange(196.0)).reshape(14, 14), np.arange(9.0).reshape(3, 3)
    reports = []
    with mock.patch.object(sites, "report_loop", lambda syntax, node, rolled, why: reports.append(rolled)):
        value = xp.jit(filtered)(image, weights)
    assert any(reports)
    assert_allclose(value, filtered(image, weights))


def test_the_passes_over_a_body_do_not_double_with_each_level():
    def deep(x):
        out = x * 0.0
        for a in range(5):
            for b in range(5):
                for c in range(2):
                    for d in range(2):
                        for e in range(2):
                            for f in range(2):
                                out[a] += x[b] * x[c + d + e + f]
        return out @ out

    with mock.patch.object(
        Statements, "iteration", autospec=True, side_effect=Statements.iteration
    ) as passes:
        check(deep, np.linspace(0.1, 1, 5))
    assert passes.call_count < 60


def test_a_loop_that_stores_nothing_is_not_run_again_for_its_reverse_pass():
    def smoothed(x):
        y = x * 1.0
        for i in range(1, 20):
            y[i] += 0.5 * y[i - 1]
        return y @ y

    with mock.patch.object(NativeLoop, "run", autospec=True, side_effect=NativeLoop.run) as runs:
        check(smoothed, np.linspace(0.1, 1, 20))
    assert runs.call_count == 2


def test_writing_one_element_of_a_large_table_brings_the_look_for_signals_little_nearer():
    def filled(x):
        table = np.zeros((1000, 1000))
        for i in range(1, 37):
            table[i, i] = np.sin(table[i - 1, i - 1] + x[0])
        return table.sum()

    with mock.patch.object(nest, "iteration_work", side_effect=nest.iteration_work) as spy:
        check(filled, np.ones(1))
    assert 0 < max(nest.iteration_work(*call.args) for call in spy.call_args_list) < 2000
