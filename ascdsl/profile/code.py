"""The scalar instructions behind each op of a task, estimated from the IR with no C++ compiler.

What a task's expressions say is computed where they stand, once in each scope. A name that the host bound
is an argument, and is loaded once. `CodeSizes` in `targets/costs.py` has the price of each part.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block

from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, expressions_in, ops, walk
from ascdsl.profile.cube import queue_entries
from ascdsl.symbolic.expr import CORE, Call, Expr, Int, Sum, Symbol, parts, symbols
from ascdsl.targets.costs import Costs
from ascdsl.targets.instructions import Form

Site = Op | Block  # a block stands for a task's entry, or for one trip of a loop
Parts = Counter[str]  # by the fields of `CodeSizes`, and "division"

_DIVISIONS = ("floordiv", "ceildiv", "mod", "align")
# How many plain operations a function is, where that is not 1.
_OPERATIONS = {
    "signed": 0, "min": 2, "max": 2, "select": 2, "ceildiv": 2, "align": 2, "shl": 4, "block_lanes": 4,
    "log2ceil": 6, "lane_range": 14,
}  # fmt: skip
_FOR_PROFILER = ("typical", "needed")  # fields that change no call
_BY_RECIPROCAL = 4  # more, to divide by a constant that is no power of two


class Work(NamedTuple):
    """What the scalar unit runs at one site."""

    instructions: float
    lines: float  # of the instruction cache
    first_cycles: float
    later_cycles: float  # by then, arguments and constants are in registers


def scalar_work(task: flow.Task, costs: Costs) -> dict[Site, Work]:
    """Each op's work comes before it is issued. Lets and conditions count with a neighbour."""
    return {site: _work(found, costs) for site, found in parts_of(task).items()}


def fewest_lines(costs: Costs) -> float:
    """What even an empty task runs."""
    return _work(Parts(entry=1), costs).lines


def _work(found: Parts, costs: Costs) -> Work:
    sizes = {part: getattr(costs.code, part) * count for part, count in found.items() if part != "division"}
    instructions, kept = sum(sizes.values()), sizes.get("argument", 0) + sizes.get("constant", 0)
    jumps = found["branch"] + found["loop"] + found["computed_mask"]
    # On average, half of the last line is unused.
    lines = instructions / costs.instructions_per_line + jumps * costs.lines_per_branch + found["entry"] / 2
    cycles = instructions * costs.instruction_cycles + found["division"] * costs.division_cycles
    return Work(instructions, lines, cycles, cycles - kept * costs.instruction_cycles)


def parts_of(task: flow.Task) -> dict[Site, Parts]:
    reader = _Reader(task)
    reader.sites[task.body] = reader.block(task.body, set()) + Parts(entry=1)
    return reader.sites


class _Reader:
    def __init__(self, task: flow.Task) -> None:
        self.sites: dict[Site, Parts] = {}
        self.loaded: set[object] = set()
        inside = list(walk(task.body))
        self.bound = {op.var for op in inside if isinstance(op, flow.Binding)}
        self.needed: set[str] = set()
        for op in reversed(inside):
            if not isinstance(op, flow.Let) or op.var in self.needed:
                self.needed.update(*map(symbols, _computed(op)))

    def block(self, block: Block, known: set[Expr]) -> Parts:
        """Gives the parts after the block's last site."""
        pending = Parts()
        for op in ops(block):
            if isinstance(op, flow.Let) and op.var not in self.needed:
                continue
            for value in _computed(op):
                self.compute(value, known, pending)
            pending.update(self.own_parts(op))
            if isinstance(op, flow.If):
                pending.update(self.branch(op.body, known) + self.branch(op.otherwise, known))
            elif not isinstance(op, flow.Let | flow.Running | vec.View):
                self.sites[op], pending = pending, Parts()
                if isinstance(op, flow.For):
                    self.sites[op.body] = self.block(op.body, set(known)) + Parts(loop=1)
                elif isinstance(op, vec.Counter):
                    pending = self.block(op.body, known)
        return pending

    def branch(self, block: Block, known: set[Expr]) -> Parts:
        """Gives the parts for which the branch has no site."""
        rest = self.block(block, set(known))
        if sites := [op for op in ops(block) if op in self.sites]:
            self.sites[sites[-1]].update(rest)
            return Parts()
        return rest

    def compute(self, value: Int, known: set[Expr], found: Parts) -> None:
        if isinstance(value, int) or value in known:
            return
        known.add(value)
        for part in parts(value):
            self.compute(part, known, found)
        if isinstance(value, Symbol) and value.name not in self.bound:
            found["argument"] += self.is_new(value)
        elif isinstance(value, Sum):  # an instruction can multiply and add
            products = sum(max(1, len(atoms) - 1 + (abs(factor) != 1)) for atoms, factor in value.terms)
            found["operation"] += products - any(len(a) == 1 == factor for a, factor in value.terms)
        elif isinstance(value, Call) and value is not CORE:
            found["operation"] += _OPERATIONS.get(value.function, max(1, len(value.args) - 1))
            if value.function == "fdiv" or (value.function in _DIVISIONS and symbols(value.args[1])):
                found.update(division=1, operation=1)
            elif value.function in _DIVISIONS and isinstance(divisor := value.args[1], int):
                found["operation"] += _BY_RECIPROCAL * (divisor.bit_count() != 1)

    def is_new(self, value: object) -> bool:
        new = value not in self.loaded
        self.loaded.add(value)
        return new

    def own_parts(self, op: Op) -> Parts:
        tensors = (each for each in map(vec.storage, op.operands) if isinstance(each, flow.Tensor))
        found = Parts(argument=sum(map(self.is_new, tensors)))
        match op:
            case vec.Vector():
                word = (op.repeats, op.block_strides, op.repeat_strides, *op.lengths)
                found.update(call=1, field=_variables(word), constant=self.is_new(word))
                found["constant"] += sum(
                    self.is_new(each) for each in (op.scalar, op.bits) if each is not None
                )
                found["select"] = op.instruction.form in (Form.SELECT, Form.SELECT_SCALAR)
                if isinstance(op.mask, Expr) or (op.count is not None and op.instruction.form is Form.GATHER):
                    found["computed_mask"] = 1
                elif op.count is not None:
                    found["counter"] = 1
                elif op.instruction.form is Form.TRANSPOSE:
                    found["addresses"] = 1
                elif op.instruction.form.makes_records:
                    found["lists"] = bool(op.lengths)
                elif not vec.Counter.around(op):
                    found["mask"] = 1
                found["sequence"] = op.instruction.form.is_sequence
                found["offset"] = sum(at != 0 for at in op.at)
            case vec.Transfer():
                fields = _variables(op.bursts, op.length, op.memory_gap, op.chip_gap)
                found.update(copy=1, field=fields, offset=sum(at != 0 for at in op.at))
            case cube.Work():  # which packs its fields into registers, as a copy does
                fields = _variables(*(getattr(op, field) for field in op.LIMITS))
                found.update(copy=queue_entries(op), field=fields, offset=sum(at != 0 for at in op.at))
            case flow.Running():
                found["operation"] = 1
            case vec.Counter():
                found["counter"] = 1
            case vec.Buffer():
                found["constant"] = isinstance(op.address, int) and self.is_new(op.address)
            case vec.Flag() | vec.Barrier() | cube.CrossCoreFlag():
                found.update(sync=1, field=isinstance(op, vec.Flag) and _variables(op.id))
            case flow.Read() if op.last is not None:  # for each offset that it reads
                found.update(offset=1, loop=1, branch=1, operation=5)
            case flow.Read() | vec.BypassL2():
                found["offset"] = 1
            case flow.If() | flow.For():
                found["branch"] = 1
        return found


def _computed(op: Op) -> Iterator[Expr]:
    """The expressions that a core evaluates. Sizes, slots and typical values are only for the compiler."""
    if isinstance(op, vec.Buffer):
        return expressions_in(op.address)
    if isinstance(op, flow.For):
        return expressions_in((op.start, op.stop, op.step))
    return expressions_in(tuple(value for field, value in op.fields().items() if field not in _FOR_PROFILER))


def _variables(*fields: object) -> int:
    return sum(1 for _ in expressions_in(fields))
