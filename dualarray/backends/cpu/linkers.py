"""Maps object code into this process: with LLVM's ORC linker, or with MCJIT where that does not work."""

import itertools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import llvmlite.binding as llvm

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


class OrcLinker:
    def __init__(self) -> None:
        self._engine: Any = None
        self._numbers = itertools.count()

    def __call__(self, code: bytes, names: Sequence[str]) -> Any:
        """A library that gives the address of each of these functions by name."""
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in names:
            builder.export_symbol(name)
        number = next(self._numbers)
        if number % _LINKS_PER_ENGINE == 0 or self._engine is None:
            # The older linker maps code and constants apart, and aborts if that is by more than 2 GiB.
            self._engine = llvm.create_lljit_compiler(use_jit_link=os.name != "nt")
        return _Library(builder.link(self._engine, f"kernel{number}"), self._engine)


class McjitLibrary(dict[str, int]):
    """The addresses of functions by name, with an engine of their own. The code must be in the large code model."""

    def __init__(self, code: bytes, names: Sequence[str]) -> None:
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        super().__init__({name: self._engine.get_function_address(name) for name in names})
