"""The paths of the calls with one key, and whether another recording is worth its time.

A recording takes as long as several calls of the function, and compiling it as long as many. So each is paid for
from a budget, to which replays add. One that is unlikely ever to be replayed costs more, so that `jit` soon gives
up on a function that cannot be. Calls that run as they are add a little too, since a function may settle down.
"""

import itertools
from collections.abc import Sequence

from dualarray.compiler.replay.trace import Guard
from dualarray.transforms.jit.path import Path
from dualarray.transforms.jit.recording import Outcome

#: The budget, in recordings of ordinary paths; and so also how many paths are kept.
MAX_PATHS = 8
#: The cost of a recording that shows that no replay will come, and of one that makes that likely.
_HOPELESS, _UNLIKELY = 4, 3
#: What a replay and a call without one add to the budget.
_PER_REPLAY, _PER_PLAIN_CALL = 1 / 8, 1 / 128
#: With more guards than this, a function has too many paths for a new one to be likely to recur.
_FEW_GUARDS = 8


def _parting(new: Sequence[Guard], old: Sequence[Guard]) -> Guard | None:
    """The first guard at which two paths differ."""
    return next((a for a, b in zip(new, old) if a != b), None)


class Paths:
    """Attributes:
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
        if self._budget >= 1:
            return True
        self._budget += _PER_PLAIN_CALL
        self.paths = tuple(path for path in self.paths if path.has_replayed)
        return False

    def is_promising(self, guards: Sequence[Guard]) -> bool:
        """Whether a path with these guards is likely enough to be replayed to compile it at once."""
        if any(guard.is_exact for guard in guards):
            return False
        return self._guards is None or self._has_replayed

    def note(self, outcome: Outcome) -> None:
        """Pay for a recording, and keep its path."""
        parting = _parting(outcome.guards, self._guards or ())
        cost = 1
        if outcome.reason:
            self.reason = outcome.reason
            cost = _HOPELESS if outcome.is_lasting else 1
        elif parting and not outcome.outdates_itself:
            is_common = parting.is_coarse and len(outcome.guards) <= _FEW_GUARDS
            problem = f"it has taken more than {MAX_PATHS} paths" if is_common else "its path keeps changing"
            self.reason = (
                f"{problem}: they part where it reads a value for {parting.reason}, at {parting.line}"
            )
            cost = 1 if is_common else _UNLIKELY if parting.is_coarse else _HOPELESS
        else:
            self.reason = outcome.difference or "its state keeps changing, or its operations fail"
            cost = _UNLIKELY if outcome.outdates_itself else 1
        # The first that parts from an earlier one shows the same of that.
        self._budget -= cost * (2 if cost > 1 and len(self.paths) == 1 and not self.latest else 1)
        self._guards = outcome.guards
        if outcome.path is not None:
            self.paths = tuple(itertools.islice((outcome.path, *self.paths), MAX_PATHS))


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
