"""What the ops of every dialect share: one value type, typed fields and one syntax.

    %result = dialect.op %a, %b : f32[M, N] (field=2 * N, line=7) { ... } else { ... }

Shapes, addresses and conditions are symbolic expressions held in fields, not chains of SSA values:
they simplify as they are built, and the IR stays short enough to read and to write by hand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, get_args, get_origin

from xdsl.ir import Block, Data, Operation, OpResult, Region, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ascdsl.dtypes import BYTES
from ascdsl.symbolic import text
from ascdsl.symbolic.expr import Expr, Int

T = TypeVar("T")
Shape = tuple[Int, ...]


class _Literal(Data[T]):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cast(T, _parse_bracketed(parser)[0])

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{text.show((self.data,))}>")


@irdl_attr_definition
class FieldAttr(_Literal[Any]):
    name = "flow.field"


@irdl_attr_definition
class ValueType(_Literal[tuple[str, Shape]], TypeAttribute):
    """An element type and a shape."""

    name = "flow.value"


def value_type(dtype: str, shape: Sequence[Int] = ()) -> ValueType:
    return ValueType((dtype, tuple(shape)))


def dtype_of(value: SSAValue) -> str:
    return cast(ValueType, value.type).data[0]


def shape_of(value: SSAValue) -> Shape:
    return cast(ValueType, value.type).data[1]


def producer(value: SSAValue) -> Op:
    return cast(Op, value.owner)


_REQUIRED: Any = object()


class Field(Generic[T]):
    """A named property of an op. One that has its default value is not stored or printed."""

    def __init__(self, default: T = _REQUIRED) -> None:
        self.default = default

    @cached_property
    def kind(self) -> Any:
        return get_args(self.__orig_class__)[0]  # type: ignore[attr-defined]

    def __set_name__(self, owner: type, key: str) -> None:
        self.key = key

    def __get__(self, op: Op, owner: type | None = None) -> T:
        stored = op.properties.get(self.key)
        return self.default if stored is None else cast(T, stored.data)  # type: ignore[attr-defined]

    def __set__(self, op: Op, value: T) -> None:
        if value == self.default:
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = FieldAttr(value)


class Op(Operation):
    traits = traits_def()
    declared: ClassVar[dict[str, Field[Any]]] = {}
    arity: ClassVar[tuple[int, int]] = (0, 0)  # the fewest and the most operands
    result_count: ClassVar[int] = 0
    region_count: ClassVar[int] = 0
    pure: ClassVar[bool] = False  # may be removed if unused, or merged with an equal op

    line = Field[int](0)  # in the `.asc` file; 0 if unknown

    def __init_subclass__(cls) -> None:
        found = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        cls.declared = {key: field for key, field in found if isinstance(field, Field)}

    def __init__(
        self, *operands: SSAValue, type: ValueType | Sequence[ValueType] = (), **fields: Any
    ) -> None:
        super().__init__(
            operands=operands,
            result_types=(type,) if isinstance(type, ValueType) else type,
            regions=[Region(Block()) for _ in range(self.region_count)],
        )
        for key, value in fields.items():
            self.declared[key].__set__(self, value)

    @property
    def result(self) -> OpResult:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def fields(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {key: getattr(self, key) for key in self.declared if key in self.properties}

    def expressions(self) -> Iterator[Expr]:
        """Every expression in this op's fields."""
        for stored in self.properties.values():
            yield from _expressions(cast(FieldAttr, stored).data)

    def map_expressions(self, change: Callable[[Expr], Int]) -> None:
        for key, value in self.fields().items():
            if (changed := _map(value, change)) != value:
                setattr(self, key, changed)

    def check(self) -> None:
        """Raise VerifyException, through `expect`, if this op is not legal."""

    def expect(self, condition: object, message: str) -> None:
        if not condition:
            raise VerifyException(f"{self.name}: {message}")

    def verify_(self) -> None:
        low, high = self.arity
        self.expect(low <= len(self.operands) <= high, f"wrong number of operands ({len(self.operands)})")
        self.expect(len(self.results) == self.result_count, f"needs {self.result_count} result type(s)")
        for key, field in self.declared.items():
            self.expect(field.default is not _REQUIRED or key in self.properties, f"needs the field '{key}'")
            self.expect(_conforms(getattr(self, key), field.kind), f"the field '{key}' has the wrong type")
        for result in self.results:
            self.expect(_conforms(shape_of(result), Shape), "a shape must be a list of extents")
        self.check()

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        if self.results:
            types = (dtype_of(r) + (text.show(shape_of(r)) if shape_of(r) else "") for r in self.results)
            printer.print_string(" : " + ", ".join(types))
        if fields := sorted(self.fields().items(), key=lambda item: item[0] == "line"):
            printer.print_string(" (" + ", ".join(f"{key}={text.show(value)}" for key, value in fields) + ")")
        for index, region in enumerate(self.regions):
            if index == 0 or region.block.first_op:
                printer.print_string(" else " if index else " ")
                printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = []
        while cls.arity[1] and (not operands or parser.parse_optional_punctuation(",")):
            operands.append(_parse_defined_operand(parser))
        types: list[ValueType] = []
        while parser.parse_optional_punctuation("," if types else ":"):
            if (dtype := parser.parse_identifier()) not in BYTES:
                parser.raise_error(f"unknown element type '{dtype}'")
            types.append(value_type(dtype, _parse_bracketed(parser) if _next_is(parser, "[") else ()))
        fields = _parse_bracketed(parser) if _next_is(parser, "(") else {}
        if not isinstance(fields, dict) or fields.keys() - cls.declared.keys():
            parser.raise_error(f"{cls.name} has the fields {', '.join(cls.declared)}")
        op = cls(*operands, type=types, **fields)
        for index, region in enumerate(op.regions):
            if index == 0 or parser.parse_optional_keyword("else"):
                for block in parser.parse_region().blocks:
                    region.block.add_ops([block.detach_op(inner) for inner in list(block.ops)])
        return op


def walk(block: Block) -> Iterator[Op]:
    """Every op in a block, nested ones included, in program order. The current op may be erased."""
    for op in block.ops:
        yield cast(Op, op)
        for region in op.regions:
            yield from walk(region.block)


def ops(block: Block) -> list[Op]:
    return cast(list[Op], list(block.ops))


def _expressions(value: Any) -> Iterator[Expr]:
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _expressions(item)


def _map(value: Any, change: Callable[[Expr], Int]) -> Any:
    if isinstance(value, tuple):
        return tuple(_map(item, change) for item in value)
    return change(value) if isinstance(value, Expr) else value


def _parse_defined_operand(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error(f"%{operand.operand_name} is not defined", operand.span)
    return defined[operand.index]


def _conforms(value: Any, kind: Any) -> bool:
    options = get_args(kind)
    if get_origin(kind) is tuple and isinstance(value, tuple):
        kinds = options[:1] * len(value) if options[-1] is ... else options
        return len(kinds) == len(value) and all(map(_conforms, value, kinds))
    if options:
        return get_origin(kind) is not tuple and any(_conforms(value, option) for option in options)
    return isinstance(value, kind)


def _next_is(parser: AttrParser, bracket: str) -> bool:
    return parser.lexer.input.content.startswith(bracket, parser.pos)


def _parse_bracketed(parser: AttrParser) -> Any:
    """Read from the current bracket to its match. xDSL's lexer cannot: it takes `//` for a comment."""
    source, start, depth = parser.lexer.input.content, parser.pos, 0
    for match in re.compile(r'"(?:[^"\\\n]|\\.)*"|[][()]').finditer(source, start):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth == 0:
            try:
                value = text.parse(source[start : match.end()])
            except ValueError as error:
                parser.raise_error(str(error))
            parser._resume_from(match.end())
            return value
    parser.raise_error("this bracket is never closed")
