"""Launches a run of a replay's kernels as one CUDA graph.

A graph fixes its addresses. So there is one for each set of addresses that comes back, as those from CuPy's
pool do in a loop; kernels are launched one by one the first time that a set is seen.
"""

import warnings
from collections.abc import Callable, Hashable
from typing import Any

#: The sets of addresses that are remembered for each run of kernels.
_REMEMBERED = 8


class Graphs:
    """The graphs of one stream of one thread. After a failure they are not tried again."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._usable = cupy, True
        self._graphs: dict[object, dict[Hashable, Any]] = {}

    def launch(self, run: object, addresses: Hashable, start: Callable[[], None]) -> None:
        """Do what `start` does, which is to launch the kernels of `run`, all loaded, on these addresses."""
        known = self._graphs.setdefault(run, {})
        seen = addresses in known
        graph = known[addresses] = known.pop(addresses, None)
        if len(known) > _REMEMBERED:
            del known[next(iter(known))]
        if seen and self._usable:
            try:
                graph = known[addresses] = graph or self._capture(start)
                graph.launch()
                return
            except Exception as error:  # CuPy and the driver fail with errors of unrelated types
                self._usable = False
                warnings.warn(
                    f"jit: a CUDA graph failed ({type(error).__name__}: {error}), so this function's kernels are "
                    "launched one by one. Its results are the same, but each call takes the host longer.",
                    RuntimeWarning,
                    stacklevel=1,
                )
        start()

    def _capture(self, start: Callable[[], None]) -> Any:
        with self._cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                start()
            finally:
                graph = stream.end_capture()
        return graph
