"""Runs the plan for some pending values."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from dualarray.backends.protocol import Buffer, Target
from dualarray.compiler.graph import capture
from dualarray.compiler.plans import Plan, Step, plan_for
from dualarray.core.devices import Device
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Data
from dualarray.ops.primitive import copied
from dualarray.pyinternals.thread_context import ThreadVar


class Observer(Protocol):
    def evaluating(
        self, plan: Plan, device: Device, reason: str, values: Sequence[Data]
    ) -> Iterable[Step] | None:
        """Take note of a plan. The steps that it may return are run in place of the plan's own list."""


#: Who is told of each evaluation in this context.
observer: ThreadVar[Observer | None] = ThreadVar("dualarray_evaluations", default=None)
#: The target that plans are made for in place of their device's own, while `explain` shows another back end.
planned_target: ThreadVar[Target | None] = ThreadVar("dualarray_target", default=None)


def run_pending(targets: Sequence[Data], reason: str, share: bool) -> None:
    for device in dict.fromkeys(target.device for target in targets):
        graph, values = capture([target for target in targets if target.device is device])
        calls_below = MIN_FUSED_ELEMENTS if settings().eager_below else 0
        with device.backend.current(), np.errstate(all="ignore"):
            plan = plan_for(graph, device, calls_below, share, planned_target.get())
            watching = observer.get()
            steps = (watching and watching.evaluating(plan, device, reason, values)) or plan.steps
            buffers = {number: values[position].buffer for number, position in plan.leaves}
            receivers = {number: [values[p] for p in places] for number, places in plan.receivers.items()}
            # From here on a value lives only as long as something else needs it.
            del values
            _run(plan, steps, device, buffers, receivers)


def _run(
    plan: Plan,
    steps: Iterable[Step],
    device: Device,
    buffers: dict[int, Buffer],
    receivers: dict[int, list[Any]],
) -> None:
    backend, threads = device.backend, settings().threads
    for step in steps:
        operands = [buffers[number] for number in step.operands]
        if step.runner:
            results = step.runner(operands, step.scalars_from(buffers), threads)
            if step.checked:
                codes = [int(backend.to_host(status)) for status in results[len(step.results) :]]
                step.checked[codes.index(max(codes))].check(max(codes))
        else:
            if not backend.target.is_host:
                operands = [backend.from_host(np.asarray(x)) if np.isscalar(x) else x for x in operands]
            node = plan.nodes[step.results[0]]
            results = [node.op.evaluate(backend, node.params, *operands)]
            if step.dense and isinstance(results[0], np.generic):
                results[0] = np.asarray(results[0])
            if (step.dense and not results[0].flags.c_contiguous) or step.results[0] in plan.detached:
                results[0] = copied(backend, results[0])
        for number in step.results:
            buffers[number] = results.pop(0)
            waiting = receivers.pop(number, [])
            while waiting:
                waiting.pop().resolve(buffers[number])
        for number in step.finished:
            del buffers[number]
