import functools
import logging
import sys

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


def runs_of(call):
    """How many times `jit` records a function, or runs one as it is, during a call."""
    runs, profiler = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: runs.append(event == "call" and frame.f_code.co_name == "_miss"))
    try:
        call()
    finally:
        sys.setprofile(profiler)
    return sum(runs)
