"""Finds the tests ``x.__class__ is np.ndarray`` and ``x.dtype.type is np.float64``, which no proxy would pass."""

import dis
import functools
from types import CodeType

from dualarray.pyinternals import self_test
from dualarray.pyinternals.frames import caller


@functools.lru_cache(maxsize=4096)
def _offsets(code: CodeType) -> frozenset[int]:
    """The offsets of the instructions that load the right side of such a test."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    return frozenset(
        right.offset
        for left, right, test in zip(steps, steps[2:], steps[3:])
        if test.opname == "IS_OP" and left.opname == "LOAD_ATTR" and left.argval in ("__class__", "type")
    )


def is_identity_test() -> bool:
    """Whether the caller of the running function is loading the right side of such a test."""
    frame = caller(1)
    if frame is None or ("__class__" not in (names := frame.f_code.co_names) and "dtype" not in names):
        return False
    return frame.f_lasti in _offsets(frame.f_code)


@self_test
def tests_are_found() -> bool:
    probe = type(
        "Probe", (), {"__getattr__": lambda self, name: type(None) if is_identity_test() else None}
    )()
    return (lambda x: x.__class__ is probe.kind and probe.kind is None)(None)
