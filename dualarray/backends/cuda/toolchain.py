"""Compiles CUDA C with NVRTC, and loads it on a device.

NVRTC is called directly because CuPy's own route to it forces subnormals to zero.
"""

import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from dualarray.backends import cache
from dualarray.backends.cuda.kernel_source import Program, text
from dualarray.backends.cuda.parameter_struct import ArgumentBlock
from dualarray.backends.protocol import DeviceError

#: IEEE arithmetic, as written.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")

_REGISTERS_PER_PROCESSOR = 1 << 16
#: ptxas is asked to give up at most this share of a kernel's registers, and only if it has more than a few.
_MAX_SHARE_GIVEN_UP, _FEW_REGISTERS = 0.2, 64

Key = TypeVar("Key", bound=Hashable)


class Compiled(NamedTuple):
    """What NVRTC gives. `cubin` is empty for a virtual architecture."""

    cubin: bytes
    ptx: bytes
    log: str


def compile_source(nvrtc: Any, source: str, target: str, *options: str) -> Compiled:
    """The machine code for an architecture, such as ``sm_90``. No GPU is needed."""
    handle = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        try:
            nvrtc.compileProgram(handle, [f"--gpu-architecture={target}", *OPTIONS, *options])
        except nvrtc.NVRTCError as error:
            raise DeviceError(
                f"NVRTC could not compile a kernel for {target}: {error}\n"
                f"{nvrtc.getProgramLog(handle)}\nconfig(fusion='off') runs without generated kernels."
            ) from None
        cubin = b"" if target.startswith("compute_") else nvrtc.getCUBIN(handle)
        return Compiled(cubin, nvrtc.getPTX(handle), nvrtc.getProgramLog(handle))
    finally:
        nvrtc.destroyProgram(handle)


def compile_for_occupancy(nvrtc: Any, source: str, target: str, *options: str) -> Compiled:
    """The machine code, with fewer registers if that lets a processor hold one more block and spills nothing."""
    options = ("--ptxas-options=-v", *options)
    first = compile_source(nvrtc, source, target, *options)
    threads = re.search(r"__launch_bounds__\((\d+), MIN_BLOCKS\)", source)
    used = max(map(int, re.findall(r"Used (\d+) registers", first.log)), default=0)
    if not threads or used <= _FEW_REGISTERS:
        return first
    per_thread = _REGISTERS_PER_PROCESSOR // int(threads[1])
    blocks = per_thread // (-(-used // 8) * 8) + 1  # registers are given out in eights
    if per_thread // blocks < (1 - _MAX_SHARE_GIVEN_UP) * used:
        return first
    second = compile_source(nvrtc, source, target, *options, f"-DMIN_BLOCKS={blocks}")
    return second if set(re.findall(r"(\d+) bytes spill", second.log)) == {"0"} else first


def architecture(capability: int, supported: Sequence[int]) -> str:
    """The architecture to compile for. A GPU that is newer than NVRTC gets PTX, which its driver translates."""
    if capability in supported:
        return f"sm_{capability}"
    older = [each for each in supported if each < capability]
    if not older:
        raise DeviceError(
            f"its compute capability is {capability / 10}, and the installed NVRTC starts at "
            f"{min(supported) / 10}; CUDA 12 supports older GPUs than CUDA 13"
        )
    return f"compute_{max(older)}"


class Loaded(NamedTuple):
    """A kernel on a device. ``function(grid, block, arguments.pack(...))`` launches it on the current stream."""

    function: Any
    arguments: ArgumentBlock


class Toolchain:
    """The compiler and the loaded kernels of one device, which must be current when it is used."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy = cupy
        self._nvrtc = nvrtc = cupy.cuda.nvrtc
        capability = int(cupy.cuda.Device(index).compute_capability)
        self._target = architecture(capability, nvrtc.getSupportedArchs())
        self._description = f"NVRTC {nvrtc.getVersion()} {self._target} {OPTIONS}"
        self._cached = functools.lru_cache(maxsize=cache.KERNELS_IN_MEMORY)(self._load)

    def load(self, printer: Callable[[Key], Program], key: Key) -> Loaded:
        """The program that `printer` makes of `key`, from memory, from disk or from the compiler."""
        return self._cached(printer, key)

    def _load(self, printer: Callable[[Any], Program], key: Hashable) -> Loaded:
        program = printer(key)
        module = self.cupy.cuda.Module()
        module.load(cache.compiled(text(program), self._description, self._build))
        return Loaded(module.get_function(program.name), program.arguments)

    def _build(self, source: str) -> bytes:
        compiled = compile_for_occupancy(self._nvrtc, source, self._target)
        return compiled.cubin or compiled.ptx
