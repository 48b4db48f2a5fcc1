"""The one argument of a kernel: a struct, passed by value.

Nothing between Python and the GPU checks a kernel's arguments, so the C declaration and the packing both
come from one list of fields.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dualarray.backends.cuda.c_expressions import c_type
from dualarray.ir.dtypes import DType

SOURCE = "const char*"
TARGET = "char*"

#: A name, and a dtype or one of the two pointer types.
Field = tuple[str, DType | str]


def _code(kind: DType | str) -> str:
    """The character that `struct` knows the type by."""
    if isinstance(kind, str):
        return "Q"
    return {"i8": "q", "u8": "Q"}.get(kind.str[1:], kind.char)


class ArgumentBlock:
    """A kernel's arguments. `changing` fields get values at each launch, and `fixed` ones once per geometry."""

    def __init__(self, name: str, changing: Iterable[Field], fixed: Iterable[Field] = ()) -> None:
        self.name = name
        self.fixed = list(fixed)
        self.fields = [*changing, *self.fixed]
        # Native mode pads as C does, and the last entry rounds the size up to the alignment of a pointer.
        self._struct = struct.Struct("@" + "".join(_code(kind) for _, kind in self.fields) + "0Q")

    def declaration(self) -> str:
        members = "".join(
            f"  {kind if isinstance(kind, str) else c_type(kind)} {name};\n" for name, kind in self.fields
        )
        check = f'static_assert(sizeof({self.name}) == {self._struct.size}, "the host packs this size");'
        return f"struct {self.name} {{\n{members}}};\n{check}\n"

    def fixed_values(self, named: Mapping[str, int]) -> list[int]:
        return [named[name] for name, _ in self.fixed]

    def pack(self, *values: Any) -> tuple[np.void]:
        """The arguments of a launch, from the changing values and then the fixed ones."""
        return (np.void(self._struct.pack(*values)),)
