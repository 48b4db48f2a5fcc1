import sys

import pytest

from dualarray.backends.cpu import llvm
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
    before = len(llvm._Library._engines)
    libraries = [llvm.toolchain().link(SOURCE) for _ in range(2 * llvm._LINKS_PER_ENGINE)]
    assert len({id(llvm._Library._engines[id(each)]) for each in libraries}) >= 2
    del libraries
    assert len(llvm._Library._engines) <= before
