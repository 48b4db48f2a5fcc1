"""``ast.parse`` for one thread at a time.

Python 3.11 and 3.12 count the depth of the tree that they are building in one variable for all threads, and raise
SystemError if another thread has changed it meanwhile.
"""

import ast
from typing import Any

from dualarray.pyinternals import self_test
from dualarray.pyinternals.locks import process_lock

_lock = process_lock()


def parse(text: str, mode: str = "exec") -> Any:
    with _lock:
        return ast.parse(text, mode=mode)


@self_test
def text_is_parsed() -> bool:
    return type(parse("a", "eval").body) is ast.Name
