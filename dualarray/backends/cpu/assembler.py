"""Writes the text of one LLVM function: names, blocks, loops and mutable variables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dualarray.ir.dtypes import DType


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def vector_type(dtype: DType, width: int) -> str:
    return f"<{width} x {element_type(dtype)}>"


def overload(dtype: DType, width: int) -> str:
    """The suffix that selects an intrinsic for this vector type."""
    return f"v{width}{'f' if dtype.kind == 'f' else 'i'}{1 if dtype.kind == 'b' else 8 * dtype.itemsize}"


def _weights(taken: int, not_taken: int) -> str:
    return f'!prof !{{!"branch_weights", i32 {taken}, i32 {not_taken}}}'


class Variable:
    """A mutable variable, which becomes a register."""

    def __init__(self, code: "Assembler", kind: str) -> None:
        self._code, self._kind, self.slot = code, kind, code.alloca(kind)

    def get(self) -> str:
        return self._code.let(f"load {self._kind}, ptr {self.slot}")

    def set(self, value: str) -> None:
        self._code.do(f"store {self._kind} {value}, ptr {self.slot}")


class Assembler:
    def __init__(self, signature: str) -> None:
        self._signature = signature
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        #: Declarations and helper functions, by name.
        self.globals: dict[str, str] = {}

    def text(self) -> str:
        body = "\n".join(["entry:", *self._allocations, *self._lines])
        return "\n".join([f"define {self._signature} {{\n{body}\n}}", *self.globals.values()]) + "\n"

    def label(self, stem: str) -> str:
        """A name that the function does not have yet."""
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, statement: str) -> None:
        self._lines.append(f"  {statement}")

    def let(self, expression: str) -> str:
        name = self.label("%v")
        self._lines.append(f"  {name} = {expression}")
        return name

    def call(self, result: str, function: str, *operands: tuple[str, str]) -> str:
        """Call an intrinsic or C function with (type, value) operands, and declare it."""
        types = ", ".join(kind for kind, _ in operands)
        self.globals.setdefault(function, f"declare {result} @{function}({types})")
        text = f"call {result} @{function}({', '.join(f'{kind} {value}' for kind, value in operands)})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def alloca(self, kind: str) -> str:
        """A pointer to stack memory. Those that are only loaded and stored become registers."""
        name = self.label("%slot")
        self._allocations.append(f"  {name} = alloca {kind}, align 64")
        return name

    def variable(self, kind: str, first: str) -> Variable:
        variable = Variable(self, kind)
        variable.set(first)
        return variable

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")

    @contextmanager
    def when(self, condition: str, rarely: bool = False) -> Iterator[None]:
        then, after = self.label("then"), self.label("after")
        weights = f", {_weights(1, 100)}" if rarely else ""
        self.do(f"br i1 {condition}, label %{then}, label %{after}{weights}")
        self.start(then)
        yield
        self.do(f"br label %{after}")
        self.start(after)

    def if_else(self, condition: str, usual: Callable[[], None], otherwise: Callable[[], None]) -> None:
        then, other, after = self.label("then"), self.label("otherwise"), self.label("after")
        self.do(f"br i1 {condition}, label %{then}, label %{other}, {_weights(20, 1)}")
        for label, side in ((then, usual), (other, otherwise)):
            self.start(label)
            side()
            self.do(f"br label %{after}")
        self.start(after)

    def leave_if(self, condition: str, label: str) -> None:
        onward = self.label("onward")
        self.do(f"br i1 {condition}, label %{label}, label %{onward}")
        self.start(onward)

    @contextmanager
    def until(self, finished: Callable[[], str]) -> Iterator[None]:
        """Runs the enclosed code at least once."""
        body, after = self.label("repeat"), self.label("after")
        self.do(f"br label %{body}")
        self.start(body)
        yield
        self.do(f"br i1 {finished()}, label %{after}, label %{body}")
        self.start(after)

    @contextmanager
    def loop(self, name: str, first: str, stop: str, step: int = 1) -> Iterator[str]:
        """``for index in range(first, stop, step)`` over int64."""
        counter, body, after = self.alloca("i64"), self.label(name), self.label("after")
        self.do(f"store i64 {first}, ptr {counter}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {first}, {stop}')}, label %{body}, label %{after}")
        self.start(body)
        index = self.let(f"load i64, ptr {counter}")
        yield index
        following = self.let(f"add nsw i64 {index}, {step}")
        self.do(f"store i64 {following}, ptr {counter}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {following}, {stop}')}, label %{body}, label %{after}")
        self.start(after)

    def smin(self, a: str, b: str) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def smax(self, a: str, b: str) -> str:
        return self.call("i64", "llvm.smax.i64", ("i64", a), ("i64", b))

    def word(self, base: str, index: str | int, kind: str = "i64") -> str:
        """Load the 64-bit word with this index."""
        return self.let(f"load {kind}, ptr {self.advance(base, str(index), 8)}")

    def advance(self, pointer: str, index: str, stride: str | int) -> str:
        """`pointer` plus `index` times `stride` bytes."""
        if index == "0":
            return pointer
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {self.let(f'mul i64 {index}, {stride}')}")
