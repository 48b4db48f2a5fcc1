"""Derivatives through SciPy's solvers. docs/solvers.md has the methods and their limits."""
