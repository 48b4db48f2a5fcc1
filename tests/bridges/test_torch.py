import pickle
import traceback
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import gradcheck, gradgradcheck

import dualarray as xp
from tests.bridges.functions import nested, noisy, simulate, spectrum

# PyTorch's forward mode imports a module of its own that warns.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's own use of it
WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["plain", "jit"])


def tensor(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return (torch.rand(shape, dtype=dtype, generator=generator) + 0.5).requires_grad_()


@WRAPS
@pytest.mark.parametrize(
    ("f", "args"),
    [
        (simulate, (tensor(3), tensor(3))),
        (simulate, (tensor(3), tensor(3).detach())),
        (spectrum, (tensor(4, dtype=torch.complex128),)),
        (lambda a, s: (np.linalg.det(a) * s, a.T, a), (tensor(2, 2), tensor())),
        (lambda x, i: x[i] ** 3, (tensor(3), torch.tensor([2, 2, 0]))),
    ],
)
def test_derivatives_pass_pytorchs_checks(f, args, wrap):
    layer = xp.to_torch(wrap(f))
    assert gradcheck(layer, args, check_forward_ad=True)
    assert gradgradcheck(layer, args, check_fwd_over_rev=True)


@WRAPS
def test_containers_keywords_and_integer_results(wrap):
    w, b, x = tensor(2, 3), tensor(1), np.arange(3.0) / 9
    out = xp.to_torch(wrap(nested))({"w": w, "b": [b]}, x, power=3, label="a")
    assert out["pair"][1].dtype == torch.int64 and not out["pair"][1].requires_grad
    expected = torch.sum(torch.tanh(w @ torch.tensor(x) + b) ** 6)
    torch.testing.assert_close(
        torch.autograd.grad(out["pair"][0], (w, b)), torch.autograd.grad(expected, (w, b))
    )


def test_torch_func():
    ours, theirs = xp.to_torch(lambda x: np.sin(x) * np.sum(x**2)), lambda x: torch.sin(x) * torch.sum(x**2)
    x = tensor(4, 3).detach()
    for transform in (
        torch.func.vmap,
        torch.func.jacrev,
        torch.func.jacfwd,
        lambda f: torch.func.hessian(lambda x: f(x).sum()),
        lambda f: torch.func.vmap(torch.func.grad(lambda x: f(x).sum()), in_dims=1),
        lambda f: torch.func.grad(lambda x: torch.func.vmap(f)(x).sum()),
    ):
        torch.testing.assert_close(transform(ours)(x), transform(theirs)(x))


def test_results_have_the_precision_of_the_tensors_and_arguments_are_not_written_to():
    rates, state = tensor(3, dtype=torch.float32), torch.ones(3)
    path = xp.to_torch(simulate)(rates, state)
    path.sum().backward()
    assert path.dtype == rates.grad.dtype == torch.float32 and state.tolist() == [1, 1, 1]
    assert_allclose(path.detach(), simulate(rates.detach().numpy(), np.ones(3)), rtol=1e-6)


def test_a_result_can_be_changed_in_place():
    x = tensor(3)
    y, again = xp.to_torch(lambda x: (np.exp(x),) * 2)(x)
    y.mul_(2).sum().backward()
    torch.testing.assert_close((x.grad, again), (2 * x.exp(), x.exp()))


def test_a_first_derivative_runs_the_function_once_and_a_second_refuses_other_draws():
    x = tensor(3)
    y = xp.to_torch(noisy())(x)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    torch.testing.assert_close(slope, 2 * y / x)
    with pytest.raises(xp.DerivativeError, match="Seed its random numbers"):
        slope.sum().backward()


def test_large_tensors_are_not_copied():
    layer, x = xp.to_torch(lambda x: np.tanh(x) * 2), torch.ones(1 << 20, dtype=torch.float64)
    reduce = xp.to_torch(lambda x: np.sum(x * x))
    layer(x), reduce(x)
    tracemalloc.start()
    assert float(reduce(x)) == 1 << 20
    assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    y = layer(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * y.nbytes


def test_what_the_function_keeps_does_not_change_with_the_tensor():
    log, x = [], torch.ones(1 << 16, dtype=torch.float64)
    same = xp.to_torch(lambda x: log.append(x * 2) or x)(x)
    x.zero_()
    assert float(log[0][0]) == 2 and float(same[0]) == 1


def test_torch_compile_leaves_the_call_alone():
    layer, x = xp.to_torch(np.sin), tensor(3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.compile(lambda x: layer(2 * x).sum(), backend="eager")(x).backward()
    torch.testing.assert_close(x.grad, 2 * torch.cos(2 * x))
    assert not [each for each in caught if "dualarray" in str(each.message)]


def test_it_can_be_pickled():
    layer = pickle.loads(pickle.dumps(xp.to_torch(spectrum)))
    assert_allclose(layer(torch.ones(2)), spectrum(np.ones(2)))


def test_errors():
    with pytest.raises(TypeError, match=r"bfloat16.*\.float\(\)"):
        xp.to_torch(np.sin)(torch.ones(2, dtype=torch.bfloat16))
    with pytest.raises(ValueError) as caught:
        xp.to_torch(lambda x: x + np.ones(4))(tensor(3))
    assert traceback.extract_tb(caught.tb)[-1].name == "<lambda>"
