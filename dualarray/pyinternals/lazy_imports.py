"""From Python 3.15 on, ``lazy import`` leaves a placeholder in a module's dict until the name is first used."""

import contextlib
import types
from typing import Any

from dualarray.pyinternals import self_test

#: The class of the placeholders, or None before there were any.
PLACEHOLDER: Any = getattr(types, "LazyImportType", None)


def resolve_global(names: dict[str, Any], name: str) -> Any:
    """A global, imported now if it is lazy. If that fails it stays lazy, and raises its error where it is used."""
    if type(names[name]) is PLACEHOLDER:
        with contextlib.suppress(Exception):
            names[name] = names[name].resolve()
    return names[name]


@self_test
def placeholders_resolve() -> bool:
    names: dict[str, Any] = {"__name__": __name__}
    exec("lazy import types" if PLACEHOLDER else "import types", names)
    return resolve_global(names, "types") is types
