"""Builds the Python function that checks a recording's guards and carries out its writes.

Objects of the user's, keys and names included, enter only as constants, and never as text.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final

#: What the function returns if a guard fails. Nothing has changed then.
MISSED: Final = object()


class Source:
    """A function under construction: guards, which may raise and change nothing, and then statements."""

    def __init__(self, original: Callable[[Any], Any]) -> None:
        self._constants: dict[str, Any] = {"MISSED": MISSED, "original": original}
        self._names: dict[int, str] = {}
        self._variables = 0
        self.guards: list[str] = []
        self.statements: list[str] = []

    def constant(self, obj: Any) -> str:
        """The name under which the function sees an object."""
        name = self._names.get(id(obj))
        if name is None:
            name = self._names[id(obj)] = f"c{len(self._names)}"
            self._constants[name] = obj
        return name

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def call(self, function: Any, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def require(self, condition: str) -> None:
        self.guards.append(f"if not ({condition}): return MISSED")

    def load(self, expression: str, condition: str) -> str:
        """Put an expression in a new variable, and require a condition in which ``{0}`` stands for that.

        While a transform runs, a name may hold a proxy. That is looked into only if the condition fails.
        """
        name = self.variable()
        holds = condition.format(name)
        self.guards += [
            f"{name} = {expression}",
            f"if not ({holds}):",
            f" {name} = original({name})",
            f" if not ({holds}): return MISSED",
        ]
        return name

    def assign(self, expression: str) -> str:
        """Add a statement that puts an expression in a new variable."""
        name = self.variable()
        self.statements.append(f"{name} = {expression}")
        return name

    def compile(self, parameters: Sequence[str]) -> Callable[..., Any]:
        lines = [f"def replay({', '.join(parameters)}):"]
        if self.guards:
            lines += [" try:", *(f"  {line}" for line in self.guards), " except Exception: return MISSED"]
        lines += [f" {line}" for line in self.statements]
        names = {**self._constants, "__name__": __name__}
        exec(compile("\n".join(lines), "<jit path>", "exec"), names)
        return names.pop("replay")
