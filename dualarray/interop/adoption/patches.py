"""Rebinds names, and puts them back when the last transform that needs them has ended."""

from collections import deque
from types import CellType
from typing import Any

from dualarray.pyinternals.locks import process_lock
from dualarray.transforms.adoption import unadopted

#: What a name holds if it is not bound, as a module's ``float`` is not.
UNBOUND: Any = object()

#: By (id of the holder, key): [how many transforms need it, holder, original, proxy].
_installed: dict[tuple[int, Any], list[Any]] = {}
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


def _set(holder: Any, key: Any, value: Any) -> None:
    """Without running a ``__setitem__`` or ``__setattr__`` of the user's."""
    if isinstance(holder, dict):
        if value is UNBOUND:
            dict.__delitem__(holder, key)
        else:
            dict.__setitem__(holder, key, value)
    elif type(holder) in SEQUENCES:
        holder[key] = value
    elif type(holder) is CellType:
        holder.cell_contents = value
    else:
        (type if isinstance(holder, type) else object).__setattr__(holder, key, value)


def original_at(holder: Any, key: Any, found: Any) -> Any:
    """What a name held before `found`, if that is a proxy which is installed there."""
    entry = _installed.get((id(holder), key)) if _installed else None
    return entry[2] if entry is not None and entry[3] is found else found


def install(holder: Any, key: Any, original: Any, proxy: Any, held: list[tuple[int, Any]]) -> None:
    """Call it with the lock. `held` is what `release` takes."""
    place = id(holder), key
    entry = _installed.get(place)
    if entry is None:
        entry = _installed[place] = [0, holder, original, proxy]
    elif entry[2] is not original:  # the program has rebound the name since
        entry[2:] = original, proxy
    entry[0] += 1
    held.append(place)
    if type(holder) is dict:
        if holder.get(key, UNBOUND) is original:
            holder[key] = entry[3]
    elif read(holder, key) is original:
        _set(holder, key, entry[3])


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
        _set(holder, key, original)
    elif type(holder) in SEQUENCES:  # the program has moved it
        for place in [place for place, item in enumerate(holder) if item is proxy]:
            holder[place] = original
    elif (plain := unadopted(found)) is not found:  # or has put another there
        _set(holder, key, plain)


def sweep(holder: Any) -> None:
    """Put their originals in the place of proxies that no transform has installed."""
    with lock:
        items = holder.items() if isinstance(holder, dict) else enumerate(holder)
        for key, found in list(items) if len(holder) <= _MAX_SWEPT else ():
            if (plain := unadopted(found)) is not found and (id(holder), key) not in _installed:
                holder[key] = plain
