"""`profile`: time and memory by the user's source line."""

from dualarray.transforms.profiling.measuring import profile

__all__ = ["profile"]
