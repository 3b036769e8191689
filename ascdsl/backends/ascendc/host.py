"""A kernel's host code as its C++ tiling function. The tasks that it reaches are printed on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from xdsl.ir import Block

from ascdsl.analysis.ranges import Range
from ascdsl.backends.ascendc.device import TaskFunction
from ascdsl.backends.ascendc.expressions import Scope, Variable
from ascdsl.backends.ascendc.interface import Interface
from ascdsl.backends.ascendc.names import Names, string
from ascdsl.backends.ascendc.scalars import Host
from ascdsl.backends.ascendc.statements import Statement, function, prune
from ascdsl.backends.ascendc.tiling import Site, Tiling
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import Op, dtype_of, ops, shape_of
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int, align, negate, product, symbols
from ascdsl.targets.atlas_a2 import GM_LINE


@dataclass
class Stage:
    """Tasks of one launch of which a call reaches at most one. A core goes through the stages in order."""

    cores: str  # these two are fields of the tiling
    variant: str
    tasks: list[tuple[Site, TaskFunction]] = field(default_factory=list)


class TilingFunction:
    def __init__(self, interface: Interface, file_names: Names) -> None:
        self.interface, self.kernel, self.file_names = interface, interface.kernel, file_names
        self.name = file_names.new(f"{interface.stem}_tile")
        field_names = Names([*file_names.taken, *(tensor.name for tensor in interface.tensors)])
        self.tiling = Tiling(interface.tiling, field_names)
        self.launches: dict[int, list[Stage]] = {}
        self.scope = Scope(interface.names.inner())
        self.pointers: dict[Op, str] = {tensor.op: tensor.name for tensor in interface.tensors}
        self.sites: dict[str | Op, Site] = {}  # where each symbol and each workspace tensor is bound
        self.needs: set[str] = set()  # the identifiers in the definition
        self.body = self._parameters() + self._block(self.kernel.body, {})

    def definition(self, fields: set[str]) -> str:
        """The function, filling the given fields."""
        live = self.needs = set(fields)
        body = [*prune(_flatten(self.body), live), Statement("return nullptr;")]
        parameters = [
            *((number.wide_type, number.name) for number in self.interface.numbers),
            (f"{self.tiling.name}&", "t"),
            ("int64_t&", "workspace_bytes"),
        ]
        live |= {"t"} if fields else set()
        listed = ", ".join(f"{kind} {name}" if name in live else kind for kind, name in parameters)
        return function(f"inline const char* {self.name}({listed})", body)

    def _parameters(self) -> list[Statement]:
        checks, site = [], Site({})
        for number in self.interface.numbers:
            op = number.op
            assert isinstance(op, flow.Parameter)
            self.scope.variables[op.var] = Variable(number.name, is_real=op.kind == "f32")
            self.sites[op.var] = site
            if op.fixed is not None:
                message = f"{op.var} must be {op.fixed}, the value that this kernel was compiled for"
                checks.append(self._refuse(f"{number.name} != {op.fixed}", message, op))
            elif op.kind in ("extent", "dim"):
                checks.append(self._refuse(f"{number.name} < 0", f"{op.var} must not be negative", op))
        return [*checks, _placeholder(site)]

    def _refuse(self, condition: str, message: str, op: Op) -> Statement:
        place = f"{PurePath(self.kernel.file).name}:{op.line}: " if self.kernel.file and op.line else ""
        return Statement(f"if ({condition})", body=[Statement(f"return {string(place + message)};")])

    def _block(self, block: Block, branches: dict[flow.If, bool]) -> list[Statement]:
        outer, self.sites = self.sites, dict(self.sites)
        statements: list[Statement] = []
        with self.scope.block():
            for op in ops(block):
                site = Site(branches)
                if isinstance(op, flow.Let | flow.Largest):
                    self.sites[op.var] = site
                statements += [*self._statements(op, site), _placeholder(site)]
        self.sites = outer
        return statements

    def _statements(self, op: Op, site: Site) -> list[Statement]:
        scope = self.scope
        match op:
            case flow.Let():
                return [*scope.name_repeats(op.value), scope.let(op.var, op.value)]
            case flow.Define():
                head, body, kind = self._lambda(op.parameters, op.value)
                name = scope.names.new(op.title)
                scope.functions[op.title] = name, kind
                return [Statement(f"const auto {name} = {head}", name, body, closing="};")]
            case flow.Largest():
                head, body, _ = self._lambda([op.var], op.condition)
                search = f"largest({scope(op.low)}, {scope(op.high)}, {head}"
                name = scope.bind(op.var, within=Range(low=scope.range_of(op.low).low))
                return [Statement(f"const int64_t {name} = {search}", name, body, closing="});")]
            case flow.Require():
                violated = negate(op.condition)
                return [] if violated == 0 else [self._refuse(scope.condition(violated), op.message, op)]
            case flow.If():
                then = self._block(op.body, site.branches | {op: True})
                otherwise = self._block(op.otherwise, site.branches | {op: False})
                return [Statement(f"if ({scope.condition(op.condition)})", body=then, otherwise=otherwise)]
            case flow.Tensor(role="workspace"):
                self.sites[op] = start = Site(site.branches)
                size = align(product(shape_of(op.result)) * BYTES[dtype_of(op.result)], GM_LINE)
                return [_placeholder(start), Statement(f"workspace_bytes += {scope(size)};")]
            case flow.Task():
                return self._task(op, site)
            case flow.Tensor() | flow.Parameter() | flow.Source() | vec.View():
                return []
        raise AscError(f"{op.name} cannot be printed as host code", self.kernel.place(op.line))

    def _lambda(self, parameters: Sequence[str], value: Int) -> tuple[str, list[Statement], str]:
        """The head, the body and the kind of result of a function of integers."""
        scope = self.scope
        with scope.block():
            names = [scope.bind(parameter) for parameter in parameters]
            body = [*scope.name_repeats(value), Statement(f"return {scope(value)};")]
            kind = scope.kind(value)
        pairs = zip(parameters, names, strict=True)
        listed = ", ".join(
            f"int64_t {name}" if given in symbols(value) else "int64_t" for given, name in pairs
        )
        return f"[&]({listed}){' -> int64_t' if kind == 'int' else ''}", body, kind

    def _task(self, op: flow.Task, site: Site) -> list[Statement]:
        host = Host(self.scope, self.tiling, self.sites, self.pointers, site)
        task = TaskFunction(op, self.file_names.new(f"{self.interface.stem}_{op.title}"), host)
        stages = self.launches.setdefault(op.launch, [])
        position = len(stages)
        while position and all(site.excludes(other) for other, _ in stages[position - 1].tasks):
            position -= 1
        if position == len(stages):
            stages.append(Stage(self.tiling.add("task_cores"), self.tiling.add("variant")))
        stage = stages[position]
        stage.tasks.append((site, task))
        return [
            Statement(f"{stage.variant} = {len(stage.tasks) - 1};  // {task.name}", stage.variant),
            Statement(f"{stage.cores} = {self.scope(op.cores)};", stage.cores),
        ]


def _placeholder(site: Site) -> Statement:
    """Stands for whatever a site will come to hold."""
    return Statement("", body=site.statements)


def _flatten(statements: list[Statement]) -> list[Statement]:
    flat = []
    for statement in statements:
        if statement.body is None:
            flat.append(statement)
        elif not statement.text:
            flat += statement.body
        else:
            flat.append(
                replace(statement, body=_flatten(statement.body), otherwise=_flatten(statement.otherwise))
            )
    return flat
