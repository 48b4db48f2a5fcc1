"""Reductions that share rows run tile by tile. See Note [Tiling]."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.backends.cuda.backend import CudaBackend
from dualarray.backends.protocol import TileLimits
from dualarray.compiler.fusion import tiling
from dualarray.compiler.plans import plan_for
from tests.checks import peak_bytes, together
from tests.compiler.test_fusion import prepared


def softmax(x, axis):
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


@pytest.mark.parametrize("name", ["cross_entropy", "peak_fit", "kmeans"])
def test_value_and_gradient_take_one_trip_through_memory(name):
    (kernel,) = xp.explain(*prepared(name)).kernels
    assert kernel.operations.count("exp") <= 1


def test_only_results_are_stored_whole(rng):
    x = xp.asarray(rng.random((2003, 300)))
    assert peak_bytes(lambda: together([softmax(np.sin(x), 1)])) < 1.5 * x.nbytes


def test_a_gpu_gets_tiles_if_there_are_enough_for_its_processors(rng):
    assert len(xp.explain(softmax, rng.random((2003, 300)), 1, target="cuda").kernels) == 1
    assert len(xp.explain(softmax, rng.random((40, 15_000)), 1, target="cuda").kernels) == 3


def test_results_do_not_depend_on_the_number_of_threads(rng):
    x, w = rng.random((2003, 300)), rng.random(300)
    gradient, results = xp.value_and_grad(lambda w, x: np.sum(softmax(w * x, 1) * x)), []
    for threads in (1, 2, 7):
        with xp.config(threads=threads):
            results.append(np.hstack(gradient(w, x)))
    assert_array_equal(results[1:], results[:-1])
    replay = xp.jit(gradient)
    replay(w, x)
    assert_allclose(np.hstack(replay(w, x)), results[0], rtol=1e-12)
    with xp.config(fusion="off"):
        assert_allclose(results[0], np.hstack(gradient(w, x)), rtol=1e-11)


def reductions_and_broadcasts(seed, *arrays):
    """Some steps keep to a tile, and others read across tiles or need a finished total."""
    rng, arrays = np.random.default_rng(seed), list(arrays)

    def pick(options):
        return options[rng.integers(len(options))]

    for _ in range(rng.integers(2, 6)):
        x, y, rank = arrays[-1], pick(arrays), arrays[0].ndim
        axes = pick([-1, -1, -1, 0, rank - 2, None, (0, -1)])
        total = pick([np.mean, np.mean, np.max] if x.dtype.kind == "f" else [np.mean])(
            x * y, axes, keepdims=True
        )
        total = pick([total, total, np.cos(total), total[::-1], total[:1], total + np.mean(total)])
        arrays += [total, pick([np.sin(x - total), np.exp(x * y / 4) * total, y[::-1] / 2 + total * x])]
    return [arrays[-1], np.sum(arrays[-1], pick([0, -1, None])), pick(arrays)]


def check_random_program(seed, device="cpu"):
    rng = np.random.default_rng(seed)
    shape = [(37, 19), (7, 11, 6), (21, 3), (9, 9, 9)][seed % 4]
    args = [rng.uniform(-1, 1, each) for each in (shape[-1:], shape, shape)]
    args[2] = args[2] * (0.6 + 0.3j) if seed % 7 == 0 else args[2]
    args[0] = np.broadcast_to(args[0], shape)

    def loss(*args):
        return sum(np.sum(np.sin(np.real(x))) for x in reductions_and_broadcasts(seed, *args))

    with xp.config(fusion="off"):
        expected = [*reductions_and_broadcasts(seed, *args), *xp.grad(loss, (1, 2))(*args)]
    with xp.config(fusion="always", device=device):
        got = [
            *together(reductions_and_broadcasts(seed, *map(xp.asarray, args))),
            *xp.grad(loss, (1, 2), device=device)(*args),
        ]
    for each, reference in zip(got, expected, strict=True):
        assert_allclose(each, reference, rtol=1e-9, atol=1e-10)


@pytest.fixture
def short_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "MIN_FUSED_ELEMENTS", 1)
    for backend in (CpuBackend, CudaBackend):
        limits = TileLimits(
            1 << 17, 1 << 21, 10, 5, min_points=0, min_lanes=1, min_piece_bytes=1, partial_share=0
        )
        monkeypatch.setattr(backend, "target", backend.target._replace(tiles=limits))
    plan_for.cache_clear()
    yield
    plan_for.cache_clear()


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed, short_tiles):
    check_random_program(seed)


@pytest.mark.parametrize("seed", [0, 1])
def test_random_programs_on_a_gpu(seed, short_tiles, emulator):
    emulator.backwards = seed % 2 == 1
    check_random_program(seed, "cuda")
    assert "tiled" in emulator.launches
