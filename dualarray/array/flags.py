"""``x.flags``."""

from typing import Any

from dualarray.array.base import ArrayBase
from dualarray.core import views


class Flags:
    """As ``ndarray.flags``. Only `writeable` can be set."""

    __slots__ = ("_array",)

    aligned = True
    writebackifcopy = False
    _NAMES = ("c_contiguous", "f_contiguous", "owndata", "writeable", "aligned", "writebackifcopy")

    def __init__(self, array: Any) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._whole().is_contiguous()

    @property
    def f_contiguous(self) -> bool:
        chain = self._array._whole()
        return chain.then(views.permuting(chain.shape, tuple(range(len(chain.shape)))[::-1])).is_contiguous()

    @property
    def writeable(self) -> bool:
        return self._array._whole().writable and not self._array._kind

    @writeable.setter
    def writeable(self, write: bool) -> None:
        self._array.setflags(write=write)

    contiguous, fortran, behaved = c_contiguous, f_contiguous, writeable
    owndata = property(lambda self: is_owner(self._array))
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    carray = property(lambda self: self.writeable and self.c_contiguous)
    farray = property(lambda self: self.writeable and self.fnc)

    def _name(self, key: str) -> str:
        short = {name[0]: name for name in (*self._NAMES[:5], "behaved")}
        name = {**short, "x": "writebackifcopy", "ca": "carray", "fa": "farray"}.get(key.lower(), key.lower())
        if name.startswith("_") or not hasattr(self, name):
            raise KeyError(f"flags: there is no flag {key!r}")
        return name

    def __getitem__(self, key: str) -> bool:
        return getattr(self, self._name(key))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._name(key), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in self._NAMES)


def is_owner(array: ArrayBase) -> bool:
    return array._chain is None or not (array._chain.steps or array._chain.part)
