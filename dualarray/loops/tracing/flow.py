"""Records branches and loops, whatever their bodies are.

A branch runs each side, puts back what it changed, and joins the two. A loop runs its body until it is clear which
locations change, and in what form.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.core.devices import Device
from dualarray.core.settings import settings
from dualarray.core.values import Value
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.loops.control import COND, LOOP
from dualarray.loops.hoisting import with_products_hoisted
from dualarray.loops.structure import COUNTER, Branches, Loop
from dualarray.loops.symbols import NotRollable, Symbol, SymbolLevel, always_goes_on, rearranged
from dualarray.loops.tracing.joins import (
    CARRIED,
    IGNORED,
    Conflict,
    Form,
    Joins,
    Mismatch,
    Same,
    alias_relation,
    link,
)
from dualarray.loops.tracing.lists import Lists, NeedsRows
from dualarray.loops.tracing.objects import Objects
from dualarray.loops.tracing.places import CONTENTS, ArrayPlace, Journal, ListPlace, Location, Place
from dualarray.ops import ufuncs as ew
from dualarray.ops.dynamic import REQUIRE

T = TypeVar("T")
#: Whether a location may still be read, at the point where this is called.
Liveness: TypeAlias = Callable[[Location], bool]

_MAX_PASSES = 24
_ONCE_OR_NOT = (1, False)
#: Stands for a branch's own result among the locations that it changes.
_RESULT: Any = (None, None)


class Tally(NamedTuple):
    """Something that a body does `each` times in one place, and at most `total` times in the whole loop.

    The `key` is a list that it appends to, a kind of draw, or None for an operation. `outer` is the number of
    iterations of the outermost loop, and `depth` that of the bodies around the place.
    """

    key: Any
    each: int
    total: int
    outer: int
    depth: int
    is_certain: bool


class _Side(NamedTuple):
    level: SymbolLevel
    left: dict[Location, Any]
    forms: dict[Location, Form]
    is_dead: Callable[[Location], bool]


class RecordedLoop(NamedTuple):
    """Attributes:
    variables: the first values of the carries, and the invariants.
    entries, relation: for each array or container that is carried, its place before the loop and its aliases.
    ends: the same places' aliases at the end of an iteration alone.
    """

    loop: Loop
    variables: list[Value]
    forms: dict[Location, Form]
    entries: list[Place | None]
    relation: list[set[Any]]
    ends: list[set[Any]]


class Flow:
    """Attributes:
    overflow: holds whether a list or a slice has been longer than the room that was left for it.
    exits: why each side of a branch that is left to Python could not be recorded.
    tallies: what the bodies that are part of the recording have counted.
    chooses: whether Python's `min` or `max` has chosen between real numbers.
    last_made: the places of the results of the loop that ran last.
    """

    def __init__(self, device: Device, tracks_tags: bool) -> None:
        self.device, self.journal = device, Journal()
        self.objects = Objects(self.journal, device)
        self.lists = Lists(self.objects)
        self.joins = Joins(self.objects, tracks_tags, self.lists)
        self.overflow = Place(0)
        self.overflow.set(CONTENTS, False)
        self.exits: list[BaseException] = []
        self.tallies: list[Tally] = []
        self.last_made: list[Place] = []
        self.chooses = False
        self._levels: list[SymbolLevel] = []
        #: For each body, the most times that it runs, and whether it surely runs that often.
        self._trips: list[tuple[int, bool]] = []

    def is_certain(self) -> bool:
        """Whether it is known how often the code in hand runs."""
        return all(is_certain for _, is_certain in self._trips)

    def outer_trips(self) -> int:
        return self._trips[0][0]

    def count(self, key: Any, each: int, depth: int = 0) -> None:
        """Add a `Tally`, which counts for each run of the body at this depth."""
        trips = [bound for bound, _ in self._trips]
        self.tallies.append(
            Tally(key, each, each * math.prod(trips[depth:]), trips[0], len(trips), self.is_certain())
        )

    def require(self, condition: Any) -> None:
        """Leave the iteration to Python unless the condition, a bool or a value, holds here."""
        if condition is False:
            raise NotRollable("it raises an error")
        if condition is not True:
            REQUIRE.bind((self.lifted(condition),))

    def lifted(self, value: Value) -> Value:
        """An integer or a bool as a symbol of the body in hand, so that what follows from it is recorded there."""
        level = self._levels[-1]
        return value if value.height > level.height else Symbol(level, level.position(value))

    def note_overflow(self, has_overflowed: Any) -> None:
        if has_overflowed is not False:
            self.journal.write(self.overflow, CONTENTS, self.overflow.get() | has_overflowed)

    @contextmanager
    def _body(self, level: SymbolLevel, trips: tuple[int, bool], left: dict[Location, Any]) -> Iterator[None]:
        """Record into `level`, starting from the changes in `left`, which gets those that are undone at the end."""
        self.journal.begin()
        self._levels.append(level)
        self._trips.append(trips)
        try:
            for (place, key), value in left.items():
                self.journal.write(place, key, value)
            with level:
                yield
        finally:
            del self._levels[-1], self._trips[-1]
            left.update(self.journal.undo())

    def _with_room(self, record: Callable[[], T]) -> T:
        """The result of `record`, which is called again until the lists of this depth are rows with enough room."""
        lists: dict[ListPlace, tuple[Any, int]] = {}
        counted = len(self.tallies)
        for _ in range(_MAX_PASSES):
            del self.tallies[counted:]
            try:
                for place, (contents, room) in lists.items():
                    keeps_items = place.is_read or place.original is None
                    place.set(CONTENTS, self.lists.as_rows(contents, room, place.wanted, keeps_items))
                    place.has_room = True
                result = record()
                needed = {
                    place: sum(x.total for x in self.tallies[counted:] if x.key is place) for place in lists
                }
                short = {
                    place: (old, needed[place])
                    for place, (old, room) in lists.items()
                    if needed[place] != room
                }
                if not short:
                    return result
                lists |= short
            except NeedsRows as need:
                if need.place.depth < self.journal.depth:
                    raise
                lists.setdefault(need.place, (need.place.get(), 1))
            except BaseException:
                del self.tallies[counted:]
                for place, (contents, _) in lists.items():
                    place.set(CONTENTS, contents)
                raise
            finally:
                for place in lists:
                    place.has_room = False
        raise NotRollable("its lists do not settle")

    def branch(
        self, test: Value, sides: Sequence[Callable[[], Any]], liveness: Callable[[], Liveness] | None = None
    ) -> Any:
        """The result of ``sides[0]() if test else sides[1]()``. `liveness` is asked at the end of each side."""
        counted = len(self.tallies)
        recorded = self._with_room(lambda: [self._side(side, liveness) for side in sides])
        failures = [side for side in recorded if not isinstance(side, _Side)]
        if len(failures) == 2:
            raise failures[0]
        if failures:
            self.exits.append(failures[0])
            del self.tallies[counted:]
            is_true = isinstance(recorded[0], _Side)
            self.require(test if is_true else ew.logical_not(test))
            return sides[not is_true]()
        forms, results = self._joined_forms(recorded), {}  # type: ignore[arg-type]
        edges: list[list[Place | None]] = [[], []]
        programs = []
        for side, sources in zip(recorded, edges):
            assert isinstance(side, _Side)
            with self._body(
                side.level,
                _ONCE_OR_NOT,
                {location: x for location, x in side.left.items() if location != _RESULT},
            ):
                values = {
                    at: IGNORED
                    if side.is_dead(at)
                    else side.left[at]
                    if at in side.left
                    else at[0].get(at[1])
                    for at in forms
                }
                programs.append(
                    side.level.finish(
                        [x for at in forms for x in self.joins.flatten(values[at], forms[at], sources)]
                    )
                )
        captured = [side.level.captured for side in recorded]  # type: ignore[union-attr]
        operands = list(dict.fromkeys([*captured[0], *captured[1]]))
        bodies = (
            rearranged(program, operands, [operands.index(x) for x in own])
            for program, own in zip(programs, captured)
        )
        outputs, made = iter(COND.bind([self.lifted(test), *operands], Branches(*bodies))), list[Place]()
        for location, form in forms.items():
            results[location] = self.joins.build(form, outputs, made)
        link(made, alias_relation(edges, self.journal.depth))
        result = results.pop(_RESULT)
        for (place, key), value in results.items():
            self.journal.write(place, key, value)
        return result

    def _side(
        self, side: Callable[[], Any], liveness: Callable[[], Liveness] | None
    ) -> _Side | BaseException:
        level, left, depth = SymbolLevel(self.device), dict[Location, Any](), self.journal.depth
        try:
            with self._body(level, _ONCE_OR_NOT, left):
                result = side()
                is_live = liveness() if liveness else lambda location: True
                values = {
                    _RESULT: result,
                    **{(place, key): place.get(key) for place, key in self.journal.changes()},
                }

                def is_dead(location: Location) -> bool:
                    return location != _RESULT and not is_live(location)

                forms = {
                    at: None if is_dead(at) else self.joins.form(x, level.height, depth)
                    for at, x in values.items()
                }
        except (Exception, NotRollable) as error:
            return error
        return _Side(level, {**left, _RESULT: result}, forms, is_dead)

    def _joined_forms(self, sides: Sequence[_Side]) -> dict[Location, Form]:
        forms: dict[Location, Form] = {}
        for at in {**sides[0].forms, **sides[1].forms}:
            own = [
                side.forms[at] if at in side.forms else None if side.is_dead(at) else self._current_form(at)
                for side in sides
            ]
            try:
                forms[at] = self.joins.join(*own)
            except Mismatch as mismatch:
                if at == _RESULT or at[1] is CONTENTS or at[0].original is not None:
                    raise
                forms[at] = Same(Conflict(str(mismatch)))
        return forms

    def _current_form(self, location: Location) -> Form:
        value = location[0].get(location[1])
        return None if value is IGNORED else Same(value)

    def record_loop(
        self,
        iteration: Callable[[DualArray], Any],
        trips: tuple[int, bool],
        is_live: Liveness,
        numbers: Iterable[Location],
    ) -> RecordedLoop:
        """Record ``iteration(counter)``, which gives whether to go on, and has these `trips`.

        `numbers` are locations that are expected to change, which saves a pass.
        """
        forms = {at: self.joins.opened(self._current_form(at)) for at in numbers}
        return self._with_room(lambda: self._settled_loop(iteration, trips, is_live, dict(forms)))

    def _settled_loop(
        self,
        iteration: Callable[[DualArray], Any],
        trips: tuple[int, bool],
        is_live: Liveness,
        forms: dict[Location, Form],
    ) -> RecordedLoop:
        """Record the body until a pass shows nothing new: no other form, alias or stale place."""
        depth, joins, counted, listed = (
            self.journal.depth,
            self.joins,
            len(self.tallies),
            len(self.objects.listed),
        )
        relation: list[set[Any]] = []
        stale: set[Place] = set()
        for _ in range(_MAX_PASSES):
            del self.tallies[counted:]
            _mark_stale(stale, False)  # they were not, before the loop
            first, entries = self._flattened(forms)
            _mark_stale(stale, True)
            relation = relation or alias_relation([entries], depth)
            level, made, recorded = SymbolLevel(self.device), list[Place](), None
            with self._body(level, trips, {}):
                counter, carries = level.input(COUNTER), iter([level.input(value) for value in first])
                starts = {at: joins.build(form, carries, made) for at, form in forms.items()}
                for (place, key), value in starts.items():
                    self.journal.write(place, key, value)
                link(made, relation)
                go_on = iteration(DualArray._of(counter, WEAK))
                ends = {at: at[0].get(at[1]) for at in self.journal.changes() if is_live(at)}
                # A first pass may have written into an array that later ones reach through a carry.
                changed = [
                    at for at in ends if type(at[0]) is not ArrayPlace or ends[at] is not starts.get(at)
                ]
                found = {at: joins.form(ends[at], level.height, depth) for at in changed}
                if found.keys() == forms.keys() and all(
                    joins.carried(forms[at], found[at]) == forms[at] for at in forms
                ):
                    last, sources = self._flattened(forms)
                    go_on = (
                        ~ends[self.overflow, CONTENTS] & go_on if (self.overflow, CONTENTS) in ends else go_on
                    )
                    body = level.finish([to_value("a loop", go_on, self.device, BOOL), *last])
                    loop = Loop(body, len(first), tape_bytes=settings().tape_bytes)
                    aliases = alias_relation([sources], depth)
                    recorded = RecordedLoop(
                        loop, [*first, *level.captured], forms, entries, relation, aliases
                    )
            now_stale = {x for place in made for x in place.aliases if x.is_stale and x.depth <= depth}
            if recorded is None:
                forms = {
                    at: joins.carried(forms.get(at) or self._current_form(at), form)
                    for at, form in found.items()
                }
                relation = []
            elif now_stale <= stale and all(map(set.issuperset, relation, recorded.ends)):
                break
            else:
                relation = list(map(set.union, relation, recorded.ends))
            stale |= now_stale
        else:
            raise NotRollable("the types of its variables do not settle")
        if any(place.is_mutated and place.depth <= depth for place in self.objects.listed[listed:]):
            raise NotRollable("it changes an item of a list in place")
        for own, source in zip(recorded.ends, sources):
            own.update([CARRIED] if source and not {source, *source.aliases}.isdisjoint(made) else ())
        return recorded

    def _flattened(self, forms: dict[Location, Form]) -> tuple[list[Value], list[Place | None]]:
        """The values that these locations hold now, and the places of the arrays and containers among them."""
        sources: list[Place | None] = []
        return [
            x for at, form in forms.items() for x in self.joins.flatten(at[0].get(at[1]), form, sources)
        ], sources

    def run_loop(
        self, recorded: RecordedLoop, start: Any, stop: Any
    ) -> tuple[Value, Value, dict[Location, Any]]:
        """Bind the primitive. Gives the counter at which it ended, whether it failed, and the new values."""
        bounds = [
            x if isinstance(x, Value) else to_value("a loop", x, self.device, INT64) for x in (start, stop)
        ]
        if self._levels:
            bounds[0] = self.lifted(bounds[0])
        loop, variables = recorded.loop, recorded.variables
        if type(start) is int and type(stop) is int and always_goes_on(loop) and not self.exits:
            loop, variables = with_products_hoisted(loop, variables, stop - start)
        end, failed, *carries = LOOP.bind([*bounds, *variables], loop)
        values, made = iter(carries), list[Place]()
        results = {
            location: self.joins.build(form, values, made) for location, form in recorded.forms.items()
        }
        link(made, recorded.relation)
        self.last_made = made
        return end, failed, results


def _mark_stale(places: Iterable[Place], is_stale: bool) -> None:
    for place in places:
        place.is_stale = is_stale
