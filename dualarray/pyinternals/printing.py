"""Recognises a value that goes nowhere but into printed text, so that `jit` need not guard reading it.

The source positions of instructions show how expressions nest. A value is followed outwards through its statement,
which must do no more than format it, and on through local variables, returns and calls of the user's helpers, until
it is printed, logged or dropped. Anything else counts as a use.
"""

import builtins
import dis
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from dualarray.pyinternals import self_test

#: From (line, column) to (line, column).
_Span: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
#: Gives the object that a variable holds, or None.
_Lookup: TypeAlias = Callable[[str], Any]

#: Functions and methods that only compute a value from their arguments.
_FORMATTERS = frozenset(
    """abs center dict float format item join len list ljust lower max min replace repr rjust round rstrip sorted
    str strip sum tolist tuple upper zfill""".split()  # noqa: SIM905
)
_COMPREHENSIONS = ("<dictcomp>", "<genexpr>", "<listcomp>")
#: How the names start of the instructions that end a statement.
_ENDS = ("POP_TOP", "RAISE_VARARGS", "RETURN_VALUE", "STORE_", "YIELD_VALUE")
_SKIPPED = frozenset({"CACHE", "EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"})
_NOWHERE: _Span = ((0, 0), (0, 0))
_MAX_STEPS = 8


class _Instruction(NamedTuple):
    name: str
    value: Any
    offset: int
    span: _Span


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> Sequence[_Instruction]:
    found = []
    for each in dis.get_instructions(code):
        first, last, start, end = each.positions or (None,) * 4
        span: Any = _NOWHERE if None in (first, last, start, end) else ((first, start), (last, end))
        if each.opname not in _SKIPPED:
            found.append(
                _Instruction(
                    each.opname,
                    each.argrepr if each.opname == "BINARY_OP" else each.argval,
                    each.offset,
                    span,
                )
            )
    return found


def _encloses(outer: _Span, inner: _Span) -> bool:
    return inner != _NOWHERE and outer[0] <= inner[0] and inner[1] <= outer[1]


def _is_call(instruction: _Instruction) -> bool:
    return instruction.name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


def _looks_up(instruction: _Instruction) -> bool:
    """Whether it may use a value as an index or a key, and raise an error that the program acts on."""
    return (
        "SUBSCR" in instruction.name or "SLICE" in instruction.name or instruction[:2] == ("BINARY_OP", "[]")
    )


def _operands(instructions: Sequence[_Instruction], call: int) -> Sequence[_Instruction]:
    """The instructions that compute the callee and the arguments of a call."""
    span, start = instructions[call].span, call
    while start and _encloses(span, instructions[start - 1].span):
        start -= 1
    return instructions[start:call]


def _callee(instructions: Sequence[_Instruction], call: int) -> list[_Instruction]:
    """The instructions of a call that begin where it does, which end with the load of what it calls."""
    span = instructions[call].span
    return [each for each in _operands(instructions, call) if each.span[0] == span[0] and each.span != span]


def _resolved(chain: Sequence[_Instruction], lookup: _Lookup) -> Any:
    """The object that a variable and a run of attributes lead to, without running any code of the user's."""
    if not chain or not chain[0].name.startswith("LOAD_") or chain[0].name == "LOAD_CONST":
        return None
    obj = lookup(chain[0].value) if type(chain[0].value) is str else None
    for each in chain[1:]:
        if each.name not in ("LOAD_ATTR", "LOAD_METHOD"):
            return None
        if obj is sys.stdout or obj is sys.stderr:
            return print
        owner, obj = obj, inspect.getattr_static(obj, each.value, None)
        if type(obj) is FunctionType and not isinstance(owner, (ModuleType, type)):
            obj = obj if each.value in getattr(owner, "__dict__", ()) else MethodType(obj, owner)
    return obj


def _is_print(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is MethodType else callee
    is_logging = type(function) is FunctionType and function.__globals__.get("__name__") in (
        "logging",
        "pprint",
    )
    return function is print or is_logging


def _helper_only_prints(callee: Any, position: int, steps: int) -> bool:
    """Whether a function of the user's does nothing with its argument at this position but print it."""
    function = callee.__func__ if type(callee) is MethodType else callee
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    known = {name: cell for name, cell in zip(code.co_freevars, function.__closure__ or ())}  # noqa: C416
    position += function is not callee

    def lookup(name: str) -> Any:
        if name in code.co_varnames or name in code.co_cellvars:
            return callee.__self__ if function is not callee and name == code.co_varnames[0] else None
        return known[name].cell_contents if name in known else _global(function.__globals__, name)

    return position < code.co_argcount and _is_variable_printed(
        code, code.co_varnames[position], lookup, steps
    )


def _global(names: dict[str, Any], name: str) -> Any:
    return names.get(name, getattr(builtins, name, None))


def _argument_position(instructions: Sequence[_Instruction], call: int, span: _Span) -> int | None:
    """Which argument of a call holds an expression, if all are passed by position."""
    whole, operands = instructions[call].span, _operands(instructions, call)
    if instructions[call].name != "CALL" or any(each.name == "KW_NAMES" for each in operands):
        return None
    spans = {each.span for each in operands if each.span[0] != whole[0]}
    arguments = sorted(
        each for each in spans if not any(other != each and _encloses(other, each) for other in spans)
    )
    found = [position for position, each in enumerate(arguments) if _encloses(each, span)]
    return found[0] if found and len(arguments) == instructions[call].value else None


def _is_variable_printed(code: CodeType, name: str, lookup: _Lookup, steps: int) -> bool:
    if name in code.co_cellvars:
        return False
    for position, each in enumerate(_instructions(code)):
        names = each.value if type(each.value) is tuple else (each.value,)
        is_load = "LOAD_FAST" in each.name and "CLEAR" not in each.name and name in names
        if is_load and _fate(code, position, lookup, steps - 1) != "printed":
            return False
    return True


def _fate(code: CodeType, position: int, lookup: _Lookup, steps: int, has_returned: bool = False) -> str:
    """What becomes of the value of an instruction: "printed" or dropped, "returned", or "used".

    With `has_returned`, the instruction is a call whose callee gave the value.
    """
    instructions = _instructions(code)
    span = instructions[position].span
    ends = _ENDS + (("LIST_APPEND", "MAP_ADD") if code.co_name in _COMPREHENSIONS else ())
    end = next(
        (n for n in range(position + 1, len(instructions)) if instructions[n].name.startswith(ends)), None
    )
    if not steps or end is None or instructions[end - 1].name == "LOAD_CONST":
        return "used"
    last, terminator = end - 1, instructions[end]
    if not all(_encloses(instructions[last].span, each.span) for each in instructions[position:end]):
        return "used"
    if any(_looks_up(each) and _encloses(each.span, span) for each in instructions[position:end]):
        return "used"
    is_statement = terminator.name in ("POP_TOP", "RAISE_VARARGS") and _is_call(instructions[last])
    for call in range(position + has_returned, last if is_statement else end):
        if _is_call(instructions[call]) and _encloses(instructions[call].span, span):
            callee = _callee(instructions, call)
            if not callee or callee[-1].name == "LOAD_CONST" or callee[-1].value not in _FORMATTERS:
                return "used"
    if terminator.name == "RAISE_VARARGS":
        return "printed"
    if is_statement:
        callee = _resolved(_callee(instructions, last), lookup)
        if _is_print(callee) or (has_returned and last == position):
            return "printed"
        argument = _argument_position(instructions, last, span)
        return "printed" if argument is not None and _helper_only_prints(callee, argument, steps) else "used"
    if terminator.name.startswith("STORE_FAST"):
        name = terminator.value[0] if type(terminator.value) is tuple else terminator.value
        return "printed" if _is_variable_printed(code, name, lookup, steps) else "used"
    return "used" if terminator.name.startswith(("STORE_", "POP_TOP")) else "returned"


def _is_logging(frame: FrameType | None) -> bool:
    """Whether the frame is that of a handler or a formatter, which `logging` has called."""
    while frame is not None and not (module := str(frame.f_globals.get("__name__"))).startswith("dualarray."):
        if module == "logging":
            return True
        frame = frame.f_back
    return False


def _is_printed(frame: FrameType | None) -> bool:
    for steps in range(_MAX_STEPS):
        if frame is None or str(frame.f_globals.get("__name__")).startswith("dualarray."):
            return False
        code, names, variables = frame.f_code, frame.f_globals, frame.f_locals
        running = [n for n, each in enumerate(_instructions(code)) if each.offset <= frame.f_lasti]
        is_precall = dis.opname[code.co_code[frame.f_lasti]] == "PRECALL"  # in 3.11, that may make the call
        lookup = functools.partial(_variable, variables, names)
        fate = _fate(code, running[-1] + is_precall, lookup, _MAX_STEPS, has_returned=bool(steps))
        if fate != "returned" or (code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"):
            return fate == "printed"
        frame = frame.f_back
    return False


def _variable(variables: Any, names: dict[str, Any], name: str) -> Any:
    return variables[name] if name in variables else _global(names, name)


def is_only_printed(frame: FrameType | None) -> bool:
    """Whether the value that this frame is computing now will only be printed, logged or dropped."""
    try:
        return printing_is_recognised() and (_is_logging(frame) or _is_printed(frame))
    except ValueError:  # an empty cell
        return False


@self_test
def printing_is_recognised() -> bool:
    verdicts = []

    class Probe:
        def __format__(self, spec: str) -> str:
            verdicts.append(_is_printed(sys._getframe(1)))
            return ""

    lines = ("a = f'{x}!'", "print(end=a.replace(a, ''))", "b = f'{x}!'", "if len(f'{x}'): return [b].pop()")
    names: dict[str, Any] = {}
    exec("\n ".join(("def f(x):", *lines)), names)
    names["f"](Probe())
    return verdicts == [True, False, False]
