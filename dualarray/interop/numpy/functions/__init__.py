"""NumPy's functions, with NumPy's signatures. Each topic is a module, which is imported when first needed."""
