"""`jit`: `signature` keys a call, `recording` runs it once, `path` replays it, and `function` chooses."""

from dualarray.transforms.jit.function import jit

__all__ = ["jit"]
