"""Finds the driver and CuPy, or says what is missing and how to get it."""

import ctypes
import sys
from typing import Any

from dualarray.backends.protocol import DeviceError


def driver_version() -> int | None:
    """The newest CUDA that the driver runs, as 1000 * major + 10 * minor, or None without a driver.

    Every process asks this when it chooses its default device, and importing CuPy would cost it 0.3 s.
    """
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value


def install_command() -> str:
    version = driver_version()
    cuda = 12 if version and version < 13000 else 13
    return f'pip install "cupy-cuda{cuda}x[ctk]"  # the extra dualarray[cuda{cuda}]'


def describe(index: int) -> str:
    """What a usable GPU is."""
    cupy = find_cupy()
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    capability = int(cupy.cuda.Device(index).compute_capability) / 10
    return (
        f"{properties['name'].decode()}, compute capability {capability}, "
        f"{properties['totalGlobalMem'] / 2**30:.0f} GiB, NVRTC {'.'.join(map(str, cupy.cuda.nvrtc.getVersion()))}"
    )


def find_cupy() -> Any:
    """CuPy, if there is a driver for it. The message of the DeviceError is a clause that says why not."""
    if driver_version() is None:
        raise DeviceError("no NVIDIA driver was found")
    try:
        import cupy
    except (ImportError, OSError) as error:  # it makes its cache folder as it is imported
        raise DeviceError(f"CuPy cannot be imported ({error})") from error
    return cupy
