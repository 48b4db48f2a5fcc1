"""Primitives with several results, and how the levels handle them."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Buffer, DeviceError
from dualarray.core.devices import Device
from dualarray.core.values import Data, Traced, Value, evaluate
from dualarray.program.equations import Marker, Type


class MultiplePrimitive(Marker):
    """A primitive whose `bind` gives a list. It is never deferred, and never fuses."""

    def types(self, params: Any) -> list[Type]:
        """The shapes and dtypes of the results."""
        raise NotImplementedError

    def count_operands(self, params: Any) -> int:
        raise NotImplementedError

    def has_effects(self, params: Any) -> bool:
        """Whether it must run even if no result is used."""
        raise NotImplementedError

    def run(self, inputs: Sequence[Data], params: Any, device: Device) -> list[Data]:
        """The results, from inputs that have buffers."""
        raise NotImplementedError

    def work(self, inputs: Sequence[Data], results: Sequence[Data], params: Any) -> int:
        """At least how many elements a run has touched."""
        return 0

    def active_results(self, active: frozenset[int], params: Any) -> frozenset[int]:
        """The results that have a derivative if these operands have one."""
        raise NotImplementedError

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None], params: Any
    ) -> tuple[Sequence[Value], Sequence[Value | None]]:
        """The results and their tangents, which are computed together."""
        raise NotImplementedError

    def forward(
        self, inputs: Sequence[Value], active: frozenset[int], params: Any
    ) -> tuple[list[Value], Sequence[Value]]:
        """The results on a tape that watches the `active` operands, and the residuals that `vjp` gets."""
        return self.bind(inputs, params), inputs

    def vjp(
        self,
        residuals: Sequence[Value],
        active: frozenset[int],
        cotangents: Sequence[Value | None],
        params: Any,
    ) -> dict[int, Value]:
        """The cotangents of the `active` operands, by position. One that is missing is zero."""
        raise NotImplementedError

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> list[Value]:
        raise NotImplementedError

    def bind(self, inputs: Sequence[Any], params: Any) -> list[Value]:
        top = max(inputs, key=lambda value: value.height)
        if top.height:
            return top.level.process_multiple(self, inputs, params)
        if others := {value.device for value in inputs} - {top.device}:
            raise DeviceError(
                f"{self.name}: operands are on different devices, {top.device} and {others.pop()}"
            )
        for value in inputs:
            if type(value) is Traced:
                return value.trace.record_multiple(self, inputs, params)
        evaluate(inputs, f"{self.name}, which runs at once")
        return list(self.run(inputs, params, top.device))

    def write(self, params: Any, device: Device, count: int, *buffers: Buffer) -> None:
        """Fill the first `count` buffers with the results for the others, as a replay does."""
        results = self.run([Data(buffer, device) for buffer in buffers[count:]], params, device)
        for target, result in zip(buffers, results):
            target[...] = result.buffer
