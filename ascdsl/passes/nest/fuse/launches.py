"""Which outputs share a nest, in which launch, and what must be kept in the workspace for that."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from xdsl.ir import SSAValue

from ascdsl.analysis.nests import SMALL_EXTENT, Nest
from ascdsl.builtins.reductions import rounds_by_order
from ascdsl.dialects import flow, nest
from ascdsl.dialects.base import dtype_of, producer
from ascdsl.dialects.flow import role_of
from ascdsl.dialects.nest import axes_of
from ascdsl.dialects.products import Product
from ascdsl.dialects.segments import holds_bounds
from ascdsl.errors import AscError
from ascdsl.passes.nest.fuse.loops import NONE, Loops, Output, Planner
from ascdsl.passes.nest.fuse.segments import Segmentation

MOST_UNRELATED = 16  # accesses in a nest, beyond which an output that shares nothing with it stays out
MOST_REPEATS = 3  # launches that may each compute a value afresh


@dataclass(eq=False)
class Fused:
    """The outputs of one nest."""

    outputs: list[Output]
    loops: Loops
    launch: int
    why: str
    values: set[SSAValue]  # all that they compute or load

    @property
    def stores(self) -> list[nest.Store]:
        return [output.store for output in self.outputs if output.store]


class _Launch(NamedTuple):
    number: int
    why: str  # it cannot be earlier


class Fusion:
    """Plans the nests. It changes no IR."""

    def __init__(self, source: Nest) -> None:
        self.source, self.planner = source, Planner(source)
        self.segmentation = Segmentation(source)
        self.stores = [
            store
            for store in source.stores
            if not _changes_nothing(store) and source.count(source.axes(store)) != 0
        ]
        self.outputs = [Output(store.value, source.axes(store), store) for store in self.stores]
        self.kept: dict[SSAValue, Output] = {}
        self.unplanned = list(self.outputs)
        # Whether the stores to inouts wait for launches after all that reads their old values.
        self.updates_last = any(store.turn for store in self.stores)

    def nests(self) -> list[Fused]:
        """Each round may find more to keep, which changes what the next can fuse."""
        while True:
            while self.unplanned:
                for value in self.planner.plan(self.unplanned.pop(0)):
                    self._keep(value, "a reduction over other axes")
            nests = self._group()
            if not self.updates_last and self._may_read_new_values(nests):
                self.updates_last = True
            elif not (self._keep_old_values(nests) or self._keep_repeated(nests)):
                return nests

    def _keep(self, value: SSAValue, what: str, reader: Output | None = None) -> None:
        """Make an output of a value, for the workspace. `what` describes it to the author."""
        if value not in self.kept:
            why = f"it needs {what} first (line {producer(value).line})"
            self.kept[value] = output = Output(value, axes_of(value), why=why)
            self.outputs.append(output)
            self.unplanned.append(output)
        if reader:
            reader.loaded.add(value)
            self.unplanned += [reader] * (reader not in self.unplanned)

    def _launches(self) -> dict[Output, _Launch]:
        """The earliest for each output."""
        writers = defaultdict(list)
        for output in self.outputs:
            if output.store and role_of(output.store.tensor) == "workspace":
                writers[output.store.tensor].append(output)
        needs = {
            output: [
                *(w for tensor in _read_by(output) for w in writers[tensor]),
                *(w for tensor in self.segmentation.tensors_behind(output.op) for w in writers[tensor]),
                *map(self.kept.__getitem__, output.loaded),
            ]
            for output in self.outputs
        }
        launches: dict[Output, _Launch] = {}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError:
            kernel = flow.kernel_of(self.source.op)
            raise AscError(f"in '{kernel.title}', a workspace tensor is computed from itself") from None
        for output in order:
            after = (_Launch(launches[w].number + 1, _why_needed(w)) for w in needs[output])
            launches[output] = max(after, default=_Launch(0, ""))
        if self.updates_last:
            updates = {o: o.store for o in self.outputs if o.store and role_of(o.store.tensor) == "inout"}
            targets = {store.tensor for store in updates.values()}
            readers = [o for o in self.outputs if o not in updates and targets & _read_by(o)]
            last = max([launches[o].number + 1 for o in readers] + [launches[o].number for o in updates])
            why = "an update in place must wait until the old values have been read"
            launches |= {o: _Launch(last + s.turn, why if last + s.turn else "") for o, s in updates.items()}
        return launches

    def _group(self) -> list[Fused]:
        launches = self._launches()
        nests: dict[int, list[Fused]] = defaultdict(list)
        # Element-wise outputs come last, as they can join the loops of any other.
        for output in sorted(self.outputs, key=lambda output: not _needs_rows(output)):
            launch, why = launches[output]
            for fused in nests[launch]:
                if loops := self._joined(fused, output):
                    fused.outputs.append(output)
                    fused.values.update(output.computed, output.loaded)
                    fused.loops, fused.why = loops, fused.why or why
                    break
            else:
                nests[launch].append(
                    Fused([output], output.loops, launch, why, {*output.computed, *output.loaded})
                )
        return [fused for launch in sorted(nests) for fused in nests[launch]]

    def _joined(self, fused: Fused, output: Output) -> Loops | None:
        """The loops of a nest with the output added, if that is possible and worth it."""
        loops, own = fused.loops, output.loops
        if self.segmentation.loop_of(fused.outputs[0].op) is not self.segmentation.loop_of(output.op):
            return None
        if any(isinstance(each.value.owner, Product) for each in (output, fused.outputs[0])):
            return None
        if scatters := fused.outputs[0].scatters + output.scatters:
            return loops if len(scatters) == 2 and scatters[0] is scatters[1] else None
        is_map = not any(map(_needs_rows, fused.outputs))
        shares_work = any(axes_of(v) and v in fused.values for v in (*output.computed, *output.loaded))
        if not shares_work:
            accesses = len(fused.outputs) + sum(isinstance(value.owner, nest.Load) for value in fused.values)
            if not is_map or accesses >= MOST_UNRELATED:
                return None
        if not _needs_rows(output):  # it runs in the nest's parallel loops, or in one of its groups
            within = output.axes - loops.whole - loops.parallel
            if not loops.parallel <= own.parallel:
                return None
            if not within or within in loops.groups:
                return loops
            whole = loops.whole | within
            repeats = within <= self.planner.repeated_along(output) and not within & NONE.union(*loops.groups)
            small = self.planner.is_small(whole - self.source.whole, SMALL_EXTENT**2)
            return loops._replace(whole=whole) if not is_map and repeats and small else None
        # Both need rows, so they must agree on what a row is.
        groups, whole = loops.groups | own.groups, loops.whole | own.whole
        sets = [*groups, whole, loops.parallel]
        agree = (loops.parallel, loops.is_sequential) == (own.parallel, own.is_sequential)
        are_disjoint = sum(map(len, sets)) == len(NONE.union(*sets))
        by_rows = loops.by_rows and own.by_rows
        small = self.planner.is_small(whole - self.source.whole, SMALL_EXTENT**2)
        if agree and are_disjoint and small and (by_rows or loops.groups == own.groups):
            return loops._replace(groups=groups, whole=whole, by_rows=by_rows)
        return None

    def _unsafe_loads(self, fused: Fused) -> dict[nest.Load, list[Output]]:
        """The loads of inouts that another tile may overwrite, each with the outputs that need it."""
        updated = {store.tensor for store in self.stores if role_of(store.tensor) == "inout"}
        in_turns = {store.tensor for store in self.stores if store.turn}
        own = {store.place: store for store in fused.stores if store.tensor not in in_turns}
        readers = defaultdict(list)
        for output in fused.outputs:
            for load in output.loads:
                if load.tensor in updated and not load.fresh and not load.apart:
                    readers[load].append(output)

        def is_safe(load: nest.Load) -> bool:
            # Where an index repeats a row, only a value that is never stored may see the new one.
            store = own.get(load.place)
            only_updated = [o.store for o in readers[load]] == [store] and not fused.loops.is_sequential
            return store is not None and (load.rows is None or only_updated)

        return {load: outputs for load, outputs in readers.items() if not is_safe(load)}

    def _may_read_new_values(self, nests: list[Fused]) -> bool:
        """Whether some old value might be read after it has been overwritten."""
        first_written = {store.tensor: fused.launch for fused in reversed(nests) for store in fused.stores}
        return any(
            first_written[load.tensor] <= fused.launch
            for fused in nests
            for load in self._unsafe_loads(fused)
        )

    def _keep_old_values(self, nests: list[Fused]) -> bool:
        """Copy out first what an update in place reads unsafely. True if that changed the plan."""
        for fused in nests if self.updates_last else ():
            for load, readers in self._unsafe_loads(fused).items():
                # The chip cannot copy an i64, so it is kept as what it is cast to.
                values = (
                    [use.operation.results[0] for use in load.result.uses]
                    if dtype_of(load.result) == "i64"
                    else [load.result]
                )
                for output in readers:
                    if output.store and role_of(output.store.tensor) == "inout":
                        for value in filter(output.computed.__contains__, values):
                            self._keep(value, "the old values of an inout", output)
        return bool(self.unplanned)

    def _keep_repeated(self, nests: list[Fused]) -> bool:
        """Keep values that several nests would compute. True if that changed the plan.

        A chain that every launch starts again would make quadratic code. And two nests might add up one float
        sum in different orders, and so disagree about it.
        """
        owners = {output.value: fused for fused in nests for output in fused.outputs if not output.store}
        launches: dict[SSAValue, set[int]] = defaultdict(set)
        for fused in nests:
            for output in fused.outputs:
                repeated = {
                    value
                    for value in output.computed
                    if owners.get(value) is not fused
                    and (
                        value in owners
                        if _is_float_sum(value)
                        else len(launches[value] - {fused.launch}) >= MOST_REPEATS
                    )
                }
                for value in output.needs(repeated):
                    if value in repeated:
                        self._keep(value, "a value that several nests share", output)
                    elif _is_float_sum(value):
                        owners[value] = fused
                    elif (
                        isinstance(value.owner, nest.Map)
                        and dtype_of(value) in ("f32", "i32")
                        and axes_of(value)
                    ):
                        launches[value].add(fused.launch)
        return bool(self.unplanned)


def _why_needed(output: Output) -> str:
    if not output.store:
        return output.why
    if isinstance(output.value.owner, Product):
        return f"it needs a matrix product first (line {output.store.line})"
    what = (
        "the offsets raised and clipped"
        if holds_bounds(output.store.tensor)
        else "a product's operand"
        if any(isinstance(user, Product) for user in _users_of_loads(output.store.tensor))
        else "a value that is read out of order, or in many places,"
    )
    return f"it needs {what} first (line {output.store.line})"


def _users_of_loads(tensor: SSAValue) -> list[object]:
    return [each.operation for use in tensor.uses for value in use.operation.results for each in value.uses]


def _needs_rows(output: Output) -> bool:
    return bool(output.loops.groups) or any(
        isinstance(v.owner, nest.Reduce | nest.Fold | nest.Scan | nest.Search) for v in output.computed
    )


def _is_float_sum(value: SSAValue) -> bool:
    return isinstance(op := value.owner, nest.Reduce | nest.Scan) and rounds_by_order(
        op.function, dtype_of(value)
    )


def _changes_nothing(store: nest.Store) -> bool:
    load = store.value.owner
    return isinstance(load, nest.Load) and load.place == store.place and not store.turn and store.rows is None


def _read_by(output: Output) -> set[SSAValue]:
    """The tensors that must be ready before it runs. A fresh load reads what the output itself stores."""
    accesses: list[nest.Load | nest.Store] = [*output.loads, *filter(None, [output.store])]
    indices = {access.index for access in accesses if access.index}
    return indices | {load.tensor for load in output.loads if not load.fresh}
