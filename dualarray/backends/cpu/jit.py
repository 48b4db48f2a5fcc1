"""Turns LLVM IR into callable machine code for this processor, through llvmlite."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dualarray.backends import cache
from dualarray.backends.locks import process_lock

_lock = process_lock(wait_at_fork=True)


class Toolchain:
    def __init__(self, processor: str, features: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        self.machine = target.create_target_machine(
            processor, features, opt=2, reloc="pic", codemodel="small"
        )
        self.description = f"llvmlite {llvmlite.__version__} {self.machine.triple} {processor} {features}"
        available = set(features.split(","))
        #: The width of a vector register.
        self.vector_bytes = 64 if "+avx512f" in available else 32 if "+avx" in available else 16
        self._engine = llvm.create_lljit_compiler()
        self._numbers = itertools.count()

    def _module(self, source: str) -> Any:
        module = llvm.parse_assembly(source)
        module.triple, module.data_layout = self.machine.triple, str(self.machine.target_data)
        module.verify()
        # The printer has vectorised, inlined and hoisted already. A full pipeline would triple the wait.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(self.machine, llvm.create_pipeline_tuning_options()))
        return module

    def assembly(self, source: str) -> str:
        with _lock:
            return self.machine.emit_assembly(self._module(source))

    def link(self, source: str, names: Sequence[str] = ("kernel",)) -> Any:
        """A library that gives each of these functions' address by name. They are unmapped when it dies."""
        with _lock:
            code = cache.compiled(
                source, self.description, lambda text: self.machine.emit_object(self._module(text))
            )
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in names:
                builder.export_symbol(name)
            return builder.link(self._engine, f"kernel{next(self._numbers)}")


@functools.cache
def toolchain() -> Toolchain:
    with _lock:
        llvm.initialize_native_target()
        return Toolchain(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
