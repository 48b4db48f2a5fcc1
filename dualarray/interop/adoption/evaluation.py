"""``eval`` of text into which numbers with derivatives were printed, as packages do that build formulas as strings."""

import re
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.array.text import refuse_printed
from dualarray.pyinternals.call_sites import outside_variables
from dualarray.transforms.adoption import adopter

_NUMBER = re.compile(r"(?<![\w.])\d+\.\d{5,}(?:e[-+]?\d+)?")


def note_repr(array: DualArray, text: str) -> str:
    """The ``repr`` of a scalar with a derivative. Where the code has an ``eval``, it is made unique and remembered."""
    adoption: Any = adopter()
    if adoption is None or not adoption.mentions("eval"):
        return text
    printed = adoption.memos.setdefault(id(note_repr), {})
    text = f"{text[:-1]} {len(printed)})" if text in printed else text
    printed[text] = array
    return text


def evaluate(source: Any, globals: Any = None, locals: Any = None, /) -> Any:
    """As ``eval``, with the scalars themselves in the place of their ``repr``."""
    if globals is None:
        own, globals = outside_variables()
        locals = own if locals is None else locals
    if isinstance(source, str):
        adoption: Any = adopter()
        printed = adoption.memos.get(id(note_repr), {}) if "DualArray(" in source else {}
        names = {text: f"__printed{place}" for place, text in enumerate(printed) if text in source}
        for text, name in names.items():
            source = source.replace(text, name)
        for number in _NUMBER.findall(source):
            refuse_printed(number)
        if names:
            locals = {**(locals or {}), **{name: printed[text] for text, name in names.items()}}
    return eval(source, globals, locals)
