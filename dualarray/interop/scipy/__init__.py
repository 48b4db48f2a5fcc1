"""SciPy's functions on DualArrays. Each module here registers those of the SciPy subpackage of its name."""
