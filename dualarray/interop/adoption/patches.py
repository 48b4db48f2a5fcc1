"""Rebinds names, and puts them back when the last transform that needs them has ended."""

import itertools
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from types import CellType, FunctionType, MappingProxyType
from typing import Any, NamedTuple

from dualarray.pyinternals.locks import process_lock
from dualarray.transforms.adoption import proxy_classes, unadopted

#: What a name holds if it is not bound, as a module's ``float`` is not.
UNBOUND: Any = object()

#: By (id of the holder, key): [how many transforms need it, holder, original, proxy].
_installed: dict[tuple[int, Any], list[Any]] = {}
#: The batches that are installed. They stay until no adoption is running, as they overlap.
_batches: list["Batch"] = []
lock = process_lock()
_MAX_SWEPT = 256
SEQUENCES = (list, deque)


def read(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return dict.get(holder, key, UNBOUND)
    if type(holder) in SEQUENCES:
        return holder[key] if key < len(holder) else UNBOUND
    if isinstance(holder, type):
        return vars(holder).get(key, UNBOUND)
    try:
        return object.__getattribute__(holder, key)
    except (AttributeError, ValueError):  # an empty slot or cell
        return UNBOUND


def write(holder: Any, key: Any, value: Any) -> None:
    """Without running a ``__setitem__`` or ``__setattr__`` of the user's."""
    if isinstance(holder, dict):
        if value is UNBOUND:
            dict.__delitem__(holder, key)
        else:
            dict.__setitem__(holder, key, value)
    elif type(holder) in SEQUENCES:
        holder[key] = value
    elif value is UNBOUND and isinstance(holder, type):
        type.__delattr__(holder, key)
    elif type(holder) is CellType:
        holder.cell_contents = value
    else:
        (type if isinstance(holder, type) else object).__setattr__(holder, key, value)


def original_at(holder: Any, key: Any, found: Any) -> Any:
    """What a name held before `found`, if that is a proxy which is installed there."""
    entry = _installed.get((id(holder), key)) if _installed else None
    if entry is not None and entry[3] is found:
        return entry[2]
    for batch in _batches:
        if (patch := batch.by_place.get((id(holder), key))) and patch.proxy is found:
            return patch.original
    return found


def install(holder: Any, key: Any, original: Any, proxy: Any, held: list[tuple[int, Any]]) -> None:
    """Call it with the lock. `held` is what `release` takes."""
    place = id(holder), key
    entry = _installed.get(place)
    if entry is None:
        if _batches and read(holder, key) is not original:  # a batch has the place
            return
        entry = _installed[place] = [0, holder, original, proxy]
    elif entry[2] is not original:  # the program has rebound the name since
        entry[2:] = original, proxy
    entry[0] += 1
    held.append(place)
    if type(holder) is dict:
        if holder.get(key, UNBOUND) is original:
            holder[key] = entry[3]
    elif read(holder, key) is original:
        write(holder, key, entry[3])


def release(held: list[tuple[int, Any]]) -> None:
    """If it is interrupted, it can be called again."""
    if not held:
        return
    with lock:
        while held:
            place = held[-1]
            entry = _installed[place]
            if entry[0] == 1:
                _restore(entry[1], place[1], entry[2], entry[3])
                del _installed[place]
            entry[0] -= 1
            del held[-1]


def _restore(holder: Any, key: Any, original: Any, proxy: Any) -> None:
    found = holder.get(key, UNBOUND) if type(holder) is dict else read(holder, key)
    if found is proxy:
        write(holder, key, original)
    elif type(holder) in SEQUENCES:  # the program has moved it
        for place in [place for place, item in enumerate(holder) if item is proxy]:
            holder[place] = original
    elif (plain := unadopted(found)) is not found:  # or has put another there
        write(holder, key, plain)


def sweep(holder: Any) -> None:
    """Put their originals in the place of proxies that no transform has installed."""
    values = holder.values() if isinstance(holder, dict) else holder
    if len(holder) > _MAX_SWEPT or proxy_classes.isdisjoint(map(type, list(values))):
        return
    with lock:
        items = holder.items() if isinstance(holder, dict) else enumerate(holder)
        for key, found in list(items):
            if (plain := unadopted(found)) is not found and original_at(holder, key, found) is found:
                holder[key] = plain


class Patch(NamedTuple):
    """A name with what it holds, and with its proxy unless it is only to be watched."""

    holder: Any
    key: Any
    original: Any
    proxy: Any = None


def _accessors(patch: Patch) -> tuple[Any, Any]:
    """The fastest functions that read and write a place. The first takes a default."""
    if type(patch.holder) is dict:
        return dict.get, operator.setitem
    if type(patch.holder) is FunctionType:
        return getattr, setattr
    if isinstance(patch.holder, type):
        return MappingProxyType.get, write if patch.original is UNBOUND else type.__setattr__
    return _read_or, write


def _read_or(holder: Any, key: Any, default: Any) -> Any:
    return read(holder, key)


class _Group:
    """Patches with the same accessors, in columns, so that `map` does the loops."""

    def __init__(self, patches: list[Patch]) -> None:
        self.patches, (self.read, self.write) = patches, _accessors(patches[0])
        self.holders, self.keys, self.originals, self.proxies = zip(*patches)
        self.sources = [vars(x) if isinstance(x, type) else x for x in self.holders]
        self.unbound = type(self.holders[0]) is dict and self.originals[0] is UNBOUND

    def lacking(self, values: Sequence[Any]) -> list[Patch]:
        """The patches whose places do not hold these values."""
        found = map(self.read, self.sources, self.keys, itertools.repeat(UNBOUND))
        return list(itertools.compress(self.patches, map(operator.is_not, found, values)))

    def assign(self, values: Sequence[Any]) -> None:
        deque(map(self.write, self.holders, self.keys, values), 0)


class Batch:
    """Patches that are checked, installed and restored together, at a small fraction of the cost of `install`."""

    def __init__(self, patches: Iterable[Patch]) -> None:
        self.by_place = {(id(patch.holder), patch.key): patch for patch in patches}
        groups = defaultdict(list)
        for patch in self.by_place.values():
            groups[_accessors(patch), patch.original is UNBOUND].append(patch)
        self._groups = list(map(_Group, groups.values()))

    def changed(self) -> list[Patch]:
        """The patches whose names the program has rebound."""
        lacking = [patch for group in self._groups for patch in group.lacking(group.originals)]
        return [patch for patch in lacking if _has_changed(patch)]

    def is_installed(self) -> bool:
        return self in _batches

    def install(self) -> list[Patch]:
        """Bind the proxies, with the lock held. The result is the patches that have `changed`, which are left out."""
        _batches.append(self)
        changed: list[Patch] = []
        for group in self._groups:
            if group.unbound:  # a name that has been defined since stays as it is
                deque(map(dict.setdefault, group.holders, group.keys, group.proxies), 0)
            elif lacking := group.lacking(group.originals):
                changed += filter(_has_changed, lacking)
                for patch in group.patches:
                    if read(patch.holder, patch.key) is patch.original:
                        write(patch.holder, patch.key, patch.proxy)
            else:
                group.assign(group.proxies)
        return changed

    def _restore(self) -> None:
        for group in self._groups:
            if group.lacking(group.proxies):
                for patch in group.patches:
                    _restore(*patch)
            elif group.unbound:
                deque(map(operator.delitem, group.holders, group.keys), 0)
            else:
                group.assign(group.originals)


def _has_changed(patch: Patch) -> bool:
    return original_at(patch.holder, patch.key, read(patch.holder, patch.key)) is not patch.original


def restore_batches() -> None:
    """Put back the originals of all batches, with the lock held. If it is interrupted, it can be called again."""
    while _batches:
        _batches[-1]._restore()
        _batches.pop()
