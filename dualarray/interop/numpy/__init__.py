"""What stands behind `dualarray.numpy`, and behind NumPy's own functions when they are given DualArrays."""
