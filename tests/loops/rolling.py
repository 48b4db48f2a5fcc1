"""Ways to make loops roll, or not, whatever their length, and to compare the two."""

import contextlib
import linecache
import types
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.loops import sites
from dualarray.loops.native import runner


def _noting(reports):
    """A stand-in for `report_loop` that counts as dualarray's code, so that jit does not watch its list."""
    note = lambda syntax, node, rolled, reason: reports.append((node.lineno, rolled, reason))
    code = note.__code__.replace(co_filename=sites.__file__)
    return types.FunctionType(code, vars(sites), closure=note.__closure__)


@contextlib.contextmanager
def threshold(work):
    """Loops roll from this much work on. Gives the list of (line, rolled, reason) that they report."""
    reports = []
    limits = {"_MIN_WORK": work, "_MIN_GUARDED_WORK": work, "_MIN_OWN_TRIPS": max(work, 2)}
    with mock.patch.multiple(sites, report_loop=_noting(reports), **limits):
        yield reports


def always():
    return threshold(0)


def never():
    return threshold(1 << 60)


@contextlib.contextmanager
def native_operations():
    """Gives a list that, after the block, has the operations in the bodies of the native loops that ran."""
    found = []
    with mock.patch.object(runner, "compiled", side_effect=runner.compiled) as spy:
        yield found
    bodies = [call.args[0].body for call in spy.call_args_list]
    found += [body.equations[position].op.name for body in bodies for position in body.schedule]


def defined(source, filename, names):
    """The names after running the source, whose text can be found as that of a notebook's cell can."""
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), names)
    return names


def leaves(tree):
    return (
        [x for item in tree for x in leaves(item)] if isinstance(tree, (tuple, list)) else [np.asarray(tree)]
    )


def assert_rolls_unseen(transformed, *args, rtol=1e-10):
    """A transformed function gives the same when its loops roll as when Python runs them, and they do roll."""
    with never():
        expected = transformed(*args)
    with always() as reports:
        got = transformed(*args)
    assert any(rolled for _, rolled, _ in reports), reports
    for a, b in zip(leaves(got), leaves(expected), strict=True):
        assert_allclose(a, b, rtol=rtol, atol=rtol * np.abs(b).max(initial=0))
    return got


def check(f, *args):
    """The value of `f` is plain Python's, and its gradient that of the unrolled loop."""
    value, _ = assert_rolls_unseen(xp.value_and_grad(f), *args)
    assert_allclose(value, f(*(x.copy() if isinstance(x, np.ndarray) else x for x in args)), rtol=1e-10)
