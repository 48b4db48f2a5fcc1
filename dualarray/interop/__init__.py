"""Other libraries on DualArrays: NumPy, SciPy and pandas, and the adoption of code that calls them."""
