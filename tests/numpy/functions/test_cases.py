"""Every case against NumPy: values, dtypes, views, derivatives and batches."""

import inspect
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.interop.numpy.functions import dispatch
from dualarray.interop.numpy.functions.dispatch import call_function
from tests.checks import check_first_derivatives, check_second_derivatives, random_like
from tests.numpy.functions.cases import CASES, FLOATS, lookup
from tests.numpy.functions.running import as_function, assert_alike, inputs, ours, run

CALLS = {name: [call for own, call in CASES if own == name] for name, _ in CASES}
WITH_FLOATS = {
    name: found for name, calls in CALLS.items() if (found := [c for c in calls if inputs(c, FLOATS)])
}

CHANGES = [
    lambda x: x.astype(np.float32),
    lambda x: x + 0.5j * np.cos(7 * x),
    lambda x: np.nan_to_num(x * 7).astype(int),
]

#: Calls with these in them give a Python object, or have a shape or dtype that depends on the data.
NOT_BATCHED = re.compile(
    r"array2string|array_(repr|str|equ)|allclose|nonzero\(|argwhere|where\(A\)|unique|1d\(v|trim_zeros|real_if_close"
    r"|sturges|'fd'|heapsort|full=True"
)


def each(calls, check):
    for call in calls:
        try:
            check(call)
        except Exception as error:
            error.add_note(call)
            raise


def check_result(call, arrays=None):
    arrays = arrays or inputs(call)
    expected, got = run(call, arrays), run(call, {name: ours(x) for name, x in arrays.items()})
    assert_alike(got, expected)
    for array in got[1] + expected[1]:  # views follow, and copies do not
        if array.ndim:
            array[...] = 1
    assert_alike(got, expected)


def check_other_dtypes(call):
    for change in CHANGES:
        arrays = {name: change(x) if name in FLOATS else x for name, x in inputs(call).items()}
        try:
            run(call, arrays)
        except (TypeError, ValueError):
            continue
        check_result(call, arrays)


def check_derivatives(call):
    function, args = as_function(call)
    check_first_derivatives(function, args, function)


def check_batch(call):
    function, args = as_function(call)
    batches = [x + 1e-3 * random_like(np.random.default_rng(0), x, 2) for x in args]
    expected = [function(*slices) for slices in zip(*batches)]
    assert_allclose(xp.vmap(function)(*batches), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", CALLS)
def test_results_in_each_dtype_that_numpy_takes(name):
    each(CALLS[name], check_result)
    each(CALLS[name], check_other_dtypes)


@pytest.mark.parametrize("name", WITH_FLOATS)
def test_derivatives_and_batches(name):
    calls = WITH_FLOATS[name]
    each(calls, check_derivatives)
    each([call for call in calls if not NOT_BATCHED.search(call)], check_batch)
    check_second_derivatives(*as_function(calls[-1]))


@pytest.mark.parametrize("name", CALLS)
def test_lists_of_arrays_stand_for_arrays(name):
    def listed(convert):
        def change(x):
            return convert(x) if isinstance(x, np.ndarray) and x.ndim and x.size else x

        call = CALLS[name][0]
        args, kwargs = run(
            f"(lambda *args, **kwargs: (args, kwargs)){call[call.index('(') :]}", inputs(call)
        )[0]
        return tuple(map(change, args)), {key: change(x) for key, x in kwargs.items() if key != "like"}

    with warnings.catch_warnings(action="ignore"):
        try:
            args, kwargs = listed(np.ndarray.tolist)
            expected = lookup(name)(*args, **kwargs)
        except (TypeError, AttributeError):  # NumPy needs an array here
            return
        assert_alike(call_function(lookup(name), *listed(lambda x: list(xp.asarray(x)))), expected)


def test_every_parameter_of_numpys_is_taken():
    for name in CALLS:
        entry = dispatch.find_implementation(lookup(name))
        try:
            parameters = inspect.signature(lookup(name)).parameters.values()
        except ValueError:  # before NumPy 2.4, functions written in C have no signature
            continue
        if entry and entry.keywords is not None:
            positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
            keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
            assert entry.out == (positional.index("out") if "out" in positional else None), name
            assert keywords - {"out"} <= entry.keywords, name
            assert len(set(positional) - {"out"}) <= entry.positional, name


def test_every_case_on_a_gpu_without_kernels(gpu):
    """Whatever a function makes for itself must be on its operands' device, which need not be the default."""

    def check(call):
        arrays = {name: ours(x) for name, x in inputs(call).items()}
        with xp.config(device="cpu", fusion="off"):
            assert_alike(run(call, arrays), run(call, inputs(call)))

    each([call for _, call in CASES], check)


SPREAD = [
    "np.nanvar(N, 1, ddof=1)",
    "np.interp(y, t, w)",
    "np.pad(A, ((1, 2), (2, 0)), 'reflect')",
    "np.einsum('nki,kj,nkj->nk', T, A, T)",
    "np.convolve(y, u, 'same')",
    "np.median(A)",
    "np.sinc(A)",
    "np.bincount(i, v)",
]


@pytest.mark.parametrize("call", SPREAD)
def test_a_spread_on_every_path(call, path):
    names, result = list(inputs(call)), run(call, inputs(call))[0]
    weights = random_like(np.random.default_rng(0), result)

    def loss(*arrays):
        return np.sum(weights * run(call, dict(zip(names, arrays)))[0])

    both = xp.value_and_grad(loss, tuple(place for place, name in enumerate(names) if name in FLOATS))
    got = both(*map(ours, inputs(call).values()))
    with xp.config(device="cpu", fusion="off"):
        assert_alike(got, (np.sum(weights * result), both(*inputs(call).values())[1]))
