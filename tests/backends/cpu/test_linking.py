import sys
from types import SimpleNamespace

import llvmlite.binding
import pytest

from dualarray.backends.cpu import linkers, llvm
from tests.processes import python

SOURCE = "define double @kernel(double %x) {\n %y = fadd double %x, 1.5\n ret double %y\n}"

SCATTERED = f"""
import ctypes, mmap
from dualarray.backends.cpu.llvm import toolchain

kept = []
for _ in range(20):
    pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(300)]
    kept += [mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE, prot=0), *pages]
    pages[150].close()
    kept.append(toolchain().link({SOURCE!r}))
    assert ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(kept[-1]["kernel"])(1) == 2.5
print("linked")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
def test_code_reaches_its_constants_when_the_free_pages_are_gigabytes_apart():
    assert python(SCATTERED) == "linked"


def test_an_engine_goes_with_its_last_library():
    before = len(linkers._Library._engines)
    libraries = [llvm.toolchain().link(SOURCE) for _ in range(2 * linkers._LINKS_PER_ENGINE)]
    assert len({id(linkers._Library._engines[id(each)]) for each in libraries}) >= 2
    del libraries
    assert len(linkers._Library._engines) <= before


WITHOUT_ORC = """
import warnings, llvmlite.binding, numpy as np, dualarray as xp

def refuse(*args, **kwargs):
    raise RuntimeError("no ORC here")

llvmlite.binding.create_lljit_compiler = refuse
x = np.linspace(0, 1e7, 200_000)
with warnings.catch_warnings(record=True, action="always") as caught:
    f = xp.grad(lambda x: np.sum(np.sin(x)) / np.max(x * 0 + 1))
    for each in (f, xp.jit(f)):
        np.testing.assert_allclose(each(x), np.cos(x), atol=1e-9)
print(["no ORC here" in str(each.message) for each in caught])
"""


def test_without_orc_there_are_right_answers_and_one_warning():
    assert python(WITHOUT_ORC) == "[True]"


def test_a_missing_symbol_is_not_blamed_on_the_linker():
    source = "declare void @absent()\ndefine void @kernel() {\n call void @absent()\n ret void\n}"
    with pytest.raises(RuntimeError):
        llvm.toolchain().link(source)


def test_objects_for_windows_are_elf(monkeypatch):
    if "x86_64" not in llvm.toolchain().machine.triple:
        pytest.skip("llvmlite has only the target of its own architecture")
    monkeypatch.setattr(llvmlite.binding, "get_process_triple", lambda: "x86_64-pc-windows-msvc")
    monkeypatch.setattr(llvmlite.binding.targets, "os", SimpleNamespace(name="nt"))
    toolchain = llvm.Toolchain("alderlake", "")
    assert toolchain.machine.emit_object(toolchain._module(SOURCE, toolchain.machine)).startswith(b"\x7fELF")
