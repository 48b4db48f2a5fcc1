"""Makes code that says ``import numpy as np`` compute with DualArrays, for the length of a transform.

Note [Adoption]. NumPy's dispatch sees only the calls that are given a DualArray. So `reachability` finds the names
that a function can come to read, and `patches` rebinds those that hold NumPy, `math`, `float` and the like
to proxies. The names belong to every thread, so a proxy is its original to all but the context that
adopted. Code that is not found keeps the originals, and these refuse a derivative rather than drop it.
"""
