"""Functions whose derivative the user gives."""

from dualarray.transforms.custom.forward import custom_jvp
from dualarray.transforms.custom.reverse import custom_vjp

__all__ = ["custom_jvp", "custom_vjp"]
