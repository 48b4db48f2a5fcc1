"""The replacements for the names of NumPy's that its dispatch does not reach, or does not serve in full."""
