import functools

import dualarray as xp


def counted(f):
    """`f` jitted, with the number of times that its Python has run as ``.runs()``."""
    runs = []

    @functools.wraps(f)
    def run(*args, **kwargs):
        runs.append(None)
        return f(*args, **kwargs)

    jitted = xp.jit(run)
    jitted.runs = runs.__len__
    return jitted
