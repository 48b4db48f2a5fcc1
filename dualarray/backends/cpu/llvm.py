"""Turns LLVM IR into callable machine code for this processor, through llvmlite."""

import contextlib
import ctypes
import functools
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dualarray.backends import cache
from dualarray.backends.cpu.linkers import McjitLibrary, OrcLinker
from dualarray.backends.cpu.pool import require_room
from dualarray.pyinternals.llvm_emit import emit_object
from dualarray.pyinternals.locks import process_lock

_lock = process_lock(wait_at_fork=True)
#: The first line of a module that needs LLVM's own optimisations.
OPTIMIZE = "; optimize\n"
#: Each takes some tens of megabytes.
_MAX_COMPILERS = 4
#: Bounds on what one compilation allocates. LLVM aborts the process when it runs out of memory.
_COMPILER_BYTES, _BYTES_PER_CHARACTER = 16 << 20, 100
#: It has what can go wrong in linking: a constant, and a function of the C library.
_PROBE = """
declare double @cos(double)
define double @kernel(double %x) {
  %y = call double @cos(double %x)
  %z = fadd double %y, 1.5
  ret double %z
}
"""


class Toolchain:
    def __init__(self, processor: str, features: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._processor, self._features = processor, features
        self._linker: Callable[[bytes, Sequence[str]], Any] = OrcLinker()
        # On Windows only the large model makes llvmlite emit ELF, and LLVM's linker for COFF aborts on common code.
        self._choose_code_model(large="windows" in llvm.get_process_triple())
        available = set(features.split(","))
        #: The width of a vector register.
        self.vector_bytes = 64 if "+avx512f" in available else 32 if "+avx" in available else 16

    def _choose_code_model(self, large: bool) -> None:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        model = {"codemodel": "jitdefault"} if large else {"reloc": "pic", "codemodel": "small"}
        self._new_machine = functools.partial(
            target.create_target_machine, self._processor, self._features, **model
        )
        self.machine = self._new_machine()
        processor = f"{self.machine.triple} {model['codemodel']} {self._processor} {self._features}"
        self.description = f"llvmlite {llvmlite.__version__} {processor}"  #: all that the code depends on

    def _module(self, source: str, machine: Any) -> Any:
        require_room(
            _MAX_COMPILERS * (_COMPILER_BYTES + _BYTES_PER_CHARACTER * len(source)), "compiling a kernel"
        )
        module = llvm.parse_assembly(source, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        if source.startswith(OPTIMIZE):
            passes = builder.getModulePassManager()
        else:  # the printer has vectorised, inlined and hoisted already, and a full pipeline would triple the wait
            passes = llvm.create_new_module_pass_manager()
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_instruction_combine_pass()
        passes.run(module, builder)
        return module

    def assembly(self, source: str) -> str:
        with _lock:
            return self.machine.emit_assembly(self._module(source, self.machine))

    def link(self, source: str, names: Sequence[str] = ("kernel",)) -> Any:
        """A library that gives each of these functions' address by name. They are unmapped when it dies."""
        with _lock:
            return self._linked(source, self._object(source, self.machine), names)

    def link_all(self, sources: Sequence[str], meanwhile: Callable[[], object] | None = None) -> list[Any]:
        """The library of each source's ``kernel``. They are compiled side by side, the longest first."""
        waiting = deque(sorted(set(sources), key=len))
        objects: dict[str, bytes] = {}

        def work(machine: Any) -> None:
            while True:
                try:
                    source = waiting.pop()
                except IndexError:
                    return
                objects[source] = self._object(source, machine)

        def assist() -> None:
            with contextlib.suppress(Exception):  # the caller will meet the same error
                work(self._new_machine())

        with _lock:
            linker = self._linker  # if it changes, so does the code model, and the objects are of no use
            count = min(len(waiting) + bool(meanwhile), os.cpu_count() or 1, _MAX_COMPILERS) - 1
            assistants = []
            try:
                with contextlib.suppress(RuntimeError):  # out of threads, or the interpreter is shutting down
                    for _ in range(count):
                        thread = threading.Thread(target=assist, name="dualarray-compiler")
                        thread.start()
                        assistants.append(thread)
                if meanwhile:
                    meanwhile()
                work(self.machine)
            finally:
                waiting.clear()
                for thread in assistants:
                    thread.join()
            libraries = []
            for each in sources:
                code = objects.get(each) if self._linker is linker else None
                libraries.append(self._linked(each, code or self._object(each, self.machine), ("kernel",)))
            return libraries

    def _object(self, source: str, machine: Any) -> bytes:
        return cache.compiled(
            source, self.description, lambda text: emit_object(machine, self._module(text, machine))
        )

    def _linked(self, source: str, code: bytes, names: Sequence[str]) -> Any:
        require_room(_COMPILER_BYTES, "linking a kernel")
        try:
            return self._linker(code, names)
        except (
            Exception
        ) as error:  # llvmlite calls its ORC interface experimental, and promises no type of error
            if self._linker is McjitLibrary or self._links_the_probe():
                raise
            self._linker = McjitLibrary
            self._choose_code_model(large=True)
            warnings.warn(
                f"dualarray: LLVM's ORC linker does not work on this machine ({type(error).__name__}: {error}), so "
                "kernels are linked by MCJIT. Results are the same.",
                RuntimeWarning,
                stacklevel=1,
            )
        return self._linker(self._object(source, self.machine), names)

    def _links_the_probe(self) -> bool:
        try:
            library = self._linker(self.machine.emit_object(self._module(_PROBE, self.machine)), ("kernel",))
        except Exception:
            return False
        return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library["kernel"])(0) == 2.5


@functools.cache
def toolchain() -> Toolchain:
    require_room(_COMPILER_BYTES, "starting the compiler")
    with _lock:
        llvm.initialize_native_target()
        return Toolchain(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
