"""Functions whose derivative the user gives."""

from dualarray.transforms.custom.jvp import custom_jvp
from dualarray.transforms.custom.vjp import custom_vjp

__all__ = ["custom_jvp", "custom_vjp"]
