"""The `__global__` entries, and the C function that launches them.

Each task is an entry, with only its own arguments. Only where one call may reach several tasks of a launch do
they share an entry, in which a core runs them in turn. A mixed entry is compiled for both kinds of core, and
has a branch for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from ascdsl.backends.ascendc.device import POINTER, TYPE_ORDER
from ascdsl.backends.ascendc.host import Reached, TilingFunction, refusal
from ascdsl.backends.ascendc.interface import LAUNCH_FAILED
from ascdsl.backends.ascendc.kernel_types import MIXED, POOLS, STARTS, type_of
from ascdsl.backends.ascendc.names import DEVICE, HOST, Names, comment, string
from ascdsl.backends.ascendc.scalars import Argument
from ascdsl.backends.ascendc.statements import Statement, function, mentions
from ascdsl.dialects import flow
from ascdsl.targets import cards_for
from ascdsl.targets.chip import VECTOR_CORES

_SIDES = {flow.CUBE: "if ASCEND_IS_AIC", flow.VECTOR: "if ASCEND_IS_AIV"}
_SUCCESS = Statement("return nullptr;")
_NO_LAUNCH = "[]() -> const char* { return nullptr; }"
_DRAIN = Statement("PipeBarrier<PIPE_ALL>();")


class _Entry(NamedTuple):
    name: str
    cores: str
    arguments: list[str]


class Launches:
    def __init__(self, host: TilingFunction, file_names: Names) -> None:
        self.host, self.interface, self.names = host, host.interface, file_names
        self.type = type_of(host.kernel)
        self.tasks: list[str] = []  # the definitions of those that share an entry
        self.entries: list[str] = []
        self.batch = ""  # the function that holds the launches, if the host has a loop of them
        self.counts: list[Statement] = []  # of the cores of each shared entry
        self.launches: list[list[_Entry]] = []  # a call takes at most one entry of each
        for number in sorted({each.task.launch for each in host.reached}):
            reached = [each for each in host.reached if each.task.launch == number]
            apart = all(a.cores.branches.excludes(b.cores.branches) for a, b in combinations(reached, 2))
            self.launches.append(
                list(map(self._own_entry, reached)) if apart else [self._shared_entry(reached)]
            )

    def _given(self, argument: Argument) -> str:
        """What the launcher passes. The tiling goes as scalars: CANN 8.1 wants a struct by address, and 9.x
        by value."""
        source, is_kept = argument.source, not isinstance(argument.source, str)
        value = source if isinstance(source, str) else self.host.tiling.keep(source)
        if argument.c_type != POINTER:
            return value
        return f"{HOST}::address(workspace, {value})" if is_kept else f"{HOST}::address({value})"

    def _function(
        self, start: str, reached: Reached, first: Sequence[str], body: list[Statement]
    ) -> tuple[str, str]:
        code, name = reached.code, self.names.new(f"{self.interface.stem}_{reached.name}")
        parameters = [*first, *(f"{each.c_type} {name}" for name, each in code.arguments.items())]
        definition = function(f"{start} void {name}({', '.join(parameters)})", body)
        return name, f"{comment(code.about)}\n{definition}" if code.about else definition

    @property
    def _declaration(self) -> Statement:
        return Statement(f"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_{self.type});")

    def _own_entry(self, reached: Reached) -> _Entry:
        if self.type == MIXED:  # whose cores come in blocks, so that one may be spare
            return self._shared_entry([reached])
        body = [self._declaration, Statement(STARTS[reached.task.on]), *reached.code.finished_body(), _DRAIN]
        name, definition = self._function('extern "C" __global__ __aicore__', reached, [], body)
        self.entries.append(definition)
        arguments = list(map(self._given, reached.code.arguments.values()))
        return _Entry(name, reached.cores.field, arguments)

    def _shared_entry(self, reached: list[Reached]) -> _Entry:
        names = Names()
        parameters: dict[tuple[str, str], str] = {}  # by type, and what the launcher passes

        def parameter(hint: str, c_type: str, given: str) -> str:
            if (key := (c_type, given)) not in parameters:
                parameters[key] = names.new(hint)
            return parameters[key]

        sides: dict[str, list[Statement]] = {side: [] for side in _SIDES}
        reached = sorted(reached, key=lambda each: each.task.phase)
        for place, each in enumerate(reached):
            if place and (phase := each.task.phase) != reached[place - 1].task.phase:
                meets = self._meets(
                    reached[:place], [other for other in reached if other.task.phase == phase]
                )
                for statements in sides.values():
                    statements.append(
                        Statement(f"if ({parameter(meets, 'int32_t', meets)}) SyncAll<false>();")
                    )
            pools = [pool for pool in POOLS if pool in each.code.needs]
            first = [f"const LocalTensor<uint8_t>& {pool}" for pool in pools]
            name, definition = self._function("__aicore__ inline", each, first, each.code.finished_body())
            self.tasks.append(definition)
            arguments = each.code.arguments.items()
            passed = pools + [
                parameter(hint, argument.c_type, self._given(argument)) for hint, argument in arguments
            ]
            cores = parameter(each.cores.declares, "int32_t", each.cores.field)
            call = Statement(f"{DEVICE}::{name}({', '.join(passed)});")
            sides[each.task.on].append(Statement(f"if (GetBlockIdx() < {cores})", body=[call, _DRAIN]))
        body = [self._declaration]
        for side, statements in sides.items():
            work = [Statement(STARTS[side])] * any(each.task.on == side for each in reached) + statements
            body += [Statement(_SIDES[side], body=work)] if work and self.type == MIXED else work
        in_order = sorted(parameters, key=lambda key: TYPE_ORDER.index(key[0]))
        listed = ", ".join(f"{key[0]} {parameters[key]}" for key in in_order)
        name = self.names.new(f"{self.interface.stem}_kernel")
        self.entries.append(function(f'extern "C" __global__ __aicore__ void {name}({listed})', body))
        most = self.interface.names.new("blocks" if self.type == MIXED else "cores")
        counts = ", ".join(
            f"({each.cores.field} + 1) / {VECTOR_CORES}"
            if self.type == MIXED and not each.task.is_cube
            else each.cores.field
            for each in reached
        )
        self.counts.append(Statement.of(most, "int64_t", f"{HOST}::most({counts})"))
        return _Entry(name, most, [given for _, given in in_order])

    def _meets(self, earlier: Sequence[Reached], later: Sequence[Reached]) -> str:
        """A name for whether the cores need a barrier between these tasks."""
        name = self.interface.names.new(f"meets_before_phase_{later[0].task.phase}")
        has_work = (
            f"{HOST}::most({', '.join(each.cores.field for each in some)}) > 0" for some in (earlier, later)
        )
        self.counts.append(Statement.of(name, "bool", " && ".join(has_work)))
        return name

    def tiling_call(self, workspace_bytes: str, callback: str = _NO_LAUNCH) -> str:
        arguments = [*(number.name for number in self.interface.numbers), "t", workspace_bytes]
        arguments += [callback] * bool(self.host.callback)
        return f"{HOST}::{self.host.name}({', '.join(arguments)})"

    def launcher(self) -> str:
        chip = self.interface.kernel.chip
        other_card = (
            f"the card is not the {chip.vendor_name} that this code is for; compile it with the card's --soc"
        )
        body = [
            Statement(f"{self.host.tiling.name} t{{}};\nint64_t workspace_bytes = 0;"),
            Statement(f"if (const char* problem = {self.tiling_call('workspace_bytes')}) return problem;"),
            refusal("workspace_bytes > 0 && workspace == nullptr", "this call needs a workspace"),
            Statement(
                f"if (!{HOST}::card_is({', '.join(map(string, cards_for(chip)))}))",
                body=[Statement(f"return {string(other_card)};")],
            ),
            Statement(f"{HOST}::take_error();  // an earlier error is not this call's"),
        ]
        launches = list(self.counts)
        needed: set[str] = set()
        for entries in self.launches:
            chain: list[Statement] = []
            for name, cores, arguments in reversed(entries):
                call = f"ASCDSL_LAUNCH({', '.join([name, cores, 'stream', *arguments])});"
                chain = [Statement(f"if ({cores} > 0)", body=[Statement(call)], otherwise=chain)]
                needed |= mentions(call)
            launches += [*chain, refusal(f"{HOST}::take_error()", LAUNCH_FAILED)]
        if self.host.callback:
            body += self._in_batches(launches)
        else:
            unused = [n for n in [*(t.name for t in self.interface.tensors), "stream"] if n not in needed]
            body = [*(Statement(f"(void){name};") for name in unused), *body, *launches, _SUCCESS]
        return function(f'extern "C" {self.interface.launch_signature}', body)

    def _in_batches(self, launches: list[Statement]) -> list[Statement]:
        """The tiling function has checked the call. It runs again, to launch each trip of its loops."""
        interface, callback = self.interface, self.host.callback
        name = self.names.new(f"{interface.stem}_launch_reached")
        parameters = {each.name: each.c_type for each in interface.arguments}
        parameters |= {"workspace": "void*", "stream": "void*", "t": f"{self.host.tiling.name}&"}
        listed = ", ".join(f"[[maybe_unused]] {c_type} {each}" for each, c_type in parameters.items())
        forget = [Statement(f"{each.cores.field} = 0;") for each in self.host.reached]
        self.batch = comment("Launches the tasks that the tiling function has reached since the last call.")
        self.batch += "\n" + function(f"static const char* {name}({listed})", [*launches, *forget, _SUCCESS])
        again = self.tiling_call("workspace_bytes", callback)
        return [
            Statement(f"const auto {callback} = [&] {{ return {name}({', '.join(parameters)}); }};"),
            Statement("t = {};\nworkspace_bytes = 0;"),
            Statement(f"if (const char* problem = {again}) return problem;"),
            Statement(f"return {callback}();"),
        ]
