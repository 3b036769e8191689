"""Symbolic expressions as C++, for a core's scalar unit.

It has no `double`, no f16 or bf16 arithmetic and no maths library, and converts between integers and
reals only through `int32_t`. So whatever involves a real and nothing of the device is left to the host.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ascdsl.analysis.arguments import NARROW, names_read_by, ranges_at
from ascdsl.backends.ascendc.expressions import CHOICE, Scope, Variable, special_real
from ascdsl.backends.ascendc.names import C_TYPES, Names
from ascdsl.backends.ascendc.tiling import Constant
from ascdsl.dialects import flow
from ascdsl.dialects.base import Op
from ascdsl.dtypes import FLOATS
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import CORE, Call, Int, Real, Sum, Symbol, call, parts
from ascdsl.symbolic.functions import FUNCTIONS, takes_reals
from ascdsl.symbolic.text import ATOM, Rendered

_REAL_ON_A_CORE = ("to_real", "fadd", "fsub", "fmul", "fdiv", "flt", "fle", "feq")
_round_f32 = FUNCTIONS["round_f32"].evaluate


@dataclass(frozen=True)
class Host:
    """The tiling function, at the point where it reaches a task."""

    scope: Scope
    # For each name and each tensor: its parameter of the launcher, or else its value or workspace offset.
    sources: Mapping[str | Op, str | Constant]
    extra: list[Constant] = field(default_factory=list)  # what the task leaves to the host


@dataclass(frozen=True)
class Argument:
    c_type: str
    source: str | Constant


class CoreScope(Scope):
    real_type = "float"

    def __init__(self, task: flow.Task, host: Host) -> None:
        super().__init__(Names())
        self.host, self.functions = host, host.scope.functions
        self.arguments: dict[str, Argument] = {}  # all that the task may turn out to need
        self.purpose = "scalar"  # what to call a value that is left to the host
        self._left: dict[tuple[Int, bool], str] = {}
        given = names_read_by(task)
        self.ranges = ranges_at(task, given)
        for name, source in host.sources.items():
            if isinstance(name, str) and name in given:
                kind = host.scope.variables[name].kind
                narrow = kind == "bool" or self.ranges[name].within(NARROW)
                c_type = "float" if kind == "real" else "int32_t" if narrow else "int64_t"
                self.variables[name] = Variable(self.argument(name, c_type, source), kind, narrow)

    def argument(self, hint: str, c_type: str, source: str | Constant) -> str:
        self.arguments[name := self.names.outermost(hint)] = Argument(c_type, source)
        return name

    def element(self, value: Int, dtype: str) -> str:
        """An instruction's scalar, which must have exactly the element type."""
        if dtype == "bf16":  # CANN 8.1's ToBfloat16 truncates and 9.1's rounds, so it gets an exact value
            return f"ToBfloat16({self(call('round_bf16', value))})"
        if dtype in FLOATS:
            return self.real(value) if dtype == "f32" else f"static_cast<half>({self.real(value)})"
        if dtype == "i32" and isinstance(value, int) and abs(value) < 2**31:
            return str(value)
        return f"static_cast<{C_TYPES[dtype]}>({self(value)})"

    def number(self, value: Any) -> str:
        if not isinstance(value, float):
            return super().number(value)
        value = _round_f32(value)
        shortest = (float(f"{value:.{digits}g}") for digits in range(6, 10))
        return special_real(value) or f"{next(near for near in shortest if _round_f32(near) == value)!r}f"

    def to_real(self, value: Int) -> str:
        if self._known_to_host(value):
            return self._leave_to_host(value, as_real=True)
        return f"static_cast<float>(static_cast<int32_t>({self(value)}))"

    def promoted(self, value: Int, at_least: int = CHOICE) -> str:
        return self.real(value, at_least)

    def call(self, value: Call) -> Rendered:
        function = value.function
        if value is CORE:
            return "core", ATOM
        if takes_reals(function) or function not in FUNCTIONS or self.is_real(value):
            if self._known_to_host(value):
                return self._leave_to_host(value, self.is_real(value)), ATOM
            if function not in (*_REAL_ON_A_CORE, "select"):
                raise AscError(f"a core cannot compute {value}; '{function}' is for the host's values only")
        return super().call(value)

    def _known_to_host(self, value: Int) -> bool:
        if isinstance(value, int | Real):
            return True
        if isinstance(value, Symbol):
            return value.name in self.host.sources
        assert isinstance(value, Call | Sum)
        return value is not CORE and all(map(self._known_to_host, parts(value)))

    def _leave_to_host(self, value: Int, as_real: bool) -> str:
        if (value, as_real) not in self._left:
            host = self.host.scope
            text = host.real(value) if as_real else host(value)
            self.host.extra.append(
                constant := Constant.of(
                    host.names.new(self.purpose), "double" if as_real else "int64_t", text
                )
            )
            self._left[value, as_real] = self.argument(
                self.purpose, "float" if as_real else "int64_t", constant
            )
        return self._left[value, as_real]
