"""The libraries under comparison, on the first GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks import engines
from benchmarks.gpu.by_hand import BY_HAND
from benchmarks.gpu.problems import LOOPS


class Engine(NamedTuple):
    """`prepare(name, loss)` gives a function of ``(params, *data)``, or None if the engine lacks that workload.

    When the function returns, its work is finished or is queued on the default stream.
    """

    namespace: Any
    array: Callable[[np.ndarray], Any]
    to_host: Callable[[Any], np.ndarray]
    prepare: Callable[[str, Callable[..., Any]], Callable[..., Any] | None]


def _dualarray(fusion: Any, jit: bool = False) -> Engine:
    import dualarray as xp

    def prepare(name: str, loss: Callable[..., Any]) -> Callable[..., Any]:
        function = xp.jit(xp.value_and_grad(loss)) if jit else xp.value_and_grad(loss)
        return xp.config(fusion=fusion)(function) if fusion else function

    return Engine(xp, lambda x: xp.asarray(x, device="cuda"), np.asarray, prepare)


def _cupy(fused: bool) -> Engine:
    import cupy

    def prepare(name: str, loss: Callable[..., Any]) -> Callable[..., Any] | None:
        decorator = cupy.fuse() if fused else lambda function: function
        return BY_HAND[name](cupy, decorator) if name in BY_HAND else None

    return Engine(cupy, cupy.asarray, cupy.asnumpy, prepare)


def _jax() -> Engine:
    import jax  # it reads its environment now, before the CPU benchmark's engine pins it to the CPU

    jax.config.update("jax_platforms", "cuda")
    jax.config.update("jax_default_matmul_precision", "highest")  # the others do not round operands to TF32
    base = engines.ENGINES["jax"]()
    return Engine(
        base.namespace,
        base.array,
        np.asarray,
        lambda name, loss: None if name in LOOPS else base.prepare(loss),
    )


def _torch() -> Engine:
    base = engines.ENGINES["torch.compile"]()
    return Engine(
        base.namespace,
        lambda x: base.array(x).cuda(),
        lambda x: x.cpu().numpy(),
        lambda name, loss: None if name in LOOPS else base.prepare(loss),
    )


OURS, OURS_JIT = "dualarray", "dualarray jit"

#: In the order in which they run: those that compile slowly are last.
ENGINES: dict[str, Callable[[], Engine]] = {
    OURS: lambda: _dualarray(None),
    OURS_JIT: lambda: _dualarray(None, jit=True),
    "dualarray unfused": lambda: _dualarray("off"),
    "cupy": lambda: _cupy(fused=False),
    "cupy.fuse": lambda: _cupy(fused=True),
    "jax": _jax,
    "torch.compile": _torch,
}
