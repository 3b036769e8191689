"""The nests that take the place of one that sorts, where its rows do not fit on chip.

Each sort gets a nest of its own, which only loads, sorts and stores. What comes before and after it goes
through the workspace, in nests that have all the usual variants.

    %p = <a softmax of %x>                      nest.generic { %p = ...; nest.store %p_kept, %p }
    %top = nest.sort %p (word=0)        =>      nest.generic (crossing="sorted", launch=1) { ... }
    %sum = nest.reduce %top ...                 nest.generic (launch=2) { %top = nest.load %top_kept ... }
"""

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import Nest, dense_address, is_plain, needed_for, nests_in, stride
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import Op, dtype_of, erase, erase_unused, producer
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.nest_builder import NestBuilder, declare, workspace
from ascdsl.passes.nest.rewriting import merge_iterators
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Call, symbol

SHORT_ROW = 512  # elements, of which the chip holds some eighty rows
APART = "rows that do not fit on chip are sorted in a launch of their own"


def may_have_long_rows(structure: Nest, kernel: flow.Kernel) -> bool:
    """False if its fixed extents, or requirements such as `N <= 512`, keep all its rows short."""
    most: dict[object, int] = {}
    for op in kernel.body.ops:
        match op:
            case flow.Parameter(fixed=int(fixed)):
                most[symbol(op.var)] = fixed
            case flow.Require(condition=Call(function="le", args=(extent, int(limit)))):
                most[extent] = min(limit, most.get(extent, limit))
    counts = (structure.count(group | structure.whole) for group in structure.groups)
    longest = (most.get(count, count) for count in counts)
    return not all(isinstance(count, int) and count <= SHORT_ROW for count in longest)


def add_nests_for_long_rows(generic: nest.Generic, block: Block, names: Names) -> None:
    """The first has the launch of the one given. The kernel's later launches follow the last."""
    rest, found = generic.clone(), list[Op]()
    for load in Nest(rest).loads:
        load.once = False
    while sorts := Nest(rest).sorts:
        found += _Cut(rest, names).around([op for op in sorts if op.ordering == sorts[0].ordering])
    found += [_trimmed(rest)] if rest.stores else []
    nests = [op for op in found if isinstance(op, nest.Generic)]
    for other in nests_in(flow.kernel_of(generic)):
        other.launch += (len(nests) - 1) * (other.launch > generic.launch)
    for delay, op in enumerate(nests):
        op.launch, op.why = generic.launch + delay, APART if delay else generic.why
    block.add_ops(found)


class _Cut:
    """Takes one sort, and all that it needs, out of the nest `rest`."""

    def __init__(self, rest: nest.Generic, names: Names) -> None:
        self.rest, self.structure, self.names = rest, Nest(rest), names
        self.tensors: list[Op] = []

    def around(self, sorts: Sequence[nest.Sort]) -> list[Op]:
        first = sorts[0]
        before = list(
            self.prologue([word for word in first.words if not _is_row_in_memory(word, first.along)])
        )
        axes = axes_of(first.words[0]) | axes_of(first.result)
        own = nest.Generic(
            fused=True, variant="rows through the workspace", crossing="sorted", line=first.line
        )
        own.on_chip = tuple(axis for axis in self.structure.extents if axis in axes)
        kinds = dict.fromkeys(axes_of(first.words[0]) ^ axes_of(first.result), "inner")
        declare(own, {axis: self.structure.extents[axis] for axis in own.on_chip}, kinds)
        build, copies = NestBuilder(own.body), dict[SSAValue, SSAValue]()
        for op in dict.fromkeys([*map(producer, first.words), *sorts]):
            build.copy(op, copies)
        for op in sorts:
            sorted_value, user = copies[op.result], op.result.get_user_of_unique_use()
            if isinstance(user, nest.Store) and self.stores_rows(user, op):
                build.copy(user, copies)
                erase(user)
            else:
                build.add(self.kept(op.result, sorted_value, last=op.ranks))
        erase_unused(self.rest.body)
        return [*self.tensors, *before, own]

    def prologue(self, words: Sequence[SSAValue]) -> Iterator[nest.Generic]:
        """It keeps what it reduces too, since a second copy of a sum might round differently."""
        if not words:
            return
        copies: dict[SSAValue, SSAValue] = {}
        before = self.rest.clone(copies)
        for store in before.stores:
            erase(store)
        totals = [value for value in needed_for(words) if isinstance(value.owner, nest.Reduce | nest.Scan)]
        for value in dict.fromkeys([*words, *reversed(totals)]):
            if value in needed_for(store.value for store in self.rest.stores):
                before.body.add_op(
                    self.kept(value, copies[value], last=axes_of(value) & self.structure.inner)
                )
        yield _trimmed(before)

    def kept(self, value: SSAValue, copy: SSAValue, last: frozenset[str]) -> nest.Store:
        """Makes the nest load a value, and gives the store of its copy in an earlier nest."""
        extents, op = self.structure.extents, producer(value)
        order = sorted((axis for axis in extents if axis in axes_of(value)), key=last.__contains__)
        title = self.names.fresh(f"{value.name_hint or 'value'}_kept")
        self.tensors.append(
            tensor := workspace(title, dtype_of(value), tuple(extents[axis] for axis in order))
        )
        at = dense_address(order, extents)
        loaded = NestBuilder(op).value(nest.Load, dtype_of(value), order, tensor.result, at=at)
        loaded.name_hint = value.name_hint
        value.replace_all_uses_with(loaded)
        return nest.Store(tensor.result, copy, at=at, line=op.line)

    def stores_rows(self, store: nest.Store, sort: nest.Sort) -> bool:
        """Whether the sort's own nest can do this store. An inout may still have to be read."""
        is_dense = all(stride(store.at, axis) == 1 for axis in sort.ranks)
        is_direct = is_plain(store) and self.structure.axes(store) == axes_of(sort.result)
        return is_dense and is_direct and flow.role_of(store.tensor) != "inout"


def _is_row_in_memory(word: SSAValue, along: str) -> bool:
    return isinstance(op := word.owner, nest.Load) and is_plain(op) and stride(op.at, along) == 1


def _trimmed(generic: nest.Generic) -> nest.Generic:
    """Without what it no longer needs. If that was all its work along rows, it becomes a map."""
    erase_unused(generic.body)
    structure = Nest(generic)
    stored = {structure.axes(store) for store in structure.stores}
    used = frozenset().union(*map(axes_of, structure.values), *stored)
    is_map = len(stored) == 1 and all(isinstance(op, _ELEMENTWISE) for op in structure.ops)
    for iterator in generic.iterators:
        if iterator.var not in used:
            erase(iterator)
        elif is_map and iterator.kind != "whole":
            iterator.kind = "parallel"
    merge_iterators(generic)
    return generic


_ELEMENTWISE = nest.Access | nest.Constant | nest.Iota | nest.Map | nest.Part | nest.Join
