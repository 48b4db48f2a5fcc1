"""CuPy, corrected where its functions give other values than NumPy's."""

from typing import Any

from dualarray.backends.protocol import Buffer


class Library:
    """Has all of CuPy's names. Operands of the corrected functions are arrays of one dtype."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__[name] = getattr(self._cupy, name)
        return found

    def _rest(self, x: Buffer, y: Buffer) -> tuple[Buffer, Buffer]:
        """The exact remainder of truncating division, and where that division rounded up."""
        rest = self._cupy.fmod(x, y)
        return rest, (rest != 0) & ((rest < 0) != (y < 0))

    def floor_divide(self, x: Buffer, y: Buffer) -> Buffer:
        """CuPy floors the rounded quotient, which makes ``1.0 // 0.1`` ten."""
        cupy = self._cupy
        if x.dtype.kind != "f":
            return cupy.floor_divide(x, y)
        rest, overshot = self._rest(x, y)
        whole = cupy.rint((x - rest) / y) - overshot
        return cupy.where(y == 0, x / y, cupy.copysign(whole, x / y))

    def remainder(self, x: Buffer, y: Buffer) -> Buffer:
        """CuPy derives it from its quotient, which loses digits and makes ``1.0 % inf`` NaN."""
        cupy = self._cupy
        if x.dtype.kind != "f":
            return cupy.remainder(x, y)
        rest, overshot = self._rest(x, y)
        return cupy.copysign(cupy.where(overshot, rest + y, rest), y)
