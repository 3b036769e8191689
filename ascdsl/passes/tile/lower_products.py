"""Turn a cube task's tile ops into the chip's calls, and give their buffers addresses.

Needs tile IR. Guarantees that the padding of the summed axis is zero in both operands, that only a last step
is short, and that Mmad never has m = 1. Each memory but L0C has two slots for each operand, which are as
large as any tile needs. L0C has two if they fit. `synchronize` adds the flags.

    %a = tile.matrix %x ...          vec.Nd2Nz %a_l1, %x; vec.Nd2Nz %b_l1, %w
    %b = tile.matrix %w ...    =>    flow.for (var="step") {
    tile.multiply %c, %a, %b           vec.LoadData3D %a_l0a, %a_l1; vec.LoadData3D %b_l0b, %b_l1
                                       vec.Mmad %c_l0c, %a_l0a, %b_l0b
                                     }
"""

from typing import Any, NamedTuple, cast

from xdsl.ir import SSAValue

from ascdsl.analysis.products import BIAS_BYTES, STEPS, unit_of
from ascdsl.dialects import cube, flow, products, vec
from ascdsl.dialects.base import dtype_of, erase, shape_of, value_type, walk
from ascdsl.dtypes import BYTES
from ascdsl.passes.cursor import Cursor
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.symbolic.expr import Int, align, ceildiv, eq, every, le, lt, maximum, minimum, product, select

SLOTS = flow.MAX_SLOTS


class LowerProducts(KernelPass):
    name = "lower-products"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for cursor in Cursor.over(kernel) if flow.CUBE in kernel.kinds_of_core else ():
            if lowered := [op for op in walk(cursor.task.body) if isinstance(op, products.CubeTile)]:
                _Lowering(cursor, kernel).lower()
                for op in reversed(lowered):
                    erase(op)


class _InL1(NamedTuple):
    buffer: SSAValue
    sums_rows: bool  # whether its rows run along the summed axis
    rows: Int
    width: Int  # what each strip, and all of them together, have room for

    @property
    def kept(self) -> Int:
        """Its other axis, with the padding that Mmad takes too."""
        return self.width if self.sums_rows else self.rows


class _Lowering:
    def __init__(self, cursor: Cursor, kernel: flow.Kernel) -> None:
        self.at, self.memories = cursor, kernel.chip.cube_core.memories
        self.side, self.block = kernel.chip.geometry.square, kernel.chip.geometry.block
        self.small_mmad = kernel.chip.geometry.small_mmad
        self.sums: dict[SSAValue, SSAValue] = {}
        self.strip_rows: dict[SSAValue, Int] = {}  # of the sums
        self.matrices: dict[SSAValue, _InL1] = {}

    def lower(self) -> None:
        kinds = products.Sums, products.Matrix, products.Filled, products.Multiply, products.StoreSums
        for op in self.at.visit(*kinds):
            match op:
                case products.Sums():
                    self._sums(op)
                case products.Matrix():
                    self._matrix(op)
                case products.Filled():
                    self._filled(op)
                case products.Multiply():
                    self._multiply(op)
                case products.StoreSums():
                    rows, columns = shape_of(op.sums)
                    fields: dict[str, Any] = {
                        "rows": rows,
                        "columns": columns,
                        "strip_rows": self.strip_rows[op.sums],
                    }
                    pitch = op.pitch if op.pitch != 0 else 1
                    self.at.add(
                        cube.Fixpipe(op.tensor, self.sums[op.sums], at=(op.offset, 0), pitch=pitch, **fields)
                    )

    def _buffer(
        self,
        name: str | None,
        dtype: str,
        memory: str,
        size: Int,
        slot: Int,
        start: Int = 0,
        partition: int = 0,
    ) -> SSAValue:
        address = start + size * slot
        op = vec.Buffer(
            type=value_type(dtype), memory=memory, size=size, address=address, partition=partition, slot=slot
        )
        op.result.name_hint = name
        return self.at.add(op).result

    def _sums(self, op: products.Sums) -> None:
        at, room = self.at, self.memories["L0C"].size
        slots = at.let("sum_slots", select(le(SLOTS * BYTES["f32"] * product(op.size), room), SLOTS, 1))
        slot = at.let("sum_slot", minimum(op.turn % SLOTS, slots - 1))
        buffer = self._buffer(
            op.result.name_hint, dtype_of(op.result), "L0C", at.let("sum_bytes", room // slots), slot
        )
        multiplies = (use.operation for use in op.result.uses if isinstance(use.operation, products.Multiply))
        unit = max(
            unit_of(dtype_of(m.left), bool(m.transposed[0]), self.side, self.block) for m in multiplies
        )
        self.sums[op.result], self.strip_rows[op.result] = (
            buffer,
            at.let("m", align(shape_of(op.result)[0], unit)),
        )

    def _in_l1(self, op: products.Matrix | products.Filled) -> _InL1:
        at, dtype, name = self.at, dtype_of(op.result), op.result.name_hint
        multiply = cast(products.Multiply, op.result.get_user_of_unique_use())
        is_right, per_block = op.result is multiply.right, self.block // BYTES[dtype]
        sums_rows = bool(multiply.transposed[is_right]) != is_right
        (rows, columns), square = shape_of(op.result), max(self.side, per_block)
        self.matrices[op.result] = _InL1(
            self._buffer(name, dtype, "L1", *self._place_in_l1(op, multiply, is_right)),
            sums_rows,
            at.let(f"{name}_rows", align(rows, square if sums_rows else self.side)),
            at.let(
                f"{name}_width",
                align(columns, square if sums_rows or type(op) is products.Filled else per_block),
            ),
        )
        return self.matrices[op.result]

    def _place_in_l1(
        self, op: products.Matrix | products.Filled, multiply: products.Multiply, is_right: bool
    ) -> tuple[Int, Int, Int, int]:
        """Its size and slot, the start of its slots, and its partition."""
        at, room, sums = self.at, self.memories["L1"].size, cast(products.Sums, multiply.sums.owner)
        if op.turn is None:
            return BIAS_BYTES[is_right], 0, room - sum(BIAS_BYTES[is_right:]), 2
        sizes: list[Int] = [room // (2 * SLOTS)] * 2
        if sum(isinstance(use.operation, products.Multiply) for use in sums.result.uses) > 1:  # leave it room
            depth = STEPS * multiply.step * BYTES[dtype_of(op.result)]
            sizes = [
                at.let(f"{name}_bytes", side * depth)
                for name, side in zip(("left", "right"), sums.size, strict=True)
            ]
        return sizes[is_right], at.let("l1_slot", op.turn % SLOTS), SLOTS * sizes[0] * is_right, int(is_right)

    def _filled(self, op: products.Filled) -> None:
        at, matrix = self.at, self._in_l1(op)
        strips = matrix.width // (self.block // BYTES[dtype_of(op.result)])
        if op.value:
            at.add(cube.Ones(matrix.buffer, strips=strips, rows=matrix.rows))
        else:
            words = at.add(vec.View(matrix.buffer, type=value_type("u16"))).result
            at.add(cube.Zero(words, strips=strips, rows=matrix.rows))

    def _matrix(self, op: products.Matrix) -> None:
        at, matrix, (rows, columns) = self.at, self._in_l1(op), shape_of(op.result)
        per_block = self.block // BYTES[dtype_of(op.result)]
        words = at.add(vec.View(matrix.buffer, type=value_type("u16"))).result
        for is_valid in at.branches(op.valid):
            if not is_valid:
                at.add(cube.Zero(words, strips=matrix.width // per_block, rows=matrix.rows))
                continue
            (self._row_major if op.strip is None else self._fractals)(op, matrix, per_block)
            if matrix.sums_rows:  # Nd2Nz pads only the columns
                with at.when(lt(rows, matrix.rows)):
                    fields: dict[str, Any] = {
                        "strips": ceildiv(columns, per_block),
                        "rows": matrix.rows - rows,
                        "gap": rows,
                    }
                    at.add(cube.Zero(words, at=(rows * self.block // BYTES["u16"],), disjoint=1, **fields))

    def _row_major(self, op: products.Matrix, matrix: _InL1, per_block: int) -> None:
        at, (rows, columns) = self.at, shape_of(op.result)
        fields: dict[str, Any] = {"columns": columns, "strip_rows": matrix.rows, "disjoint": 1}
        fits = every(lt(0, op.pitch), le(op.pitch, cube.Nd2Nz.LIMITS["pitch"]))
        for in_one_call in at.branches(at.let(f"{op.result.name_hint}_pitch_fits", fits)):
            with at.each("row", 1 if in_one_call else rows) as row:
                places = (row * per_block, op.offset + row * op.pitch)
                shape: dict[str, Any] = (
                    {"rows": rows, "pitch": op.pitch} if in_one_call else {"rows": 1, "pitch": 1}
                )
                at.add(cube.Nd2Nz(matrix.buffer, op.tensor, at=places, **shape, **fields))

    def _fractals(self, op: products.Matrix, matrix: _InL1, per_block: int) -> None:
        """Whole strips are a plain copy. Nd2Nz takes a last part of one, whose padding may hold anything."""
        at, (rows, columns), width, strip = self.at, shape_of(op.result), cast(int, op.pitch), op.strip or 0
        whole = at.let("whole_strips", columns // width) if width == per_block else 0
        if whole != 0:
            gap = maximum(strip // per_block - rows, 0)  # a single strip may have any stride
            fields: dict[str, Any] = {"rows": rows, "gap": matrix.rows - rows, "disjoint": 1}
            for in_one_call in at.branches(
                at.let("strip_gap_fits", le(strip // per_block, cube.LoadStrips.LIMITS["source_gap"]))
            ):
                with at.each("strip", 1 if in_one_call else whole) as number:
                    places = (number * matrix.rows * width, op.offset + number * strip)
                    shape: dict[str, Any] = (
                        {"strips": whole, "source_gap": gap} if in_one_call else {"strips": 1}
                    )
                    at.add(cube.LoadStrips(matrix.buffer, op.tensor, at=places, **shape, **fields))
        with at.each("strip", ceildiv(columns, width), start=whole, step=1) as number:
            places = (number * matrix.rows * width, op.offset + number * strip)
            shape = {"rows": rows, "columns": minimum(width, columns - number * width), "pitch": width}
            at.add(
                cube.Nd2Nz(matrix.buffer, op.tensor, at=places, strip_rows=matrix.rows, disjoint=1, **shape)
            )

    def _multiply(self, op: products.Multiply) -> None:
        at, dtype = self.at, dtype_of(op.left)
        left, right = self.matrices[op.left], self.matrices[op.right]
        depth = shape_of(op.left)[0 if left.sums_rows else 1]
        if isinstance(op.left.owner, products.Filled):  # its padding is ones too, and meets the other's zeros
            depth = right.rows
        is_small = at.let("is_small", lt(left.kept * right.kept, self.small_mmad * self.side**2))
        with at.loop("step", 1 + at.let("further_steps", maximum(depth - 1, 0) // op.step)) as step:
            first, slot = at.let("step_start", step * op.step), at.let("l0_slot", step % SLOTS)
            k = at.let("k", minimum(op.step, depth - first))
            operands = []
            for matrix, memory in ((left, "L0A"), (right, "L0B")):
                size = self.memories[memory].size // SLOTS
                operands.append(self._buffer(matrix.buffer.name_hint, dtype, memory, size, slot))
            for matrix, operand in zip((left, right), operands, strict=True):
                self._into_l0(operand, matrix, first, k)
            with at.when(is_small):
                at.add(vec.Barrier(pipe=cube.Mmad.PIPE))
            restart, k_aligned = every(op.restart, eq(step, 0)), dtype == "f32" and left.sums_rows
            at.add(
                cube.Mmad(
                    self.sums[op.sums],
                    *operands,
                    m=left.kept,
                    n=right.kept,
                    k=k,
                    restart=restart,
                    k_aligned=k_aligned,
                )
            )

    def _into_l0(self, target: SSAValue, matrix: _InL1, first: Int, k: Int) -> None:
        """By the recipes of the vendor's own samples."""
        at, source, side = self.at, matrix.buffer, self.side
        is_left, per_block = cube.memory_of(target) == "L0A", self.block // BYTES[dtype_of(source)]
        fractal, along_k = side * per_block, at.let("fractals_along_k", ceildiv(k, per_block))
        whole: dict[str, Any] = {"strip_rows": matrix.rows, "width": matrix.width}
        if not matrix.sums_rows and is_left:
            part: dict[str, Any] = {
                "rows": matrix.rows,
                "first_column": first,
                "columns": along_k * per_block,
            }
            at.add(cube.LoadData3D(target, source, **whole, **part))
        elif not matrix.sums_rows:  # its fractals follow each other as L0B wants them
            at.add(
                cube.LoadData2D(
                    target, source, at=(0, first * matrix.rows), repeats=along_k * (matrix.rows // side)
                )
            )
        elif dtype_of(source) != "i8":
            part = {"first_row": first, "rows": align(k, side), "columns": matrix.width}
            at.add(cube.LoadData3D(target, source, transpose=is_left, **whole, **part))
        elif is_left:
            with at.each("strip", matrix.width // per_block) as strip:
                places = (2 * strip * along_k * fractal, (strip * matrix.rows + first) * per_block)
                at.add(
                    cube.LoadDataWithTranspose(
                        target, source, at=places, repeats=along_k, half_gap=along_k - 1
                    )
                )
        else:
            strips = at.let("strips", matrix.width // per_block)
            with at.each("square", along_k) as square:
                places = (2 * square * strips * fractal, (first + square * per_block) * per_block)
                at.add(
                    cube.LoadDataWithTranspose(
                        target, source, at=places, repeats=strips, stride=matrix.rows // per_block, gap=1
                    )
                )
