"""What editors and type checkers see, which is the source and not the running objects."""

import ast
import functools
import inspect
import re
import subprocess
import sys

import dualarray as xp
from tests.processes import ROOT

FUNCTIONS = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in {"xp": xp, "xp.linalg": xp.linalg, "xp.fft": xp.fft}.items()
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}

CLIENT = """
from typing import assert_type
import dualarray as xp
import dualarray.dask
import dualarray.numpy as np

x = xp.ones((2, 2))
assert_type(xp.linalg.inv(-x @ x.T + 1)[0], xp.DualArray)
assert_type(x.partials, xp.DualArray | None)
assert_type(xp.explain(xp.vmap(xp.grad(np.sin)), x).kernels[0].source, str)
with xp.config(fusion="never"):  # type: ignore[arg-type]
    xp.hessian(xp.sum, argnum=0)  # type: ignore[call-arg]
    dualarray.dask.value_and_grad(xp.sum, progress="yes")  # type: ignore[arg-type]
    xp.missing  # type: ignore[attr-defined]
"""


@functools.cache
def docstrings(module):
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: ast.get_docstring(node) for node in body if isinstance(node, ast.FunctionDef)}


def test_every_function_has_a_docstring_in_its_source():
    assert [name for name, f in FUNCTIONS.items() if not docstrings(f.__module__).get(f.__name__)] == []


def test_every_attribute_of_an_array_is_documented():
    names = [name for name in dir(xp.DualArray) if not name.startswith("_")]
    assert [name for name in names if not inspect.getdoc(getattr(xp.DualArray, name))] == []


def test_mypy_knows_every_signature_and_finds_misuse(tmp_path):
    assert (ROOT / "dualarray" / "py.typed").exists()
    others = [f"xp.{name}\n" for name in xp.__all__]
    client = tmp_path / "client.py"
    client.write_text("".join([CLIENT, *others, *(f"reveal_type({name})\n" for name in FUNCTIONS)]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(client)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, [line for line in done.stdout.splitlines() if "Revealed" not in line]
    revealed = dict(zip(FUNCTIONS, re.findall(r'Revealed type is "(.*)"', done.stdout), strict=True))
    for name, signature in revealed.items():
        assert signature.startswith(("def ", "Overload(")), name
        assert "*Any" not in signature.partition("(")[2][:4], name
