"""Prints a program, with the programs among its parameters indented under their equations."""

import textwrap
from collections import defaultdict

from dualarray.program.equations import RESULT, Program


def format_program(program: Program) -> str:
    """The needed equations, one a line, as in ``v2: float64[3] = add(v0, v1)``."""
    equations, results = program.equations, defaultdict(list)

    def declare(positions: list[int]) -> str:
        return ", ".join(f"v{p}: {equations[p].dtype}{list(equations[p].shape)}" for p in positions) or "()"

    for position, equation in enumerate(equations):
        if equation.op is RESULT:
            results[equation.args[0]].append(position)
    lines = [f"inputs {declare(list(program.inputs))}"]
    for position in program.schedule:
        op, params, args, _, _ = equations[position]
        if op is not RESULT:
            nested = [each for each in params if type(each) is Program] if isinstance(params, tuple) else []
            shown = "" if params is None or nested else f"[{params}]"
            operands = ", ".join(f"v{arg}" for arg in args)
            lines.append(f"{declare(results.get(position, [position]))} = {op}{shown}({operands})")
            lines += [textwrap.indent(format_program(each), "    ") for each in nested]
    return "\n".join([*lines, "outputs " + ", ".join(f"v{position}" for position in program.outputs)])
