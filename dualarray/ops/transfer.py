"""Moving a value to another device."""

from collections.abc import Sequence

import numpy as np

from dualarray.core.devices import Device
from dualarray.core.values import Constant, Data, Value, host_array
from dualarray.ops.linear import Broadcasting, Linear
from dualarray.ops.primitive import Pullback


class Transfer(Broadcasting, Linear):
    """``params`` is the destination. It is never deferred, so an expression stays on one device."""

    def apply(self, inputs: Sequence[Data], params: Device) -> Data:
        if type(inputs[0]) is Constant:
            return Constant(inputs[0].buffer, params)
        return Data(params.backend.from_host(np.asarray(host_array(inputs[0], "a change of device"))), params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Device) -> Pullback:
        return to_device, (inputs[0].device,)


_TRANSFER = Transfer("to_device")


def to_device(x: Value, device: Device) -> Value:
    return x if x.device is device else _TRANSFER.bind((x,), device)
