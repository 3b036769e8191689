"""A random program in a form that can be shrunk, and its `.asc` text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ascdsl.api.kernel import GIVEN
from ascdsl.dialects.base import Shape
from ascdsl.dialects.flow import ABSENT
from ascdsl.dtypes import fractal_of
from ascdsl.grammar.facts import Facts
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int
from ascdsl.symbolic.text import show

Sizes = Mapping[str, int]

FUNCTIONS = {
    "blend": "fn blend(a, b, share=0.25) {\n    return a + (b - a) * share\n}\n",
    "shifted": "fn shifted(x, by=None) {\n    if by == None { return x * 1.0 }\n    return x + by * 1.0\n}\n",
    "moments": (
        "fn moments(x, axis) {\n"
        "    centre = mean(x, axis=axis, keepdims=true)\n"
        "    return centre, mean((x - centre) ** 2, axis=axis, keepdims=true)\n"
        "}\n"
    ),
}


def words(text: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", text))


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    shape: Shape
    nz: bool = False  # of a parameter
    optional: bool = False
    distinct: bool = False


@dataclass(frozen=True)
class Statement:
    """One statement. A store's result is the output or the input that it writes."""

    results: tuple[Value, ...]
    text: str
    conditions: tuple[Int, ...] = ()  # on the dimensions, for the statement to be legal
    stores: bool = False


@dataclass(frozen=True)
class Case:
    inputs: tuple[Value, ...]
    statements: tuple[Statement, ...]
    scalars: Mapping[str, str]  # declarations, each with a default
    facts: Facts  # its quotients are the dimensions that the text writes as `C // G`
    dimensions: tuple[str, ...]
    generic: str = ""  # the element type that the signature writes as T
    pack: str = ""  # the dimension that is a pack wherever it leads a shape
    cores: int | None = None
    sizes: tuple[Sizes, ...] = ()
    fixed: frozenset[str] = frozenset()  # the dimensions that are compiled in, so alike in all sizes
    strided: frozenset[str] = frozenset()  # parameters, as far as they can be
    absent: frozenset[str] = frozenset()  # optional inputs

    def pruned(self) -> Case:
        """Without what no store needs."""
        needed: set[str] = set()
        statements: list[Statement] = []
        for statement in reversed(self.statements):
            if statement.stores or any(result.name in needed for result in statement.results):
                statements.insert(0, statement)
                needed |= words(statement.text)
        return replace(
            self, statements=tuple(statements), inputs=tuple(v for v in self.inputs if v.name in needed)
        )

    @property
    def values(self) -> list[Value]:
        return [*self.inputs, *(result for statement in self.statements for result in statement.results)]

    @property
    def presence(self) -> dict[str, str]:
        """What to say of each optional input."""
        return {v.name: ABSENT if v.name in self.absent else GIVEN for v in self.inputs if v.optional}

    def numbers(self, sizes: Sizes) -> dict[str, int]:
        """The value of each dimension that the text names."""
        numbers = dict(sizes)
        for quotient, (dividend, divisor) in self.facts.quotients.items():
            numbers[show(dividend)] = int(expr.evaluate(expr.symbol(quotient) * divisor, sizes))
        return {name: number for name, number in numbers.items() if name in words(self.source)}

    def compiled_in(self, sizes: Sizes) -> dict[str, int]:
        """Those of `numbers` that the fixed dimensions decide."""
        quotients = self.facts.quotients.items()
        decided = {
            show(top) for name, (top, bottom) in quotients if {name, *expr.symbols(bottom)} <= self.fixed
        }
        return {name: n for name, n in self.numbers(sizes).items() if name in self.fixed | decided}

    @cached_property
    def source(self) -> str:
        stored = [result for statement in self.statements if statement.stores for result in statement.results]
        updated = {value.name for value in stored} & {value.name for value in self.inputs}
        inputs = [("inout " if v.name in updated else "") + self._declaration(v) for v in self.inputs]
        outputs = [self._declaration(value) for value in stored if value.name not in updated]
        body = [statement.text for statement in self.statements]
        used = words(" ".join([*inputs, *outputs, *body]))
        for dividend, divisor in self.facts.quotients.values():
            if show(dividend) in used:
                body.insert(0, f"require {dividend} % {divisor} == 0")
                used |= words(body[0])
        dimensions = [*self.dimensions, *(show(dividend) for dividend, _ in self.facts.quotients.values())]
        inputs += [f"{name}: dim" for name in dimensions if name in used and name not in self._extents]
        scalars = (text for name, text in self.scalars.items() if name in used)
        inputs += [text.replace(f": {self.generic} =", ": T =") if "T" in used else text for text in scalars]
        header = f"kernel fuzzed{f'<T: {self.generic}>' if 'T' in used else ''}({', '.join(inputs)})"
        header += f"\n        -> ({', '.join(outputs)})" if outputs else ""
        functions = [text + "\n" for name, text in FUNCTIONS.items() if name in used]
        return "".join([*functions, header, " {\n", *(f"    {line}\n" for line in body), "}\n"])

    def _declaration(self, value: Value) -> str:
        extents = [show(self.facts.authored(extent)) for extent in value.shape]
        if self._leads_with_pack(value) and any(
            self._leads_with_pack(v) and not v.optional for v in self.inputs
        ):
            extents[0] = "*" + extents[0]
        dtype = "T" if value.dtype == self.generic else value.dtype
        layout = "nz " if value.nz else "strided " if value.name in self.strided and len(extents) > 1 else ""
        layout = "distinct " if value.distinct else layout
        return f"{value.name}: {layout}{dtype}[{', '.join(extents)}]" + " = None" * value.optional

    def _leads_with_pack(self, value: Value) -> bool:
        leads = bool(self.pack) and value.shape[:1] == (expr.symbol(self.pack),)
        return leads and not value.nz and self.pack in self._extents

    @cached_property
    def _extents(self) -> set[str]:
        """The dimensions that plainly follow from the inputs. Every other one is declared `dim`."""
        plain: list[Int] = []
        padded: list[Int] = []
        for value in (value for value in self.inputs if not value.optional):
            for axis, extent in enumerate(value.shape, start=-len(value.shape)):
                is_padded = (
                    value.nz and axis >= -2 and not expr.multiple_of(extent, fractal_of(value.dtype)[axis])
                )
                (padded if is_padded else plain).append(self.facts.authored(extent))
        return _symbols(filter(_is_linear, plain)) - _symbols(padded)


def _symbols(extents: Iterable[Int]) -> set[str]:
    return {name for extent in extents for name in expr.symbols(extent)}


def _is_linear(extent: Int) -> bool:
    atoms = [atom for monomial in expr.polynomial(extent) for atom in monomial]
    return len(atoms) == 1 and isinstance(atoms[0], expr.Symbol)
