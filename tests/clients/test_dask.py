import os
from unittest import mock

import cloudpickle
import dask
import dask.array as da
import distributed
import numpy as np
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import dualarray as xp
import dualarray.numpy
from dualarray.dask import value_and_grad
from tests.checks import LARGE

PARAMS = {"w": np.array([0.5, -1.0, 2.0]), "b": 0.25}
X = np.random.default_rng(0).standard_normal((1000, 3))
Y = np.sin(X[:, 0])
MEMORY_LIMIT = 500e6


def loss(params, x, y):
    return np.sum((np.tanh(x @ params["w"] + params["b"]) - y) ** 2)


def assert_as_in_one_process(result):
    (value, gradient), (expected, slopes) = result, xp.value_and_grad(loss)(PARAMS, X, Y)
    assert (type(gradient["w"]), type(gradient["b"])) == (np.ndarray, float)
    assert_allclose([value, gradient["b"], *gradient["w"]], [expected, slopes["b"], *slopes["w"]], rtol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, xp.asarray])
def test_chunks_need_not_line_up(convert):
    x, y = da.from_array(X, (300, 2)).map_blocks(convert), da.from_array(Y, 170)
    value, gradient = value_and_grad(loss)(PARAMS, x, y=y)
    assert_as_in_one_process((value, {"w": gradient["w"], "b": gradient["b"]}))


def test_one_array_may_have_chunks_of_unknown_length():
    x = da.from_array(Y, 10)
    slopes = value_and_grad(lambda x, a, b: np.sum(a * x + b), (1, 2))(x[x > 0.9], 1.0, 0.0)[1]
    assert_allclose(slopes, [Y[Y > 0.9].sum(), np.sum(Y > 0.9)])


def test_a_chunk_is_one_task_and_one_kernel():
    x, results = da.full(3 * LARGE, 0.5, chunks=LARGE) + da.ones(3 * LARGE, chunks=LARGE), []
    call = lambda: value_and_grad(lambda w, x: np.sum(np.tanh(w * x)))(1.0, x)
    with dask.config.set(scheduler="sync"), Callback(posttask=lambda key, result, *_: results.append(result)):
        report = xp.explain(call)
    assert len(report.kernels) == 3
    assert max(map(np.size, results)) == 1  # no chunk is ever the result of a task


def test_progress_is_shown(capsys):
    assert_as_in_one_process(
        value_and_grad(loss, progress=True)(PARAMS, da.from_array(X, 500), da.asarray(Y))
    )
    assert "100% Completed" in capsys.readouterr().out


def test_compiled_functions_and_numpys_stand_ins_can_be_sent_to_workers():
    inner = xp.elementwise(lambda r: r * r if r > 0 else -r)
    outer = xp.elementwise(lambda r: inner(r) + inner(r - 1))
    f = lambda w, x: dualarray.numpy.sum(outer(w * x))
    step, sent = xp.jit(xp.value_and_grad(f)), lambda obj: cloudpickle.loads(cloudpickle.dumps(obj))
    expected = step(2.0, Y)
    assert sent(step)(2.0, Y) == expected
    assert sent(dualarray.numpy.linalg) is dualarray.numpy.linalg


def loop_and_solvers(params, x):
    rate, level = params
    total = 0.0
    for each in np.repeat(x, 4):
        total += rate * each if each > 0 else level * each * each
    root = brentq(lambda r: r**3 + r - level, -5, 5, xtol=1e-14)
    decay = solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], rtol=1e-5).y[0, -1]
    return total + np.sum(x * x) * root * decay


def assert_loops_and_solvers_agree():
    params = np.array([0.5, 2.0])
    value, gradient = value_and_grad(loop_and_solvers)(params, da.from_array(Y, 500))
    expected = xp.value_and_grad(loop_and_solvers)(params, Y)
    assert_allclose([value, *gradient], [expected[0], *expected[1]], rtol=1e-10)


def test_loops_and_solvers_in_threads():
    assert_loops_and_solvers_agree()


def test_loops_and_solvers_on_a_cluster(client):
    assert_loops_and_solvers_agree()


def test_workers_adopt_nothing_if_the_caller_does_not():
    with xp.config(adopt=False), pytest.raises(xp.DerivativeError):
        value_and_grad(lambda w, x: float(w) * np.sum(x))(1.0, da.from_array(Y, 500))


def test_bad_input():
    x, y, f = da.from_array(X, 300), da.from_array(Y, 300), value_and_grad(loss)
    with pytest.raises(TypeError, match="needs Dask arrays"):
        f(PARAMS, X, Y)
    with pytest.raises(ValueError, match=r"one known number of rows, received \[1000, 1\]"):
        f(PARAMS, x, y[:1])
    with pytest.raises(TypeError, match="argument 1 is differentiated"):
        value_and_grad(loss, 1)(PARAMS, x, y)
    with pytest.raises(ValueError, match="partials must be"):
        value_and_grad(loss, partials="keep")
    with pytest.raises(xp.DerivativeError, match=r"test_dask\.py"):
        xp.grad(lambda params: f(params, x, y)[0])(PARAMS)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.exp(x).mean(axis=0),
        lambda x: x.T @ x,
        lambda x: np.concatenate([x[1:7:2], x[[5, 2]]]).var(axis=1),
        lambda x: np.where(x > 0, x, np.zeros_like(x)).cumsum(axis=0),
    ],
)
def test_chunks_stay_dualarrays_and_keep_their_partials(f):
    x = xp.dual(X[:8], X[None, 8:16])
    got, expected = f(da.from_array(x, (3, 2))).compute(), f(x)
    assert_allclose(got.primal, expected.primal)
    assert_allclose(got.partials, expected.partials)


def test_dask_knows_the_size_of_a_chunk():
    assert 3 * X.nbytes <= dask.sizeof.sizeof(xp.dual(X, [X, X])) < 4 * X.nbytes


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    patient = {"distributed.comm.timeouts.connect": "300s", "distributed.comm.timeouts.tcp": "300s"}
    with (
        mock.patch.dict(os.environ),  # Dask sets its workers' variables in this process
        dask.config.set(patient),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, timeout=300) as client:
        client.wait_for_workers(2, timeout=300)
        yield client


def test_a_cluster_gives_the_gradient_of_one_process(client, capsys):
    x, y = da.from_array(xp.asarray(X), (100, 3)), da.from_array(Y, 100)
    assert_as_in_one_process(value_and_grad(loss, progress=True)(PARAMS, x, y))
    assert "Completed" in capsys.readouterr().out
    assert isinstance((x * 2).sum(axis=0).compute(), xp.DualArray)


def test_data_may_be_larger_than_the_memory_of_the_cluster(client):
    length, count = 2_000_000, 75
    x = da.map_blocks(
        lambda block_id: np.full(length, block_id[0] / count), chunks=((length,) * count,), dtype=float
    )
    assert x.nbytes > 2 * MEMORY_LIMIT
    workers, f = client.run(os.getpid), lambda w, x: np.sum((w * x - 1) ** 2)
    expected = np.multiply(length, xp.value_and_grad(f)(3.0, np.arange(count) / count))
    assert_allclose(value_and_grad(f)(3.0, x), expected, rtol=1e-12)
    assert client.run(os.getpid) == workers  # none was restarted for its memory


def test_a_worker_may_be_lost_midway(client, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()

    def load(chunk, block_id):
        if block_id[0] == 10 and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return chunk

    x = da.from_array(X, (50, 3)).map_blocks(load, meta=X[:0])
    assert_as_in_one_process(value_and_grad(loss)(PARAMS, x, da.from_array(Y, 50)))
    assert not fuse.exists()
    client.wait_for_workers(2, timeout=300)  # a worker that is still starting does not close cleanly
