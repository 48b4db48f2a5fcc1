"""Loads ``runtime.ll``: the instruction loop, the worker threads and the calls of NumPy's loops."""

import ctypes
import functools
import string
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dualarray.backends.cpu import frame, llvm, threads

_EXPORTS = (
    "run",
    "stop",
    "pause",
    "differ",
    "launch",
    "launch_in_parts",
    "attempt",
    "worker_main",
    "products",
    "apply",
    "check_finite",
    "check_exponents",
)
#: By architecture, a step of a spin loop and its declaration. Each takes some tens of nanoseconds.
_PAUSES = {
    "x86_64": ("call void @llvm.x86.sse2.pause()", "declare void @llvm.x86.sse2.pause()\n"),
    **dict.fromkeys(
        ("aarch64", "arm64"), ("call void @llvm.aarch64.isb(i32 15)", "declare void @llvm.aarch64.isb(i32)\n")
    ),
}


class Runtime(SimpleNamespace):
    """The runtime's functions, as addresses. `run(address, threads)` is callable, and releases the GIL."""

    def __init__(self) -> None:
        toolchain = llvm.toolchain()
        pause, declaration = _PAUSES.get(toolchain.machine.triple.partition("-")[0], ("", ""))
        numbers = {name: value for module in (frame, threads) for name, value in vars(module).items()}
        text = string.Template(Path(__file__).with_suffix(".ll").read_text())
        source = text.substitute(numbers, PAUSE=pause) + declaration
        library = toolchain.link(source, _EXPORTS)
        # Workers are still in this code while the interpreter shuts down, so it must never be unmapped.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((toolchain, library)))
        self.run_address = int(library["run"])
        self.run: Any = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(self.run_address)
        vars(self).update({name: int(library[name]) for name in _EXPORTS[1:]})

    def finish(self, start: int, most_threads: int) -> int:
        """Run instructions through their pauses, and give the address of the one that stopped them."""
        while True:
            start = self.run(start, most_threads)
            function = ctypes.c_int64.from_address(start).value
            if function == self.pause:
                start += 16
            elif function != self.launch_in_parts:
                return start


runtime = functools.cache(Runtime)
