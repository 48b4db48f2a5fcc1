"""What lies at a limit works, and what lies beyond is refused at once."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE
from tests.layouts import LAYOUTS, laid_out


@pytest.mark.parametrize("fusion", ["off", "always"])
def test_the_greatest_rank(fusion, rng):
    x = rng.random((2, 1, 3, 2, 1, 2) + (1,) * 58)
    with xp.config(fusion=fusion):
        gradient = xp.grad(lambda x: np.sum(x.T[..., [0, 0, 1]] ** 2) + np.sum(x[[1, 1]]))(x)
    expected = np.concatenate([4 * x[:1], 2 * x[1:] + 2])
    assert_allclose(gradient.ravel(), expected.ravel())


def test_more_axes_or_elements_than_an_array_can_have():
    with pytest.raises(ValueError, match="at most 64 axes"):
        (xp.ones(LARGE) * 2).reshape((1,) * 64 + (-1,)) + 1
    with pytest.raises(ValueError, match=r"2\*\*58 elements"):
        xp.ones((2**32, 1)) * xp.ones(2**32)


def test_many_axes_that_no_kernel_can_merge(rng):
    x = rng.random((2,) * 17)
    axes = tuple(range(0, 17, 2))
    assert_allclose(np.sum(xp.asarray(x).T * x, axis=axes), np.sum(x.T * x, axis=axes))


def nested(transform, depth, f):
    return functools.reduce(lambda f, _: transform(f), range(depth), f)


def test_the_deepest_nesting():
    assert nested(xp.grad, 64, lambda x: 2 * x)(1.0) == 0
    with pytest.raises(RecursionError, match=r"nested more than 64 deep, at .*test_limits\.py"):
        nested(xp.grad, 65, lambda x: 2 * x)(1.0)
    assert nested(xp.grad, 8, xp.exp)(0.0) == 1


def test_a_scalar_function_that_unrolls_without_end(monkeypatch):
    monkeypatch.setattr("dualarray.frontend.statements._MAX_STEPS", 500)

    def tree(x, depth):
        return x if depth == 0 else tree(x / 2, depth - 1) + tree(math.sin(x), depth - 1)

    with pytest.raises(TypeError, match=r"too large for one kernel.*test_limits\.py"):
        xp.elementwise(lambda x: tree(x, 20))(np.ones(3))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_arguments_in_awkward_memory(layout, rng):
    plain = rng.random((317, 331))
    x, f = laid_out(plain, layout), lambda x: np.sum(x * x[::-1])
    replayed = xp.jit(xp.grad(f))
    for gradient in (xp.grad(f), replayed, replayed):
        assert_allclose(gradient(x), 2 * plain[::-1])
    if layout != "swapped":
        assert_allclose(f(xp.asarray(x, copy=False)), f(plain))


def test_places_beyond_32_bits():
    """The memory is never touched but for these rows, so the system does not provide it."""
    memory = np.zeros((2**16 + 1, 2**15), np.int8)
    memory[-1, :] = 3
    x = xp.asarray(memory, copy=False)
    assert xp.sum(x[:: 2**14] + 1, axis=1).tolist() == [2**15] * 4 + [2**17]
    ones = xp.ones(2**16 + 1, dtype=xp.int8)
    assert xp.sum(ones[:, None] * xp.asarray(memory[-1])) == 3 * memory.size


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])
USES = {
    "asarray": xp.asarray,
    "operand": lambda bad: xp.ones(2) * bad,
    "assigned": lambda bad: xp.ones((1, 2)).__setitem__(0, bad),
    "partials": lambda bad: xp.dual(np.ones(2), [bad]),
    "variable": lambda bad: xp.grad(lambda x: 1.0)(bad),
    "constant": lambda bad: xp.grad(lambda x, y: np.sum(x * y))(np.ones(2), bad),
}


@pytest.mark.parametrize("use", ["asarray", "operand", "assigned", "partials"])
@pytest.mark.parametrize("bad", [MASKED, [MASKED]], ids=["masked", "masked rows"])
def test_a_mask_is_never_dropped(bad, use):
    with pytest.raises(TypeError):
        USES[use](bad)


def test_a_masked_argument_keeps_its_mask():
    assert USES["constant"](MASKED).tolist() == [1, 0]
    assert xp.grad(lambda x: np.sum(x * x))(MASKED).tolist() == [2, 0]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "bad",
    [np.array([1.0, None]), np.array(["1", "2"]), np.zeros(2, "f8,f8")],
    ids=["object", "string", "records"],
)
def test_what_arrays_cannot_hold_is_refused(bad, use):
    with pytest.raises(TypeError):
        USES[use](bad)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_product_of_a_matrix_is_not_taken_for_an_elementwise_one():
    m = np.matrix([[1.0, 2.0], [3.0, 4.0]])
    assert_allclose(USES["operand"](m), np.ones(2) * m)
    assert_allclose(USES["constant"](m), [3, 7])
    assert_allclose(m * xp.ones((2, 2)), m * np.ones((2, 2)))
    assert_allclose(xp.asarray(m) * 2, 2 * m)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_no_text_of_the_users_reaches_a_kernel(target):
    def intruder(intruder_x):
        intruder_y = intruder_x * 2
        if intruder_y < 0:
            raise ValueError('intruder"; */ }\n')
        return intruder_y

    intruder.__name__ = intruder.__qualname__ = 'intruder() {"\n'
    gradient = xp.grad(lambda tree: np.sum(xp.elementwise(intruder)(tree["intruder */"]) ** 2))
    kernels = xp.explain(gradient, {"intruder */": np.ones(LARGE)}, target=target).kernels
    assert kernels
    assert not any("intruder" in kernel.source or "test_limits" in kernel.source for kernel in kernels)


def test_a_namespace_from_exec_does_not_lead_adoption_into_the_builtins():
    namespace = {}
    exec("def twice(x): return 2 * x", namespace)
    assert xp.grad(lambda x: namespace["twice"](x) * float(3))(1.0) == 6
