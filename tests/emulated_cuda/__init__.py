"""Two emulated GPUs, so that the CUDA back end is tested on machines that have none.

The back end runs unchanged. Its kernel text is compiled for the host with sanitizers and run on the packed
arguments (`machine`), and ``cupy`` is replaced by a strict imitation (`namespace`, `arrays`).
Not emulated: true concurrency, the rounding of CUDA's math library, and limits on registers.
"""

import contextlib
import sys
from unittest import mock

from dualarray.backends.cuda import discovery
from dualarray.core import devices, values

#: Values and plans remember their device, so each emulated one lasts for the whole session.
_devices = {}


@contextlib.contextmanager
def emulation():
    """Within it, ``import cupy`` and ``cuda:N`` give the emulated ones. It yields the `machine.State`."""
    from tests.emulated_cuda import machine
    from tests.emulated_cuda.namespace import emulated_cupy

    devices.best_device()  # it is remembered, and must not be an emulated one
    emulated, real = emulated_cupy(), sys.modules["cupy"]
    sys.modules["cupy"] = emulated
    try:
        with (
            mock.patch.object(discovery, "driver_version", lambda: 13000),
            mock.patch.object(devices, "_gpus", _devices),
            mock.patch.object(values, "_constants", {}),  # they go by the name, which a real GPU may share
        ):
            devices.gpu(0)
            machine.state.__init__()
            yield machine.state
    finally:
        sys.modules["cupy"] = real
