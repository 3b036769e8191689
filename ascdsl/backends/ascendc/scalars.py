"""Symbolic expressions as C++, for a core's scalar unit.

It has no `double`, no f16 or bf16 arithmetic and no maths library, and converts between integers and
reals only through `int32_t`. So whatever involves a real and nothing of the device is left to the host.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ascdsl.backends.ascendc.expressions import Scope, special_real
from ascdsl.backends.ascendc.names import C_TYPES, Names
from ascdsl.backends.ascendc.tiling import Site, Tiling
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
    tiling: Tiling
    sites: Mapping[str | Op, Site]  # where each symbol and each workspace tensor is bound
    pointers: Mapping[Op, str]  # the caller's tensors
    here: Site


class CoreScope(Scope):
    real_type = "float"

    def __init__(self, names: Names, host: Host) -> None:
        super().__init__(names)
        self.host = host
        self.variables, self.functions = dict(host.scope.variables), host.scope.functions
        self.ranges = dict(host.scope.ranges)

    def element(self, value: Int, dtype: str) -> str:
        """An instruction's scalar, which must have exactly the element type."""
        if dtype == "bf16":  # CANN 8.1's ToBfloat16 truncates and 9.1's rounds, so it gets an exact value
            return f"ToBfloat16({self(call('round_bf16', value))})"
        if dtype in FLOATS:
            return self.real(value) if dtype == "f32" else f"static_cast<half>({self.real(value)})"
        if dtype == "i32" and isinstance(value, int) and abs(value) < 2**31:
            return str(value)
        return f"static_cast<{C_TYPES[dtype]}>({self(value)})"

    def symbol(self, name: str) -> str:
        variable = self.variables[name]
        if name not in self.host.sites:
            return variable.name
        return self._carry(self.host.sites[name], name, variable.name, variable.is_real)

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
            return value.name in self.host.sites
        assert isinstance(value, Call | Sum)
        return value is not CORE and all(map(self._known_to_host, parts(value)))

    def _leave_to_host(self, value: Int, as_real: bool) -> str:
        assert not isinstance(value, int)
        reals = sorted(name for name in value.symbols if self.variables[name].is_real)
        hint = f"from_{reals[0]}" if reals else "scalar"
        return self._carry(self.host.here, hint, self.host.scope(value), as_real)

    def _carry(self, site: Site, hint: str, value: str, as_real: bool) -> str:
        if as_real:
            return self.host.tiling.carry(site, hint, f"static_cast<float>({value})", "float")
        return self.host.tiling.carry(site, hint, value)
