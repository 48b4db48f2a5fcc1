"""The package's files form no cycle of imports, and import each other only by statements."""

import ast
import graphlib
from pathlib import Path

import pytest

from tests.processes import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(Path(ROOT, "dualarray").rglob("*.py"))
}
#: They import modules that the user's code names, and never ours.
IMPORT_FOR_THE_USER = {"dualarray.frontend.statements", "dualarray.interop.adoption.imports"}
INTERNALS = {"dis", "opcode", "_getframe", "currentframe", "getrefcount"}


@pytest.fixture(scope="module")
def nodes():
    return {name: list(ast.walk(ast.parse(path.read_text("utf-8")))) for name, path in MODULES.items()}


def imported(nodes):
    """The dotted names of all import statements, those in functions and for type checkers too."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_files_import_each_other_in_a_circle(nodes):
    def home(name):
        return name if name in MODULES else name.rpartition(".")[0]

    graph = {name: {home(each) for each in imported(nodes[name])} - {name} for name in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(MODULES)


def test_no_module_of_ours_is_imported_by_string(nodes):
    def may_be_ours(call):
        function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        if function not in ("import_module", "__import__"):
            return False
        name = call.args[0].values[0] if isinstance(call.args[0], ast.JoinedStr) else call.args[0]
        return not isinstance(name, ast.Constant) or name.value.startswith(("dualarray", "."))

    offenders = [
        f"{name}:{node.lineno}"
        for name in MODULES.keys() - IMPORT_FOR_THE_USER
        for node in nodes[name]
        if isinstance(node, ast.Call) and may_be_ours(node)
    ]
    assert sorted(offenders) == []


def test_bytecode_frames_and_reference_counts_stay_in_one_package(nodes):
    def uses(name):
        for dotted in imported(nodes[name]):
            if not dotted.startswith("dualarray"):
                yield from dotted.split(".")
        for node in nodes[name]:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("sys", "inspect"):
                yield node.attr

    outside = [name for name in MODULES if not name.startswith("dualarray.pyinternals")]
    assert [(name, each) for name in outside for each in INTERNALS.intersection(uses(name))] == []
