"""Native loops: Python's own ``for`` and ``while``, recorded once and run as compiled code.

Note [Rolling]. Adoption runs a copy of each function that has a hook at the head of every loop (`rewriting`). The
hook lets a short loop run in Python (`sites`). For a long one it interprets the body on symbols (`tracing`), which
changes nothing outside, binds the ``loop`` primitive (`control`), and hands the variables back to the frame
(`rolling`). What cannot be recorded in a branch, and every error, is a *requirement* of the program: the native
loop stops before the iteration that would break it, and Python runs that iteration.
"""
