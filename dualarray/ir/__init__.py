"""Dtypes and the kernel IR: all that the compiler and the back ends share."""
