"""The draws of one recording, which a replay makes again before it runs its routine.

A draw whose parameters are constants does not depend on the routine, so it can come first and be an input. If a
guard then fails, the generators are put back. After the function has seeded a generator, its draws are constants.
"""

import copy
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualarray.capture.kinds import is_value
from dualarray.capture.state import Node, State
from dualarray.core.errors import user_line
from dualarray.transforms import draws
from dualarray.transforms.jit.inputs import Inputs

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


@dataclass
class _Stream:
    """A generator that is older than the call.

    Attributes:
        first, last: its state when it was reached, and after the last draw that was seen.
    """

    node: Node
    first: Any
    last: Any
    is_drawn: bool = False
    is_seeded: bool = False


def _is_plain(argument: Any) -> bool:
    if type(argument) in (tuple, list):
        return all(map(_is_plain, argument))
    if isinstance(argument, np.ndarray):
        return not argument.dtype.hasobject
    return is_value(argument) or isinstance(argument, type)


class Generators(draws.Interceptor):
    """With `may_draw` false, as inside another transform, a recording that draws is not replayed."""

    def __init__(self, inputs: Inputs, may_draw: bool) -> None:
        self._inputs, self._may_draw = inputs, may_draw
        self._streams: dict[int, _Stream] = {}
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
        arguments = (*request.args, *request.kwargs.values())
        is_repeatable = self._may_draw and all(map(_is_plain, arguments)) and "out" not in request.kwargs
        kept = request._replace(generator=None)
        if is_repeatable:
            kept = kept._replace(args=copy.deepcopy(request.args), kwargs=copy.deepcopy(request.kwargs))
        result = super().draw(request)
        stream.last = draws.state_of(request.generator)
        if request.name in draws.SEEDING and any(each is not None for each in arguments):
            return result
        if not (is_repeatable and draws.is_numeric(result)):
            # An array that it shuffles can be an input of the next recording.
            writes_array = request.name == "shuffle" and isinstance(arguments[0], np.ndarray)
            self.state.postpone(f"a replay cannot repeat {request.name}, at {user_line()}", not writes_array)
            return result
        stream.is_drawn = True
        if kept.repeats:
            return self._inputs.computed(result, source.call(kept.perform, stream.node.name))
        arguments = (f"*{source.constant(kept.args)}", f"**{source.constant(kept.kwargs)}")
        return self._inputs.computed(result, source.call(kept.function, stream.node.name, *arguments))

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

    def drawn_from(self) -> list[str]:
        """The sources of the generators that a replay draws from."""
        return [stream.node.name for stream in self._streams.values() if stream.is_drawn]

    def seeding_statements(self) -> list[str]:
        """The statements that leave the generators which the function seeded as it left them."""
        source = self.state.source
        seeded = (stream.node for stream in self._streams.values() if stream.is_seeded)
        return [
            source.call(draws.set_state, each.name, source.constant(draws.state_of(each.obj)))
            for each in seeded
        ]

    def undo(self) -> None:
        for stream in self._streams.values():
            draws.set_state(stream.node.obj, stream.first)
