"""The addresses by which generated code calls the interpreter, through functions of its stable ABI."""

import ctypes

from dualarray.pyinternals import self_test


def address_of(function: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0


#: The ``PyObject *`` of an object, which the caller keeps alive.
pointer_to = id


@self_test
def can_be_called() -> bool:
    names = (
        "PyEval_SaveThread",
        "PyEval_RestoreThread",
        "PyErr_CheckSignals",
        "Py_DecRef",
        "PyObject_CallNoArgs",
    )
    call = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(address_of("PyObject_CallNoArgs"))
    return all(map(address_of, names)) and call(pointer_to(tuple)) == ()
