"""The libraries under comparison, each behind the same three calls."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Engine(NamedTuple):
    """`prepare(loss)` gives a function of ``(params, *data)`` that returns a finished ``(value, gradients)``."""

    namespace: Any
    array: Callable[[np.ndarray], Any]
    prepare: Callable[[Callable[..., Any]], Callable[..., Any]]


def _dualarray(jit: bool) -> Engine:
    import dualarray as xp

    prepare = (lambda loss: xp.jit(xp.value_and_grad(loss))) if jit else xp.value_and_grad
    return Engine(xp, lambda x: xp.asarray(x, device="cpu"), prepare)


def _jax() -> Engine:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_enable_x64", True)

    def prepare(loss: Callable[..., Any]) -> Callable[..., Any]:
        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda *args: jax.block_until_ready(compiled(*args))

    return Engine(jax.numpy, lambda x: jax.numpy.asarray(x).block_until_ready(), prepare)


def _torch(compiled: bool) -> Engine:
    import torch
    from array_api_compat import torch as namespace

    def prepare(loss: Callable[..., Any]) -> Callable[..., Any]:
        forward = torch.compile(loss) if compiled else loss

        def run(params: Any, *data: Any) -> Any:
            value = forward(tuple(p.requires_grad_() for p in params), *data)
            return value.detach(), torch.autograd.grad(value, params)

        return run

    return Engine(namespace, lambda x: torch.from_numpy(x).clone(), prepare)


def _autograd() -> Engine:
    import autograd
    import autograd.numpy

    return Engine(autograd.numpy, np.array, autograd.value_and_grad)


ENGINES: dict[str, Callable[[], Engine]] = {
    "dualarray.jit": lambda: _dualarray(jit=True),
    "dualarray": lambda: _dualarray(jit=False),
    "jax": _jax,
    "jax.scan": _jax,
    "torch.compile": lambda: _torch(compiled=True),
    "torch": lambda: _torch(compiled=False),
    "autograd": _autograd,
}
