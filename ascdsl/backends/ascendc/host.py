"""A kernel's host code as its C++ tiling function. The tasks that it reaches are printed on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from xdsl.ir import Block

from ascdsl.analysis.ranges import Range
from ascdsl.backends.ascendc.device import TaskCode
from ascdsl.backends.ascendc.expressions import C_KINDS, Scope, Variable
from ascdsl.backends.ascendc.interface import Interface
from ascdsl.backends.ascendc.names import HOST, Names, comment, string, words
from ascdsl.backends.ascendc.scalars import Host
from ascdsl.backends.ascendc.statements import Statement, function, mentions, prune, renamed
from ascdsl.backends.ascendc.tiling import Branches, Constant, Tiling
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, shape_of, walk
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int, align, calls_in, negate, product, symbols


@dataclass(frozen=True)
class Reached:
    """A task, at its place in the tiling function."""

    task: flow.Task
    name: str
    code: TaskCode
    cores: Constant  # stays 0 unless the task is reached


class SharedFunctions:
    """The functions of a file that use nothing of a kernel's. Kernels for one chip have the same ones."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.by_text: dict[str, str] = {}
        self.definitions: dict[str, str] = {}

    def add(self, op: flow.Define, kind: str, parameters: str, body: list[Statement]) -> str:
        def text(name: str) -> str:
            definition = function(f"inline {C_KINDS[kind]} {name}({parameters})", body)
            return f"{comment(op.about)}\n{definition}" if op.about else definition

        if (key := text(op.title)) not in self.by_text:
            name = self.by_text[key] = self.names.new(op.title)
            self.definitions[name] = text(name)
        return self.by_text[key]

    def needed_for(self, names: set[str]) -> list[str]:
        """Adds what they mention to the names."""
        for name, text in reversed(self.definitions.items()):
            names |= mentions(text) if name in names else set()
        return [text for name, text in self.definitions.items() if name in names]


class TilingFunction:
    def __init__(self, interface: Interface, file_names: Names, shared: SharedFunctions) -> None:
        self.interface, self.kernel, self.shared = interface, interface.kernel, shared
        self.name = file_names.new(f"{interface.stem}_tile")
        self.tiling = Tiling(file_names.new(f"{interface.stem}_tiling"))
        self.tasks, self.reached = self.kernel.tasks, list[Reached]()
        self.standing_alone: set[str] = set()  # the titles of its functions that are shared
        repeats = any(isinstance(op, flow.Repeat) and op.launches for op in walk(self.kernel.body))
        # With a loop of launches, it takes a function that launches what it has reached since the last call.
        self.callback = interface.names.new("launch_reached") if repeats else ""
        self.scope = Scope(interface.names.inner())
        self.sources: dict[str | Op, str | Constant] = {t.op: t.name for t in interface.tensors}
        self.needs: set[str] = set()  # the identifiers in the definition
        self.body = self._parameters() + self._block(self.kernel.body, Branches())

    def definition(self) -> str:
        """The function, once the launches have said which fields they need."""
        body = [*prune(_with_fields(self.body, {}), self.needs), Statement("return nullptr;")]
        parameters = [
            *((number.wide_type, number.name) for number in self.interface.numbers),
            (f"{self.tiling.name}&", "t"),
            ("int64_t&", "workspace_bytes"),
            *[("Launch", self.callback)] * bool(self.callback),
        ]
        listed = ", ".join(f"{kind} {name}" if name in self.needs else kind for kind, name in parameters)
        template = "template <typename Launch>\n" * bool(self.callback)
        return template + function(f"inline const char* {self.name}({listed})", body)

    def _parameters(self) -> list[Statement]:
        checks = []
        for number in self.interface.numbers:
            op = number.op
            assert isinstance(op, flow.Parameter)
            self.scope.variables[op.var] = Variable(number.name, "real" if op.kind == "f32" else "int")
            self.sources[op.var] = number.name
            if op.fixed is not None:
                message = f"{op.var} must be {op.fixed}, the value that this kernel was compiled for"
                checks.append(self._refuse(f"{number.name} != {op.fixed}", message, op))
            elif op.kind in ("extent", "dim", "stride"):
                checks.append(self._refuse(f"{number.name} < 0", f"{op.var} must not be negative", op))
        return checks

    def _refuse(self, condition: str, message: str, op: Op) -> Statement:
        place = f"{PurePath(self.kernel.file).name}:{op.line}: " if self.kernel.file and op.line else ""
        return refusal(condition, place + message)

    def _block(self, block: Block, branches: Branches) -> list[Statement]:
        outer, self.sources = self.sources, dict(self.sources)
        with self.scope.block():
            statements = [each for op in ops(block) for each in self._statements(op, branches)]
        self.sources = outer
        return statements

    def _statements(self, op: Op, branches: Branches) -> Sequence[Statement]:
        scope = self.scope
        match op:
            case flow.Let():
                repeats, text, kind = scope.name_repeats(op.value), scope(op.value), scope.kind(op.value)
                name = scope.bind(op.var, kind, scope.range_of(op.value))
                return [*repeats, self._keepable(op.var, Constant.of(name, C_KINDS[kind], text), branches)]
            case flow.Largest():
                with scope.block():
                    trial = scope.bind(op.var, within=Range(low=scope.range_of(op.low).low))
                    test = f"return {scope.condition(op.condition)};"
                head = f"[&](int64_t {trial})" if trial in mentions(test) else "[&](int64_t)"
                search = f"largest({scope(op.low)}, {scope(op.high)}, {head} {{ {test} }})"
                name = scope.bind(op.var, within=Range(low=scope.range_of(op.low).low))
                return [self._keepable(op.var, Constant.of(name, "int64_t", search), branches)]
            case flow.Define():
                return self._function(op)
            case flow.Require():
                violated = negate(op.condition)
                return [] if violated == 0 else [self._refuse(scope.condition(violated), op.message, op)]
            case flow.If():
                then = self._block(op.body, branches.taking(op, True))
                otherwise = self._block(op.otherwise, branches.taking(op, False))
                return [Statement(f"if ({scope.condition(op.condition)})", body=then, otherwise=otherwise)]
            case flow.Repeat():
                return self._repeat(op, branches)
            case flow.Tensor(role="workspace"):
                offset = Constant.of(scope.names.new(f"{op.title}_offset"), "int64_t", "workspace_bytes")
                size = product(shape_of(op.result)) * BYTES[dtype_of(op.result)]
                grow = f"workspace_bytes += {scope(align(size, self.kernel.chip.geometry.line))};"
                return [self._keepable(op, offset, branches), Statement(grow)]
            case flow.Task():
                code = TaskCode(op, host := Host(scope, self.sources))
                has_namesake = sum(other.title == op.title for other in self.tasks) > 1
                is_stage = op.variant and not op.title.startswith(words(op.variant))
                name = words(f"{op.variant} {op.title}" if has_namesake and is_stage else op.title)
                cores = Constant.of(scope.names.new(f"{name}_cores"), "int64_t", scope(op.cores))
                self.tiling.keep(cores, shares=False)
                self.reached.append(Reached(op, name, code, cores))
                for constant in (*host.extra, cores):
                    constant.branches = branches
                return [*host.extra, cores]
            case flow.Tensor() | flow.Parameter() | flow.Source() | vec.View():
                return []
        raise AscError(f"{op.name} cannot be printed as host code", self.kernel.place(op.line))

    def _repeat(self, op: flow.Repeat, branches: Branches) -> list[Statement]:
        scope, outer = self.scope, self.sources
        start, most, trip = map(scope.names.new, ("workspace_start", "most_bytes", "trip"))
        head, self.sources = f"for (int64_t {trip} = 0; {trip} < ({scope(op.trips)}); ++{trip})", dict(outer)
        with scope.block():
            number = Constant.of(scope.bind(op.var, within=Range(low=0)), "int64_t", trip)
            body = [self._keepable(op.var, number, branches), *self._block(op.body, branches)]
        self.sources = outer
        if not op.launches:
            return [Statement(head, body=body)]
        launch = Statement(f"if (const char* problem = {self.callback}()) return problem;")
        grow = Statement(f"if ({most} < workspace_bytes) {most} = workspace_bytes;")
        return [
            launch,
            Statement(f"int64_t {start} = workspace_bytes, {most} = workspace_bytes;"),
            Statement(head, body=[Statement(f"workspace_bytes = {start};"), *body, grow, launch]),
            Statement(f"workspace_bytes = {most};"),
        ]

    def _keepable(self, key: str | Op, constant: Constant, branches: Branches) -> Constant:
        self.sources[key], constant.branches = constant, branches
        return constant

    def _function(self, op: flow.Define) -> list[Statement]:
        scope, is_shared = self.scope, self._stands_alone(op)
        outer, self.sources = self.sources, dict(self.sources)
        with scope.block():
            if is_shared:
                scope.names = Names(self.shared.definitions)
            names = [scope.bind(parameter) for parameter in op.parameters]
            body = [each for inner in ops(op.body) for each in self._statements(inner, Branches())]
            body += scope.name_repeats(op.value)
            result = scope(op.value)
            if body and body[-1].declares == result:
                result = body.pop().text.partition(" = ")[2].removesuffix(";")
            body.append(Statement(f"return {result};"))
            kind, used = scope.kind(op.value), set[str]()
        self.sources, body = outer, prune(body, used)
        parameters = ", ".join(f"int64_t {name}" if name in used else "int64_t" for name in names)
        if is_shared:
            name = self.shared.add(op, kind, parameters, body)
            scope.functions[op.title] = f"{HOST}::{name}" if name in scope.names.taken else name, kind
            scope.names.taken.add(name)
            self.standing_alone.add(op.title)
            return []
        scope.functions[op.title] = (name := scope.names.new(op.title)), kind
        head = f"const auto {name} = [&]({parameters}){' -> int64_t' if kind == 'int' else ''}"
        return [Statement(head, name, body, closing="};")]

    def _stands_alone(self, op: flow.Define) -> bool:
        inside = [op, *walk(op.body)]
        own = {name for each in inside for name in getattr(each, "parameters", ())}
        own |= {each.var if isinstance(each, flow.Binding) else each.title for each in inside}  # type: ignore[attr-defined]
        values: list[Int] = [value for each in inside for value in each.expressions()]
        called = {c.function for value in values for c in calls_in(value)} & self.scope.functions.keys()
        return (
            op.parent is self.kernel.body
            and all(symbols(value) <= own for value in values)
            and called <= self.standing_alone
        )


def refusal(condition: str, message: str) -> Statement:
    return Statement(f"if ({condition}) return {string(message)};")


def _with_fields(statements: list[Statement], fields: dict[str, str]) -> list[Statement]:
    """Each constant that a launch needs is written to its field, and read from there."""
    fields, written = dict(fields), []
    for old in statements:
        new = Statement(renamed(old.text, fields), old.declares, closing=old.closing)
        if isinstance(old, Constant) and old.field:
            new = Statement(f"{old.field} = {new.text.partition(' = ')[2]}")
            fields[old.declares] = old.field
        elif old.body is not None:
            new.body, new.otherwise = _with_fields(old.body, fields), _with_fields(old.otherwise, fields)
        written.append(new)
    return written
