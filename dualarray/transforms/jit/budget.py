"""The paths of the calls with one key, and whether another recording is worth its time.

A recording takes as long as several calls of the function, and compiling it as long as many. So each is paid for
from a budget, to which replays add. One that is unlikely ever to be replayed costs more, so that `jit` soon gives
up on a function that cannot be. Calls that run as they are add a little too, since a function may settle down.
"""

from collections.abc import Sequence

from dualarray.compiler.replay.trace import Guard
from dualarray.transforms.jit.path import MAX_FAILED, Deferred, Path
from dualarray.transforms.jit.recording import Outcome

#: The budget, in recordings of ordinary paths; and so also how many paths are kept.
MAX_PATHS = 8
#: The cost of a recording that shows that no replay will come, and of those that make that likely or possible.
_HOPELESS, _UNLIKELY, _DOUBTFUL = 4, 3, 2
#: What a replay and a call without one add to the budget.
_PER_REPLAY, _PER_PLAIN_CALL = 1 / 8, 1 / 128
#: With more guards than this, a function may have very many paths.
_FEW_GUARDS = 8
#: Paths that differ in more guards than this are unlikely to recur.
_CLOSE = 2


def _cost_of_parting(differing: Sequence[Guard], count: int) -> int:
    """The cost of a path of so many guards, of which these differ from the previous path's."""
    if len(differing) >= MAX_FAILED or not differing[0].is_coarse:
        return _HOPELESS
    if count <= _FEW_GUARDS:
        return 1
    return _DOUBTFUL if len(differing) <= _CLOSE else _UNLIKELY


def _parting_reason(guard: Guard, cost: int) -> str:
    problem = f"it has taken more than {MAX_PATHS} paths" if cost == 1 else "its path keeps changing"
    return f"{problem}: they part where it reads a value for {guard.reason}, at {guard.line}"


class Paths:
    """The paths of one key.

    Attributes:
        paths: the one that replayed last, which is `latest`, comes first.
        replays: how many there have been since the budget was last counted.
        reason: why the last recording was needed, or gave no path.
    """

    __slots__ = ("_budget", "_guards", "_has_replayed", "latest", "paths", "reason", "replays")

    def __init__(self) -> None:
        self.paths: tuple[Path, ...] = ()
        self.latest: Path | None = None
        self.replays = 0
        self.reason = ""
        self._budget: float = MAX_PATHS
        self._guards: Sequence[Guard] | None = None
        self._has_replayed = False

    def prefer(self, path: Path) -> None:
        path.has_replayed, self.latest = True, path
        self.paths = (path, *(other for other in self.paths if other is not path))

    def has_given_up(self) -> bool:
        return self._budget < 1 and not self.replays

    def may_record(self) -> bool:
        """Whether the budget allows a recording. If not, the call counts as one that runs as it is."""
        self._has_replayed = bool(self.replays)
        self._budget, self.replays = min(MAX_PATHS, self._budget + self.replays * _PER_REPLAY), 0
        first = self.paths[0].replayer if len(self.paths) == 1 and not self.latest else None
        if isinstance(first, Deferred) and first.failed and _cost_of_parting(first.failed, 0) == _HOPELESS:
            # The only path has missed by so much that it takes no second recording to show it.
            self.reason, self._budget = _parting_reason(first.failed[0], _HOPELESS), -1
        if self._budget >= 1:
            return True
        self._budget += _PER_PLAIN_CALL
        self.paths = tuple(path for path in self.paths if path.has_replayed)
        return False

    def is_promising(self, guards: Sequence[Guard]) -> bool:
        """Whether a path with these guards is likely enough to be replayed to compile it at once."""
        if len(guards) > _FEW_GUARDS or not all(guard.is_coarse for guard in guards):
            return False
        return self._guards is None or self._has_replayed

    def note(self, outcome: Outcome) -> None:
        """Pay for a recording, and keep its path."""
        differing = [new for new, old in zip(outcome.guards, self._guards or ()) if new != old]
        if outcome.reason:
            self.reason, cost = outcome.reason, _HOPELESS if outcome.is_lasting else 1
            if outcome.is_lasting and outcome.is_unconditional and not self.latest:
                cost = MAX_PATHS
        elif differing and not outcome.outdates_itself:
            cost = _cost_of_parting(differing, len(outcome.guards))
            self.reason = _parting_reason(differing[0], cost)
            if cost == _HOPELESS and not self.latest:  # then the earlier path was no better
                cost *= 2
        else:
            self.reason = outcome.difference or "its state keeps changing, or its operations fail"
            cost = _HOPELESS if outcome.outdates_itself else 1
            if (
                outcome.outdates_itself and self.paths and not self.latest
            ):  # a first call may fill a table once
                cost = MAX_PATHS
        self._budget = max(self._budget - cost, -1)
        self._guards = outcome.guards
        if outcome.path is not None:
            self.paths = (outcome.path, *self.paths[: MAX_PATHS - 1])


def status(outcome: Outcome) -> str:
    """What `explain` says of a recording."""
    if outcome.reason:
        return f"cannot be replayed, because {outcome.reason}"
    guards = dict.fromkeys(f"{guard.reason} at {guard.line}" for guard in outcome.guards)
    text = f"replays, guarded by {'; '.join(guards) or 'its key and its state alone'}"
    if exact := next((guard for guard in outcome.guards if guard.is_exact), None):
        return f"{text}. It will not hold at another point: it reads exact floats for {exact.reason}, at {exact.line}"
    if outcome.outdates_itself:
        return f"{text}. It will not hold in the next call: {outcome.difference}"
    return f"{text}. It holds at any point" + (" that takes the same branches" if guards else "")
