"""`jit`: `signature` keys a call, `recording` runs it once, `path` replays it, and `function` chooses."""

import dualarray.backends.cpu.replay  # noqa: F401 (whoever asks for jit will compile, so LLVM loads with it)
from dualarray.transforms.jit.function import jit

__all__ = ["jit"]
