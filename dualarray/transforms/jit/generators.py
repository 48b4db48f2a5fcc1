"""The draws of one recording, which a replay makes again before it runs its routine.

A draw whose parameters are constants does not depend on the routine, so it can come first and be an input. If a
guard then fails, the generators are put back. `host_draws` has the other draws. After the function has seeded a
generator, its draws are constants.
"""

import copy
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.backends.protocol import Replayer
from dualarray.capture.kinds import is_value
from dualarray.capture.reads import Node
from dualarray.capture.state import State
from dualarray.core.errors import user_line
from dualarray.core.values import Traced, Value, host_array, primal_data
from dualarray.transforms import draws
from dualarray.transforms.conversion import form_of
from dualarray.transforms.jit.host_draws import HOST_DRAW, Site, run_with
from dualarray.transforms.jit.inputs import Inputs

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


@dataclass
class _Stream:
    """A generator that is older than the call.

    Attributes:
        first, last: its state when it was reached, and after the last draw that was seen.
        latest: the last of its draws that the routine makes. All that follow must be made there too.
    """

    node: Node
    first: Any
    last: Any
    latest: Value | None = None
    is_seeded: bool = False


def _is_plain(argument: Any) -> bool:
    if type(argument) in (tuple, list):
        return all(map(_is_plain, argument))
    if isinstance(argument, np.ndarray):
        return not argument.dtype.hasobject
    return is_value(argument) or isinstance(argument, type)


def _unguarded(value: Value) -> Any:
    data = primal_data(value)
    return host_array(data.actual if type(data) is Traced else data, "the parameters of a draw")


class Generators(draws.Interceptor):
    """With `may_draw` false, as inside another transform, a recording that draws is not replayed."""

    def __init__(self, inputs: Inputs, may_draw: bool) -> None:
        self._inputs, self._may_draw = inputs, may_draw
        self._streams: dict[int, _Stream] = {}
        self._drawn_from: list[_Stream] = []
        self.has_host_draws = False
        self.state: State

    def track(self, node: Node) -> None:
        if type(node.obj) in GENERATORS:
            state = draws.state_of(node.obj)
            self._streams[id(node.obj)] = _Stream(node, state, state)
        elif type(node.obj).__module__.startswith("dualarray"):  # it draws from a plain one
            self.state.reach(node.obj._plain, node.way._replace(expression=f"{node.name}._plain"))
        else:
            self.state.refuse(
                f"it uses a {type(node.obj).__name__} ({node.way.route}), whose draws cannot be seen"
            )

    def _check(self, stream: _Stream) -> None:
        if not stream.is_seeded and not draws.are_same_states(stream.last, draws.state_of(stream.node.obj)):
            route = stream.node.way.route
            self.state.refuse(f"code that is not adopted draws from {route} for it, or sets its state")

    def note_seeded(self, generator: Any) -> None:
        if (stream := self._streams.get(id(generator))) is not None:
            stream.is_seeded = True
        super().note_seeded(generator)

    def draw(self, request: draws.Draw) -> Any:
        stream, source = self._streams.get(id(request.generator)), self.state.source
        if stream is None or stream.is_seeded or self.state.unguardable:
            return super().draw(request)
        self._check(stream)
        arguments = request.arguments()
        operands = [each._read() for each in arguments.values() if type(each) is DualArray]
        constants = {key: each for key, each in arguments.items() if type(each) is not DualArray}
        is_repeatable = self._may_draw and all(map(_is_plain, constants.values())) and "out" not in constants
        if is_repeatable:
            kept = request.with_arguments(arguments | copy.deepcopy(constants))
        result = super().draw(request.with_numbers(_unguarded) if is_repeatable else request)
        stream.last = draws.state_of(request.generator)
        if request.name in draws.SEEDING and any(each is not None for each in arguments.values()):
            return result
        if not (is_repeatable and draws.is_numeric(result) and np.size(result)):
            # An array that it shuffles can be an input of the next recording.
            writes_array = request.name == "shuffle" and isinstance(arguments.get(0), np.ndarray)
            self.state.postpone(f"a replay cannot repeat {request.name}, at {user_line()}", not writes_array)
            return result
        if not any(each is stream for each in self._drawn_from):
            self._drawn_from.append(stream)
        if operands or stream.latest:
            return self._host_draw(stream, kept, operands, result)
        if kept.repeats:
            return self._inputs.computed(
                result, source.call(kept._replace(generator=None).perform, stream.node.name)
            )
        given = (f"*{source.constant(kept.args)}", f"**{source.constant(kept.kwargs)}")
        return self._inputs.computed(result, source.call(kept.function, stream.node.name, *given))

    def _host_draw(
        self, stream: _Stream, request: draws.Draw, operands: list[Value], result: Any
    ) -> DualArray:
        position = next(n for n, each in enumerate(self._drawn_from) if each is stream)
        inputs = [*map(primal_data, operands), *filter(None, [stream.latest])]
        stream.latest = HOST_DRAW.bind(inputs, Site(request, position, result))
        self.has_host_draws = True
        form = form_of(result)
        assert form
        return DualArray._of(stream.latest, form.kind)

    def finish(self) -> None:
        """Refuse what has read or changed a generator without a draw that was seen."""
        state = self.state
        for stream in self._streams.values():
            self._check(stream)
        shown = state.copies or not {"bit_generator", "_bit_generator"}.isdisjoint(state.attribute_uses)
        if shown and any(
            stream.node.obj is not draws.global_generator() for stream in self._streams.values()
        ):
            state.refuse("it may read or copy the state of a random generator")
        if not self._may_draw and any(stream.is_seeded for stream in self._streams.values()):
            state.refuse("it seeds a generator inside another transform")

    def has_drawn(self) -> bool:
        return bool(self._drawn_from)

    def running_statements(self, replayer: Replayer, inputs: str) -> list[str]:
        """The statements that run a routine on these inputs, and leave the generators as the function would."""
        source, names = self.state.source, [stream.node.name for stream in self._drawn_from]
        run = source.call(replayer, inputs)
        if self.has_host_draws:
            run = source.call(run_with, f"[{', '.join(names)}]", source.constant(replayer), inputs)
        saving = [f"before{n} = {source.call(draws.state_of, name)}" for n, name in enumerate(names)]
        restoring = [source.call(draws.set_state, name, f"before{n}") for n, name in enumerate(names)]
        seeded = [stream.node for stream in self._streams.values() if stream.is_seeded]
        seeding = [
            source.call(draws.set_state, x.name, source.constant(draws.state_of(x.obj))) for x in seeded
        ]
        return [
            *saving,
            f"outputs = {run}",
            f"if outputs is None: {'; '.join([*restoring, 'return MISSED'])}",
            *seeding,
        ]

    def undo(self) -> None:
        for stream in self._streams.values():
            draws.set_state(stream.node.obj, stream.first)
