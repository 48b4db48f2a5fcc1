"""Roots, minima and fits: SciPy finds each on plain values, and the implicit function theorem differentiates it."""
