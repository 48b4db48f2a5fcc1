"""Emits machine code without the one lock that llvmlite takes for every call, so that threads can compile at once."""

import ctypes
from typing import Any

import llvmlite.binding as llvm

from dualarray.pyinternals import self_test


def _emit_unlocked(machine: Any, module: Any) -> bytes:
    native = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        buffer = native.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(native.LLVMPY_GetBufferStart(buffer), native.LLVMPY_GetBufferSize(buffer))
    finally:
        native.LLVMPY_DisposeMemoryBuffer(buffer)


@self_test
def emits_the_same_code() -> bool:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)
    first, second = (llvm.parse_assembly("@one = global i8 1", llvm.create_context()) for _ in range(2))
    return _emit_unlocked(machine, first) == machine.emit_object(second)


def emit_object(machine: Any, module: Any) -> bytes:
    """The object file of a module. No other thread may be using the machine or the module's context."""
    return _emit_unlocked(machine, module) if emits_the_same_code() else machine.emit_object(module)
