"""Gives every stored value of a plan a place in memory, and turns its steps into a routine's actions.

A view is a place in the block of its source, and costs nothing. A write goes into the block of its base if
nothing else will read that. Any small views of the block that will be read are moved out first, each just
once, so a loop of element reads and writes costs no more than its elements.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.compiler.plans import Plan, Step
from dualarray.compiler.replay import single
from dualarray.core.devices import CPU, Device
from dualarray.core.values import Data, buffer_of
from dualarray.core.views import View
from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.ir.routine import (
    COPIED_BELOW,
    Action,
    Block,
    BufferView,
    Call,
    Check,
    KernelCall,
    Product,
    Routine,
    Scattering,
)
from dualarray.ir.tiled_launch import AnyLaunch
from dualarray.ops.barrier import BARRIER
from dualarray.ops.indexed import Scatter
from dualarray.ops.joining import Concatenate
from dualarray.ops.linear import WRITE
from dualarray.ops.matmul import Matmul
from dualarray.ops.multiple import MultiplePrimitive
from dualarray.ops.shaping import VIEW, Reshape, Update
from dualarray.ops.ufuncs import add
from dualarray.program.equations import RESULT, Equation, Marker

#: Its first input must have the bytes of ``params``. The second, if any, is the guard before it.
GUARD = Marker("guard")
#: Its first input, once the guard that is its second has held.
AFTER = Marker("after")


def _window(place: BufferView, index_map: View) -> BufferView:
    offset, strides = index_map.strides(place.strides)
    return BufferView(place.block, place.offset + offset, index_map.shape, tuple(strides), place.dtype)


def _evaluated(backend: Backend, node: Equation, out: Buffer, *operands: Buffer) -> None:
    out[...] = node.op.evaluate(backend, node.params, *operands)


class BufferAssignment:
    """Makes the `routine` of a plan.

    `values` are what the plan was captured from. `inputs` and `outputs` are among them, or else unused.
    """

    def __init__(
        self,
        plan: Plan,
        device: Device,
        values: Sequence[Data],
        inputs: Sequence[Data],
        outputs: Sequence[Data],
    ) -> None:
        self._nodes, self._device = plan.nodes, device
        self._actions: list[Action] = []
        #: Those of the primitives that have several.
        self._results: dict[int, list[BufferView]] = {}
        self._places: dict[int, BufferView] = {}
        #: For each block that may be written to, the nodes in it that will yet be read.
        self._aliases: dict[Block, set[int]] = {}
        self._given = {symbol: self._input(symbol) for symbol in inputs}
        self._leaves = {number: values[position] for number, position in plan.leaves}
        for number, value in self._leaves.items():
            if value in self._given:
                self._settle(number, self._given[value])

        numbers = dict(zip(values, plan.numbers))
        self._wanted = {numbers[value] for value in outputs if value in numbers}
        for step in plan.steps:
            if step.launch:
                self._kernel(step, step.launch)
            else:
                self._call(step)
            for number in step.finished:
                if number not in self._wanted and (place := self._places.pop(number, None)):
                    self._aliases.get(place.block, set()).discard(number)
        results: list[BufferView] = []
        for value in outputs:
            place = self._place(numbers[value]) if value in numbers else self._leaf(value)
            results.append(self._handed_over(place))
        self.routine = Routine(list(self._given.values()), self._actions, results)

    def _input(self, symbol: Data) -> BufferView:
        block = Block(symbol.size * symbol.dtype.itemsize, -1)
        if block.size < COPIED_BELOW:
            self._aliases[block] = set()
        return BufferView(block, 0, symbol.shape, symbol.buffer.strides, symbol.dtype)

    def _leaf(self, value: Data) -> BufferView:
        if value in self._given:
            return self._given[value]
        buffer = buffer_of(value, "a constant of jit's recording")
        buffer = np.asarray(buffer) if self._device is CPU else buffer
        return BufferView(Block(buffer.nbytes, -1, buffer), 0, buffer.shape, buffer.strides, buffer.dtype)

    def _place(self, number: int) -> BufferView:
        place = self._places.get(number)
        if place is None:
            place = self._places[number] = self._leaf(self._leaves[number])
        return place

    def _settle(self, number: int, place: BufferView) -> None:
        self._places[number] = place
        if (aliases := self._aliases.get(place.block)) is not None:
            aliases.add(number)

    def _new(self, shape: Shape, dtype: DType) -> BufferView:
        block = Block(math.prod(shape) * dtype.itemsize, len(self._actions))
        self._aliases[block] = set()
        return BufferView(block, 0, shape, contiguous_strides(shape, dtype.itemsize), dtype)

    def _do(self, action: Action) -> None:
        number = len(self._actions)
        for place in action.places:
            if place.block.last < number:
                place.block.last = number
        self._actions.append(action)

    def _copy(self, source: BufferView, target: BufferView | None = None) -> BufferView:
        target = target or self._new(source.shape, source.dtype)
        if 0 not in source.shape:
            self._do(
                KernelCall(
                    (target, source),
                    single.copying(
                        self._device.backend.target,
                        source.shape,
                        source.dtype,
                        target.strides,
                        source.strides,
                    ),
                )
            )
        return target

    def _dense(self, place: BufferView) -> BufferView:
        return place if place.is_dense() else self._copy(place)

    def _handed_over(self, place: BufferView) -> BufferView:
        whole = place.block.size == math.prod(place.shape) * place.dtype.itemsize and place.is_dense()
        if not whole or place.block not in self._aliases:
            place = self._copy(place)
        del self._aliases[place.block]
        place.block.last = math.inf  # type: ignore[assignment]
        return place

    def _start(
        self,
        launch: AnyLaunch,
        operands: Sequence[BufferView],
        scalars: Sequence[Any],
        checked: Sequence[Any],
    ) -> list[BufferView]:
        results = [self._new(shape, dtype) for shape, dtype in launch.results]
        self._do(KernelCall((*results, *operands), launch, scalars))
        for _ in checked:
            status = results.pop()
            self._do(Check((status,), bytes(status.dtype.itemsize)))
        return results

    def _kernel(self, step: Step, launch: AnyLaunch) -> None:
        scalars = step.scalars_from({number: self._leaves[number].buffer for number in step.scalars})
        results = self._start(
            launch, [self._place(number) for number in step.operands], scalars, step.checked
        )
        for number, place in zip(step.results, results):
            self._settle(number, place)

    def _call(self, step: Step) -> None:
        (number,) = step.results
        node = self._nodes[number]
        if node.op is RESULT:
            self._settle(number, self._results[node.args[0]][node.params])
            return
        op, operands = node.op, [self._place(arg) for arg in node.args if self._nodes[arg].op is not GUARD]
        if op is GUARD:
            self._do(Check((self._dense(operands[0]),), node.params))
            return
        if isinstance(op, MultiplePrimitive):
            results = self._results[number] = [self._new(*model) for model in op.types(node.params)]
            self._do(
                Call(
                    (*results, *operands),
                    functools.partial(op.write, node.params, self._device, len(results)),
                )
            )
            return
        if op is VIEW:
            place = _window(operands[0], node.params)
        elif op is AFTER or op is BARRIER:
            place = operands[0]
        elif type(op) is Reshape:
            place = self._dense(operands[0])
            place = place._replace(
                shape=node.shape, strides=contiguous_strides(node.shape, node.dtype.itemsize)
            )
        elif op is WRITE or op.overwrites:
            place = self._write(step, *(node.params if op is WRITE else (op, node.params)))
        elif isinstance(op, Concatenate):
            place = self._new(node.shape, node.dtype)
            for piece, window in zip(operands, op.windows([each.shape for each in operands], node.params)):
                self._copy(piece, _window(place, window))
        else:
            place = self._computed(node, operands)
        self._settle(number, self._dense(place) if step.dense else place)

    def _computed(self, node: Equation, operands: Sequence[BufferView]) -> BufferView:
        function = functools.partial(_evaluated, self._device.backend, node)
        if type(node.op) is Matmul:
            # The BLAS needs rows or columns to be contiguous.
            a, b = (
                x if x.dtype.itemsize in x.strides[-2:] or x.shape[-2:] == (1, 1) else self._copy(x)
                for x in operands
            )
            out = self._new(node.shape, node.dtype)
            self._do(Product((out, a, b), function, node.params))
            return out
        if node.op.fuses(operands, node.dtype, node.params) and all(0 not in each.shape for each in operands):
            found = single.computing(
                self._device.backend.target,
                node.op,
                node.params,
                node.shape,
                node.dtype,
                *[x[2:] for x in operands],
            )
            if found:
                launch, lowered = found
                return self._start(launch, [operands[n] for n in lowered.operands], (), lowered.checked)[0]
        out = self._new(node.shape, node.dtype)
        self._do(Call((out, *operands), function, node.op.native(node.params)))
        return out

    def _write(self, step: Step, op: Any, params: Any) -> BufferView:
        base = self._overwritable(step)
        part, *indices = (self._place(number) for number in step.operands[1:])
        if type(op) is Scatter:
            places = [self._dense(place) for place in (base, part, *indices)]
            self._do(Scattering(places, functools.partial(op.write, self._device.backend, params), params))
            return places[0]
        if type(op) is not Update:
            self._do(Call((base, part, *indices), functools.partial(op.write, self._device.backend, params)))
            return base
        window = _window(base, params[0])
        if params[1]:
            part = self._computed(Equation(add, None, (), part.shape, part.dtype), (window, part))
        self._copy(part, window)
        return base

    def _overwritable(self, step: Step) -> BufferView:
        """The place of the step's first operand, or of a copy if that must stay as it is."""
        first, *rest = step.operands
        base = self._place(first)
        aliases = self._aliases.get(base.block)
        repeats = any(extent > 1 and not stride for extent, stride in zip(base.shape, base.strides))
        if aliases is None or repeats or first in self._wanted or first in rest or first not in step.finished:
            return self._copy(base)
        others = sorted(aliases - {first})
        if sum(math.prod(self._places[number].shape) for number in others) > math.prod(base.shape):
            return self._copy(base)
        for number in others:
            aliases.remove(number)
            self._settle(number, self._copy(self._places[number]))
        return base
