"""The operations that only a trace has. To the planner they are library calls; `placement` knows better."""

from dualarray.ops.primitive import Primitive


class Marker(Primitive):
    def __init__(self, name: str) -> None:
        self.name = name  # not in the table: it is never bound, batched or differentiated


#: Its first input must have the bytes of ``params``. The second, if any, is the guard before it.
GUARD = Marker("guard")
#: Its first input, once the guard that is its second has held.
AFTER = Marker("after")
#: ``params`` is an overwriting primitive and its own. It must cost only the elements that it writes.
WRITE = Marker("write")
