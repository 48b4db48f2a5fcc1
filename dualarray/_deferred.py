"""The exports that are imported on first use, which keeps ``import dualarray`` quick."""

import importlib
import sys
from typing import Any

_PACKAGES = ("fft", "linalg")
_TRANSFORMS = {
    "check_grads": "checking",
    "custom_jvp": "custom",
    "custom_vjp": "custom",
    "hessian": "jacobians",
    "hvp": "jacobians",
    "jacfwd": "jacobians",
    "jacobian": "jacobians",
    "jacrev": "jacobians",
    "jit": "jit",
    "checkpoint": "checkpointing",
    "scan": "checkpointing",
    "vmap": "mapping",
    "sparse_jacobian": "sparse_jacobians",
}


def load(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"dualarray.{name}")
    if name not in _TRANSFORMS:
        raise AttributeError(f"module 'dualarray' has no attribute {name!r}")
    function = getattr(importlib.import_module(f"dualarray.transforms.{_TRANSFORMS[name]}"), name)
    setattr(sys.modules["dualarray"], name, function)
    return function


def names() -> list[str]:
    return sorted({*vars(sys.modules["dualarray"]), *_PACKAGES, *_TRANSFORMS})
