"""The one record of primitives: a `Program`, with its recorder, interpreter and printer.

`jit`, `checkpoint`, `scan` and `elementwise` record programs, and the compiler plans their equations.
"""
