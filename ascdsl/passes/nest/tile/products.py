"""A matrix product's nest as a task for the cube cores."""

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import stride
from ascdsl.analysis.products import Operand, Shapes
from ascdsl.dialects import flow, nest, products
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dialects.cube import Fixpipe
from ascdsl.passes.nest.tile.panels import PanelLoops
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
    call,
    ceildiv,
    eq,
    every,
    le,
    lt,
    maximum,
    minimum,
    negate,
    product,
    select,
    substitute,
    symbol,
)


class ProductTask:
    def __init__(self, generic: nest.Generic, scope: Scope) -> None:
        self.generic, self.scope, self.shapes = generic, scope, Shapes(generic)
        panels = products.panels_of(generic)
        assert panels is not None
        self.panels, self.sizes = panels, {each.var: each.size or each.extent for each in generic.iterators}
        cuts = dict(zip(self.shapes.order, panels.cuts, strict=True))
        self.starts: dict[str, Int] = {axis: symbol(cut.start) for axis, cut in cuts.items()}
        self.lengths: dict[str, Int] = {axis: symbol(cut.length) for axis, cut in cuts.items()}

    def write(self) -> None:
        generic, scope, shapes, op = self.generic, self.scope, self.shapes, self.shapes.op
        scope.line = op.line
        task = flow.Task(
            title=scope.names.fresh(generic.task.replace(" ", "_")),
            variant=generic.variant,
            launch=generic.launch,
            phase=generic.phase,
            on=flow.CUBE,
            cores=scope.let("cube_cores", select(generic.when, self.panels.blocks, 0)),
            why=generic.why,
            tile=tuple(self.sizes[axis] for axis in shapes.order[-3:]),
            arithmetic=product(shapes.typical) * shapes.segments * (len(op.loads) == 2),
        )
        for store in generic.stores:
            if (
                not shapes.is_ragged(pitch := stride(store.at, op.rows))
                and flow.role_of(store.tensor) != "workspace"
            ):
                message = "the rows of a product's result must be less than 2^32 elements apart"
                scope.add(flow.Require(condition=le(pitch, Fixpipe.LIMITS["pitch"]), message=message))
        with scope.inside(task):
            loops = PanelLoops(self.panels, scope, task)
            with loops.each_panel() as turn:
                size, first, length = (
                    self.sizes[op.columns],
                    self.starts[op.columns],
                    self.lengths[op.columns],
                )
                tiles = (
                    1
                    if size == self.panels.cuts[-2].size
                    else scope.let("tiles_across", ceildiv(length, size))
                )
                with scope.loop("column_tile", tiles) as tile:
                    self.starts[op.columns] = scope.let("tile_start", first + tile * size)
                    self.lengths[op.columns] = (
                        length
                        if tiles == 1
                        else scope.let("tile_length", minimum(size, length - tile * size))
                    )
                    self._tile(loops, turn * tiles + tile)

    def _tile(self, loops: PanelLoops, turn: Int) -> None:
        scope, op, (left, right) = self.scope, self.shapes.op, self.shapes.operands
        shape, size = ((each[op.rows], each[op.columns]) for each in (self.lengths, self.sizes))
        sums = scope.add(
            products.Sums(type=value_type(dtype_of(op.result), shape), size=size, turn=turn)
        ).result
        sums.name_hint = "sums"
        found, bias = [self._look_up(operand.value) for operand in (left, right)], products.bias_of(op)
        with loops.each_depth() as (number, loads_done):
            # With nothing to sum, the operands are a column and a row of zeros.
            depth = self.lengths[op.along]
            lengths = self.lengths | {op.along: scope.let("depth_or_one", maximum(depth, 1))}
            with loops.slot("operand", loads_done):
                matrices = [
                    self._matrix(operand, lengths, offset, every(valid, lt(0, depth)), loads_done)
                    for operand, (offset, valid) in zip((left, right), found, strict=True)
                ]
            transposed = int(left.inner == left.kept), int(right.inner == right.summed)
            scope.add(
                products.Multiply(
                    sums, *matrices, transposed=transposed, restart=eq(number, 0), step=self.sizes[op.along]
                )
            )
        if bias:
            with scope.when(eq(loops.part, self.panels.splits - 1)):
                self._add_bias(sums, bias)
        is_whole = eq(self.panels.splits, 1)
        for store in self.generic.stores:
            is_due = is_whole if store.chunk_stride == 0 else negate(is_whole)
            with scope.when(is_due if len(self.generic.stores) > 1 else 1):
                offset = substitute(store.at, self.starts) + store.chunk_stride * loops.part
                scope.add(
                    products.StoreSums(store.tensor, sums, offset=offset, pitch=stride(store.at, op.rows))
                )

    def _add_bias(self, sums: SSAValue, bias: nest.Load) -> None:
        """As a column of ones times the row. It comes last, so that it is rounded only once."""
        (rows, columns), dtype, add = shape_of(sums), dtype_of(bias.result), self.scope.add
        ones = add(products.Filled(type=value_type(dtype, (rows, 1)), value=1, turn=None)).result
        at = substitute(bias.at, self.starts)
        row = add(
            products.Matrix(bias.tensor, type=value_type(dtype, (1, columns)), offset=at, pitch=1, turn=None)
        )
        ones.name_hint, row.result.name_hint = "ones", "bias"
        add(
            products.Multiply(sums, ones, row.result, restart=0, step=self.shapes.kernel.chip.geometry.square)
        )

    def _look_up(self, value: SSAValue) -> tuple[Int, Int]:
        """What a load's index adds to its address, and whether that is in range."""
        if not isinstance(load := value.owner, nest.Load) or not load.index:
            return 0, 1
        name = self.scope.names.fresh(f"{load.index.name_hint or 'index'}_read")
        at = substitute(load.index_at, self.starts)
        self.scope.add(flow.Read(load.index, var=name, at=at, typical=at % maximum(load.rows or 0, 1)))
        row = call("signed", symbol(name))
        valid = self.scope.let("in_range", every(le(0, row), lt(row, load.rows or 0)))
        return self.scope.let("looked_up", select(valid, row, 0)) * load.row_stride, valid

    def _matrix(
        self, operand: Operand, lengths: dict[str, Int], offset: Int, valid: Int, turn: Int
    ) -> SSAValue:
        load, starts = operand.value.owner, dict(self.starts)
        kind = value_type(self.shapes.dtype, (lengths[operand.outer], lengths[operand.inner]))
        if not isinstance(load, nest.Load):
            filled = self.scope.add(products.Filled(type=kind, value=int(not operand.is_right), turn=turn))
            filled.result.name_hint = "zeros" if operand.is_right else "ones"
            return filled.result
        if load.strip is not None:  # a panel starts on a fractal
            offset += starts.pop(operand.inner) // operand.pitch * load.strip
        op = products.Matrix(
            load.tensor,
            type=kind,
            offset=offset + substitute(load.at, {operand.inner: 0} | starts),
            pitch=operand.pitch,
            strip=load.strip,
            valid=valid,
            turn=turn,
        )
        op.result.name_hint = "right" if operand.is_right else "left"
        return self.scope.add(op).result
