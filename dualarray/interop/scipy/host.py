"""Calls of SciPy from primitives. From a GPU they take a trip through the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray, wrap
from dualarray.autodiff.batching import detached
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.linear import with_batch
from dualarray.ops.primitive import Primitive, count_of


def on_host(backend: Backend, function: Callable[..., Any], dtype: DType, *buffers: Buffer) -> Buffer:
    """``function(*ndarrays)``, as a buffer of this dtype."""
    if backend.library is np:
        return function(*buffers).astype(dtype, copy=False)
    return backend.from_host(np.asarray(function(*map(backend.to_host, buffers)), dtype))


def each_of_stack(function: Callable[..., Any], stack: Shape, *arrays: Any) -> Any:
    """Apply `function` to each member of arrays whose leading axes are `stack`."""
    if not stack:
        return function(*arrays)
    results = np.stack([function(*[x[place] for x in arrays]) for place in np.ndindex(stack)])
    return results.reshape(stack + results.shape[1:])


class _Call(NamedTuple):
    function: Callable[..., Any]
    options: tuple[Any, ...]
    shape: Shape
    dtype: DType
    stack: Shape


class HostCall(Primitive):
    """A call of SciPy that has no derivative, such as for signs or pivots. Its inputs come without theirs."""

    def infer(self, inputs: Sequence[Any], params: _Call) -> tuple[Shape, DType]:
        return params.stack + params.shape, params.dtype

    def evaluate(self, backend: Backend, params: _Call, *buffers: Buffer) -> Buffer:
        one = lambda *arrays: params.function(*arrays, *params.options)
        return on_host(backend, lambda *xs: each_of_stack(one, params.stack, *xs), params.dtype, *buffers)

    def must_run_now(self, inputs: Sequence[Data], params: _Call) -> bool:
        return True  # SciPy's errors belong at the user's line

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: _Call) -> Value:
        count = count_of(inputs, batched)
        stacked = [with_batch(x, has, count) for x, has in zip(inputs, batched)]
        return self.bind(stacked, params._replace(stack=(count, *params.stack)))


_HOST_CALL = HostCall("host_call")


def host_call(
    function: Callable[..., Any], arrays: Sequence[DualArray], options: Any, shape: Shape, dtype: Any
) -> DualArray:
    """``function(*arrays, *options)`` as a constant. Unlike a read of the values, it batches and replays."""
    call = _Call(function, tuple(options), shape, np.dtype(dtype), ())
    return wrap(_HOST_CALL.bind([detached(x._read()) for x in arrays], call))
