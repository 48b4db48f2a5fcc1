"""Prints a kernel as CUDA C. Note [Warps] has the vocabulary.

Each instruction runs at the outermost place its axes allow. With the rows inside, that is::

    for item of this warp:
        what varies along neither rows nor lanes
        for stretch of the strip:
            what varies along lanes alone
            for layer of the band:
                the rest; stores; the totals of rows
            the totals of columns
        the totals of the whole item

With the lanes inside, the two loops change places, and the totals of rows take the place of the columns'.
All threads of a warp make the same turns of every loop, as shuffles require. One that is past the end of
the box computes some point that exists, and neither stores nor counts it.
"""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from dualarray.backends.cuda.c_expressions import c_type, expression, header, literal, monoid, monoid_name
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, ArgumentBlock, Field
from dualarray.backends.cuda.schedule import (
    WARP,
    WARPS_PER_BLOCK,
    Partition,
    Schedule,
    Variant,
    is_column,
    is_row,
)
from dualarray.ir.branches import blocks
from dualarray.ir.dtypes import BOOL, INT32, INT64, UINT8, DType
from dualarray.ir.kernel import UNIT, ZERO, Launch, Output, needed_by, varying_axes
from dualarray.ir.loop_bodies import Loop, with_outlined_loops


def geometry(launch: Launch, schedule: Schedule) -> dict[str, int]:
    """The fixed fields of the program's arguments."""
    named = schedule.partition._asdict()
    named |= {f"extent{axis}": extent for axis, extent in enumerate(launch.extents)}
    named |= {f"parameter{n}": parameter for n, parameter in enumerate(launch.parameters)}
    for prefix, accesses in (("in", [place.strides for place in launch.loads]), ("out", schedule.strides)):
        for n, strides in enumerate(accesses):
            named |= {f"{prefix}{n}_{axis}": stride for axis, stride in enumerate(strides)}
    return named


def program(variant: Variant, in_block: bool = False) -> Program:
    """The kernel. Its changing arguments are the addresses of the flag, the inputs and the outputs; then scalars.

    With `in_block` it is a function that one block of another kernel calls, and it has no flag.
    """
    return _Printer(variant).program(in_block)


def _in_memory(dtype: DType) -> str:
    """Any nonzero byte is a true bool, which C does not allow for."""
    return c_type(UINT8 if dtype == BOOL else dtype)


class _Printer:
    def __init__(self, variant: Variant) -> None:
        self.variant, self.kernel = variant, with_outlined_loops(variant.kernel)
        kernel = self.kernel
        self.row_axis, self.lane_axis = kernel.rank - 2, kernel.rank - 1
        self.indices = [*(f"i{axis}" for axis in range(self.row_axis)), "row", "lanes.at[j]"]
        self.live = needed_by(kernel.body, [output.value for output in kernel.outputs])
        varying = varying_axes(kernel.body, kernel.inputs)
        self.along_rows = [bool(mask >> self.row_axis & 1) for mask in varying]
        self.along_lanes = [bool(mask >> self.lane_axis & 1) for mask in varying]
        self.names: dict[int, str] = {}
        self.results: dict[tuple[int, object], str] = {}
        self.strides: dict[str, None] = {}
        self.lines: list[str] = []
        self.depth = 0

    def program(self, in_block: bool) -> Program:
        variant, kernel = self.variant, self.kernel
        bounds = f"__launch_bounds__({WARP * WARPS_PER_BLOCK}, MIN_BLOCKS)"
        heading = f'extern "C" __global__ void {bounds} fused(const Arguments a)'
        first, step = (
            f"blockIdx.x * {WARPS_PER_BLOCK} + threadIdx.x / {WARP}",
            f"gridDim.x * {WARPS_PER_BLOCK}",
        )
        if in_block:
            heading = "INLINE void fused(const Arguments& a, uint64*)"
            first, step = f"threadIdx.x / {WARP}", f"blockDim.x / {WARP}"
        with self._block(heading):
            if not in_block:
                self._say("RETURN_IF_MISSED;")
            self._say(
                f"const int x = threadIdx.x & ((1 << a.shift) - 1), y = threadIdx.x % {WARP} >> a.shift;"
            )
            with self._block(f"for (Index item = {first}; item < a.items; item += {step})"):
                self._item()

        index = INT64 if variant.wide else INT32
        changing: list[Field] = [] if in_block else [("missed", SOURCE)]
        changing += [(f"in{n}", SOURCE) for n in range(len(kernel.inputs))]
        changing += [(f"out{n}", TARGET) for n in range(len(kernel.outputs))]
        changing += [(f"scalar{n}", dtype) for n, dtype in enumerate(kernel.scalars)]
        counts = [*Partition._fields, *(f"extent{axis}" for axis in range(kernel.rank)), *self.strides]
        fixed: list[Field] = [(f"parameter{n}", INT64) for n in range(kernel.parameters)]
        block = ArgumentBlock("Arguments", changing, fixed + [(name, index) for name in counts])
        adjacent = bool(variant.packed_inputs or variant.packed_outputs)
        settings = (
            f"typedef {c_type(index)} Index;\n"
            f"constexpr int WIDTH = {variant.width};\n"
            f"constexpr bool ADJACENT = {literal(adjacent, BOOL)};\n"
            f"constexpr bool RAGGED = {literal(variant.ragged, BOOL)};\n"
        )
        monoids = [monoid(out.reduction, self._dtype(out)) for out in kernel.outputs if out.reduction]
        function = "\n".join([*self.lines, ""])
        return Program("fused", block, [settings, header("lanes"), *monoids, block.declaration(), function])

    def _say(self, line: str) -> None:
        self.lines.append("  " * self.depth + line)

    @contextlib.contextmanager
    def _block(self, opening: str) -> Iterator[None]:
        self._say(opening + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self._say("}")

    def _dtype(self, output: Output) -> DType:
        return self.kernel.body[output.value].dtype

    def _monoid(self, output: Output) -> str:
        return monoid_name(str(output.reduction), self._dtype(output))

    def _item(self) -> None:
        rows_inside, outputs = self.variant.rows_inside, dict(enumerate(self.kernel.outputs))
        outer = [(f"i{axis}", f"extent{axis}") for axis in range(self.row_axis)]
        (slowest, _), *others = [*outer, ("band", "bands"), ("strip", "strips")]
        self._say(f"Index {slowest} = item;")
        for name, count in reversed(others):
            self._say(f"const Index {name} = {slowest} % a.{count};")
            self._say(f"{slowest} /= a.{count};")

        wholes = {n: out for n, out in outputs.items() if out.reduction and out.pattern[-2:] == (ZERO, ZERO)}
        of_inner_loop = {n: out for n, out in outputs.items() if (is_column if rows_inside else is_row)(out)}
        inside = self.along_rows if rows_inside else self.along_lanes
        outside = self.along_lanes if rows_inside else self.along_rows
        loops = (self._stretches, self._layers) if rows_inside else (self._layers, self._stretches)

        self._compute([p for p in self.live if not inside[p] and not outside[p]])
        with self._reducing(wholes), loops[0]():
            self._compute([p for p in self.live if outside[p] and not inside[p]])
            with self._reducing(of_inner_loop), loops[1]():
                self._say("const int count = row_exists ? lanes.count : 0;")
                self._compute([p for p in self.live if inside[p]], outputs)
                with self._reducing({n: out for n, out in outputs.items() if rows_inside and is_row(out)}):
                    for number, output in outputs.items():
                        self._deliver(number, output)

    @contextlib.contextmanager
    def _stretches(self) -> Iterator[None]:
        with self._block("for (Index stretch = strip; stretch < a.stretches; stretch += a.strips)"):
            self._say(f"const Lanes lanes = lanes_of(stretch, x, a.shift, a.extent{self.lane_axis});")
            yield

    @contextlib.contextmanager
    def _layers(self) -> Iterator[None]:
        with self._block("for (Index layer = band; layer < a.layers; layer += a.bands)"):
            self._say(f"const Index top = layer * ({WARP} >> a.shift);")
            self._say(f"const bool row_exists = top + y < a.extent{self.row_axis};")
            self._say("const Index row = row_exists ? top + y : top;")
            yield

    def _stride(self, access: str, axis: int) -> str:
        self.strides[f"{access}_{axis}"] = None
        return f"a.{access}_{axis}"

    def _address(self, access: str, indices: dict[int, str]) -> str:
        terms = [f"{index} * {self._stride(access, axis)}" for axis, index in indices.items()]
        return f"a.{access} + ({' + '.join(terms)})" if terms else f"a.{access}"

    def _row(self, pattern: Sequence[int]) -> dict[int, str]:
        """The indices, other than the lane's, that an access moves with."""
        return {axis: self.indices[axis] for axis, step in enumerate(pattern[:-1]) if step != ZERO}

    def _input(self, number: int, dtype: DType) -> tuple[str, str | None]:
        """The address of the row in hand, and the stride of its lanes if they have one."""
        pattern, access = self.kernel.inputs[number], f"in{number}"
        row = self._address(access, self._row(pattern))
        if pattern[-1] == ZERO:
            return row, None
        return row, str(dtype.itemsize) if pattern[-1] == UNIT else self._stride(access, self.lane_axis)

    def _compute(self, positions: Sequence[int], outputs: dict[int, Output] | None = None) -> None:
        """Emit instructions. What varies along the lanes lives on only in `outputs`, or else in arrays."""
        body = self.kernel.body
        uniform = [position for position in positions if not self.along_lanes[position]]
        read = [arg for p in set(self.live).difference(uniform) for arg in body[p].args]
        self._run(uniform, read + [output.value for output in self.kernel.outputs])
        per_lane = [position for position in positions if self.along_lanes[position]]
        # Loads go first, so that they are all in flight together.
        for op, dtype, args, attr in (body[position] for position in per_lane):
            if op == "load" and not args:
                load = "load_pack" if attr in self.variant.packed_inputs else "load_each"
                row, stride = self._input(attr, dtype)
                self._say(f"const auto in{attr} = {load}<{_in_memory(dtype)}>({row}, {stride}, lanes);")

        if outputs is None:
            used = {arg for p in self.live if self.along_rows[p] for arg in body[p].args}
            used.update(output.value for output in self.kernel.outputs)
            kept = {f"kept{position}": position for position in per_lane if position in used}
        else:
            kept = {f"out{number}": output.value for number, output in outputs.items()}
        for name, position in kept.items():
            self._say(f"Pack<{c_type(body[position].dtype)}> {name};")
        if kept:
            with self._block("EACH_LANE"):
                self._run(per_lane, list(kept.values()))
                for name, position in kept.items():
                    self._say(f"{name}.at[j] = {self.names[position]};")
        if outputs is None:
            self.names |= {position: f"{name}.at[j]" for name, position in kept.items()}

    def _run(self, order: Sequence[int], roots: Sequence[int]) -> None:
        """Emit instructions, with a real branch round those that only some points need."""
        for cases, positions, exports in blocks(self.kernel.body, order, roots):
            tests = [" && ".join("!"[holds:] + self.names[test] for test, holds in case) for case in cases]
            outside = {position: self._variable(position, "0") for position in exports}
            with self._block(f"if (({') || ('.join(tests)}))") if cases else contextlib.nullcontext():
                for position in positions:
                    self._define(position)
                for position, name in outside.items():
                    self._say(f"{name} = {self.names[position]};")
            self.names |= outside

    def _variable(self, position: int, first: str) -> str:
        name = f"t{len(self.lines)}"
        self._say(f"{c_type(self.kernel.body[position].dtype)} {name} = {first};")
        return name

    def _loop(self, position: int, loop: Loop) -> None:
        names, turning = self.names, f"turning{position}"
        variables = {
            key: self._variable(carry, names[first]) for key, (carry, first, _) in loop.variables.items()
        }
        with self._block(f"for (bool {turning} = {names[loop.enter]}; {turning};)"):
            for key, (carry, _, _) in loop.variables.items():
                names[carry] = self._variable(carry, variables[key])
            self._run(loop.order, loop.roots())
            for key, (_, _, following) in loop.variables.items():
                self._say(f"{variables[key]} = {names[following]};")
            self._say(f"{turning} = {names[loop.again]};")
        self.results |= {(position, key): name for key, name in variables.items()}
        names[position] = "false"

    def _define(self, position: int) -> None:
        op, dtype, operands, attr = self.kernel.body[position]
        args = [self.names[operand] for operand in operands]
        match op:
            case "loop":
                return self._loop(position, attr)
            case "result":
                value = self.results[operands[0], attr]
            case "abandon":
                value = args[0]
            case "const":
                value = literal(np.array(attr, f"u{dtype.itemsize}").view(dtype), dtype)
            case "scalar" | "parameter":
                value = f"a.{op}{attr}"
            case "inside":
                index, low = self.indices[attr[0]], attr[1]
                value = f"Index(a.parameter{low}) <= {index} && {index} < Index(a.parameter{low + 1})"
            case "load" if self.along_lanes[position] and not args:
                value = f"in{attr}.at[j]"
            case "load":
                row, stride = self._input(attr, dtype)
                address = " + ".join([row, *([f"lanes.at[j] * {stride}"] if stride else []), *args[1:]])
                value = f"*(const {_in_memory(dtype)}*)({address})"
                value = f"{args[0]} ? {value} : 0" if args else value
            case _:
                value = expression(op, dtype, self.kernel.body[operands[-1]].dtype, args)
        self.names[position] = f"v{position}"
        self._say(f"const {c_type(dtype)} v{position} = {value};")

    def _idle_axes(self, output: Output) -> list[int]:
        """The axes along which the output is the same everywhere, so that index 0 can stand for all."""
        return [axis for axis, step in enumerate(output.pattern) if step == ZERO and axis not in output.axes]

    def _deliver(self, number: int, output: Output) -> None:
        """Store the lanes in hand, or include them in the output's running total."""
        idle, pack, total = self._idle_axes(output), f"out{number}", f"total{number}"
        firsts = [f"{self.indices[axis].replace('[j]', '[0]')} == 0" for axis in idle]
        count = "int(count > 0)" if self.lane_axis in idle else "count"
        count = f"{' && '.join(firsts)} ? {count} : 0" if firsts else count
        if output.reduction and output.pattern[-1] == ZERO:
            op = self._monoid(output)
            self._say(f"{total} = {op}::of({total}, fold<{op}>({pack}, {count}));")
        elif is_column(output):
            lane = f"{total}.at[j]"
            self._say(f"if ({count}) EACH_LANE {lane} = {self._monoid(output)}::of({lane}, {pack}.at[j]);")
        else:
            self._store(number, output, pack, count)

    def _parts(self, output: Output) -> list[str]:
        """For each axis, the number of the part of it that a total has come from."""
        along_lanes = "stretch" if self.variant.rows_inside and is_row(output) else "strip"
        return [*self.indices[:-2], "band", along_lanes]

    def _place(self, number: int, output: Output) -> str:
        parts = self._parts(output)
        return self._address(f"out{number}", self._row(output.pattern) | {a: parts[a] for a in output.axes})

    def _store(self, number: int, output: Output, pack: str, count: str) -> None:
        if number in self.variant.packed_outputs:
            store, stride = "store_pack", str(self._dtype(output).itemsize)
        else:
            store, stride = "store_each", self._stride(f"out{number}", self.lane_axis)
        self._say(f"{store}({self._place(number, output)}, {stride}, lanes, {count}, {pack});")

    @contextlib.contextmanager
    def _reducing(self, outputs: dict[int, Output]) -> Iterator[None]:
        """Keep a running total of each output for the enclosed code; then store the warp's."""
        for number, output in outputs.items():
            kind, start = c_type(self._dtype(output)), f"{self._monoid(output)}::identity()"
            if is_column(output):
                self._say(f"Pack<{kind}> total{number};")
                self._say(f"EACH_LANE total{number}.at[j] = {start};")
            else:
                self._say(f"{kind} total{number} = {start};")
        yield
        for number, output in outputs.items():
            total, across, parts = f"total{number}", f"across<{self._monoid(output)}>", self._parts(output)
            first = "".join(f" && {parts[axis]} == 0" for axis in self._idle_axes(output))
            if is_column(output):
                self._say(f"EACH_LANE {total}.at[j] = {across}({total}.at[j], a.shift, 5);")
                self._store(number, output, total, f"y == 0{first} ? lanes.count : 0")
            else:
                bits, writer = ("a.shift", "row_exists") if is_row(output) else ("5", "y == 0")
                target = f"*({c_type(self._dtype(output))}*)({self._place(number, output)})"
                self._say(f"{total} = {across}({total}, 0, {bits});")
                self._say(f"if (x == 0 && {writer}{first}) {target} = {total};")
