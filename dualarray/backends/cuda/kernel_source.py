"""A kernel as CUDA C."""

from collections.abc import Sequence
from typing import NamedTuple

from dualarray.backends.cuda.c_expressions import header
from dualarray.backends.cuda.parameter_struct import ArgumentBlock


class Program(NamedTuple):
    """The function `name` takes `arguments`. `definitions` lead up to it, and end with it."""

    name: str
    arguments: ArgumentBlock
    definitions: Sequence[str]


def text(*programs: Program) -> str:
    """One translation unit, with each definition once."""
    definitions = [header("prelude"), *(each for program in programs for each in program.definitions)]
    return "\n".join(dict.fromkeys(definitions))
