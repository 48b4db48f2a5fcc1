"""Export through DLPack. Memory that is exported counts as shared; see Note [Foreign memory]."""

import enum
from typing import Any

import numpy as np

from dualarray.array.conversions import Conversions, peek, require_constant
from dualarray.array.storage import Storage
from dualarray.core.devices import CPU
from dualarray.pyinternals.capsules import flag_as_copy


class DeviceType(enum.IntEnum):
    """DLPack's numbers for the kinds of memory that arrays can use."""

    CPU = 1
    CUDA = 2
    CPU_PINNED = 3
    CUDA_MANAGED = 13


_HOST = (DeviceType.CPU, 0)
_NAME = "Export through DLPack"


class Exporter(Conversions):
    __slots__ = ()

    def __dlpack_device__(self, /) -> tuple[DeviceType, int]:
        """The kind of device, in DLPack's numbering, and its index."""
        if self.device is CPU:
            return _HOST
        # Whether the memory is managed is up to its owner, or else to CuPy's allocator.
        backend, shared = self.device.backend, self._storage.shared_buffer()
        with backend.current():
            kind, index = (backend.library.empty(1) if shared is None else shared).__dlpack_device__()
        return DeviceType(kind), index

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule for another library's ``from_dlpack``. It shares this array's memory if it can."""
        require_constant(_NAME, self._stored(), "Other libraries' arrays cannot carry it.")
        own = self.__dlpack_device__()
        target = own if dl_device is None else (getattr(dl_device[0], "value", dl_device[0]), dl_device[1])
        if own[0] == DeviceType.CUDA_MANAGED and target == (DeviceType.CUDA, own[1]):
            target = own
        if target not in (own, _HOST):
            raise BufferError(
                f"__dlpack__: an array on {self.device} cannot be exported to DLPack device {dl_device}; "
                "move it with .to_device first"
            )
        if target == _HOST and stream is not None:
            raise ValueError(f"__dlpack__: the CPU has no streams, received stream={stream!r}; pass None")
        versioned = max_version is not None and max_version[0] >= 1
        obstacle = self._obstacle_to_sharing(target == own, versioned)
        if obstacle and copy is False:
            raise BufferError(f"__dlpack__: this array must be copied, as {obstacle}; leave out copy=False")

        # NumPy 2.0 knows no keyword but `stream`, so the others are passed only when they say something.
        options: dict[str, Any] = {"max_version": max_version} if versioned else {}
        if target != _HOST:
            backend = self.device.backend
            with backend.current():
                if obstacle or copy:
                    capsule = Storage(self._read()).take_buffer(_NAME).__dlpack__(stream=stream, **options)
                    flag_as_copy(capsule)
                    return capsule
                buffer = self._whole().of_buffer(backend.library, self._storage.share_for_good(_NAME))
                return buffer.__dlpack__(stream=stream, **options)
        if not obstacle and not copy:
            return self.__array__().__dlpack__(**options)
        contents = peek(self._read(), _NAME)
        return contents.__dlpack__(copy=True, **options) if versioned else np.array(contents).__dlpack__()

    def _obstacle_to_sharing(self, same_device: bool, versioned: bool) -> str | None:
        if not same_device:
            return f"it is on {self.device}"
        if self._kind:
            return "it is a scalar, which never shares memory"
        if not self._whole().writable and not (versioned and self.device is CPU):
            return "it is read-only, which the capsule could not say"
        return None
