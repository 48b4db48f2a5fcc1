"""Speed and memory against the peers. Run from the repository root: ``python -m benchmarks.run``."""
