"""A task as an inline device function."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.ranges import ANY, Range
from ascdsl.backends.ascendc import calls
from ascdsl.backends.ascendc.names import C_TYPES, Names, comment
from ascdsl.backends.ascendc.scalars import CoreScope, Host
from ascdsl.backends.ascendc.statements import Statement, function, prune
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, walk
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Symbol
from ascdsl.symbolic.text import ADD
from ascdsl.targets.atlas_a2 import EVENT_IDS

_WORK = (vec.Vector, vec.Transfer, vec.Counter)  # what gets a source comment


class TaskFunction:
    def __init__(self, task: flow.Task, name: str, host: Host) -> None:
        self.name, self.host, self.kernel = name, host, flow.kernel_of(task)
        self.sources = {line: comment(f"{line}: {text}") for line, text in self.kernel.source.items()}
        self.scope = CoreScope(Names(host.pointers.values()), host)
        if isinstance(task.cores, Symbol):  # a task with no core does not run
            most = self.scope.range_of(task.cores).high
            self.scope.ranges[task.cores.name] = Range(1, max(most, 1))
        self.tensors: dict[SSAValue, str] = {}
        self.event_ids: dict[str, int] = {}  # how many ids each event uses

        inside = list(walk(task.body))
        used = dict.fromkeys(value for op in inside for value in op.operands)
        prologue = [self._host_tensor(value) for value in used if not task.is_ancestor(value.owner)]
        events = dict.fromkeys(op.event for op in inside if isinstance(op, vec.Flag))
        self.ids = {event: self.scope.names.new(event.lower()) for event in events}
        body = self._block(task.body, counted=False)
        self.needs: set[str] = set()
        body = prune([*prologue, *self._allocate_events(), *body, *self._release_events()], self.needs)
        parameters = {
            "pipe": "TPipe&",
            "ub": "TBuf<TPosition::VECCALC>&",
            "core": "int64_t",
            **dict.fromkeys([*host.pointers.values(), "workspace"], "GM_ADDR"),
            "t": f"const {host.tiling.name}&",
        }
        self.needs |= {"t" for name in self.needs if name.startswith("t.")}
        self.arguments = [name for name in parameters if name in self.needs]
        listed = ", ".join(f"{parameters[name]} {name}" for name in self.arguments)
        self.definition = function(f"__aicore__ inline void {name}({listed})", body)
        if about := "; ".join(filter(None, [task.variant, task.why])):
            self.definition = f"{comment(about)}\n{self.definition}"

    def _allocate_events(self) -> list[Statement]:
        statements = []
        for event, count in self.event_ids.items():
            ids = ", ".join([f"pipe.AllocEventID<HardEvent::{event}>()"] * count)
            statements.append(Statement(f"const TEventID {self.ids[event]}[] = {{{ids}}};"))
        return statements

    def _release_events(self) -> list[Statement]:
        return [
            Statement(f"for (TEventID id : {self.ids[event]}) pipe.ReleaseEventID<HardEvent::{event}>(id);")
            for event in self.event_ids
        ]

    def _block(self, block: Block, counted: bool) -> list[Statement]:
        statements = []
        with self.scope.block():
            for op in ops(block):
                try:
                    statement = self._statement(op, counted)
                except AscError as error:
                    raise AscError(error.message, error.place or self.kernel.place(op.line)) from None
                if isinstance(op, _WORK):
                    statement.source = self.sources.get(op.line, "")
                statements.append(statement)
        return statements

    def _statement(self, op: Op, counted: bool) -> Statement:
        scope = self.scope
        operands = [self.tensors[operand] for operand in op.operands]
        match op:
            case vec.Vector():
                return Statement(calls.instruction(op, operands, scope, counted))
            case vec.Barrier():
                return Statement(f"PipeBarrier<PIPE_{op.pipe}>();")
            case vec.Transfer():
                return Statement(calls.transfer(op, operands, scope))
            case vec.Flag():
                count = int(min(scope.range_of(op.id).high + 1, EVENT_IDS))
                self.event_ids[op.event] = max(self.event_ids.get(op.event, 1), count)
                call = "SetFlag" if isinstance(op, vec.SetFlag) else "WaitFlag"
                return Statement(f"{call}<HardEvent::{op.event}>({self.ids[op.event]}[{scope(op.id)}]);")
            case vec.Buffer() if op.address is not None:
                dtype = dtype_of(op.result)
                place = f"{scope(op.size // BYTES[dtype])}, {scope(op.address)}"
                return self._local(op.result, f"ub.GetWithOffset<{C_TYPES[dtype]}>({place})")
            case vec.View() if isinstance(vec.storage(op.result), vec.Buffer):
                view = f"{operands[0]}.ReinterpretCast<{C_TYPES[dtype_of(op.result)]}>()"
                return self._local(op.result, view, f"{operands[0]}_{dtype_of(op.result)}")
            case vec.View():
                name = scope.names.new(f"{operands[0]}_{dtype_of(op.result)}")
                return self._global(op.result, name, f"{operands[0]}.GetPhyAddr(0)")  # keeps the L2 hint
            case vec.BypassL2():
                return Statement(f"{operands[0]}.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);")
            case vec.Counter():
                enter = f"SetMaskCount();\nSetVectorMask<float, MaskMode::COUNTER>(0, {scope(op.count)});"
                body = [Statement(enter), *self._block(op.body, counted=True)]
                return Statement("", body=[*body, Statement("SetMaskNorm();\nResetMask();")])
            case flow.Let():
                return scope.let(op.var, op.value)
            case flow.Read():
                value, name = f"{operands[0]}.GetValue({scope(op.at)})", scope.bind(op.var)
                return Statement(f"const int64_t {name} = {value};", name)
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
        host, storage = self.host, vec.storage(value)
        if not isinstance(storage, flow.Tensor):
            raise AscError("a vec.buffer must be declared inside the task that uses it")
        pointer = host.pointers.get(storage)
        if pointer is None:
            offset = host.tiling.carry(host.sites[storage], f"{storage.title}_offset", "workspace_bytes")
            pointer = f"workspace + {offset}"
        return self._global(value, self.scope.names.new(f"{storage.title}_gm"), pointer)

    def _global(self, value: SSAValue, name: str, pointer: str) -> Statement:
        self.tensors[value], element = name, C_TYPES[dtype_of(value)]
        point = f"{name}.SetGlobalBuffer(reinterpret_cast<__gm__ {element}*>({pointer}));"
        return Statement(f"GlobalTensor<{element}> {name};\n{point}", name)

    def _local(self, value: SSAValue, initial: str, hint: str = "tmp") -> Statement:
        named = value.name_hint
        name = self.tensors[value] = self.scope.names.new(f"{named}_ub" if named else hint)
        return Statement(f"const auto {name} = {initial};", name)
