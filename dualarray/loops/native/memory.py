"""Gives buffers to the arrays of a native function, and decides when one may be overwritten.

A slot is free when no live value reads it, which is known exactly while the function is printed. The values that
pass from one iteration to the next, or out of a branch, are put in place by trading the addresses of slots.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dualarray.backends.cpu.assembler import Variable as Register
from dualarray.ir.dtypes import contiguous_strides
from dualarray.loops.native.arrays import Array, Buffer, Deferred, Registers, Slot
from dualarray.loops.native.emitter import MAX_UNROLLED, Emitter, Variable

#: Buffers start on cache lines, and are this far apart so that equal ones do not share cache sets.
_ALIGNMENT, _GAP = 64, 320


def bytes_of(model: Any) -> int:
    size: int = model.dtype.itemsize
    for extent in model.shape:
        size *= extent
    return size


def is_small(model: Any) -> bool:
    return bytes_of(model) <= MAX_UNROLLED * model.dtype.itemsize


class Memory:
    """Attributes:
    scopes: the live values of each body that is being printed, by position, outermost first.
    in_hand: values that the equation which is being printed reads or has made.
    size: the bytes of the arena so far.
    """

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.scopes: list[dict[int, Any]] = []
        self.in_hand: list[Array] = []
        self.size = 0
        self.offsets: dict[Slot, int] = {}
        self._reserved: list[Slot] = []

    def reserve_bytes(self, size: int) -> int:
        """The offset of that many new bytes of the arena."""
        offset = self.size
        self.size += -(-size // _ALIGNMENT) * _ALIGNMENT + (_GAP if size >= 2048 else 0)
        return offset

    def dense(self, pointer: str, model: Any, slot: Slot | None = None) -> Buffer:
        strides = contiguous_strides(model.shape, model.dtype.itemsize)
        return Buffer(model.shape, model.dtype, self._emitter, pointer, strides, slot)

    def _live(self, scopes: Sequence[dict[int, Any]]) -> Iterator[Array]:
        for scope in scopes:
            for value in scope.values():
                yield from value if type(value) is list else (value,)

    def allocate(self, model: Any) -> Buffer:
        size, code = bytes_of(model), self._emitter.code
        if is_small(model):
            return self.dense(code.alloca(f"[{size} x i8]"), model)
        busy = {slot for value in (*self._live(self.scopes), *self.in_hand) for slot in value.slots}
        busy.update(self._reserved)
        slot = next((slot for slot in self.offsets if slot.size == size and slot not in busy), None)
        if slot is None:
            slot = Slot(size, Register(code, "ptr"))
            self.offsets[slot] = self.reserve_bytes(size)
        self.in_hand.append(buffer := self.dense(slot.address.get(), model, slot))
        return buffer

    def taken_over(self, buffer: Buffer) -> Buffer:
        """A caller's dense buffer as a slot, which the function may overwrite."""
        slot = Slot(bytes_of(buffer), Register(self._emitter.code, "ptr"))
        slot.address.set(buffer.pointer)
        return self.dense(buffer.pointer, buffer, slot)

    def write(self, target: Buffer, value: Array, add: bool = False) -> Buffer:
        element = (lambda indices: target.at(indices) + value.at(indices)) if add else value.at
        self._emitter.each(value.shape, lambda indices: target.put(indices, element(indices)), value.dtype)
        return target

    def copy(self, value: Array) -> Buffer:
        return self.write(self.allocate(value), value)

    def buffer(self, value: Array) -> Buffer:
        return value if type(value) is Buffer else self.copy(value)

    def contiguous(self, value: Array) -> Buffer:
        return value if type(value) is Buffer and value.is_dense() else self.copy(value)

    def reusable(self, value: Array) -> Array:
        """The value in a form that costs no arithmetic to read again, at any indices."""
        is_cheap = not value.depth if type(value) is Deferred else value.size == 1
        return value if is_cheap else self.buffer(value)

    def indexable(self, value: Array) -> Array:
        """The value in a form that can be read at indices which are not constant."""
        return self.reusable(value) if type(value) is Registers else value

    def in_registers(self, value: Array) -> Array:
        """The value, loaded or computed now if it is small."""
        if type(value) is Registers or not is_small(value):
            return value
        terms: list[Any] = []
        self._emitter.each(value.shape, lambda indices: terms.append(value.at(indices)), value.dtype)
        return Registers(value.shape, value.dtype, terms)

    def _is_local(self, value: Array) -> bool:
        """Whether the value is all of a slot that no enclosing body reads."""
        is_whole = type(value) is Buffer and value.fills_slot()
        return is_whole and all(value.slots.isdisjoint(other.slots) for other in self._live(self.scopes[:-1]))

    def overwritable(self, value: Array) -> Buffer:
        """The value in a buffer that nothing live reads: its own, if those that do can be moved out cheaply."""
        if not self._is_local(value):
            return self.copy(value)
        scope = self.scopes[-1]
        readers = [
            position
            for position, other in scope.items()
            if any(each.slots & value.slots for each in self._live([{position: other}]))
        ]
        if any(type(scope[p]) is list for p in readers) or sum(scope[p].size for p in readers) >= value.size:
            return self.copy(value)
        for position in readers:
            scope[position] = self.copy(scope[position])
        assert type(value) is Buffer
        return value

    @contextmanager
    def reserving(self, joins: Sequence["Join"]) -> Iterator[None]:
        slots = [join.slot for join in joins if join.slot]
        self._reserved += slots
        yield
        del self._reserved[len(self._reserved) - len(slots) :]

    def join(self, model: Any, first: Array | None = None) -> "Join":
        """A new place for values like `model`. It takes over the buffer of `first`, if nothing else needs that."""
        if is_small(model):
            join = Join(
                self,
                model,
                [
                    Variable(self._emitter, model.dtype)
                    for _ in range(bytes_of(model) // model.dtype.itemsize)
                ],
            )
            for variable, term in zip(join.variables, getattr(first, "terms", ())):
                variable.set(term)
            return join
        return Join(self, model, slot=(self.overwritable(first) if first else self.allocate(model)).slot)

    def assign(self, joins: Sequence["Join"], values: Sequence[Any]) -> None:
        """Put the values in their places, all at once. They are the last of the innermost body."""
        self.in_hand = list(values)
        moves: dict[Slot, Slot] = {}
        for join, value in zip(joins, values):
            if join.slot:
                is_movable = self._is_local(value) and value.slot not in moves.values()
                moves[join.slot] = (value if is_movable else self.copy(value)).slot  # type: ignore[assignment]
            for variable, term in zip(join.variables, () if join.slot else value.terms):
                variable.set(term)
        # The slots that gave their addresses away get those that were displaced.
        displaced = [slot for slot in moves if slot not in moves.values()]
        for source in [slot for slot in moves.values() if slot not in moves]:
            moves[source] = displaced.pop([slot.size for slot in displaced].index(source.size))
        addresses = {target: source.address.get() for target, source in moves.items() if source is not target}
        for target, address in addresses.items():
            target.address.set(address)


class Join:
    """Where paths of control meet: the place of a loop's carry, or of a branch's result."""

    def __init__(
        self, memory: Memory, model: Any, variables: Sequence[Variable] = (), slot: Slot | None = None
    ) -> None:
        self._memory, self._model, self.variables, self.slot = memory, model, variables, slot

    def get(self) -> Array:
        if self.slot:
            return self._memory.dense(self.slot.address.get(), self._model, self.slot)
        return Registers(
            self._model.shape, self._model.dtype, [variable.get() for variable in self.variables]
        )
