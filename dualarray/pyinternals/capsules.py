"""Sets the flag of a DLPack capsule that says that its tensor is a copy, which CuPy offers no way to do."""

import ctypes
from typing import Any

from dualarray.pyinternals import self_test

_NAME = b"dltensor_versioned"
_IS_COPIED = 2


class _Header(ctypes.Structure):
    """The start of a ``DLManagedTensorVersioned``, which is fixed for major version 1 of DLPack."""

    _fields_ = (("version", ctypes.c_uint32 * 2), ("owner", ctypes.c_void_p * 2), ("flags", ctypes.c_uint64))


def _header(capsule: Any) -> _Header:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _Header.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _NAME))


@self_test
def _opens_capsules() -> bool:
    header = _Header(flags=5)
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(header), _NAME, None)
    return bool(_header(capsule).flags == 5)


def flag_as_copy(capsule: Any) -> None:
    """Set the flag if the capsule has one. Without it, a consumer at worst makes a second copy."""
    if _NAME.decode() in repr(capsule) and _opens_capsules() and (header := _header(capsule)).version[0] == 1:
        header.flags |= _IS_COPIED
