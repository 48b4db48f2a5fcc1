import functools
import logging

import dualarray as xp


class _Tally(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += 1


def counted(f):
    """`f` jitted, with the number of times that its Python has run as ``.runs()``. A replay skips only logging."""
    log, tally = logging.Logger("runs"), _Tally()
    log.addHandler(tally)

    @functools.wraps(f)
    def run(*args, **kwargs):
        log.info("running")
        return f(*args, **kwargs)

    jitted = xp.jit(run)
    jitted.runs = lambda: tally.count
    return jitted
