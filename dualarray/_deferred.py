"""The exports that are imported on first use, which keeps ``import dualarray`` quick."""

from typing import Any

import numpy as np

from dualarray.backends.cpu.pool import blame_memory

#: NumPy's functions, types and constants, which libraries look for in the module of an array's class. Its submodules
#: are left out, and so is the class of its arrays: to have those is how libraries recognise NumPy itself.
_NUMPY_NAMES = frozenset(
    name
    for name in np.__all__
    if name in vars(np) and name[0] != "_" and not isinstance(vars(np)[name], type(np))
) - {"ndarray"}


def load(name: str) -> Any:
    try:
        return _imported(name)
    except ImportError as error:
        blame_memory(error)
        raise


def _imported(name: str) -> Any:
    home: Any
    match name:
        case "fft":
            import dualarray.fft as home
        case "linalg":
            import dualarray.linalg as home
        case "check_grads":
            from dualarray.transforms import checking as home
        case "checkpoint" | "scan":
            from dualarray.transforms import checkpointing as home
        case "custom_jvp" | "custom_vjp":
            from dualarray.transforms import custom as home
        case "hessian" | "hvp" | "jacfwd" | "jacobian" | "jacrev":
            from dualarray.transforms import jacobians as home
        case "implicit":
            from dualarray.transforms import implicit as home
        case "jit":
            from dualarray.transforms import jit as home
        case "profile":
            from dualarray.transforms import profiling as home
        case "numerical":
            from dualarray.transforms.custom import numerical as home
        case "substitute":
            from dualarray.interop import substitute as home
        case "sparse_jacobian":
            from dualarray.transforms import sparse_jacobians as home
        case "to_jax" | "to_torch":
            from dualarray.interop import bridges as home
        case "vmap":
            from dualarray.transforms import mapping as home
        case _ if name in _NUMPY_NAMES:
            import dualarray.numpy as home
        case _:
            raise AttributeError(f"module 'dualarray' has no attribute {name!r}")
    return home if name in ("fft", "linalg") else getattr(home, name)
