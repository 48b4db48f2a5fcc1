"""CuPy, corrected where its functions give other results than NumPy's."""

from typing import Any

from dualarray.backends.cuda.launch import run_passes
from dualarray.backends.cuda.matrix_kernels import product_passes
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import FLOAT16, FLOAT32


def _truth(x: Buffer) -> Buffer:
    """CuPy's logical functions refuse complex numbers."""
    return x != 0 if x.dtype.kind == "c" else x


class Library:
    """A namespace with all of CuPy's names. The corrected functions take arrays of one dtype, and no keywords."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain, self._cupy = toolchain, toolchain.cupy

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__[name] = getattr(self._cupy, name)
        return found

    def redo_nans(self, product: Buffer, a: Buffer, b: Buffer) -> Buffer:
        """Recompute the NaNs of a real matrix product in place, with zero winning over infinity and NaN."""
        passes = product_passes((product, a, b), [(n, 0) for n in range(3)], computes=False, strong_zero=True)
        run_passes(self._toolchain, passes, (product, a, b))
        return product

    def _rest(self, x: Buffer, y: Buffer) -> tuple[Buffer, Buffer]:
        """The exact remainder of truncating division, and where that division rounded up."""
        rest = self._cupy.fmod(x, y)
        return rest, (rest != 0) & ((rest < 0) != (y < 0))

    def floor_divide(self, x: Buffer, y: Buffer) -> Buffer:
        """CuPy floors the rounded quotient, which makes ``1.0 // 0.1`` ten."""
        cupy = self._cupy
        if x.dtype.kind != "f":
            return cupy.floor_divide(x, y)
        if x.dtype == FLOAT16:
            return self.floor_divide(x.astype(FLOAT32), y.astype(FLOAT32)).astype(FLOAT16)
        rest, overshot = self._rest(x, y)
        nearly, rounded = (x - rest) / y - overshot, x / y
        below = cupy.floor(nearly)
        return cupy.where(y == 0, rounded, cupy.copysign(below + (nearly - below > 0.5), rounded))

    def remainder(self, x: Buffer, y: Buffer) -> Buffer:
        """CuPy derives it from its quotient, which loses digits and makes ``1.0 % inf`` NaN."""
        cupy = self._cupy
        if x.dtype.kind != "f":
            return cupy.remainder(x, y)
        rest, overshot = self._rest(x, y)
        return cupy.copysign(cupy.where(overshot, rest + y, rest), y)

    def power(self, x: Buffer, y: Buffer) -> Buffer:
        """CuPy does not check the exponents of integers."""
        if y.dtype.kind == "i" and (y < 0).any():
            raise ValueError("power: integers to negative integer powers are not allowed; use floats")
        return self._cupy.power(x, y)

    def logical_and(self, x: Buffer, y: Buffer) -> Buffer:
        return self._cupy.logical_and(_truth(x), _truth(y))

    def logical_or(self, x: Buffer, y: Buffer) -> Buffer:
        return self._cupy.logical_or(_truth(x), _truth(y))

    def logical_xor(self, x: Buffer, y: Buffer) -> Buffer:
        return self._cupy.logical_xor(_truth(x), _truth(y))

    def logical_not(self, x: Buffer) -> Buffer:
        return self._cupy.logical_not(_truth(x))
