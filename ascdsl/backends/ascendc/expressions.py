"""Symbolic expressions as C++, for the host: `int64_t` and `double`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ascdsl.analysis.arguments import NARROW
from ascdsl.analysis.ranges import ANY, Range, range_of
from ascdsl.backends.ascendc.names import Names
from ascdsl.backends.ascendc.statements import Statement
from ascdsl.symbolic.expr import Call, Expr, Int, Real, Sum, Symbol, parts, real
from ascdsl.symbolic.functions import FUNCTIONS, takes_reals
from ascdsl.symbolic.text import ADD, AND, ATOM, COMPARE, MULTIPLY, OR, Notation, Rendered

CHOICE = OR - 1  # `c ? a : b` binds loosest of all
C_KINDS = {"bool": "bool", "int": "int64_t", "real": "double"}
_WORTH_A_NAME = 32  # characters

_KEEPS_NARROW = ("select", "signed", "floordiv", "mod", "ceildiv", "align")
_OPERATORS = {
    "le": ("<=", COMPARE), "lt": ("<", COMPARE), "eq": ("==", COMPARE),
    "fle": ("<=", COMPARE), "flt": ("<", COMPARE), "feq": ("==", COMPARE),
    "fadd": ("+", ADD), "fsub": ("-", ADD), "fmul": ("*", MULTIPLY), "fdiv": ("/", MULTIPLY),
}  # fmt: skip
_HELPERS = {
    "floordiv": "floor_div", "mod": "floor_mod", "ceildiv": "ceil_div", "align": "round_up", "min": "imin",
    "max": "imax", "shl": "shift_left", "log2ceil": "log2_ceil", "fmin": "real_min", "fmax": "real_max",
    "fabs": "__builtin_fabs",
    "wrap32": "wrap32", "block_lanes": "block_lanes", "to_int": "to_int", "f32_bits": "f32_bits",
    "round_f32": "round_f32", "round_f16": "round_f16", "round_bf16": "round_bf16",
    "lane_range": "lane_range",
}  # fmt: skip


@dataclass(frozen=True)
class Variable:
    """What a symbol is in C++."""

    name: str
    kind: str = "int"  # or "bool", or "real"
    is_narrow: bool = False  # it has 32 bits


class Scope(Notation):
    """The variables that are visible at a point of the code. Calling it prints an expression."""

    real_type = "double"

    def __init__(self, names: Names) -> None:
        self.names = names
        self.variables: dict[str, Variable] = {}
        self.ranges: dict[str, Range] = {}  # they decide where C's own division will do
        self.functions: dict[str, tuple[str, str]] = {}  # each `flow.define`: its name and kind of result
        self._rendered: dict[Int, Rendered] = {}

    def __call__(self, value: Int, at_least: int = CHOICE) -> str:
        if type(value) is int and 0 <= value < 2**63:  # most fields
            return str(value)
        text, strength = self._rendered.get(value) or self.render(value)
        return text if strength >= at_least else f"({text})"

    @contextmanager
    def block(self) -> Iterator[None]:
        outer = self.names, self.variables, self.ranges, self.functions, self._rendered
        self.names, self.variables, self.ranges = self.names.inner(), dict(self.variables), dict(self.ranges)
        self.functions, self._rendered = dict(self.functions), dict(self._rendered)
        yield
        self.names, self.variables, self.ranges, self.functions, self._rendered = outer

    def bind(self, symbol: str, kind: str = "int", within: Range = ANY) -> str:
        """Give a symbol a new variable, and return its name."""
        if symbol in self.variables:  # a function's parameter hides it
            self._rendered = {}
        self.variables[symbol], self.ranges[symbol] = Variable(self.names.new(symbol), kind), within
        return self.variables[symbol].name

    def let(self, symbol: str, value: Int) -> Statement:
        text = self(value)
        return self._constant(self.bind(symbol, self.kind(value), self.range_of(value)), value, text)

    def name_repeats(self, value: Int) -> list[Statement]:
        """Constants for the long parts that an expression repeats. The rest of the block uses them."""
        uses: dict[Expr, int] = {}  # parts come before what they are part of

        def count(part: Int) -> None:
            if isinstance(part, Call | Sum):
                for inner in () if part in uses else parts(part):
                    count(inner)
                uses[part] = uses.get(part, 0) + 1

        count(value)
        statements = []
        for part, times in uses.items():
            if times > 1 and len(text := self(part)) > _WORTH_A_NAME:
                statements.append(self._constant(name := self.names.new("part"), part, text))
                self._rendered[part] = name, ATOM
        return statements

    def _constant(self, name: str, value: Int, text: str) -> Statement:
        return Statement.of(name, self.real_type if self.is_real(value) else C_KINDS[self.kind(value)], text)

    def kind(self, value: Int) -> str:
        """One of "bool", "int" and "real"."""
        if isinstance(value, Symbol):
            return self.variables[value.name].kind
        if not isinstance(value, Call):
            return "real" if isinstance(value, Real) else "int"
        if value.function not in FUNCTIONS:
            return self.functions[value.function][1]
        result = FUNCTIONS[value.function].result
        if result == "same":
            return "real" if any(map(self.is_real, value.args[1:])) else "int"
        return "int" if result == "index" else result

    def is_real(self, value: Int) -> bool:
        return self.kind(value) == "real"

    def _is_narrow(self, value: Int) -> bool:
        """Whether C++ may compute it as an `int`."""
        if self.kind(value) == "bool" or isinstance(value, int):
            return True
        if isinstance(value, Symbol):
            return self.variables[value.name].is_narrow
        if isinstance(value, Call) and value.function not in _KEEPS_NARROW:
            return False
        is_choice = isinstance(value, Call) and value.function == "select"
        return all(map(self._is_narrow, parts(value)[is_choice:]))

    def range_of(self, value: Int) -> Range:
        return range_of(value, self.ranges, trust_signs=True)

    def condition(self, value: Int, at_least: int = CHOICE) -> str:
        if isinstance(value, int):
            return "true" if value else "false"
        if self.kind(value) == "bool":
            return self(value, at_least)
        text = f"{self(value, ADD)} != 0"
        return text if at_least <= COMPARE else f"({text})"

    def real(self, value: Int, at_least: int = CHOICE) -> str:
        """Any number, as a real."""
        if self.is_real(value):
            return self(value, at_least)
        return self(real(value), at_least) if isinstance(value, int) else self.to_real(value)

    def to_real(self, value: Int) -> str:
        return f"static_cast<double>({self(value)})"

    def promoted(self, value: Int, at_least: int = CHOICE) -> str:
        """An operand whose partner is a real, so that C++ converts it by itself."""
        return self(parts(value)[0], at_least) if _is_converted(value) else self.real(value, at_least)

    def render(self, value: Int) -> Rendered:
        if (found := self._rendered.get(value)) is None:
            found = self._rendered[value] = super().render(value)
        return found

    def symbol(self, name: str) -> str:
        return self.variables[name].name

    def number(self, value: Any) -> str:
        if isinstance(value, float):
            return special_real(value) or repr(value)
        return f"{value:#x}ULL" if value >= 2**63 else "INT64_MIN" if value == -(2**63) else str(int(value))

    def sum(self, value: Sum) -> Rendered:
        """Parts of 32 bits are widened, unless no product or sum of them can overflow."""
        plain = {atom: self.render(atom) for atom in parts(value) if self._is_narrow(atom)}
        sizes = {atom: max(1, *map(abs, self.range_of(atom))) for atom in plain}
        terms = (
            abs(factor) * math.prod(sizes.get(atom, 1) for atom in atoms) for atoms, factor in value.terms
        )
        if not plain or sum(terms) <= NARROW.high:
            return super().sum(value)
        self._rendered |= {atom: (f"int64_t{{{text}}}", ATOM) for atom, (text, _) in plain.items()}
        rendered = super().sum(value)
        self._rendered |= plain
        return rendered

    def call(self, value: Call) -> Rendered:
        function, args = value.function, value.args
        show = self.real if takes_reals(function) else self
        if function in _OPERATORS:
            sign, strength = _OPERATORS[function]
            show = self.promoted if takes_reals(function) and not all(map(_is_converted, args)) else show
            return f"{show(args[0], max(strength, ADD))} {sign} {show(args[1], strength + 1)}", strength
        match function:
            case "and" | "or":
                sign, strength = self.infix[function]
                return f" {sign} ".join(self.condition(arg, COMPARE) for arg in args), strength
            case "not":
                return self.negation(args[0]), COMPARE
            case "select":
                arm = self.real if self.is_real(value) else self
                return f"{self.condition(args[0], OR)} ? {arm(args[1], AND)} : {arm(args[2])}", CHOICE
            case "signed":
                return self.render(args[0])
            case "to_real":
                return self.real(args[0], ATOM), ATOM
            case "floordiv" | "mod" | "ceildiv" | "align" if plain := self._plain_division(function, *args):
                return plain
        name = _HELPERS.get(function, f"__builtin_{function[1:]}")
        name = name if function in FUNCTIONS else self.functions[function][0]
        return f"{name}({', '.join(map(show, args))})", ATOM

    def negation(self, value: Int) -> str:
        if isinstance(value, Call) and value.function == "eq":
            return f"{self(value.args[0], ADD)} != {self(value.args[1], ADD)}"
        return f"!{self(value, ATOM)}" if self.kind(value) == "bool" else f"{self(value, ADD)} == 0"

    def _plain_division(self, function: str, value: Int, divisor: Int) -> Rendered | None:
        """C's operators, where they round as we do and cannot divide by zero."""
        if function == "align" and isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
            return f"align_to({self(value)}, {divisor})", ATOM
        if function == "ceildiv" and isinstance(divisor, Call) and divisor.function == "shl":
            base, bits = divisor.args  # a core has no quick division
            if isinstance(base, int) and base.bit_count() == 1:
                less = f"int64_t{{{self(value - 1)}}}" if self._is_narrow(value) else self(value - 1, ATOM)
                return f"({less} >> {self(bits + base.bit_length() - 1, ATOM)}) + 1", ADD
        if self.range_of(divisor).low < 1 or self.range_of(value).low < 0:
            return None
        by = self(divisor, ATOM)
        if function in ("floordiv", "mod"):
            return f"{self(value, MULTIPLY)} {'%' if function == 'mod' else '/'} {by}", MULTIPLY
        quotient = f"{self(value + divisor - 1, MULTIPLY)} / {by}"
        return quotient + (f" * {by}" if function == "align" else ""), MULTIPLY


def _is_converted(value: Int) -> bool:
    return isinstance(value, Call) and value.function == "to_real"


def special_real(value: float) -> str:
    return {"inf": "kInfinity", "-inf": "-kInfinity", "nan": "kNan"}.get(repr(value), "")
