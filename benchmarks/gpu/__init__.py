"""Checks and benchmarks for a machine with a GPU: ``python -m benchmarks.gpu``."""
