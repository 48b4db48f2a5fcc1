"""What every transformed function can do: be pickled, be a method, and give short tracebacks."""

import copy
import gc
import inspect
import pickle
import time
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.processes import ROOT, python

X = np.array([0.5, 2.0])


def loss(x, scale=2.0):
    """A loss."""
    return np.sum(np.sin(x)) * scale


TRANSFORMS = {
    **{
        name: getattr(xp, name)
        for name in ("grad", "value_and_grad", "jacfwd", "jacrev", "jacobian", "hessian")
    },
    **{name: getattr(xp, name) for name in ("vmap", "jit", "checkpoint")},
    "nested": lambda f: xp.jit(xp.vmap(xp.grad(f=f, argnums=(0,), partials="store"), in_axes=[0])),
}


def flat(tree):
    return np.concatenate([np.ravel(each) for each in (tree if isinstance(tree, tuple) else (tree,))])


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_pickling_and_the_attributes_of_a_function(transform):
    f = transform(loss)
    assert_allclose(flat(pickle.loads(pickle.dumps(f))(X)), flat(f(X)))
    assert (f.__name__, f.__doc__, inspect.signature(f)) == ("loss", "A loss.", inspect.signature(loss))
    assert copy.deepcopy(f) is f


def test_other_transforms_can_be_pickled():
    assert_allclose(pickle.loads(pickle.dumps(xp.sparse_jacobian(np.sin)))(X).diagonal(), np.cos(X))
    assert_allclose(pickle.loads(pickle.dumps(xp.elementwise(abs)))(-X), X)


def test_numerical_can_be_pickled():
    assert_allclose(pickle.loads(pickle.dumps(xp.grad(xp.numerical(loss))))(X), 2 * np.cos(X), rtol=1e-6)


def test_a_worker_keeps_one_function_for_all_its_tasks():
    saved = pickle.dumps(xp.jit(xp.grad(loss)))
    assert pickle.loads(saved) is pickle.loads(saved)


class Model:
    def __init__(self, scale):
        self.scale, self.slope = scale, xp.grad(self.value)

    def value(self, x):
        return self.scale * x * x

    @xp.jit
    def doubled(self, x):
        return 2 * self.value(x)


def test_methods_and_objects_that_hold_their_own_gradients():
    model = Model(3.0)
    assert pickle.loads(pickle.dumps(model.doubled))(1.0) == 6 == pickle.loads(pickle.dumps(model)).slope(1.0)
    model.scale = 4.0
    assert pickle.loads(pickle.dumps(model.slope))(1.0) == 8
    assert pickle.loads(pickle.dumps(Model.doubled)) is Model.doubled


SCRIPT = """
import multiprocessing, subprocess, sys
import cloudpickle, numpy as np, dualarray as xp

@xp.custom_jvp
def cube(x):
    return x**3

@cube.defjvp
def rule(primals, tangents):
    return cube(*primals), 3 * primals[0] ** 2 * tangents[0]

@xp.jit
@xp.grad
def slope(x):
    return cube(x)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(slope, [1.0, 2.0]), pool.map(xp.grad(cube), [3.0]), flush=True)
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(4.0))"
    subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(slope), check=True)
"""


def test_decorated_functions_of_a_script_reach_other_processes(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    program = f"import subprocess, sys; subprocess.run([sys.executable, {str(script)!r}], check=True)"
    assert python(program, PYTHONPATH=str(ROOT)).splitlines() == ["[3.0, 12.0] [27.0]", "48.0"]


def mistaken(x):
    return np.sum(helper(x))


def helper(x):
    return np.concatenate([x[..., None], np.ones((5, 5))])


CALLS = {
    **{name: lambda t=transform: t(mistaken)(xp.asarray(X)) for name, transform in TRANSFORMS.items()},
    "jvp": lambda: xp.jvp(mistaken, (X,), (X,)),
    "vjp": lambda: xp.vjp(mistaken, X),
    "hvp": lambda: xp.hvp(mistaken, (X,), (X,)),
    "explain": lambda: xp.explain(xp.grad(mistaken), X),
    "profile": lambda: xp.profile(xp.grad(mistaken), X),
}


def frames(call):
    with pytest.raises(ValueError, match="shapes must match") as caught:
        call()
    return traceback.extract_tb(caught.tb)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_traceback_ends_at_the_users_line(call):
    found = frames(call)
    assert [each.name for each in found[-2:]] == ["mistaken", "helper"]
    assert {each.filename for each in found} == {__file__}


def test_a_setting_shows_all_frames():
    with xp.config(full_tracebacks=True):
        found = frames(CALLS["grad"])
    assert len(found) > 10 and found[-1].filename != __file__


def test_causes_are_shortened_and_other_libraries_keep_their_frames():
    def f(x):
        try:
            return helper(x)
        except ValueError as error:
            raise KeyError(inspect.getsource(len)) from error

    with pytest.raises(TypeError) as caught:
        xp.grad(f)(X)
    assert traceback.extract_tb(caught.tb)[-1].filename == inspect.__file__
    assert [each.name for each in traceback.extract_tb(caught.value.__context__.__traceback__)] == [
        "f",
        "helper",
    ]


def test_a_callback_of_the_collector_does_not_stop_a_replay():
    def f(x):
        return np.sum([[x * i] for i in range(40)])

    thresholds, jitted = gc.get_threshold(), xp.jit(xp.grad(f))
    gc.callbacks.append(lambda *_: time.perf_counter())
    gc.set_threshold(10)
    try:
        notes = xp.explain(jitted, 1.0).jit
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
    assert len(notes) == 1 and "replays" in notes[0]
