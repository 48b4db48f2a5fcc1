"""Writes reference.md from ``__all__`` and the docstrings. Run it with ``make reference``."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import dualarray as xp
import dualarray.dask

PAGE = Path(__file__).with_suffix(".md")

_HEAD = """# API reference

Every public name, with `import dualarray as xp`. `help(name)` gives the types too. For `dualarray.numpy`, see
[NumPy](numpy.md). `make reference` writes this page from the docstrings.
"""


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return name + re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", text)


def _in_full(name: str, obj: Any) -> str:
    prose, _, arguments = (inspect.getdoc(obj) or "").partition("\nArgs:\n")
    items = re.sub(r"(?m)^    (\w+(?:, \w+)*):", r"- `\1`:", arguments).replace("\n        ", "\n  ")
    return f"### `{name}`\n\n    {_call(name, obj)}\n\n{prose}\n{items}".rstrip() + "\n"


def _table(objects: dict[str, Any]) -> str:
    rows = ["| Name | Meaning |", "|---|---|"]
    for name, obj in objects.items():
        summary = " ".join((inspect.getdoc(obj) or "").partition("\n\n")[0].split()).replace("|", r"\|")
        rows.append(f"| `{_call(name, obj) if inspect.isfunction(obj) else name}` | {summary} |")
    return "\n".join(rows) + "\n"


def _exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _sections() -> Iterator[str]:
    chapters: dict[str, dict[str, Any]] = {}
    transforms, errors, constants = {}, {}, []
    for name, obj in _exports(xp).items():
        home = getattr(obj, "__module__", "")
        if home.startswith("dualarray.api."):
            chapters.setdefault(home.rpartition(".")[2], {})[name] = obj
        elif inspect.isclass(obj) and issubclass(obj, Exception):
            errors[name] = obj
        elif home.startswith("dualarray."):
            transforms[name] = obj
        elif not inspect.ismodule(obj) and obj is not xp.DualArray:
            constants.append(f"`{name}`")

    yield _HEAD
    yield "## Transforms and settings\n"
    yield from (_in_full(name, obj) for name, obj in transforms.items())
    yield "## `dualarray.dask`\n"
    yield from (_in_full(f"dualarray.dask.{name}", obj) for name, obj in _exports(dualarray.dask).items())
    yield f"## `DualArray`\n\n{inspect.getdoc(xp.DualArray)}\n"
    yield _table({name: obj for name, obj in inspect.getmembers(xp.DualArray) if not name.startswith("_")})
    yield "## Errors\n\n" + _table(errors)
    yield f"## The Array API standard\n\nConstants and dtypes: {', '.join(constants)}.\n"
    for chapter, functions in sorted(chapters.items()):
        yield f"### {chapter.replace('_', ' ').capitalize()}\n\n{_table(functions)}"
    for name in ("linalg", "fft"):
        exports = _exports(getattr(xp, name))
        own = {key: obj for key, obj in exports.items() if obj.__module__.startswith("dualarray")}
        yield f"### `xp.{name}`\n\n{_table(own)}"
        yield from (f"`{key}` is NumPy's.\n" for key in exports if key not in own)


def text() -> str:
    return "\n".join(_sections())


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
