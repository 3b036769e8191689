"""Keep a row on chip, where one nest writes it to the workspace and only one other reads it, row by row.

Needs fused nests, and keeps what `fuse` guarantees. The two nests become one, which saves a launch. If a row
turns out not to fit on chip, `stream` puts it back in the workspace.

    nest.store %kept, %v (at=2*N*m + n)
    ...                                           =>    %even = nest.reindex %v (along="n", at=2*i)
    %even = nest.load %kept (at=2*N*m + 2*i)
"""

from collections.abc import Sequence

from ascdsl.analysis.nests import Nest, is_plain, memory_order, nests_in, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, erase, ops, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare
from ascdsl.dialects.products import product_in
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.rewriting import clean_up, rename_iterators
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, nonnegative, substitute, symbol, total


class ForwardRows(KernelPass):
    name = "forward-rows"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        for generic in nests_in(kernel):
            if len(generic.stores) == 1 and flow.role_of(generic.stores[0].tensor) == "workspace":
                _try_forwarding(Nest(generic), names)
        launches = sorted({generic.launch for generic in nests_in(kernel)})
        for generic in nests_in(kernel):
            generic.launch = launches.index(generic.launch)
            generic.why = generic.why if generic.launch else ""


def _try_forwarding(writer: Nest, names: Names) -> None:
    (store,) = writer.stores
    users = [use.operation for use in store.tensor.uses if use.operation is not store]
    loads = [op for op in users if isinstance(op, nest.Load) and op.parent is users[0].parent]
    along = _row_iterator(writer, store)
    if not along or not loads or len(loads) < len(users) or not all(map(_is_plain_copy, loads)):
        return
    reader = Nest(nest.nest_of(loads[0]))
    if product_in(writer.op) or product_in(reader.op):
        return
    if writer.scatter or reader.scatter or writer.op.segments or reader.op.segments:
        return
    if reader.sorts and any(stride(load.at, along) not in (0, 1) for load in writer.loads):
        return  # a tile that sorts has too few rows to transpose well
    rows = _matching_rows(writer, store, along, reader, loads[0])
    if rows is None or not _runs_row_by_row(reader, frozenset(rows.values())):
        return
    start = substitute(store.at, {along: 0} | {own: symbol(other) for own, other in rows.items()})
    if all(
        _is_within_row(reader, load.at - start, writer.extents[along], [*rows.values()]) for load in loads
    ):
        bound = (op.var for op in ops(writer.op.body) if isinstance(op, flow.Binding))
        renamed = {name: rows.get(name) or names.fresh(name) for name in bound}
        rename_iterators(writer.op, renamed)
        _merge(Nest(writer.op), reader, renamed[along], loads, start)


def _row_iterator(writer: Nest, store: nest.Store) -> str | None:
    """The one along which a nest stores its rows, if it could as well run later and a row at a time."""
    axes = writer.axes(store)
    along = next((axis for axis in axes if stride(store.at, axis) == 1), None)
    by_rows = writer.parallel == (axes - {along} if writer.inner else axes) and not axes & writer.whole
    may_wait = not writer.sequential and all(flow.role_of(load.tensor) != "inout" for load in writer.loads)
    return along if by_rows and may_wait and _is_plain_copy(store) else None


def _is_plain_copy(access: nest.Access) -> bool:
    """No index, mask or change of type, and no i64, which the chip cannot rearrange."""
    return is_plain(access) and dtype_of(access.element) == dtype_of(access.operands[0]) != "i64"


def _matching_rows(
    writer: Nest, store: nest.Store, along: str, reader: Nest, load: nest.Load
) -> dict[str, str] | None:
    """For each of the writer's iterators over rows, the reader's that takes the same steps."""
    steps = {(stride(load.at, axis), reader.extents[axis]): axis for axis in sorted(reader.axes(load))}
    wanted = {axis: (stride(store.at, axis), writer.extents[axis]) for axis in writer.axes(store) - {along}}
    return (
        {axis: steps[step] for axis, step in wanted.items()} if steps.keys() >= {*wanted.values()} else None
    )


def _runs_row_by_row(reader: Nest, rows: frozenset[str]) -> bool:
    """Whether these iterators could be the nest's only parallel ones, and are outermost in memory."""
    order = memory_order(map(reader.pattern, reader.accesses), reader.parallel | reader.inner)
    own_rows = rows == reader.parallel if reader.inner else rows <= reader.parallel
    transposes = any(stride(s.at, axis) == 1 for s in reader.stores for axis in rows if reader.axes(s) - rows)
    return own_rows and rows.issuperset(order[: len(rows)]) and not reader.sequential and not transposes


def _is_within_row(reader: Nest, position: Int, length: Int, rows: Sequence[str]) -> bool:
    """Whether a position is always in `0..length-1`, and is the same in every row."""
    steps = {axis: stride(position, axis) for axis in reader.axes_in(position)}
    first = reader.origin(position)
    last = first + total(step * (reader.extents[axis] - 1) for axis, step in steps.items())
    return steps.keys().isdisjoint(rows) and all(
        map(nonnegative, (first, length - 1 - last, *steps.values()))
    )


def _merge(writer: Nest, reader: Nest, along: str, loads: list[nest.Load], start: Int) -> None:
    """Move the writer's ops into the reader. `start` is the address of the current row."""
    (store,) = writer.stores
    for iterator in reader.op.iterators:
        iterator.kind = "inner" if iterator.var in reader.parallel - writer.parallel else iterator.kind
    new = {axis: extent for axis, extent in writer.extents.items() if axis not in reader.extents}
    declare(reader.op, new, writer.kinds | {along: writer.kinds[along].replace("parallel", "inner")})

    build = NestBuilder(store)
    row = build.broadcast(build.widened(store.value), writer.axes(store))
    moved = [
        writer.op.body.detach_op(op)
        for op in ops(writer.op.body)
        if not isinstance(op, nest.Iterator | nest.Store)
    ]
    reader.op.body.insert_ops_after(moved, reader.op.iterators[-1])
    for load in loads:
        build = NestBuilder(load)
        picked = build.value(
            nest.Reindex, dtype_of(row), axes_of(load.result), row, along=along, at=load.at - start
        )
        load.result.replace_all_uses_with(build.cast(picked, dtype_of(load.result)))
    tensor = producer(store.tensor)
    erase(writer.op)
    clean_up(reader.op)
    erase(tensor)
