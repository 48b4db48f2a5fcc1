"""What `explain` finds, and how it is gathered while the function runs."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dualarray.autodiff.regions import Region, regions_of
from dualarray.autodiff.tape import Node
from dualarray.compiler.evaluation import observer
from dualarray.compiler.plans import Plan, Step
from dualarray.core.devices import Device
from dualarray.core.errors import user_line
from dualarray.core.source_lines import SourceLine
from dualarray.core.values import Data, Traced, Value, all_data
from dualarray.ir.dtypes import Shape
from dualarray.ir.tiled_launch import AnyLaunch
from dualarray.loops.marks import GAVE_UP, SHORT


@dataclass(frozen=True)
class KernelReport:
    """One launch of a generated kernel.

    Attributes:
        operations: the primitives fused into it.
        shape: its loops, outermost first.
        lines: the user's lines whose operations, or their derivatives, it computes.
        source: LLVM IR for the CPU, CUDA C for a GPU.
    """

    operations: tuple[str, ...]
    shape: Shape
    bytes_read: int
    bytes_written: int
    lines: tuple[SourceLine, ...]
    source: str = field(repr=False)


@dataclass(frozen=True)
class TapeNode:
    """One node of a reverse-mode tape.

    Attributes:
        kind: ``"broadcast"`` for a fused elementwise region, or else the primitive's name.
        inputs: the shapes of the values that it passes cotangents to.
        partials: ``"store"`` or ``"recompute"`` for a broadcast, or else None.
        bytes_held: the buffers that it keeps alive, less those counted for an earlier node.
        lines: the user's lines that its operations come from.
    """

    kind: str
    operations: tuple[str, ...]
    shape: Shape
    inputs: tuple[Shape, ...]
    partials: str | None
    bytes_held: int
    lines: tuple[SourceLine, ...]


@dataclass(frozen=True)
class Evaluation:
    """One time that deferred work had to run.

    Attributes:
        kernels: positions in `Report.kernels`.
        calls: the primitives that NumPy or CuPy computed.
    """

    reason: str
    line: str
    kernels: tuple[int, ...]
    calls: tuple[str, ...]


@dataclass(frozen=True)
class LoopReport:
    """A loop that ran. If it was not `rolled` into native code, `reason` says why."""

    filename: str
    lineno: int
    rolled: bool
    reason: str | None


@dataclass(repr=False)
class Report:
    """What one call did. Print it for a summary. A notebook draws it."""

    kernels: list[KernelReport] = field(default_factory=list)
    tape: list[TapeNode] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    #: For each call of a jitted function: what guards its replay, or why it has none.
    jit: list[str] = field(default_factory=list)
    loops: list[LoopReport] = field(default_factory=list)

    @property
    def bytes_held(self) -> int:
        """What the tape keeps alive between the forward and the reverse pass, arguments included."""
        return sum(node.bytes_held for node in self.tape)

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def svg(self) -> str:
        """A picture of which source lines fused into which kernel, of the tape, and of the bytes held."""
        from dualarray.transforms.picture import Card, picture

        tape = [
            Card(
                f"{number} {node.kind} {node.shape}",
                f"{node.partials}: {_tally(node.operations)}" if node.partials else "",
                f"holds {format_bytes(node.bytes_held)}",
                node.bytes_held,
                node.lines,
            )
            for number, node in enumerate(self.tape)
        ]
        kernels = [
            Card(
                f"kernel {number} over {kernel.shape}",
                _tally(kernel.operations),
                _traffic(kernel),
                kernel.bytes_read + kernel.bytes_written,
                kernel.lines,
            )
            for number, kernel in enumerate(self.kernels)
        ]
        return picture(next(self._lines()), tape, kernels)

    _repr_svg_ = svg

    def _lines(self) -> Iterator[str]:
        yield (
            f"kernels: {len(self.kernels)}, evaluations: {len(self.evaluations)}, "
            f"tape nodes: {len(self.tape)}, bytes held: {format_bytes(self.bytes_held)}"
        )
        yield from (f"jit: {note}" for note in self.jit)
        for loop in self.loops:
            yield f"loop at {loop.filename}:{loop.lineno}: " + (
                "rolled" if loop.rolled else f"runs in Python: {loop.reason}"
            )
        if not self.evaluations:
            yield "Nothing was deferred: small arrays run at once through NumPy, unless fusion='always'."
        for evaluation in self.evaluations:
            yield f"\nevaluation forced by {evaluation.reason}, at {evaluation.line}"
            for number in evaluation.kernels:
                kernel = self.kernels[number]
                yield f"  kernel {number} over {kernel.shape}, {_traffic(kernel)}: {_tally(kernel.operations)}"
            if evaluation.calls:
                yield f"  library calls: {_tally(evaluation.calls)}"
        if self.tape:
            yield "\ntape"
        for number, node in enumerate(self.tape):
            line = f"  {number} {node.kind} {node.shape} <- {', '.join(map(str, node.inputs))}"
            line += f", holds {format_bytes(node.bytes_held)}"
            yield f"{line}, partials: {node.partials} ({_tally(node.operations)})" if node.partials else line


def format_bytes(count: int) -> str:
    power = min(3, (len(str(count)) - 1) // 3)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


def _traffic(kernel: KernelReport) -> str:
    return f"reads {format_bytes(kernel.bytes_read)}, writes {format_bytes(kernel.bytes_written)}"


def _tally(names: Sequence[str]) -> str:
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in Counter(names).items())


class Reporter:
    """Fills a report. `printer` gives the source of a launch on a device."""

    def __init__(self, printer: Callable[[AnyLaunch, Device], str]) -> None:
        self.report = Report()
        self._printer = printer
        self.wants_tape = True

    def note_loop(self, filename: str, lineno: int, rolled: bool, reason: str | None) -> None:
        """Learn how a run of a loop went. The report keeps the most telling: that it rolled, or the last reason."""
        loops, new = self.report.loops, LoopReport(filename, lineno, rolled, reason)
        at = next(
            (n for n, old in enumerate(loops) if (old.filename, old.lineno) == (filename, lineno)), len(loops)
        )
        if at == len(loops) or (
            reason != SHORT and (not loops[at].rolled or (reason or "").startswith(GAVE_UP))
        ):
            loops[at : at + 1] = [new]

    def _lines_of(self, made: Iterable[Data | Node]) -> tuple[SourceLine, ...]:
        return tuple(sorted({line for each in made if (line := getattr(each, "line", None))}))

    def evaluating(
        self, plan: Plan, device: Device, reason: str, values: Sequence[Data]
    ) -> Iterable[Step] | None:
        first = len(self.report.kernels)
        captured: dict[int, list[Data]] = {}
        for number, value in zip(plan.numbers, values):
            captured.setdefault(number, []).append(value)
        for step in plan.steps:
            if step.launch:
                lines = self._lines_of(value for number in step.members for value in captured.get(number, ()))
                self.report.kernels.append(self._kernel(plan, step, step.launch, device, lines))
        calls = tuple(step.operations[0] for step in plan.steps if not step.launch)
        kernels = tuple(range(first, len(self.report.kernels)))
        self.report.evaluations.append(Evaluation(reason, user_line(), kernels, calls))
        return None

    def _kernel(
        self, plan: Plan, step: Step, launch: AnyLaunch, device: Device, lines: tuple[SourceLine, ...]
    ) -> KernelReport:
        read, written = (
            sum(math.prod(plan.nodes[n].shape) * plan.nodes[n].dtype.itemsize for n in numbers)
            for numbers in (step.operands, step.results)
        )
        return KernelReport(
            tuple(step.operations), launch.extents, read, written, lines, self._printer(launch, device)
        )

    def taped(self, regions: Sequence[Region], partials: str) -> None:
        counted: set[Data] = set()
        for region in regions:
            head, names = region.members[0], tuple(str(node.primitive) for node in reversed(region.members))
            self.report.tape.append(
                TapeNode(
                    "broadcast" if region.diagonal else names[0],
                    names,
                    head.shape,
                    tuple(node.shape for node in region.inputs()),
                    ("store" if partials == "store" else "recompute") if region.diagonal else None,
                    bytes_saved(region.members, counted),
                    self._lines_of(region.members),
                )
            )


def bytes_saved(nodes: Iterable[Node], counted: set[Data]) -> int:
    """The bytes of the buffers that these nodes keep alive, but for those `counted`, to which they are added."""
    values = [each for node in nodes for *_, kept in node.edges for each in kept if isinstance(each, Value)]
    total, stack = 0, [data for value in values for data in all_data(value)]
    while stack:
        data = stack.pop()
        data = data.actual if type(data) is Traced else data
        if data not in counted:
            counted.add(data)
            if data.expression is not None:
                stack += data.expression[1]
            elif data.shape:
                distinct = (extent for extent, stride in zip(data.shape, data.buffer.strides) if stride)
                total += math.prod(distinct) * data.dtype.itemsize
    return total


def note_jit(note: str) -> None:
    if isinstance(recorder := observer.get(), Reporter):
        recorder.report.jit.append(note)


def note_tape(
    nodes: Sequence[Node], outputs: Collection[Node], regions: Sequence[Region] | None, partials: str
) -> None:
    """Tell a running `explain` of a finished tape, whose regions may have been found already."""
    if isinstance(recorder := observer.get(), Reporter) and recorder.wants_tape:
        recorder.taped(regions_of(nodes, outputs) if regions is None else regions, partials)
