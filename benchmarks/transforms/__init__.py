"""The cost of the composable transforms. Run from the repository root: ``python -m benchmarks.transforms``."""
