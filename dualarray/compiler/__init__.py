"""From pending expressions to kernels and library calls.

`graph` takes the structure of an expression; `fusion` decides what fuses; `lowering` and
`layout` write each kernel; `plans` orders the steps and caches them; `evaluation` runs them.
"""

from dualarray.compiler.evaluation import run_pending
from dualarray.core.values import hooks

hooks.evaluate = run_pending
