"""Where an entry would take too many arguments, let the cores work out the cheapest of them.

The vendor warns that copying a large tiling takes microseconds, and states no limit for a launch's arguments.

Needs finished tasks. Guarantees the same values. It aims for `MOST_BYTES`, but tensors, reals and quotients
stay with the host however many they are. Hand-written tasks, which have no `fits`, are left alone.

    flow.let (var="row_stride", value=pitch // 8)          flow.task {
    flow.task {                                       =>     flow.let (var="own_row_stride", value=pitch // 8)
      vec.Add ... (strides=[row_stride, ...])                vec.Add ... (strides=[own_row_stride, ...])
"""

from collections import defaultdict
from itertools import count

from ascdsl.analysis.arguments import NARROW, bound_before, names_read_by, ranges_at
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, ops, walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.fold.dead_code import erase_dead_code
from ascdsl.symbolic.expr import Call, Int, Real, Sum, Symbol, calls_in, parts, substitute, symbol, symbols
from ascdsl.symbolic.functions import FUNCTIONS

MOST_BYTES = 256
_POINTER, _WIDE, _NARROW = 8, 8, 4  # bytes
_QUICK = ("min", "max", "select", "le", "lt", "eq", "not", "and", "or")
_DIVISIONS = ("floordiv", "ceildiv", "mod", "align")


class LimitArguments(KernelPass):
    name = "limit-arguments"

    def rewrite(self, kernel: flow.Kernel) -> None:
        launches: dict[int, dict[Op, list[_Arguments]]] = defaultdict(lambda: defaultdict(list))
        for op in ops(kernel.body):  # each holds the variants of one nest, which exclude each other
            for task in (each for each in op.walk() if isinstance(each, flow.Task) and each.fits):
                launches[task.launch][op].append(_Arguments(task))
        moved = False
        for nests in launches.values():
            total = sum(max(each.size for each in variants) for variants in nests.values())
            if total <= MOST_BYTES or (len(nests) > 1 and total > 2 * MOST_BYTES):
                continue  # that many nests would gain too little for the work that it adds to the cores
            for variants in nests.values():
                room = MOST_BYTES * max(each.size for each in variants) // total
                for arguments in variants:
                    moved |= arguments.shrink_to(room)
        if moved:
            erase_dead_code(kernel)


class _Arguments:
    def __init__(self, task: flow.Task) -> None:
        self.task, self.names = task, names_read_by(task)
        self.ranges = ranges_at(task, self.names)
        self.reals: set[str] = set()
        self.quick: dict[str, Int] = {}  # what a core could compute, in the host's order
        for op in reversed(list(bound_before(task))):
            if isinstance(op, flow.Binding) and op.var in self.ranges and self._is_real(op):
                self.reals.add(op.var)
            elif type(op) is flow.Let and op.var in self.ranges and self._is_quick(op.value):
                self.quick[op.var] = op.value
        work = [op for op in walk(task.body) if op.operands]
        tensors = {each for op in work for each in map(vec.storage, op.operands) if type(each) is flow.Tensor}
        scalars = {value for op in work if isinstance(value := getattr(op, "scalar", None), Call | Sum)}
        self.others = _POINTER * len(tensors) + _NARROW * len(scalars)

    def _is_real(self, op: flow.Binding) -> bool:
        def is_real(value: Int) -> bool:
            if isinstance(value, Call) and value.function in FUNCTIONS:
                result = FUNCTIONS[value.function].result
                return result == "real" or (result == "same" and any(map(is_real, value.args[1:])))
            return isinstance(value, Real) or (isinstance(value, Symbol) and value.name in self.reals)

        return is_real(op.value) if isinstance(op, flow.Let) else getattr(op, "kind", "") == "f32"

    def _is_quick(self, value: Int) -> bool:
        return self.reals.isdisjoint(symbols(value)) and all(
            each.function in _QUICK or (each.function in _DIVISIONS and isinstance(each.args[1], int))
            for each in calls_in(value)
        )

    def bytes_of(self, names: set[str] | frozenset[str]) -> int:
        return sum(_NARROW if n in self.reals or self.ranges[n].within(NARROW) else _WIDE for n in names)

    @property
    def size(self) -> int:
        return self.others + self.bytes_of(self.names)

    def shrink_to(self, room: int) -> bool:
        """False if nothing moves."""
        moved: set[str] = set()
        while self.size > room and (step := self._best_step(moved)):
            moved |= step
            self.names = self.names.union(*(symbols(self.quick[name]) for name in step)) - moved
        for name in (name for name in reversed(self.quick) if name in moved):
            self._bind_on_core(name)
        return bool(moved)

    def _best_step(self, moved: set[str]) -> set[str]:
        """The names that save the most bytes for each operation. Some pay only with others that need the
        same further arguments."""
        needs = {n: symbols(value) - self.names - moved for n, value in self.quick.items() if n in self.names}
        steps = [{name} for name in needs]
        steps += [{n for n in needs if needs[n] and needs[n] <= more} for more in needs.values() if more]

        def worth(step: set[str]) -> float:
            saved = self.bytes_of(step) - self.bytes_of(frozenset().union(*map(needs.__getitem__, step)))
            return saved / max(sum(_operations(self.quick[name]) for name in step), 1)

        best = max(steps, key=worth, default=None)
        return best if best and worth(best) > 0 else set()

    def _bind_on_core(self, name: str) -> None:
        """In front of its first use. The host may still need its own, so the core's has another name."""
        inside = list(walk(self.task.body))
        taken = {op.var for op in (*inside, *bound_before(self.task)) if isinstance(op, flow.Binding)}
        own = next(n for n in ("own_" * k + name for k in count(1)) if n not in taken)
        first = next(op for op in inside if any(name in value.symbols for value in op.expressions()))
        while first.parent is not self.task.body:
            first = first.parent_op()  # type: ignore[assignment]
        for op in inside:
            op.map_expressions(lambda value: substitute(value, {name: symbol(own)}))
        self.task.body.insert_op_before(flow.Let(var=own, value=self.quick[name]), first)


def _operations(value: Int) -> int:
    return bool(parts(value)) * max(len(parts(value)) - 1, 1) + sum(map(_operations, parts(value)))
