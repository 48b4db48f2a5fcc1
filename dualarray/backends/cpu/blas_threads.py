"""Holds the BLAS to one thread while ours call it, and gives it its threads back whatever happens."""

import functools
import itertools
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from dualarray.pyinternals.locks import process_lock

_OPENBLAS_SETTERS = [
    f"{prefix}openblas_set_num_threads{suffix}"
    for prefix, suffix in itertools.product(("", "scipy_"), ("", "64_", "_64"))
]


class Library(NamedTuple):
    """A BLAS. Unless its number of threads is known to be `shared` by the process, it may be each thread's own."""

    get_threads: Callable[[], int]
    set_threads: Callable[[int], object]
    shared: bool


def _library(controller: Any) -> Library:
    # threadpoolctl lets only the first thread that asks set the size of OpenBLAS's own pool.
    if controller.internal_api == "openblas" and controller.threading_layer != "openmp":
        for name in _OPENBLAS_SETTERS:
            if setter := getattr(controller.dynlib, name, None):
                return Library(controller.get_num_threads, setter, True)
    return Library(controller.get_num_threads, controller.set_num_threads, False)


@functools.cache
def libraries() -> list[Library]:
    import threadpoolctl

    with warnings.catch_warnings(action="ignore"):  # of OpenMP runtimes, which are not ours
        return list(
            map(_library, threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)
        )


class _SerialBlas:
    """A context in which the BLAS uses one thread. It is not reentrant. Leaving it twice does no harm."""

    def __init__(self) -> None:
        # OpenBLAS stops its threads for a fork, and hangs if setting their number starts them meanwhile.
        self._lock = process_lock(wait_at_fork=True)
        self._holders: set[int] = set()
        self._before: list[tuple[Library, int]] = []

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function in the context. Unlike ``with``, this survives a Ctrl-C as it enters or leaves."""
        if threading.get_ident() in self._holders:
            return function(*args)
        try:
            with self:
                return function(*args)
        except BaseException:
            self._leave()
            raise

    def __enter__(self) -> None:
        with self._lock:
            self._holders.add(threading.get_ident())
            first = not self._before
            if first:
                self._before = [(blas, blas.get_threads()) for blas in libraries()]
            for blas, _ in self._before:
                if first or not blas.shared:
                    blas.set_threads(1)

    def __exit__(self, *exception: object) -> None:
        self._leave()

    def _leave(self) -> None:
        with self._lock:
            self._holders.discard(threading.get_ident())
            for blas, count in self._before:
                if not (blas.shared and self._holders):
                    blas.set_threads(count)
            if not self._holders:
                self._before = []

    def after_fork(self) -> None:
        """Give the BLAS its threads back in a child, where the threads that held it are gone."""
        self._holders.clear()
        self._leave()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
