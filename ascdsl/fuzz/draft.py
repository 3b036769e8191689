"""A program while it is being generated: its values so far, and random operands that fit them."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from ascdsl.builtins import ELEMENTWISE
from ascdsl.dialects.base import Shape
from ascdsl.dialects.tensor import broadcast_shapes
from ascdsl.dtypes import FLOATS
from ascdsl.fuzz.case import Statement, Value
from ascdsl.grammar.facts import Facts
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int
from ascdsl.symbolic.text import show

INTEGERS = ("i8", "u8", "i16", "i32")  # those with arithmetic
NUMBERS = (*FLOATS, *INTEGERS)
FEW_STORED_ROWS = (
    4096  # the simulator takes seconds for a store by many more indices, so few programs have one
)
MAX_RANK = 6

_DIMENSIONS = "MNKHDLPRSUVW"
_LITERAL_EXTENTS = (1, 1, 2, 3, 4, 7, 8, 16, 17, 64)
_REALS = ("0.5", "2.0", "(-1.5)", "0.1", "3.0", "1.0", "0.0", "1e-3", "127.0")
_RARE_REALS = ("inf", "(-inf)", "nan", "1e30", "1e-30", "65504.0")
_HOST_FUNCTIONS = (  # from a float to a float
    *(
        f.name
        for f in ELEMENTWISE.values()
        if f.has_call and f.arity == 1 and "f32" in f.host and not f.returns
    ),
    "f16",
    "bf16",
)


class Draft:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.facts = Facts()
        self.dimensions: list[str] = []
        self.inputs: list[Value] = []
        self.values: list[Value] = []  # all that a new statement may read
        self.statements: list[Statement] = []
        self.scalars: dict[str, str] = {}
        self.conditions: list[Int] = []  # of the statement under way
        self.main_float = random.choice(("f32", *FLOATS))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def text(self, extents: Int | Shape) -> str:
        if isinstance(extents, tuple):
            return "[" + ", ".join(map(self.text, extents)) + "]"
        return show(self.facts.authored(extents))

    def dimension(self) -> Int:
        """A new dimension, while there are names left."""
        if len(self.dimensions) < len(_DIMENSIONS):
            self.dimensions.append(_DIMENSIONS[len(self.dimensions)])
        return expr.symbol(self.dimensions[-1])

    def extent(self) -> Int:
        form = self.random.random()
        if form < 0.15:
            return self.random.choice(_LITERAL_EXTENTS)
        first = self.dimension()
        if form < 0.75:
            return first
        if form < 0.92:
            return self.random.choice(
                (lambda: 2 * first, lambda: first + self.dimension(), lambda: first + 1)
            )()
        return (
            first * self.dimension() if form < 0.96 else self.multiple(self.random.choice((2, 8, 16, first)))
        )

    def multiple(self, divisor: Int) -> Int:
        """An extent that the text names, and requires to be a multiple of `divisor`."""
        if len(self.dimensions) == len(_DIMENSIONS):
            return divisor
        quotient = self.dimension()
        self.facts.quotients[show(quotient)] = (expr.symbol(f"C{len(self.facts.quotients)}"), divisor)
        return quotient * divisor

    def shape(self, rank: int | None = None) -> Shape:
        if rank is None:
            rank = self.random.choices(range(MAX_RANK + 1), (1, 10, 55, 24, 6, 2, 2))[0]
        return tuple(self.extent() for _ in range(rank))

    def thinned(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        if self.chance(0.5):
            return shape
        thin = tuple(extent if self.chance(0.5) else 1 for extent in shape)
        while thin[:1] == (1,) and self.chance(0.8):
            thin = thin[1:]
        return thin

    def dtype(self, among: Sequence[str]) -> str:
        return self.main_float if self.main_float in among and self.chance(0.7) else self.random.choice(among)

    def new_input(self, dtype: str, shape: Shape, nz: bool = False) -> Value:
        value = Value(f"x{len(self.inputs)}", dtype, shape, nz)
        self.inputs.append(value)
        self.values.append(value)
        return value

    def pick(self, among: Sequence[str], fits: Callable[[Shape], bool] = lambda _: True) -> Value | None:
        """A value so far. The latest are the likeliest, which makes long chains."""
        found = [value for value in self.values if value.dtype in among and fits(value.shape)]
        return found[max(0, len(found) - 1 - int(self.random.expovariate(1.0)))] if found else None

    def value(self, among: Sequence[str], min_rank: int = 0, max_rank: int = MAX_RANK) -> Value:
        """A value so far, or else a new input, of a shape in use if one will do."""

        def fits(shape: Shape) -> bool:
            return min_rank <= len(shape) <= max_rank

        if found := self.pick(among, fits):
            return found
        shapes = [value.shape for value in self.values if fits(value.shape)]
        shape = self.random.choice(shapes) if shapes else self.shape(max(min_rank, min(2, max_rank)))
        return self.new_input(self.dtype(among), shape)

    def partner(self, shape: Shape, among: Sequence[str]) -> Value:
        """A tensor that broadcasts to this shape."""
        found = [v for v in self.values if v.dtype in among and broadcast_shapes([v.shape, shape]) == shape]
        if found and self.chance(0.55):
            return self.random.choice(found)
        return self.new_input(self.dtype(among), self.thinned(shape))

    def exactly(self, shape: Shape, among: Sequence[str]) -> Value:
        found = self.pick(among, lambda other: other == shape) if self.chance(0.6) else None
        return found or self.new_input(self.dtype(among), shape)

    def operand(self, shape: Shape, among: Sequence[str]) -> Value:
        """A tensor or a scalar that broadcasts to this shape."""
        if self.chance(0.7):
            return self.partner(shape, among)
        kind = "f32" if "f32" in among else "i32" if "i32" in among else "bool"
        return Value(self.scalar(kind), kind, ())

    def parameter(self, kind: str, default: str) -> str:
        name = f"s{len(self.scalars)}"
        self.scalars[name] = f"{'const ' if self.chance(0.2) else ''}{name}: {kind} = {default}"
        return name

    def scalar(self, kind: str, depth: int = 2) -> str:
        """A host expression."""
        choose = self.random.choice
        if depth and self.chance(0.3):
            real, whole = partial(self.scalar, "f32", depth - 1), partial(self.scalar, "i32", depth - 1)
            if kind == "bool":
                return f"({whole()} {choose(('<', '>=', '!='))} {whole()})"
            if kind == "i32":
                return f"({whole()} {choose('+-')} {whole()} {choose(('*', '//', '%'))} {choose((2, 3, -5))})"
            if self.chance(0.5):
                return f"{choose(_HOST_FUNCTIONS)}({real()})"
            return f"({real()} {choose('+-*/')} {choose((real, whole))()})"
        if kind == "i32" and self.dimensions and self.chance(0.3):
            return f"({self.text(expr.symbol(choose(self.dimensions)))})"
        if kind == "f32":
            literal = choose(_RARE_REALS if self.chance(0.06) else _REALS)
        else:
            literal = choose(
                ("true", "false") if kind == "bool" else ("0", "1", "3", "(-2)", "100", "16777217")
            )
        if kind == "f32" and self.chance(0.3):
            kind = choose(("f16", "bf16", self.main_float))
        elif kind == "i32" and literal != "16777217" and self.chance(0.2):
            kind = choose(("i8", "i16"))
        return self.parameter(kind, literal) if self.chance(0.4) else literal

    def require(self, condition: Int) -> None:
        self.conditions.append(condition)

    def let(self, text: str, dtype: str, shape: Shape) -> Value:
        return self.let_several(text, (dtype, shape))[0]

    def let_several(self, text: str, *types: tuple[str, Shape]) -> tuple[Value, ...]:
        results = tuple(Value(f"v{len(self.statements)}{'_b' * i}", *type) for i, type in enumerate(types))
        self.add(results, f"{', '.join(result.name for result in results)} = {text}")
        self.values += reversed(results)
        return results

    def add(self, results: tuple[Value, ...], text: str, stores: bool = False) -> None:
        self.statements.append(Statement(results, text, tuple(self.conditions), stores))
        self.conditions = []
