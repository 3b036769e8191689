"""Give each stage of a variant whose rows are shared among cores a launch of its own.

Needs folds. Guarantees that no fold's result is used in the nest of a `split` variant, because cores can only
meet between launches. Each core leaves the state of its chunk of a row in the workspace, and every later
launch combines those states for itself. For a scan it leaves its chunk's total, and later starts from the
totals of the chunks before its own.

    nest.generic (crossing="split", chunks=C) {      nest.generic (task="partial results", chunks=C) {
      %sum = nest.fold %x ...                          %part = nest.fold %x ...
      nest.store %y, %sum (at=m)                =>     nest.store %parts, %part (at=C*m, chunk_stride=1)
    }                                                }
                                                     nest.generic (task="store totals", launch=1) {
                                                       %all = nest.load %parts (at=C*m + chunk)
                                                       %sum = nest.reduce %all : f32[m] (function="sum")
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import accumulate, filterfalse
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import dense_address, inputs_of, needed_for, nests_in, stride
from ascdsl.analysis.stages import MOST_READINGS, stages_of
from ascdsl.analysis.variants import Variant
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, dtype_of, erase, erase_unused, producer, type_of
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.nest import Axes, axes_of
from ascdsl.dialects.nest_builder import NestBuilder, workspace
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import with_host_scopes
from ascdsl.passes.nest.states import combined, identity
from ascdsl.passes.nest.stream import as_fold
from ascdsl.passes.scope import Scope
from ascdsl.symbolic.expr import Int, substitute, symbol

ACROSS_CORES = "a reduction is shared among cores, which can only meet between launches"


class Split(KernelPass):
    name = "split"

    def rewrite(self, kernel: flow.Kernel) -> None:
        delays: dict[nest.Generic, int] = defaultdict(int)  # in launches, from the start of its variant
        for generic, scope in with_host_scopes(kernel):
            if generic.crossing == "split":
                delays |= _Splitter(Variant(generic), scope).split()
        spans: dict[int, int] = defaultdict(int)  # how many launches each old one may become
        for generic in nests_in(kernel):
            spans[generic.launch] = max(spans[generic.launch], delays[generic] + 1)
        starts = dict(
            zip(sorted(spans), accumulate((spans[n] for n in sorted(spans)), initial=0), strict=False)
        )
        for generic in nests_in(kernel):
            if generic.crossing == "split" and not generic.task:
                erase(generic)
            else:
                generic.launch = starts[generic.launch] + delays[generic]


class _Kept(NamedTuple):
    tensor: SSAValue
    axes: Axes
    at: Int


class _Splitter:
    def __init__(self, variant: Variant, scope: Scope) -> None:
        self.variant, self.scope = variant, scope
        self.chunk = scope.names.fresh("chunk")
        # How many chunks a row has, and can have. Those of all long segments share one tensor.
        self.chunks = self.most_chunks = room = variant.op.chunks
        self.first_chunk: Int = 0
        if loop := variant.loop:
            self.chunks, self.first_chunk = symbol(loop.chunks), symbol(loop.first_chunk)
            self.most_chunks, room = variant.kernel.max_cores, 2 * variant.kernel.max_cores
        self.extents = variant.extents | {self.chunk: room}
        self.tasks: dict[nest.Generic, int] = {}
        # Where earlier launches have left things: the states of folds, and whole rows.
        self.states: dict[Op, list[_Kept]] = {}
        self.chunk_totals: dict[Op, _Kept] = {}  # of scans and searches
        self.rows: dict[SSAValue, _Kept] = {}

    def split(self) -> dict[nest.Generic, int]:
        """The new nests, each with its delay. `totals` are the stores of one value for each row."""
        variant, stages = self.variant, stages_of(self.variant, self.variant.held)
        totals = [store for store in variant.stores if store not in stages]
        for stage in range(1, variant.readings + 1):
            own = [op for op in stages if stages[op] == stage]
            later = [*(op for op in stages if stages[op] > stage), *totals]
            # With many stages, every second one keeps its rows, so that none starts again from the inputs.
            keeps_rows = variant.readings > MOST_READINGS and stage % 2 == 0
            rows = self.reusable_rows(own, later) if keeps_rows else []
            title = (
                "partial results"
                if any(isinstance(op, nest.Fold | nest.Scan | nest.Search) for op in own)
                else "apply totals"
            )
            self.fill(self.add_task(title, stage - 1, self.chunks), own, rows)
        if totals:
            reread = {load.tensor for load in variant.loads if load.fresh}
            awaited = (op for op in stages if not isinstance(op, nest.Store) or op.tensor in reread)
            ready = max(map(stages.__getitem__, awaited), default=0)
            # A result for each row must not overwrite an input that the chunks may still be reading.
            must_wait = any(store.tensor is load.tensor for store in totals for load in variant.loads)
            self.fill(self.add_task("store totals", variant.readings if must_wait else ready, 1), totals, [])
        return self.tasks

    def add_task(self, title: str, delay: int, chunks: Int) -> nest.Generic:
        """An empty nest with the variant's iterators, and one more over the states that the chunks leave."""
        op = self.variant.op
        task = self.scope.add(nest.Generic(**op.fields()))
        task.task, task.chunks, task.why = title, chunks, ACROSS_CORES if delay else op.why
        task.on_chip, task.held = (self.chunk, *op.on_chip), (self.chunk, *op.held)
        chunk = nest.Iterator(var=self.chunk, extent=self.chunks, kind="whole", size=self.most_chunks)
        task.body.add_ops([chunk, *(iterator.clone() for iterator in op.iterators)])
        self.tasks[task] = delay
        return task

    def needs(self, roots: Sequence[Op], stop: Container[SSAValue] = ()) -> list[SSAValue]:
        """What these need, down to what earlier launches have left."""

        def inputs(value: SSAValue) -> Sequence[SSAValue]:
            is_left = value in self.rows or value.owner in self.states
            is_left |= isinstance(value.owner, nest.Search) and value.owner in self.chunk_totals
            return () if is_left or value in stop else inputs_of(producer(value))

        return needed_for((value for op in roots for value in inputs_of(op)), inputs)

    def reusable_rows(self, own: Sequence[Op], later: Sequence[Op]) -> list[SSAValue]:
        """The whole rows that this stage computes, and that later ones would compute again."""
        variant = self.variant
        shapes = [variant.parallel | group for group in variant.groups]
        maps = (v for v in self.needs(own) if isinstance(v.owner, nest.Map) and dtype_of(v) != "i64")
        rows = {
            value for value in maps if axes_of(value) - variant.whole in shapes and value not in self.rows
        }
        return [value for value in self.needs(later, rows) if value in rows]

    def fill(self, task: nest.Generic, own: Sequence[Op], rows: Sequence[SSAValue]) -> None:
        """Write a stage's `own` folds and stores, and all that they need, and keep these `rows`."""
        build, values = NestBuilder(task.body), dict[SSAValue, SSAValue]()
        for value in filterfalse(values.__contains__, self.needs(own)):
            op, build.line = producer(value), producer(value).line
            if value in self.rows:
                values[value] = self.load(build, self.rows[value])
            elif isinstance(op, nest.Fold) and op in self.states:
                values |= zip(op.results, self.totals(build, op), strict=True)
            elif isinstance(op, nest.Scan) and op in self.chunk_totals:
                values[value] = build.scan(op.function, values[op.input], op.along, self.start_of(build, op))
                values[value].name_hint = value.name_hint
            elif isinstance(op, nest.Search) and op in self.chunk_totals:
                values[value] = build.reduce(
                    "sum", self.load(build, self.chunk_totals[op]), frozenset([self.chunk])
                )
            elif isinstance(copy := build.copy(op, values), nest.Load):
                copy.fresh = False
        for op in own:
            build.line = op.line
            if isinstance(op, nest.Fold):
                self.states[op] = [
                    self.keep(build, state, self.chunk) for state in _states(build, op, values[op.input])
                ]
            elif isinstance(op, nest.Scan):
                self.chunk_totals[op] = self.keep(
                    build, self.total_of(build, op, values[op.input]), self.chunk
                )
            elif isinstance(op, nest.Search):
                self.chunk_totals[op] = self.keep(build, build.copy(op, dict(values)).result, self.chunk)
            else:
                build.copy(op, values)
        self.rows |= {row: self.keep(build, values[row]) for row in rows}
        erase_unused(task.body)

    def keep(self, build: NestBuilder, value: SSAValue, *chunk: str) -> _Kept:
        """Store a value in a new workspace tensor. With the `chunk` iterator, each chunk has its own copy."""
        variant = self.variant
        axes = [
            axis
            for axis in (variant.op.on_chip if chunk else variant.extents)
            if axis in variant.parallel | axes_of(value)
        ]
        order = sorted((*chunk, *axes), key=lambda axis: axis not in variant.single)
        title = self.scope.names.fresh(f"{value.name_hint or 'value'}_kept")
        tensor = workspace(title, dtype_of(value), tuple(self.extents[axis] for axis in order))
        Builder(next(reversed(self.tasks))).add(tensor)
        at = substitute(
            dense_address(order, self.extents), {self.chunk: symbol(self.chunk) + self.first_chunk}
        )
        build.add(
            nest.Store(
                tensor.result, value, at=substitute(at, {self.chunk: 0}), chunk_stride=stride(at, self.chunk)
            )
        )
        # Each row has a copy of a value that all rows share, and any copy will do.
        return _Kept(
            tensor.result,
            axes_of(value).union(chunk),
            substitute(at, dict.fromkeys(variant.parallel - axes_of(value), 0)),
        )

    def load(self, build: NestBuilder, kept: _Kept, **fields: Any) -> SSAValue:
        return build.value(nest.Load, dtype_of(kept.tensor), kept.axes, kept.tensor, at=kept.at, **fields)

    def total_of(self, build: NestBuilder, scan: nest.Scan, terms: SSAValue) -> SSAValue:
        total = producer(build.reduce(scan.function, terms, frozenset([scan.along])))
        assert isinstance(total, nest.Reduce)
        return as_fold(total, None, self.scope.names.fresh("piece_of")).result

    def start_of(self, build: NestBuilder, scan: nest.Scan) -> SSAValue:
        fill = identity(scan.function, dtype_of(scan.result))
        earlier = self.load(build, self.chunk_totals[scan], before_chunk=self.chunk, fill=fill)
        return build.reduce(scan.function, earlier, frozenset([self.chunk]))

    def totals(self, build: NestBuilder, fold: nest.Fold) -> list[SSAValue]:
        """The fold's results, from the states of all chunks. Adding those as a tree loses little."""

        def reduce(function: str, values: Sequence[SSAValue]) -> SSAValue:
            return (
                build.constant(0.0)
                if function == "sum_error"
                else build.reduce(function, values[0], frozenset([self.chunk]))
            )

        results = build.inline(
            fold.finish,
            combined(build, fold, [[self.load(build, kept)] for kept in self.states[fold]], reduce),
        )
        for new, old in zip(results, fold.results, strict=True):
            new.name_hint = old.name_hint
        return results


def _states(build: NestBuilder, fold: nest.Fold, operand: SSAValue) -> Sequence[SSAValue]:
    """Add a copy of a fold that gives its state, unfinished."""
    copy = build.add(nest.Fold(operand, type=[type_of(part) for part in fold.finish.args], **fold.fields()))
    for old, new in zip(fold.regions[:2], copy.regions, strict=False):
        new.erase_block(0)
        old.clone_into(new)
    copy.finish.add_op(
        flow.Yield(*(copy.finish.insert_arg(part.type, place) for place, part in enumerate(copy.results)))
    )
    named = fold.finish.args if len(copy.results) > 1 else fold.results
    for result, part, like in zip(copy.results, copy.finish.args, named, strict=False):
        result.name_hint = part.name_hint = like.name_hint or fold.result.name_hint
    return copy.results
