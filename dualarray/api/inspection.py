"""What the namespace says about itself."""

import sys
from contextlib import suppress
from types import ModuleType

from dualarray.api.data_types import isdtype
from dualarray.array.hooks import hooks
from dualarray.core.devices import CPU, Device, gpu
from dualarray.core.errors import DeviceError
from dualarray.core.settings import default_device, device_or_default
from dualarray.ir.dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, INT64, INTEGERS, DType

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_STANDARD_DTYPES = (BOOL, *INTEGERS, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)

__array_api_version__ = _VERSIONS[-1]


def _namespace(api_version: str | None) -> ModuleType:
    """The package itself, which serves every version of the standard, as NumPy does."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(
            f"__array_namespace__: api_version must be None or one of {_VERSIONS}, received {api_version!r}"
        )
    return sys.modules["dualarray"]


hooks.namespace = _namespace


class Info:
    """The capabilities, devices and dtypes of the namespace. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which optional parts of the standard are present."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """Where new arrays are made, under the settings in force."""
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """The CPU and each usable GPU."""
        found = [CPU]
        with suppress(DeviceError):
            while True:
                found.append(gpu(len(found) - 1))
        return tuple(found)

    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers and indices get."""
        device_or_default(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(
        self, *, device: Device | str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes by name: all of them, or those of a kind that `isdtype` knows."""
        device_or_default(device)
        return {dtype.name: dtype for dtype in _STANDARD_DTYPES if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The standard's inspection utilities."""
    return Info()
