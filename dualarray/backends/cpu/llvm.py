"""Turns LLVM IR into callable machine code for this processor, through llvmlite."""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import llvmlite
import llvmlite.binding as llvm

from dualarray.backends import cache
from dualarray.pyinternals.llvm_emit import emit_object
from dualarray.pyinternals.locks import process_lock

_lock = process_lock(wait_at_fork=True)
#: Each takes some tens of megabytes.
_MAX_COMPILERS = 4
#: An engine remembers all that it ever linked, and each link takes longer than the last.
_LINKS_PER_ENGINE = 128


class _Library:
    """Gives the address of a function by name. Its code is unmapped when it dies, and its engine with the last."""

    #: By the id of each library. The collector must not see an engine as garbage before its libraries are closed.
    _engines: ClassVar[dict[int, Any]] = {}

    def __init__(self, tracker: Any, engine: Any) -> None:
        self._tracker = tracker
        self._engines[id(self)] = engine

    def __getitem__(self, name: str) -> int:
        return self._tracker[name]

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._tracker.close()
            self._engines.pop(id(self), None)


class Toolchain:
    def __init__(self, processor: str, features: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        # On Windows only this code model makes llvmlite emit ELF. LLVM's linker for COFF aborts on common code.
        model = {"codemodel": "jitdefault"} if os.name == "nt" else {"reloc": "pic", "codemodel": "small"}
        self._new_machine = functools.partial(target.create_target_machine, processor, features, **model)
        self.machine = self._new_machine()
        self.description = f"llvmlite {llvmlite.__version__} {self.machine.triple} {processor} {features}"
        available = set(features.split(","))
        #: The width of a vector register.
        self.vector_bytes = 64 if "+avx512f" in available else 32 if "+avx" in available else 16
        self._engine: Any = None
        self._numbers = itertools.count()

    def _module(self, source: str, machine: Any) -> Any:
        module = llvm.parse_assembly(source, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # The printer has vectorised, inlined and hoisted already. A full pipeline would triple the wait.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return module

    def assembly(self, source: str) -> str:
        with _lock:
            return self.machine.emit_assembly(self._module(source, self.machine))

    def link(self, source: str, names: Sequence[str] = ("kernel",)) -> Any:
        """A library that gives each of these functions' address by name. They are unmapped when it dies."""
        with _lock:
            return self._linked(self._object(source, self.machine), names)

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
            return [self._linked(objects.get(each) or self._object(each, self.machine)) for each in sources]

    def _object(self, source: str, machine: Any) -> bytes:
        return cache.compiled(
            source, self.description, lambda text: emit_object(machine, self._module(text, machine))
        )

    def _linked(self, code: bytes, names: Sequence[str] = ("kernel",)) -> Any:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in names:
            builder.export_symbol(name)
        number = next(self._numbers)
        if number % _LINKS_PER_ENGINE == 0 or self._engine is None:
            # The older linker maps code and constants apart, and aborts if that is by more than 2 GiB.
            self._engine = llvm.create_lljit_compiler(use_jit_link=os.name != "nt")
        return _Library(builder.link(self._engine, f"kernel{number}"), self._engine)


@functools.cache
def toolchain() -> Toolchain:
    with _lock:
        llvm.initialize_native_target()
        return Toolchain(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
