"""Long Python loops, beside plain Python, Numba and JAX."""
