"""Functions of functions: derivatives in both modes, and `explain`."""
