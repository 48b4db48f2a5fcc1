"""The primitives. Importing this package fills `primitive.TABLE`."""

from dualarray.ops import elementwise, indexed, joining, products, reductions, shaping, transfer

__all__ = ["elementwise", "indexed", "joining", "products", "reductions", "shaping", "transfer"]
