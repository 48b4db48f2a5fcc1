"""The emulated hardware: device memory, and kernels compiled for the host from their CUDA C."""

import contextlib
import ctypes
import functools
import itertools
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

DEVICES = 2
COMPILER = "g++"

_HERE = Path(__file__).parent
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fno-strict-aliasing", "-ffp-contract=off"]
_KERNEL_FLAGS = [
    "-O0",
    "-nostdlib",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
]
_SANITIZERS = [
    "-fsanitize=kernel-address,signed-integer-overflow,integer-divide-by-zero,shift",
    *(f"--param=asan-{each}=0" for each in ("instrumentation-with-call-threshold", "stack", "globals")),
]
_ALIGNMENT = 256
_MAX_ARGUMENT_BYTES = 32764


class Fault(RuntimeError):
    """A kernel did what a GPU would fault on, or leaves undefined."""


class OutOfMemoryError(MemoryError):
    pass


@dataclass
class State:
    """What tests may set and inspect. Transfers are listed by their sizes in bytes."""

    backwards: bool = False
    #: Kernels are counted but not run, and memory is zeroed and pooled, so that full sizes cost little.
    dry: bool = False
    captures_fail: bool = False
    free_bytes: float = np.inf
    launches: list[str] = field(default_factory=list)
    downloads: list[int] = field(default_factory=list)
    uploads: list[int] = field(default_factory=list)
    #: The number of kernels in each graph that was launched.
    graphs: list[int] = field(default_factory=list)
    #: Each call of the host that queues work: a launch, a graph, a transfer, or a function of CuPy's.
    calls: list[str] = field(default_factory=list)
    pool: dict[int, list[np.ndarray]] = field(default_factory=dict)


class _Thread(threading.local):
    device = 0
    allocator = None
    #: The graph that this thread's stream is capturing.
    graph = None


state, this_thread = State(), _Thread()
_compiling = threading.Lock()
_numbers = itertools.count()


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def _build(source, flags, libraries=()):
    path = Path(_folder().name, f"{next(_numbers)}.so")
    command = [COMPILER, *_FLAGS, *flags, f"-I{_HERE}", "-o", path, "-xc++", "-", "-xnone", *libraries]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    if result.returncode:
        raise Fault(f"the kernel does not compile:\n{result.stderr[:4000]}")
    return str(path)


@functools.cache
def _runtime():
    """Calls to it hold the GIL, which is all the locking that it needs."""
    path = _build((_HERE / "runtime.cpp").read_text(), ["-O2"], ["-Wl,--no-as-needed", "-lm"])
    runtime = ctypes.PyDLL(path)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    runtime.emulated_allocate.argtypes = [pointer, size, number]
    runtime.emulated_free.argtypes = [pointer]
    runtime.emulated_launch.argtypes = [pointer, ctypes.c_char_p, size, *[number] * 4, ctypes.c_bool]
    runtime.emulated_launch.restype = ctypes.c_char_p
    return runtime


class Allocation:
    """Memory on the current device. It starts out as NaNs, so that an unwritten element shows."""

    def __init__(self, size):
        self._release = None
        if size > state.free_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        if this_thread.allocator:
            this_thread.allocator(size)
        self.device = this_thread.device
        idle = state.pool.setdefault(size, []) if state.dry else []
        self._memory = idle.pop() if idle else np.zeros(size + _ALIGNMENT, np.uint8)
        if (
            size < 1 << 28 and not state.dry
        ):  # larger ones are for tests of 64-bit indexing, which touch few of their pages
            self._memory.fill(0xFF)
        address = -(-self._memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False)}
        if state.dry:
            self._release = functools.partial(idle.append, self._memory)
            return
        _runtime().emulated_allocate(address, size, self.device)
        self._release = functools.partial(_runtime().emulated_free, address)

    def __del__(self):
        if self._release:
            self._release()


class MemoryPool:
    """It only counts."""

    _total = 0

    def malloc(self, size):
        self._total += size

    def total_bytes(self):
        return self._total


@contextlib.contextmanager
def using_allocator(allocator):
    previous, this_thread.allocator = this_thread.allocator, allocator
    try:
        yield
    finally:
        this_thread.allocator = previous


#: The address of each compiled (source, kernel name), and None for those that wait for the compiler.
_entries = {}


def _compile_waiting():
    """A plan loads all of its kernels before it launches one, so one run of the compiler serves many."""
    with _compiling:
        waiting = [key for key, entry in list(_entries.items()) if entry is None]
        if not waiting:
            return
        units = [
            f"#define {name} {name}_{n}\nnamespace unit{n} {{\n{source}\nENTRY(entry{n}, {name})\n}}\n#undef {name}\n"
            for n, (source, name) in enumerate(waiting)
        ]
        try:
            path = _build(
                "".join(['#include "device.h"\n', *units]), _KERNEL_FLAGS + _SANITIZERS, [_runtime()._name]
            )
        except Fault:
            for key in waiting:
                del _entries[key]
            raise
        library = ctypes.CDLL(path)
        for n, key in enumerate(waiting):
            _entries[key] = ctypes.addressof(ctypes.c_char.in_dll(library, f"entry{n}"))


def refuse_capture():
    if this_thread.graph is not None:
        raise RuntimeError("only launches of loaded kernels are emulated during a stream capture")


class Graph:
    """It holds packed arguments, and like CuPy's no reference to the memory that they point into."""

    def __init__(self):
        self.launches = []

    def launch(self):
        state.graphs.append(len(self.launches))
        state.calls.append("graph")
        for function, *arguments in self.launches:
            function.run(*arguments)


class Function:
    """``cupy.cuda.Function``, for kernels that take one struct."""

    def __init__(self, source, name, device):
        self._key, self._device = (source, name), device
        if not state.dry:
            _entries.setdefault(self._key, None)

    def __call__(self, grid, block, args):
        if not (type(grid) is type(block) is type(args) is tuple and list(map(type, args)) == [np.void]):
            raise TypeError("a launch takes tuples, and here the arguments must be one numpy.void")
        (columns, rows), (threads,), packed = (*grid, 1)[:2], block, args[0].tobytes()
        fits = 0 < columns < 1 << 31 and 0 < rows < 1 << 16 and len(packed) <= _MAX_ARGUMENT_BYTES
        if not fits or threads not in range(32, 1025, 32):
            raise Fault(f"invalid launch of {grid} blocks of {block}, with {len(packed)} bytes of arguments")
        if self._device != this_thread.device:
            raise Fault("the kernel was loaded on another device")
        if this_thread.graph is not None:
            this_thread.graph.launches.append((self, packed, columns, rows, threads))
        else:
            state.calls.append(self._key[1])
            self.run(packed, columns, rows, threads)

    def run(self, packed, columns, rows, threads):
        state.launches.append(self._key[1])
        if state.dry:
            return
        if _entries.setdefault(self._key, None) is None:
            _compile_waiting()
        problem = _runtime().emulated_launch(
            _entries[self._key], packed, len(packed), columns, rows, threads, self._device, state.backwards
        )
        if problem:
            raise Fault(f"{self._key[1]}: {problem.decode()}")


class Module:
    """``cupy.cuda.Module``. The emulated NVRTC's "cubin" is the source text."""

    def load(self, cubin):
        refuse_capture()
        self._source, self._device = cubin.decode(), this_thread.device

    def get_function(self, name):
        return Function(self._source, name, self._device)
