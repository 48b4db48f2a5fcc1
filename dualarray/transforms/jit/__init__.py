"""`jit`: `signature` keys a call, `recording` runs it once, `path` replays it, and `function` chooses.

A recording learns the function's state from `dualarray.capture`. `arguments`, `inputs` and `generators` give the
replay its inputs, and `outputs` says how a replay builds what the function returned and stored.
"""

import dualarray.backends.cpu.replay  # noqa: F401 (whoever asks for jit will compile, so LLVM loads with it)
from dualarray.transforms.jit.function import jit

__all__ = ["jit"]
