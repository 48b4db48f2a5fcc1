"""Every name of CuPy's that the package uses exists in the installed CuPy, and takes the arguments given.

This reads the source, so it covers branches that no test takes. Methods of arrays are checked as they are
called, by the emulated device.
"""

import ast
import functools
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dualarray
from dualarray.backends.cuda.library import Library
from dualarray.ops.primitive import TABLE

pytest.importorskip("cupy", reason="CuPy is published for Linux and Windows only")

from tests.emulated_cuda.signatures import check_call, real_cupy, signature_of

#: An expression that ends in one of these variables or attributes is CuPy, or the part of it named here.
ROOTS = {"cupy": "", "_cupy": "", "library": "", "nvrtc": "cuda.nvrtc.", "_nvrtc": "cuda.nvrtc."}
CHAIN = re.compile(rf"(?:[\w.]+\.)?({'|'.join(ROOTS)})\.([\w.]+)")
CORRECTED = Library(SimpleNamespace(cupy=real_cupy))


def uses():
    """(where, the object that it starts from, dotted name, the call or None)"""
    for path in sorted(Path(dualarray.__file__).parent.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(node, ast.Attribute) and (chain := CHAIN.fullmatch(ast.unparse(node))):
                root = CORRECTED if chain[1] == "library" else real_cupy
                yield f"{path.name}:{node.lineno}", root, ROOTS[chain[1]] + chain[2], calls.get(node)


def test_names_and_signatures():
    found = list(uses())
    assert {"empty", "matmul", "cuda.Module", "cuda.nvrtc.compileProgram"} <= {
        name for _, _, name, _ in found
    }
    problems = []
    for where, root, name, call in found:
        try:
            function = functools.reduce(getattr, name.split("."), root)
            if call and not any(isinstance(arg, ast.Starred) for arg in call.args):
                check_call(function, call.args, {each.arg: None for each in call.keywords if each.arg})
        except (AttributeError, TypeError) as error:
            problems.append(f"{where}: {error}")
    assert problems == []


def test_each_ufunc_that_a_primitive_is_named_for():
    names = [name for name in TABLE if isinstance(getattr(np, name, None), np.ufunc)]
    assert "add" in names
    assert [name for name in names if not hasattr(real_cupy, name)] == []


@pytest.mark.parametrize(
    ("owner", "name", "count"),
    [
        ("Module", "load", 1),
        ("Module", "get_function", 1),
        ("Stream", "begin_capture", 0),
        ("Stream", "end_capture", 0),
        ("Graph", "launch", 0),
        ("Device", "__enter__", 0),
        ("Device", "__exit__", 3),
    ],
)
def test_methods(owner, name, count):
    signature = signature_of(getattr(getattr(real_cupy.cuda, owner), name))
    assert len(signature.bind(*range(1 + count)).args) == 1 + count


def test_attributes():
    assert hasattr(real_cupy.cuda.Device, "compute_capability")
    assert hasattr(real_cupy.cuda.MemoryPointer, "ptr")
    assert issubclass(real_cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_a_launch_accepts_a_packed_block():
    """CuPy converts the arguments before it asks the driver, which refuses a function that was never loaded."""
    function, stream = real_cupy.cuda.Function.__new__(real_cupy.cuda.Function), SimpleNamespace(ptr=0)
    with pytest.raises(TypeError):
        function((1,), (32,), (bytes(200),), stream=stream)
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        function((1,), (32,), (np.void(bytes(200)),), stream=stream)
