"""NumPy's functions, with NumPy's signatures. Each topic is a module, which is imported when first needed."""

from dualarray.interop.numpy.functions.dispatch import call_function, implements, is_implemented

__all__ = ["call_function", "implements", "is_implemented"]
