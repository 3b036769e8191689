"""A matrix product's nest as a task for the cube cores."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import Nest, stride
from ascdsl.analysis.products import STEPS, Shapes, operands_of
from ascdsl.dialects import flow, nest, products
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dialects.cube import Fixpipe
from ascdsl.dialects.steps import Steps
from ascdsl.passes.nest.tile.operands import Loader
from ascdsl.passes.nest.tile.panels import PanelLoops, each_load
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import (
    Int,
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
        scope, op = self.scope, self.shapes.op
        shape, size = ((each[op.rows], each[op.columns]) for each in (self.lengths, self.sizes))
        sums = scope.add(
            products.Sums(type=value_type(dtype_of(op.result), shape), size=size, turn=turn)
        ).result
        sums.name_hint = "sums"
        loaders, bias = (
            [Loader(each, self.starts, scope) for each in self.shapes.operands],
            products.bias_of(op),
        )
        with loops.each_depth() as (number, loads_done):
            # With nothing to sum, the operands are a column and a row of zeros.
            depth = self.lengths[op.along]
            lengths = self.lengths | {op.along: scope.let("depth_or_one", maximum(depth, 1))}
            with loops.slot("operand", loads_done):
                matrices = [each.load(self.starts, lengths, lt(0, depth), loads_done) for each in loaders]
            scope.add(_multiply(sums, matrices, loaders, eq(number, 0), self.sizes[op.along]))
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


def write_step_product(generic: nest.Generic, steps: Steps, size: tuple[Int, Int], scope: Scope) -> None:
    """One step's part of it, for all the panel's rows at once. No tile in the task is larger than `size`."""
    *_, outer, inner, columns, keys = steps.cuts
    (store,), terms = generic.stores, [op for op in generic.body.ops if isinstance(op, products.Product)]
    extents, sizes = Nest(generic).extents, {op.var: op.size or 0 for op in generic.iterators}
    further, rows, across = generic.on_chip[:3]
    cuts = {further: outer, rows: inner, across: columns if generic.lags else keys}
    cuts |= {terms[0].along: keys} if generic.lags else {}
    starts = dict.fromkeys(extents, 0) | {axis: symbol(cut.start) for axis, cut in cuts.items()}
    lengths = extents | {axis: 1 if cut.extent == 1 else symbol(cut.length) for axis, cut in cuts.items()}
    scope.line = terms[0].line
    with scope.loop("tile", scope.let("tiles", ceildiv(lengths[across], sizes[across]))) as tile:
        starts[across] += tile * sizes[across]
        lengths[across] = scope.let(
            "tile_length", minimum(sizes[across], lengths[across] - tile * sizes[across])
        )
        kind = value_type(dtype_of(store.value), (lengths[further] * lengths[rows], lengths[across]))
        turn = scope.running("tiles_done", 1, counter="tiles")
        sums = scope.add(products.Sums(type=kind, size=size, turn=turn)).result
        sums.name_hint = generic.task
        for op in terms:
            left, right = (Loader(operand, starts, scope) for operand in operands_of(op, extents))
            depth, length = STEPS * sizes[op.along], lengths[op.along]
            with each_load(scope, length, depth, counter="loads") as (number, turn):
                at = starts | {op.along: starts[op.along] + number * depth}
                own = lengths | {
                    op.along: scope.let("depth", maximum(minimum(depth, length - number * depth), 1))
                }
                valid = lt(0, extents[across] if generic.lags else length)
                matrices = left.load(at, own, valid, turn, further), right.load(at, own, valid, turn)
                restart = every(int(op is terms[0]), eq(number, 0))
                scope.add(_multiply(sums, matrices, (left, right), restart, sizes[op.along]))
        offset = substitute(store.at, starts)
        scope.add(products.StoreSums(store.tensor, sums, offset=offset, pitch=stride(store.at, rows)))


def _multiply(
    sums: SSAValue, matrices: Sequence[SSAValue], loaders: Sequence[Loader], restart: Int, step: Int
) -> products.Multiply:
    left, right = (loader.operand for loader in loaders)
    transposed = int(left.inner == left.kept), int(right.inner == right.summed)
    return products.Multiply(sums, *matrices, transposed=transposed, restart=restart, step=step)
