"""Random draws under `vmap`, and in the chunks of a Jacobian."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.transforms import jacobians
from tests.transforms.jit.counting import counted

DRAWS = {
    "located": lambda rng, x: rng.normal(x, 2.0),
    "sized": lambda rng, x: x + rng.random((2, 3)).sum(),
    "integers": lambda rng, x: x + rng.integers(1 << 40),
    "by position": lambda rng, x: x + rng.uniform(0, 1, 4)[2],
    "parameters": lambda rng, x: x + rng.poisson([5.0, 500.0])[1],
    "permutation": lambda rng, x: x * np.arange(9.0)[rng.permutation(9)][0],
    "choice": lambda rng, x: x + rng.choice(99, 3, replace=False)[0],
    "scipy": lambda rng, x: scipy.stats.t.rvs(3, loc=x, random_state=rng),
    "seeded": lambda rng, x: x + np.random.default_rng(3).normal(),
}


@pytest.mark.parametrize("name", DRAWS)
def test_vmap_draws_what_a_loop_would(name):
    ours, theirs, xs = np.random.default_rng(0), np.random.default_rng(0), np.arange(1.0, 6)
    mapped = xp.vmap(lambda x: DRAWS[name](ours, x))
    jitted = counted(mapped)
    for f in (mapped, jitted, jitted):
        assert_allclose(f(xs), [DRAWS[name](theirs, x) for x in xs])
    assert jitted.runs() == 1


def test_nested_maps_and_the_global_generator():
    np.random.seed(0)
    drawn = xp.vmap(xp.vmap(xp.grad(lambda x: x * np.random.rand())))(np.ones((2, 3)))
    assert_allclose(drawn, np.random.RandomState(0).rand(2, 3))


def test_a_draw_that_cannot_differ_between_slices_is_refused(rng):
    with pytest.raises(TypeError, match=r"shuffle.*each slice"):
        xp.vmap(lambda x: rng.shuffle([1, 2]) or x)(np.ones(2))


@pytest.fixture
def chunked(monkeypatch):
    monkeypatch.setattr(jacobians, "_BUDGET", 8)


@pytest.mark.parametrize("transform", [xp.jacfwd, xp.jacobian, lambda f: xp.jit(xp.jacfwd(f))])
def test_the_chunks_of_a_jacobian_share_one_set_of_draws(transform, chunked):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)

    def matrix(rng):
        order = np.arange(5)
        rng.shuffle(order)
        return rng.normal(size=(6, 5))[:, order] * rng.random()

    jacobian = transform(lambda x: matrix(ours) @ x)
    for _ in range(2):
        assert_allclose(jacobian(np.ones(5)), matrix(theirs))


def test_chunks_with_draws_that_are_not_seen_are_refused(chunked):
    frame = pd.DataFrame({"a": np.arange(9.0)})
    with pytest.raises(ValueError, match="chunks would not belong together"):
        xp.jacfwd(lambda x: x * frame.sample(5)["a"].to_numpy())(np.ones(5))


def test_a_negative_scale_is_an_error_under_a_transform_too(rng):
    for f in (xp.grad(lambda s: rng.normal(0, s)), xp.jit(lambda s: rng.normal(0, s))):
        f(1.0)
        with pytest.raises(ValueError, match="scale < 0"):
            f(-1.0)
