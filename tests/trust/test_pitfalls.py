"""Every case of `pitfalls`, on every path and in both modes."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
import dualarray.numpy
from tests.trust import pitfalls

CASES = {name[5:]: case for name, case in vars(pitfalls).items() if name.startswith("case_")}
GRADIENTS = [name for name, case in CASES.items() if "grad(" in inspect.getsource(case)]


def assert_passes(got, expected):
    pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
    for result, reference in pairs:
        result = np.asarray(result)
        rtol = 1e-5 if result.dtype == np.float32 else 1e-9
        assert_allclose(result, reference, rtol=rtol, atol=1e-12, equal_nan=True)


def run(name, grad):
    with np.errstate(all="ignore"):  # eager operations warn as NumPy's do
        assert_passes(*CASES[name](dualarray.numpy, grad))


def forward_grad(f, argnums=0):
    def gradient(*args):
        def of(x):
            return f(*args[:argnums], x, *args[argnums + 1 :])

        z = args[argnums]
        if z.dtype.kind != "c":
            return xp.jacfwd(of)(z)
        along_x, along_y = xp.jacfwd(lambda x, y: of(x + 1j * y), (0, 1))(z.real, z.imag)
        return along_x + 1j * along_y

    return gradient


def test_none_is_missing():
    assert (len(CASES), len(GRADIENTS)) == (46, 28)


@pytest.mark.parametrize("fusion", ["auto", "always", "off"])
@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name, fusion):
    with xp.config(fusion=fusion):
        run(name, xp.grad)


@pytest.mark.parametrize(
    "name", [name for name in CASES if "fork" not in name]
)  # CUDA does not survive a fork
def test_on_a_gpu(name, gpu, monkeypatch):
    if name in ("scalar_changes_every_step", "threads_share_an_array", "long_chain"):
        monkeypatch.setattr(pitfalls, "N", 1003)  # hundreds of launches, and an emulated GPU is slow
    run(name, xp.grad)


@pytest.mark.parametrize("name", GRADIENTS)
def test_in_forward_mode(name, path, monkeypatch):
    monkeypatch.setattr(pitfalls, "N", 37)  # each element is a direction
    run(name, forward_grad)


def replayed(f):
    """The second call, which the first has recorded."""
    jitted = xp.jit(f)
    return lambda *args: (jitted(*args), jitted(*args))[1]


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_under_jit(name):
    run(name, lambda f, argnums=0: replayed(xp.grad(f, argnums)))


@pytest.mark.parametrize("name", [name for name in CASES if name not in GRADIENTS and "fork" not in name])
def test_whole_cases_under_jit(name):
    """Each array that the case makes depends on the argument, and so all its work is recorded."""

    def case(keep):
        def array(data):
            return xp.where(keep, xp.asarray(data), xp.zeros((), dtype=np.asarray(data).dtype))

        used = re.findall(r"\bnp\.(\w+)", inspect.getsource(CASES[name]))
        namespace = {each: getattr(dualarray.numpy, each) for each in used}
        return CASES[name](SimpleNamespace(**namespace | {"array": array}), None)

    with np.errstate(all="ignore"):
        assert_passes(*replayed(case)(xp.asarray(True)))
