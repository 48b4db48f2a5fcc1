"""The front end of `elementwise`: from a Python function to a scalar program.

`source` finds the syntax tree. `statements`, `calls` and `expressions` interpret it, on Python numbers where
values are known and on DualArrays of recorded symbols where they are not, so that operators and NumPy's
functions promote as they do everywhere. `flow` makes the branches and loops; `captures` makes the inputs.
"""
