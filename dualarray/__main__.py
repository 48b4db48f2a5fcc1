"""``python -m dualarray info``: versions, devices, the kernel cache, and why a GPU is not usable."""

import argparse
import contextlib
import importlib.metadata
import itertools
import platform
from collections.abc import Iterator, Sequence

from dualarray._version import __version__
from dualarray.backends import cache
from dualarray.backends.cuda import discovery
from dualarray.backends.protocol import DeviceError
from dualarray.core.devices import gpu
from dualarray.core.settings import default_device, settings

_PACKAGES = ("numpy", "llvmlite", "optree", "cupy", "cupy-cuda12x", "cupy-cuda13x")

Line = tuple[str, str]


def _versions() -> Iterator[Line]:
    yield "dualarray", __version__
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield package, importlib.metadata.version(package)
    version = discovery.driver_version()
    yield "NVIDIA driver", f"for CUDA {version // 1000}.{version % 1000 // 10}" if version else "not found"


def _devices() -> Iterator[Line]:
    yield "cpu", f"{settings().threads} threads"
    for index in itertools.count():
        try:
            yield gpu(index).name, discovery.describe(index)
        except DeviceError as error:
            if error.__cause__ or not index:  # otherwise the list has simply ended
                yield f"cuda:{index}", str(error).removeprefix(f"cuda:{index} ").removeprefix("is ")
            break
    try:
        yield "default device", default_device().name
    except (DeviceError, ValueError) as error:
        yield "default device", f"DUALARRAY_DEVICE is wrong: {error}"


def _cache() -> str:
    folder = cache.directory()
    if folder is None:
        return "off, as DUALARRAY_CACHE_DIR is empty"
    sizes = []
    for path in folder.glob("kernels/*/*"):
        with contextlib.suppress(OSError):  # another process may have just evicted it
            sizes.append(path.stat().st_size)
    return f"{folder} ({len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB)"


def info() -> str:
    lines = [*_versions(), *_devices(), ("fusion", settings().fusion), ("kernel cache", _cache())]
    width = max(len(name) for name, _ in lines)
    return "\n".join(f"{name:{width}}  {value}" for name, value in lines)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m dualarray")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show versions, devices, the kernel cache, and why a GPU is not usable")
    parser.parse_args(arguments)
    print(info())


if __name__ == "__main__":
    main()
