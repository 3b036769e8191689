"""A task as device code, and the arguments that it needs for that."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.ranges import ANY, Range
from ascdsl.backends.ascendc import calls, cube_calls
from ascdsl.backends.ascendc.names import C_TYPES, comment
from ascdsl.backends.ascendc.scalars import CoreScope, Host
from ascdsl.backends.ascendc.statements import Statement, prune, routine_of
from ascdsl.dialects import cube, flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, walk
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.symbolic.text import ADD

POINTER = "GM_ADDR"
TYPE_ORDER = (POINTER, "int64_t", "int32_t", "float")  # of arguments: widest first, so that none is padded


class TaskCode:
    def __init__(self, task: flow.Task, host: Host) -> None:
        self.host, self.kernel = host, flow.kernel_of(task)
        self.about = "; ".join(filter(None, [task.variant, task.why]))
        self.sources = {line: comment(f"{line}: {text}") for line, text in self.kernel.source.items()}
        self.scope = CoreScope(task, host)
        self.tensors: dict[SSAValue, str] = {}

        inside = list(walk(task.body))
        self.hinted = {op.tensor for op in inside if isinstance(op, vec.BypassL2)}
        used = dict.fromkeys(value for op in inside for value in op.operands)
        self.pointers: dict[Op, str] = {}
        prologue = [self._host_tensor(value) for value in used if not task.is_ancestor(value.owner)]
        core = Statement.of("core", "int64_t", "GetBlockIdx()")
        self.needs: set[str] = set()
        self.so_far = {
            op: self.scope.names.outermost(f"{op.var}_so_far")
            for op in inside
            if isinstance(op, flow.Running)
        }
        prologue += [Statement(f"int64_t {name} = 0;") for name in self.so_far.values()]
        self.body = prune([core, *prologue, *self._block(task.body, counted=False)], self.needs)
        needed = {name: each for name, each in self.scope.arguments.items() if name in self.needs}
        self.arguments = dict(sorted(needed.items(), key=lambda item: TYPE_ORDER.index(item[1].c_type)))

    def finished_body(self) -> list[Statement]:
        return _with_aliases_together(self.body)

    def _block(self, block: Block, counted: bool) -> list[Statement]:
        with self.scope.block():
            return self._statements(block, counted)

    def _statements(self, block: Block, counted: bool) -> list[Statement]:
        statements: list[Statement] = []
        pending = ops(block)[::-1]
        while pending:
            op = pending.pop()
            try:
                if pending and (both := self._pair_of_flags(op, pending[-1])):
                    pending.pop()
                    new = [both]
                elif isinstance(op, vec.Counter):
                    enter = Statement(f"begin_counter_mode({self.scope(op.count)});")
                    new = [enter, *self._statements(op.body, counted=True), Statement("end_counter_mode();")]
                    enter.routine = new[-1].routine = routine_of(new)
                elif isinstance(op, flow.Running):
                    new = self._running(op)
                else:
                    new = [self._statement(op, counted)]
            except AscError as error:
                raise AscError(error.message, error.place or self.kernel.place(op.line)) from None
            if isinstance(op, vec.Work | vec.Counter):
                new[0].source = self.sources.get(op.line, "")
            statements += new
        return statements

    def _running(self, op: flow.Running) -> list[Statement]:
        total, value = self.so_far[op], self.scope(op.value)
        update = f"{total} += {value};" if op.function == "sum" else f"{total} = imax({total}, {value});"
        return [
            Statement.of(self.scope.bind(op.var, within=Range(low=0)), "int64_t", total),
            Statement(update),
        ]

    def _pair_of_flags(self, first: Op, second: Op) -> Statement | None:
        if not isinstance(first, vec.Flag) or not isinstance(second, vec.Flag) or first.event != second.event:
            return None
        event, is_set = f"<HardEvent::{first.event}>", isinstance(first, vec.SetFlag)
        if type(first) is type(second) and (first.id, second.id) == (0, 1):
            return Statement(f"{'set' if is_set else 'wait'}_both_slots{event}();")
        if is_set and isinstance(second, vec.WaitFlag) and first.id == second.id:
            return Statement(f"set_and_wait{event}({self.scope(first.id)});")
        return None

    def _statement(self, op: Op, counted: bool) -> Statement:
        scope = self.scope
        operands = [self.tensors[operand] for operand in op.operands]
        scope.purpose = (
            f"{op.operands[0].name_hint}_scalar" if operands and op.operands[0].name_hint else "scalar"
        )
        match op:
            case vec.Vector():
                return Statement(calls.instruction(op, operands, scope, counted), routine=op.routine)
            case vec.Transfer():
                return Statement(calls.transfer(op, operands, scope), routine=op.routine)
            case cube.Work():
                return Statement(cube_calls.instruction(op, operands, scope), routine=op.routine)
            case cube.CrossCoreFlag():
                return Statement(cube_calls.flag(op))
            case vec.Barrier():
                return Statement(f"PipeBarrier<PIPE_{op.pipe}>();")
            case vec.Flag():
                call = "SetFlag" if isinstance(op, vec.SetFlag) else "WaitFlag"
                return Statement(f"{call}<HardEvent::{op.event}>({scope(op.id)});")
            case vec.Buffer() if op.address is not None:
                dtype, place = dtype_of(op.result), [scope(op.address)]
                place += [str(op.size // BYTES[dtype])] if isinstance(op.size, int) else []
                return self._local(
                    op.result, f"buffer<{C_TYPES[dtype]}>({op.memory.lower()}, {', '.join(place)})"
                )
            case vec.View() if isinstance(vec.storage(op.result), vec.Buffer):
                view = f"{operands[0]}.ReinterpretCast<{C_TYPES[dtype_of(op.result)]}>()"
                return self._local(op.result, view, f"{operands[0]}_{dtype_of(op.result)}")
            case vec.View():
                name = scope.names.new(f"{operands[0]}_{dtype_of(op.result)}")
                return self._global(op.result, name, f"{operands[0]}.GetPhyAddr(0)")  # keeps the L2 hint
            case vec.BypassL2():
                return Statement(f"{operands[0]}.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);")
            case flow.Let():
                return scope.let(op.var, op.value)
            case flow.Read(highest=True) if op.last is not None:
                value = f"highest_of({operands[0]}, {scope(op.at)}, {scope(op.last)})"
                return Statement.of(scope.bind(op.var), "int64_t", value)
            case flow.Read() if op.last is not None:
                fields = ", ".join(map(scope, (op.at, op.last, op.slope, op.most)))
                return Statement.of(scope.bind(op.var), "int64_t", f"search({operands[0]}, {fields})")
            case flow.Read():
                value = f"{operands[0]}.GetValue({scope(op.at)})"
                return Statement.of(scope.bind(op.var), "int64_t", value)
            case flow.If():
                then, otherwise = self._block(op.body, counted), self._block(op.otherwise, counted)
                return Statement(f"if ({scope.condition(op.condition)})", body=then, otherwise=otherwise)
            case flow.For():
                return self._loop(op, counted)
        raise AscError(f"{op.name} cannot be printed as device code: the program is not finished vec IR")

    def _loop(self, op: flow.For, counted: bool) -> Statement:
        scope = self.scope
        start, stop, step = scope(op.start), scope(op.stop, ADD), scope(op.step)
        down = isinstance(op.step, int) and op.step < 0
        with scope.block():
            i = scope.bind(op.var, within=ANY if down else Range(high=scope.range_of(op.stop).high - 1))
            advance = f"++{i}" if op.step == 1 else f"{i} += {step}"
            header = f"for (int64_t {i} = {start}; {i} {'>' if down else '<'} {stop}; {advance})"
            return Statement(header, body=self._block(op.body, counted))

    def _host_tensor(self, value: SSAValue) -> Statement:
        storage = vec.storage(value)
        if not isinstance(storage, flow.Tensor):
            raise AscError("a vec.buffer must be declared inside the task that uses it")
        if storage not in self.pointers:
            self.pointers[storage] = self.scope.argument(storage.title, POINTER, self.host.sources[storage])
        return self._global(value, self.scope.names.new(f"{storage.title}_gm"), self.pointers[storage])

    def _global(self, value: SSAValue, name: str, pointer: str) -> Statement:
        self.tensors[value], element = name, C_TYPES[dtype_of(value)]
        text = f"{'auto' if value in self.hinted else 'const auto'} {name} = in_memory<{element}>({pointer});"
        return Statement(text, name, c_type=f"GlobalTensor<{element}>")

    def _local(self, value: SSAValue, initial: str, hint: str = "tmp") -> Statement:
        named, memory = value.name_hint, cube.memory_of(value).lower()
        name = self.tensors[value] = self.scope.names.new(f"{named}_{memory}" if named else hint)
        c_type = f"LocalTensor<{C_TYPES[dtype_of(value)]}>"
        return Statement(f"const auto {name} = {initial};", name, c_type=c_type)


def _with_aliases_together(statements: list[Statement]) -> list[Statement]:
    """The tensors that take turns in one place are declared together."""
    first_at: dict[str, Statement] = {}
    kept = []
    for old in statements:
        new = replace(old, body=old.body and _with_aliases_together(old.body))
        is_tensor = old.c_type.startswith("LocalTensor")
        if is_tensor and (first := first_at.setdefault(old.text.partition(" = ")[2], new)) is not new:
            first.text = f"{first.text[:-1]}, {old.declares} = {first.declares};"
        else:
            kept.append(new)
    return kept
