"""Interprets Python on symbols, to record the body of a loop.

The interpreter never changes an object of the user's. It keeps what the body assigns in `places`, whose changes
`joins` turns into the carries of loops and the results of branches (`flow`). It runs the user's functions itself
(`statements`, `expressions`, `calls`), and calls only those of NumPy, SciPy and dualarray for real. What it does not
know raises `NotRollable`.
"""
