"""Prints the calls that leave a native function: to NumPy's own loops, and back to Python for anything else."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dualarray.ir.dtypes import BOOL, FLOAT64
from dualarray.ir.routine import Lapack
from dualarray.loops.native.arrays import Array, Buffer, deferred
from dualarray.loops.native.emitter import Emitter, Variable
from dualarray.loops.native.memory import Memory, bytes_of
from dualarray.ops import lowerings
from dualarray.ops.matmul import Matmul
from dualarray.program.equations import Equation, Type
from dualarray.pyinternals.numpy_structs import loop_of

#: Multiplications from which the BLAS beats a plain loop nest, for a product of matrices and for one with a vector.
_MIN_BLAS_WORK, _MIN_BLAS_VECTOR_WORK = 512, 8192
_UFUNCS = {
    Lapack.INVERSE: "inv",
    Lapack.SOLVE: "solve",
    Lapack.CHOLESKY: "cholesky_lo",
    Lapack.DETERMINANT: "det",
    Lapack.LOG_DETERMINANT: "slogdet",
}


class HostCall(NamedTuple):
    """A primitive that Python evaluates. `places` are the result and the operands, at offsets in the arena."""

    op: Any
    params: Any
    places: Sequence[tuple[int, Type]]


class LibraryCalls:
    """`external` gives a register with an address, or with the callable of a `HostCall`, that is passed at run time.

    `call_python` prints the call of such a callable.
    """

    def __init__(
        self,
        emitter: Emitter,
        memory: Memory,
        external: Callable[[Any], str],
        call_python: Callable[[str], None],
    ) -> None:
        self._emitter, self._memory, self._external, self._call_python = (
            emitter,
            memory,
            external,
            call_python,
        )

        self.calls_numpy = False

    def on_host(self, equation: Equation, operands: Sequence[Array], target: Buffer | None = None) -> Array:
        memory, code = self._memory, self._emitter.code
        places = [(memory.reserve_bytes(bytes_of(x)), Type(x.shape, x.dtype)) for x in (equation, *operands)]
        result, *given = (
            memory.dense(code.advance("%arena", str(offset), 1), model) for offset, model in places
        )
        for place, operand in zip(given, operands):
            memory.write(place, operand)
        self._call_python(self._external(HostCall(equation.op, equation.params, places)))
        return memory.write(target or memory.allocate(equation), result)

    def through_numpy(self, equation: Equation, operands: Sequence[Array]) -> Array | None:
        """The equation's value by one of NumPy's compiled loops, or None if there is none that suits."""
        if isinstance(equation.op, Matmul):
            return self._product(equation, operands)
        routine = equation.op.native(equation.params)
        is_single = all(len(operand.shape) == 2 for operand in operands)
        if type(routine) is not Lapack or not is_single or equation.dtype.char not in "dD":
            return None
        names = ("inv", "det") if routine is Lapack.COFACTORS else (_UFUNCS[routine],)
        if not all(loop_of(name, equation.dtype.char) for name in names):
            return None
        if routine is Lapack.COFACTORS and (len(operands) > 1 or equation.dtype != FLOAT64):
            return None
        buffers, target = list(map(self._memory.buffer, operands)), self._memory.allocate(equation)
        sizes = [buffers[0].shape[0], buffers[-1].shape[1]]
        if routine is Lapack.COFACTORS:
            self._cofactors(buffers[0], target)
        elif routine is Lapack.LOG_DETERMINANT:
            second = self._emitter.code.advance(target.pointer, "1", target.dtype.itemsize)
            parts = [
                self._memory.dense(pointer, Type((), target.dtype)) for pointer in (target.pointer, second)
            ]
            self._memory.write(target, deferred(target, lambda at: self._emitter.const(0, target.dtype), []))
            self._loop("slogdet", sizes, [*buffers, *parts])
        else:
            self._loop(_UFUNCS[routine], sizes, [*buffers, target])
        # A loop that fails fills its result with NaN. The primitive then raises, or finds another way.
        with self._emitter.code.when(self._has_non_finite(target), rarely=True):
            self.on_host(equation, buffers, target)
        return target

    def _cofactors(self, a: Buffer, target: Buffer) -> None:
        """The transposed inverse times the determinant, which must not be so small that it has lost digits."""
        emitter, det = self._emitter, self._memory.allocate(Type((), a.dtype))
        self._loop(
            "inv", a.shape, [a, Buffer(a.shape, a.dtype, emitter, target.pointer, target.strides[::-1])]
        )
        self._loop("det", a.shape, [a, det])
        factor = (abs(det.at(())) >= 2.0**-1022).select(det.at(()), math.nan)
        emitter.each(a.shape, lambda at: target.put(at, target.at(at) * factor), a.dtype)

    def _has_non_finite(self, array: Buffer) -> str:
        emitter = self._emitter
        found = Variable(emitter, BOOL).set(emitter.const(False, BOOL))

        def test(at: Any) -> None:
            found.set(found.get() | emitter.term(emitter.any(~lowerings.isfinite(array.at(at))), BOOL))

        emitter.each(array.shape, test, array.dtype)
        return emitter.name(found.get())

    def _product(self, equation: Equation, operands: Sequence[Array]) -> Array | None:
        (rows, inner), columns = operands[0].shape[-2:], equation.shape[-1]
        least = _MIN_BLAS_VECTOR_WORK if min(rows, columns) == 1 else _MIN_BLAS_WORK
        if len(equation.shape) > 2 or inner == 1 or rows == columns == 1 or rows * inner * columns <= least:
            return None
        if equation.dtype.char not in "fdFD" or not loop_of("matmul", equation.dtype.char):
            return None
        if equation.params and self._emitter.strong_zeros:
            return None
        memory = self._memory
        a, b = (
            x
            if type(x) is Buffer and x.dtype.itemsize in x.strides and min(x.strides) >= 0
            else memory.copy(x)
            for x in operands
        )
        target = memory.allocate(equation)
        self._loop("matmul", (rows, inner, columns), [a, b, target])
        return target

    def _loop(self, ufunc: str, sizes: Sequence[int], arrays: Sequence[Buffer]) -> None:
        """Call the inner loop of a generalised ufunc on one set of operands."""
        code, self.calls_numpy = self._emitter.code, True
        function, data = map(self._external, loop_of(ufunc, arrays[0].dtype.char) or ())
        steps = [0] * len(arrays) + [stride for array in arrays for stride in _blas_strides(array)]
        tables = []
        for kind, words in (("ptr", [x.pointer for x in arrays]), ("i64", [1, *sizes]), ("i64", steps)):
            tables.append(code.alloca(f"[{len(words)} x {kind}]"))
            for number, word in enumerate(words):
                code.do(f"store {kind} {word}, ptr {code.advance(tables[-1], str(number), 8)}")
        code.do(f"call void {function}({', '.join(f'ptr {each}' for each in (*tables, data))})")


def _blas_strides(array: Buffer) -> Sequence[int]:
    """The strides, with those along axes of length one such that NumPy finds the array fit for the BLAS."""
    if len(array.shape) != 2 or 1 not in array.shape:
        return array.strides
    (rows, columns), (down, across), itemsize = array.shape, array.strides, array.dtype.itemsize
    return (
        (down, itemsize)
        if columns == 1 and rows > 1
        else (columns * (across or itemsize), across or itemsize)
    )
