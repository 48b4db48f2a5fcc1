"""NumPy code as a differentiable function of PyTorch or JAX. Neither is imported until it is asked for."""

import functools
from collections.abc import Callable
from typing import Any

from dualarray.interop.bridges.operations import Bridge
from dualarray.transforms.argnums import require_function
from dualarray.transforms.transformed import returns_function


@returns_function
def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of tensors that PyTorch differentiates, in both modes and to any order.

    Tensors anywhere in the arguments' containers reach `f` as arrays, and other arguments as they are. The
    results are tensors in `f`'s containers, with the precision of the tensors that were given. Pass
    ``jit(f)`` to have `f` and its derivatives replayed.
    """
    require_function("to_torch", f)
    from dualarray.interop.bridges.torch_function import call

    bridge = Bridge("to_torch", f)
    return functools.wraps(f, updated=())(lambda *args, **kwargs: call(bridge, args, kwargs))


@returns_function
def to_jax(f: Callable[..., Any], *, result_shape: Any = None) -> Callable[..., Any]:
    """`f` as a function of JAX's arrays that works under ``jax.jit``, ``vmap`` and every derivative.

    Arguments and results are as for `to_torch`. `f` must give the same results for the same arguments.

    Args:
        result_shape: a tree of ``jax.ShapeDtypeStruct`` like the result of `f`. ``jax.jit`` needs the shapes
            before there are values, so without it `f` is first called on sample numbers between 0.5 and 1.
    """
    require_function("to_jax", f)
    from dualarray.interop.bridges.jax_primitive import JaxBridge

    bridge = JaxBridge(f, result_shape)
    return functools.wraps(f, updated=())(lambda *args, **kwargs: bridge.call(args, kwargs))
