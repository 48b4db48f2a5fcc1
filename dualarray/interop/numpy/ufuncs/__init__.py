"""NumPy's ufuncs and their methods."""
