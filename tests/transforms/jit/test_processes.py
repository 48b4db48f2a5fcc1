"""What takes a process of its own: the disk cache, fork, Ctrl-C and the exit."""

import os
import sys

import numpy as np
import pytest

import dualarray as xp
from dualarray.array.storage import recordings
from tests.processes import python
from tests.test_workloads import SMALL_SIZES
from tests.transforms.jit.counting import counted

WORKLOADS = f"""
import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.backends.cache import counts

for name, sizes in {SMALL_SIZES}.items():
    loss, params, data = WORKLOADS[name](xp, **sizes)
    xp.jit(xp.value_and_grad(loss))(params, *data)
print(counts["compiled"])
"""


def test_a_second_process_compiles_nothing():
    _, second = (python(WORKLOADS, PYTHONHASHSEED=seed) for seed in "12")
    assert second == "0"


FORK = """
import os, signal, threading, warnings
import numpy as np
import dualarray as xp

signal.alarm(120)  # a deadlock must fail the test
warnings.simplefilter("ignore", DeprecationWarning)
f, x = xp.jit(lambda x: np.sum(np.tanh(x @ x))), np.ones((300, 300))

def forever():
    while True:
        f(x)

f(x)
threading.Thread(target=forever, daemon=True).start()  # it is still replaying at the exit
for _ in range(8):
    if not (child := os.fork()):
        os._exit(int(f(-x) != x.size))
    print(os.waitpid(child, 0)[1], end="", flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_and_exit_during_a_replay():
    assert python(FORK, DUALARRAY_THREADS="2") == "0" * 8


@pytest.mark.parametrize("recorded", [False, True])
def test_ctrl_c_at_any_call(recorded):
    w, x = xp.ones(3), np.ones(3)

    def interrupt(frame, event, argument):
        nonlocal calls
        calls -= "/jit/" in frame.f_code.co_filename or frame.f_code.co_filename.endswith(
            ("storage.py", "replay.py")
        )
        if calls < 0 and frame.f_code.co_name != "<genexpr>":  # one that is being closed would swallow it
            raise KeyboardInterrupt

    for allowed in range(1000):
        f, calls, tracer = xp.jit(lambda x: x * w), allowed, sys.gettrace()
        if recorded:
            f(x)
        sys.settrace(interrupt)
        try:
            f(x)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert not recordings
        w[...] += 1
        assert f(2 * x)[0] == 2 * w[0]
    assert 0 < allowed < 999


def test_a_long_recording_is_made_and_freed_without_recursion():
    def f(x):
        for _ in range(sys.getrecursionlimit()):
            x = x * 0.5 + 1
        return x

    jitted = counted(f)
    assert (jitted(0.0), jitted(1.0), jitted.runs()) == (2, 2, 1)
