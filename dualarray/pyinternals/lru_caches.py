"""The results that a function under ``functools.lru_cache`` or ``functools.cache`` has stored."""

import functools
import gc
from typing import Any

from dualarray.pyinternals import self_test

CACHED_FUNCTION: type = type(functools.cache(len))


def cached_objects(function: Any) -> list[Any]:
    """The stored results, and for a bounded cache their keys too. Use it only if `caches_are_visible`."""
    if not function.cache_info().currsize:
        return []
    held = [each for each in gc.get_referents(function) if each is not vars(function)]
    if function.cache_parameters()["maxsize"] is None:
        return [result for each in held if type(each) is dict for result in each.values()]
    return [each for each in held if each is not function.__wrapped__ and not _is_bookkeeping(each)]


def _is_bookkeeping(obj: Any) -> bool:
    if type(obj) is dict and obj:
        return type(next(iter(obj.values()))).__name__ == "_lru_list_elem"
    return type(obj) is object or isinstance(obj, type)


@self_test
def caches_are_visible() -> bool:
    for size in (None, 4):
        function = functools.lru_cache(size)(lambda n: [n])
        result = function(1)
        if [each for each in cached_objects(function) if type(each) is not int] != [result]:
            return False
    return True
