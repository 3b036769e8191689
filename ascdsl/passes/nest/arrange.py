"""Put each nest's iterators in memory order, and make as few of them as its addresses allow.

Needs fused nests. Guarantees that the iterators are declared outermost first, that interleaved slices go as
one window, and that bits are read along the innermost iterator from whole bytes. Where they would not be, an
earlier launch unpacks them. A value that several ops repeat along the same rows is broadcast once.

    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)          =>    nest.iterator (var="n", extent=M*N)
    %x = nest.load %input (at=N*m + n)               %x = nest.load %input (at=n)
"""

from ascdsl.analysis.nests import Nest, memory_order, nests_in, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.dialects.products import product_in
from ascdsl.dialects.strides import span_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.nest.broadcasts import share_broadcasts
from ascdsl.passes.nest.rewriting import merge_iterators, reorder_iterators
from ascdsl.passes.nest.windows import form_windows
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import multiple_of, symbol


class Arrange(KernelPass):
    name = "arrange"

    def rewrite(self, kernel: flow.Kernel) -> None:
        names = Names.outside(kernel.body)
        unpacking: dict[int, list[nest.Generic]] = {}  # by the launch that it is for
        for generic in nests_in(kernel):
            if product_in(generic):  # a batch that only the left operand has may become more rows
                merge_iterators(generic)
                continue
            if not Nest(generic).scatter and not generic.has_loop:
                form_windows(generic, names, interleaved=True)
            reorder_iterators(generic, _order(Nest(generic)))
            merge_iterators(generic)
            share_broadcasts(Nest(generic))
            structure = Nest(generic)
            for load in structure.loads:
                if load.bits and not _reads_whole_bytes(structure, load):
                    unpacking.setdefault(generic.launch, []).append(_unpack_first(load, names))
        for generic in nests_in(kernel) if unpacking else ():
            is_unpacking = generic in unpacking.get(generic.launch, ())
            if generic.launch in unpacking and not is_unpacking:
                generic.why = "it needs bits that do not start on a byte to be unpacked first"
            generic.launch += sum(launch <= generic.launch for launch in unpacking) - is_unpacking


def _order(structure: Nest) -> list[str]:
    # Where they disagree, a store decides: only a load may take in elements that it does not need.
    patterns = map(structure.pattern, (*structure.stores, *structure.loads))
    order = memory_order(patterns, frozenset(structure.order), structure.inner)
    if structure.sequential:  # one position at a time would leave the lanes empty
        return sorted(order, key=lambda axis: axis not in structure.sequential)
    if structure.scatter and structure.extents[along := structure.scatter.along] == 1:
        order = (along, *(axis for axis in order if axis != along))  # no address gives it a place
    if structure.needs_rows:
        groups = [structure.parallel, structure.whole, *structure.groups]
        return [axis for group in groups for axis in order if axis in group]
    return sorted(order, key=lambda axis: axis not in structure.searched)  # values run along the lanes


def _reads_whole_bytes(structure: Nest, load: nest.Load) -> bool:
    axes = structure.axes(load)
    lane = "".join(structure.order_around(axes)[-1:])
    starts = [structure.origin(load.at), *(stride(load.at, axis) for axis in axes - {lane})]
    along_lanes = lane in axes - structure.sequential and stride(load.at, lane) == 1
    # A block of bits is more indices than a row store can compare at once.
    compares = any(s.last_of is not None and lane in structure.axes_in(s.index_at) for s in structure.stores)
    return (
        along_lanes and not (structure.scatter or compares) and all(multiple_of(start, 8) for start in starts)
    )


def _unpack_first(load: nest.Load, names: Names) -> nest.Generic:
    """Make a load read bools that another nest has unpacked."""
    user, bit = nest.nest_of(load), names.fresh("bit")
    count = 8 * BYTES[dtype_of(load.tensor)] * span_of(load.tensor)
    bools = workspace(names.fresh(f"{load.tensor.name_hint or 'bits'}_unpacked"), "bool", (count,))
    generic = nest.Generic(fused=True, launch=user.launch, why=user.why, line=load.line)
    declare(generic, {bit: count}, {})
    build = NestBuilder(generic.body, load.line)
    value = build.value(nest.Load, "bool", [bit], load.tensor, at=symbol(bit), bits=load.bits)
    build.add(nest.Store(bools.result, value, at=symbol(bit)))
    assert user.parent is not None
    user.parent.insert_ops_before([bools, generic], user)
    load.operands[0], load.bits = bools.result, ""
    return generic
