"""Branches and loops on values that are not known.

A function's variables are a dict. A branch runs each side on a copy and merges the copies; a loop runs its
body until it is clear which variables change, and to what types. Jumps are variables too: ``break``,
``continue`` and ``return`` clear flags, and what follows them runs in a branch on those flags.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from dualarray.core.values import Value
from dualarray.frontend.reads import Outside
from dualarray.frontend.scalars import (
    Type,
    both,
    common_type,
    is_known,
    is_scalar,
    is_tuple,
    negation,
    rebuilt,
    truth,
    type_of,
)
from dualarray.ir.dtypes import BOOL, INT32
from dualarray.ops.scalar.symbols import ENDLESS, Failure, ScalarLevel

State: TypeAlias = dict[str, Any]

# Entries of a state that are not the user's variables. One that is missing may have any value, except that
# a missing BOUND + name is false.
RUNNING: Final = "<running>"  #: no jump has been taken
LOOPING: Final = "<looping>"  #: no ``break`` or ``return`` has been taken in the innermost loop
ALIVE: Final = "<alive>"  #: no ``return`` has been taken
RESULT: Final = "<result>"
STATUS: Final = "<status>"  #: the code of the first failure, or 0
BOUND: Final = "<bound>"
_CHOICE: Final = "<choice>"


class Conflict(NamedTuple):
    """What a variable holds after branches that disagree on more than a number. Only using it is an error."""

    first: str
    second: str


class Choice(NamedTuple):
    """One of two captured things or functions. What is done with it is done with each, in a branch."""

    test: Any
    if_true: Any
    if_false: Any


def describe(obj: Any) -> str:
    if isinstance(obj, Outside):
        return describe(obj.obj)
    if isinstance(obj, Choice):
        return describe(obj.if_true)
    if is_scalar(obj):
        return "a number"
    return f"a tuple of {len(obj)}" if is_tuple(obj) else "None" if obj is None else f"a {type(obj).__name__}"


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    return type(a) is type(b) and is_known(a) and (is_scalar(a) or isinstance(a, str)) and repr(a) == repr(b)


def _leaves(obj: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    if is_tuple(obj):
        for index, item in enumerate(obj):
            yield from _leaves(item, (*path, index))
    else:
        yield path, obj


def _may_be_number(obj: Any) -> bool:
    return any(map(_may_be_number, obj[1:])) if isinstance(obj, Choice) else is_scalar(obj)


def _mapped(obj: Any, path: tuple[Any, ...], change: Callable[[Any, Any], Any]) -> Any:
    if is_tuple(obj):
        return rebuilt(obj, (_mapped(item, (*path, index), change) for index, item in enumerate(obj)))
    return change(path, obj)


class Flow:
    """Attributes:
    state: the variables of the function that is being interpreted.
    path: the condition under which control gets here, from the start of the innermost loop's turn.
    copies: how many times unrolled loops repeat the code in hand.
    """

    def __init__(self) -> None:
        self.recorder = ScalarLevel()
        self.state: State = {STATUS: np.int32(0)}
        self.path: Any = True
        self.depth = 0
        self.copies = 1
        #: How many have been read, in all calls.
        self.statements = 0
        self.codes: dict[Failure, int] = {}

    def fail(self, when: Any, failure: Failure, endless: bool = False) -> None:
        """Have the call raise an error if, for any element, control gets here and `when` is true."""
        if when is not False:
            code = self.codes.setdefault(failure, len(self.codes) + (ENDLESS if endless else 1))
            status = self.state[STATUS]
            self.state[STATUS] = self.choose(both(truth(status == 0), when), np.int32(code), status)

    def choose(self, test: Any, a: Any, b: Any) -> Any:
        if is_known(test):
            return a if test else b
        a, b = (holds if self._is(each, test) else each for each, holds in ((a, True), (b, False)))
        if _same(a, b):
            return a
        if is_tuple(a) and type(a) is type(b) and len(a) == len(b):
            return rebuilt(a, (self.choose(test, *pair) for pair in zip(a, b)))
        if not is_scalar(a) or not is_scalar(b):
            if all(each is not None and type(each) not in (tuple, Conflict) for each in (a, b)):
                return Choice(test, a, b)
            return next(
                (each for each in (a, b) if type(each) is Conflict), Conflict(describe(a), describe(b))
            )
        if type(a) is type(b) is bool:
            return test if a else negation(test)
        common = common_type(a, b)
        return common.holding(self.recorder.branch(test._read(), common.value_of(a), common.value_of(b)))

    def _is(self, obj: Any, test: Any) -> bool:
        return not is_known(obj) and self.recorder.position(obj._read()) == self.recorder.position(
            test._read()
        )

    def fork(self, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Run one of the two, and give what it returns."""
        if is_known(test):
            return if_true() if test else if_false()
        before, path, sides = self.state, self.path, []
        for side, condition in ((if_true, test), (if_false, negation(test))):
            self.state, self.path = dict(before), both(path, condition)
            outcome = side()
            sides.append(self.state | {_CHOICE: outcome})
        a, b = sides
        for gone, other in ((a, b), (b, a)):
            # Nothing will read the variables of a side that has returned, unless it returned a local function.
            returned = (leaf for _, leaf in _leaves(gone.get(RESULT), ()))
            if gone.get(ALIVE) is False and all(leaf is None or is_scalar(leaf) for leaf in returned):
                gone |= {key: value for key, value in other.items() if key[0] != "<" or key.startswith(BOUND)}
        self.path, self.state = path, {}
        for key in a | b:
            missing = False if key.startswith(BOUND) else a.get(key, b.get(key))
            self.state[key] = self.choose(test, a.get(key, missing), b.get(key, missing))
        return self.state.pop(_CHOICE)

    def each(self, choice: Choice, use: Callable[[Any], Any]) -> Any:
        return self.fork(choice.test, lambda: use(choice.if_true), lambda: use(choice.if_false))

    def repeat(self, enter: Any, turn: Callable[[], Any], as_operand: Callable[[Any], Any]) -> None:
        """If `enter`, run `turn` until it returns false or something fails.

        `as_operand` turns captured arrays into numbers, for a variable that holds now one and now the other.
        """
        enter = both(both(self.path, enter), truth(self.state[STATUS] == 0))
        if enter is False:
            return
        before, path, recorder = dict(self.state), self.path, self.recorder
        types: dict[Any, Type] = {}
        self.depth += 1

        def carry(name: Any, first: Any) -> Any:
            if name not in types:
                return first
            kind = types[name]
            return kind.holding(
                recorder.emit("carry", kind.dtype, kind.value_of(first), attr=(self.depth, name))
            )

        while True:
            start = {key: _mapped(value, (key,), carry) for key, value in before.items()}
            self.state, self.path = dict(start), True
            again = both(turn(), truth(self.state[STATUS] == 0))
            self._settle(before, start, as_operand)
            if not self._widen(before, start, types):
                break

        old, new = (
            dict(pair for key in before for pair in _leaves(s[key], (key,))) for s in (start, self.state)
        )
        variables = [(old[name]._read(), kind.value_of(new[name])) for name, kind in types.items()]
        loop = recorder.loop(self.depth, Type(BOOL).value_of(enter), Type(BOOL).value_of(again), variables)

        def result(name: Any, first: Any) -> Any:
            kind = types.get(name)
            return kind.holding(recorder.emit("result", kind.dtype, loop, attr=name)) if kind else first

        self.state = {key: _mapped(value, (key,), result) for key, value in before.items()}
        self.path = path
        self.depth -= 1

    def _settle(self, before: State, start: State, as_operand: Callable[[Any], Any]) -> None:
        """Make numbers of the captured arrays that share a variable with numbers."""
        for key, after in list(self.state.items()):
            if after is not start.get(key):
                leaves = (*_leaves(start.get(key), (key,)), *_leaves(after, (key,)))
                names = {name for name, leaf in leaves if _may_be_number(leaf)}
                change = lambda name, leaf, names=names: as_operand(leaf) if name in names else leaf
                self.state[key] = _mapped(after, (key,), change)
                if key in before:
                    before[key], start[key] = (_mapped(each[key], (key,), change) for each in (before, start))

    def _widen(self, before: State, start: State, types: dict[Any, Type]) -> bool:
        """Note the variables that a turn has made or changed, and say whether any of that is news."""
        news = False
        for key, after in self.state.items():
            if key not in before:
                blank = lambda _, leaf: (
                    type_of(leaf).holding(type_of(leaf).value_of(0)) if is_scalar(leaf) else leaf
                )
                before[key], news = False if key.startswith(BOUND) else _mapped(after, (key,), blank), True
                continue
            old, new = dict(_leaves(start[key], (key,))), dict(_leaves(after, (key,)))
            changed = [
                name
                for name in old | new
                if name not in old or name not in new or not _same(old[name], new[name])
            ]
            for name in changed:
                if not is_scalar(old.get(name)) or not is_scalar(new.get(name)):
                    # Harmless if each turn assigns it before reading it.
                    if type(start[key]) is not Conflict:
                        before[key], news = Conflict(describe(start[key]), describe(after)), True
                        for stale in [each for each in types if each[0] == key]:
                            del types[stale]
                    break
                common = common_type(old[name], new[name])
                news |= name not in types or types[name] != common
                types[name] = common
        return news

    def give_up(self, when: Any, failure: Failure) -> None:
        """Like `fail`, and the kernel need not finish its other elements."""
        when = both(self.path, when)
        if not is_known(when):
            when = Type(BOOL).holding(self.recorder.emit("abandon", BOOL, when._read()))
        self.fail(when, failure, endless=True)

    def status(self) -> Value | None:
        status = self.state[STATUS]
        return None if truth(status == 0) is True else Type(INT32).value_of(status)
