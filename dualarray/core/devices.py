"""Where arrays live."""

from __future__ import annotations

import functools
import re
from typing import Any

from dualarray.backends.cpu.backend import CpuBackend
from dualarray.backends.protocol import Backend, DeviceError


class Device:
    """``cpu`` or ``cuda:N``. There is one object for each, and it equals its name."""

    __slots__ = ("backend", "name")

    def __init__(self, name: str, backend: Backend) -> None:
        self.name = name
        self.backend = backend

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.name == other or self.name == f"{other}:0"
        return self is other

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_device, (self.name,)


CPU = Device("cpu", CpuBackend())
_gpus: dict[int, Device] = {}


def gpu(index: int) -> Device:
    """Raises DeviceError, with the reason and the remedy, if that GPU cannot be used."""
    if index not in _gpus:
        from dualarray.backends.cuda.backend import open_backend

        _gpus.setdefault(index, Device(f"cuda:{index}", open_backend(index)))
    return _gpus[index]


def as_device(device: object) -> Device:
    if isinstance(device, Device):
        return device
    if isinstance(device, str):
        if device == "cpu":
            return CPU
        if match := re.fullmatch(r"cuda(?::(\d+))?", device):
            return gpu(int(match[1] or 0))
    raise ValueError(f"device: expected 'cpu', 'cuda', 'cuda:N' or an array's .device, received {device!r}")


@functools.cache
def best_device() -> Device:
    """The first GPU if it is usable, or else the CPU."""
    try:
        return gpu(0)
    except DeviceError:
        return CPU
