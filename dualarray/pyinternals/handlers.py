"""Which ``except`` clause an exception reaches. Where the bytecode is not understood, that is a bare one."""

import dis
from collections.abc import Collection
from types import CodeType, FrameType

from dualarray.pyinternals import self_test

#: What a clause stands for that names no class.
ANY = frozenset({"BaseException"})


def position(frame: FrameType) -> tuple[CodeType, int]:
    """The code that a frame runs, and the offset of its current instruction."""
    return frame.f_code, frame.f_lasti


def _clause(code: CodeType, offset: int, wanted: Collection[str]) -> frozenset[str] | None:
    bytecode = dis.Bytecode(code)
    instructions = {each.offset: each for each in bytecode}
    offsets, visited = list(instructions), set()
    while entry := next((x for x in bytecode.exception_entries if x.start <= offset < x.end), None):  # type: ignore[attr-defined]
        if (offset := entry.target) in visited:
            break
        visited.add(offset)
        names: set[str] = set()
        while (each := instructions[offset]).opname != "RERAISE":
            if (
                each.opname == "WITH_EXCEPT_START"
            ):  # which class the manager suppresses is among the code's names
                if not set(wanted).isdisjoint(code.co_names):
                    return frozenset(wanted) & frozenset(code.co_names)
                break
            if each.opname == "POP_TOP" and not names:
                return ANY
            if each.opname.startswith("LOAD_") and isinstance(each.argval, str):
                names.add(each.argval)
            elif each.opname.startswith("POP_JUMP"):
                if not names.isdisjoint(wanted):
                    return frozenset(names)
                offset, names = each.argval, set()
                continue
            if offset == offsets[-1]:
                break
            offset = offsets[offsets.index(offset) + 1]
    return None


def clause_at(code: CodeType, offset: int, wanted: Collection[str]) -> frozenset[str] | None:
    """The names in the first clause around an instruction that is bare or has a `wanted` one. None if none does."""
    return _clause(code, offset, wanted) if clauses_are_known() else ANY


@self_test
def clauses_are_known() -> bool:
    source = "def f():\n try:\n  try: g()\n  except A: pass\n  except (B, m.C): pass\n except: pass\n h()"
    code = compile(source, "", "exec").co_consts[0]
    first, last, *_ = (each.offset for each in dis.get_instructions(code) if each.argval in ("g", "h"))
    found = _clause(code, first, "C"), _clause(code, first, "D"), _clause(code, last, "C")
    return found == (frozenset("BmC"), ANY, None)
