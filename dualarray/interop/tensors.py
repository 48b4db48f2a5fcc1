"""PyTorch's tensors and JAX's arrays as arguments and operands, where they count as ndarrays."""

import sys
from typing import Any

import numpy as np

from dualarray.core.errors import DerivativeError, user_line


def is_tensor(obj: object) -> bool:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    return isinstance(obj, (getattr(torch, "Tensor", ()), getattr(jax, "Array", ())))


def as_ndarray(tensor: Any) -> np.ndarray[Any, Any]:
    """The tensor's numbers, unless its own library is following it."""
    is_torch = isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))
    if tensor.requires_grad if is_torch else isinstance(tensor, sys.modules["jax"].core.Tracer):
        library, way_out = ("PyTorch", "pass tensor.detach(), or ") if is_torch else ("JAX", "")
        raise DerivativeError(
            f"received an array that {library} is tracing, which dualarray would drop, at {user_line()}; {way_out}"
            f"wrap the function in to_{'torch' if is_torch else 'jax'} and pass the array as an argument"
        )
    return np.asarray(tensor)
