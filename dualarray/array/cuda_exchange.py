"""The CUDA array interface, and arithmetic that has a CuPy array on its left.

CuPy keeps an operation for itself whenever the other operand has the interface, which would lose that
operand's derivative. So an array has no interface while it carries one, and CuPy's kernels are handed back
through the hook that they look for first.
"""

from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import require_constant
from dualarray.backends.protocol import Buffer
from dualarray.core.devices import CPU
from dualarray.core.errors import DeviceError
from dualarray.core.values import is_active
from dualarray.ops.primitive import TABLE
from dualarray.pyinternals.operators import running_operator

_NAME = "__cuda_array_interface__"


class CudaExchange(ArrayBase):
    __slots__ = ()

    def _exported(self, name: str) -> Buffer:
        """A CuPy array on this one's memory, which is shared from now on. See Note [Foreign memory]."""
        require_constant(name, self._stored(), "CuPy's arrays cannot carry it; use dualarray's functions.")
        if self.device is CPU:
            raise DeviceError(f"{name}: received an array on the CPU; move it with .to_device('cuda')")
        backend = self.device.backend
        with backend.current():
            return self._whole().of_buffer(backend.library, self._storage.share_for_good(name))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Describes this GPU array's memory, for CuPy, Numba or PyTorch to use without a copy."""
        if self.device is CPU:
            raise AttributeError(f"{_NAME}: this array is on the CPU; move it with .to_device('cuda')")
        if is_active(self._stored()):
            raise AttributeError(
                f"{_NAME}: it would drop this array's derivative; use stop_gradient(x) first"
            )
        # In ``cupy_array + x``, CuPy asks only to decide who adds. An answer would evaluate x and share it.
        if running_operator(1):
            raise AttributeError(f"{_NAME}: operators are dualarray's to compute")
        with self.device.backend.current():
            interface = self._exported(_NAME).__cuda_array_interface__
        return interface | {"data": (interface["data"][0], bool(self._kind) or not self._whole().writable)}

    def __cupy_override_elementwise_kernel__(self, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        """CuPy calls this in place of a ufunc or kernel that is given this array, as in ``cupy_array += x``."""
        ufunc = (
            getattr(np, kernel.name.removeprefix("cupy_"), None) if kernel.name.startswith("cupy_") else None
        )
        if not isinstance(ufunc, np.ufunc) or ufunc.__name__ not in TABLE:
            name = f"CuPy's kernel {kernel.name}"
            return kernel(*(x._exported(name) if isinstance(x, CudaExchange) else x for x in args), **kwargs)
        inputs, outputs = args[: ufunc.nin], (*args[ufunc.nin :], kwargs.pop("out", None))
        if outputs[0] is not None:
            kwargs["out"] = outputs[:1]
        this: Any = self
        return this.__array_ufunc__(ufunc, "__call__", *inputs, **kwargs)
