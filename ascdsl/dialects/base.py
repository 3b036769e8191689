"""What the ops of every dialect share: one value type, typed fields, a source line and one syntax.

    %result = dialect.op %a, %b : f32[M, N] (field=2 * N, line=7) { ... } else { ... }

Shapes, addresses and conditions are symbolic expressions held in fields, not chains of SSA values:
they simplify as they are built, and the IR stays short enough to read and to write by hand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Flag, auto
from functools import cache, cached_property, lru_cache
from typing import (
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Block, Data, Operation, Region, SSAValue, TypeAttribute
from xdsl.irdl import BaseAttr, IRDLOperation, OptPropertyDef, irdl_attr_definition, irdl_op_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.exceptions import VerifyException

from ascdsl.dialects import syntax
from ascdsl.dtypes import BYTES
from ascdsl.symbolic import text
from ascdsl.symbolic.expr import Expr, Int, le, parts, polynomial

T = TypeVar("T")
Shape = tuple[Int, ...]
MAX_RANK = 32  # NumPy's limit


class _Literal(Data[T]):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cast(T, syntax.parse_bracketed(parser)[0])

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{text.show((self.data,))}>")


@irdl_attr_definition
class FieldAttr(_Literal[Any]):
    name = "flow.field"


class Layout(NamedTuple):
    """Where a tile lies in a buffer: element `[i, j]` is at `offset + i * strides[0] + j * strides[1]`.

    All numbers count elements. A bool is one bit.
    """

    strides: Shape = ()
    offset: Int = 0
    elements: Int | None = None  # that its buffer holds; None for a part of another value's buffer
    pitch: Int | None = None  # if given, each row starts on a block and has this much room, padding included
    contiguous: bool = False  # rows follow each other with no padding, and each plane starts on a block
    blocks: Int = 0  # if not 0, each element is repeated to fill this many blocks
    copies: int = 1  # each row is there this many times, with no padding in between
    order: tuple[int, ...] = ()  # the axes by falling stride, where that is not the order of the shape


@irdl_attr_definition
class ValueType(_Literal[tuple[Any, ...]], TypeAttribute):
    """An element type, a shape and, for a tile from the pass `assign-layouts` on, a layout."""

    name = "flow.value"

    def short(self) -> str:
        dtype, shape, *layout = self.data
        written = dtype + (text.show(shape) if shape else "")
        for fields in layout:
            pairs = zip(Layout._fields, fields, Layout(), strict=True)
            listed = (f"{key}={text.show(value)}" for key, value, default in pairs if value != default)
            written += f" layout({', '.join(listed) or 'strides=[]'})"
        return cast(str, written)

    @staticmethod
    def parse_short(parser: Parser) -> ValueType:
        if (dtype := parser.parse_identifier()) not in BYTES:
            parser.raise_error(f"unknown element type '{dtype}'")
        shape = syntax.parse_bracketed(parser) if syntax.next_is(parser, "[") else ()
        if not parser.parse_optional_keyword("layout"):
            return value_type(dtype, shape)
        fields = syntax.parse_fields(parser)
        if not isinstance(fields, dict) or fields.keys() - set(Layout._fields):
            parser.raise_error(f"a layout has the fields {', '.join(Layout._fields)}")
        return value_type(dtype, shape, Layout(**fields))


def value_type(dtype: str, shape: Sequence[Int] = (), layout: Layout | None = None) -> ValueType:
    return ValueType((dtype, tuple(shape)) if layout is None else (dtype, tuple(shape), layout))


def type_of(value: SSAValue) -> ValueType:
    return cast(ValueType, value.type)


def dtype_of(value: SSAValue) -> str:
    return value.type.data[0]  # type: ignore[attr-defined, no-any-return]


def shape_of(value: SSAValue) -> Shape:
    return value.type.data[1]  # type: ignore[attr-defined, no-any-return]


def has_layout(value: SSAValue) -> bool:
    return len(type_of(value).data) > 2


def layout_of(value: SSAValue) -> Layout:
    return value.type.data[2]  # type: ignore[attr-defined, no-any-return]


def producer(value: SSAValue) -> Op:
    """The op that has the value as a result, or as an argument of its region."""
    owner = value.owner
    return cast(Op, owner.parent_op() if isinstance(owner, Block) else owner)


class Within(Flag):
    """Where an op may stand."""

    MODULE = auto()
    KERNEL = auto()  # directly in its body
    HOST_BRANCH = auto()
    NEST = auto()
    TASK = auto()
    HOST = KERNEL | HOST_BRANCH


class Illegal(VerifyException):
    def __init__(self, op: Operation, message: str) -> None:
        super().__init__(f"{op.name}: {message}")
        self.op = op


_REQUIRED: Any = object()


class Field(property, Generic[T]):
    """An IRDL property that reads and writes as a Python value. Its default is not stored or printed.

    Its expressions are integers, unless `real` lets them be either.
    """

    def __init__(self, default: T = _REQUIRED, real: bool = False) -> None:
        self.default, self.real = default, real

    @cached_property
    def kind(self) -> Any:
        return get_args(self.__orig_class__)[0]  # type: ignore[attr-defined]

    def __set_name__(self, owner: type, key: str) -> None:
        self.key = key

    def __get__(self, op: Op, owner: type | None = None) -> T:  # type: ignore[override]
        if op is None:
            return self
        stored = op.properties.get(self.key)
        return self.default if stored is None else stored.data  # type: ignore[attr-defined]

    def __set__(self, op: Op, value: T) -> None:
        if value == self.default:
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = FieldAttr(value)


@cache
def _location(line: int) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(""), IntAttr(line), IntAttr(0))  # the kernel names the file


class Op(IRDLOperation):
    FIELDS: ClassVar[dict[str, Field[Any]]] = {}
    REGIONS: ClassVar[tuple[str, ...]] = ()  # the word in front of each region, in the text
    WITHIN: ClassVar[Within] = Within.TASK

    def __init__(
        self,
        *operands: SSAValue,
        type: ValueType | Sequence[ValueType] = (),
        line: int | None = 0,
        **fields: Any,
    ) -> None:
        Operation.__init__(
            self,
            operands=operands,
            result_types=(type,) if isinstance(type, ValueType) else type,
            regions=[Region(Block()) for _ in self.REGIONS],
            location=_location(line or 0),
        )
        for key, value in fields.items():
            self.FIELDS[key].__set__(self, value)

    def __post_init__(self) -> None:
        """IRDL would look through every field for a default to store, which is slow and finds none."""

    @property
    def line(self) -> int:
        """In the `.asc` file; 0 if unknown. It is the op's location, so that it does not hinder CSE."""
        return self.location.line.data if isinstance(self.location, FileLineColLoc) else 0

    @line.setter
    def line(self, line: int) -> None:
        self.location = _location(line)

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def fields(self) -> dict[str, Any]:
        """The fields that differ from their defaults, and the line: what makes another such op."""
        found = {key: getattr(self, key) for key in self.FIELDS if key in self.properties}
        return found | {"line": self.line} if self.line else found

    def expressions(self) -> Iterator[Expr]:
        """Every expression in this op's fields."""
        for stored in self.properties.values():
            yield from expressions_in(cast(FieldAttr, stored).data)

    def map_expressions(self, change: Callable[[Expr], Int]) -> None:
        for key, stored in list(self.properties.items()):
            value = cast(FieldAttr, stored).data
            if (changed := _map(value, change)) != value:
                setattr(self, key, changed)

    def check(self) -> None:
        """Raise through `expect` if this op is not legal. Its operands and fields are known to be there."""

    def check_in_place(self) -> None:
        """As `check`, for what depends on the ops around this one, which are known to be legal."""

    def conditions(self) -> Iterator[tuple[Int, str]]:
        """What must hold of its expressions, each with what is wrong otherwise.

        The verifier refuses an op for which one cannot hold. Each call checks those of the host code.
        """
        for result in self.results:
            yield from ((le(0, extent), "an extent is negative") for extent in shape_of(result))

    def wants_real(self) -> bool:
        """False if the fields that may hold a real must hold an integer here."""
        return True

    def expect(self, condition: object, message: str) -> None:
        if not condition:
            raise Illegal(self, message)

    def verify_(self) -> None:
        for key, field in self.FIELDS.items():
            if key not in self.properties:
                self.expect(field.default is not _REQUIRED, f"needs the field '{key}'")
                continue
            given = getattr(self, key)
            conforms = type(given) is int if field.kind is int else _conforms(given, field.kind)
            self.expect(conforms, f"the field '{key}' has the wrong type")
            self.expect(_fits_64_bits(given), f"a number in '{key}' does not fit in 64 bits")
        for value in (*self.results, *(arg for region in self.regions for arg in region.block.args)):
            shape = shape_of(value)
            self.expect(_conforms(shape, Shape), "a shape must be a list of extents")
            self.expect(len(shape) <= MAX_RANK, f"a shape has more than {MAX_RANK} axes")
            self.expect(_fits_64_bits(shape), "an extent does not fit in 64 bits")
            self.expect(all(isinstance(n, Expr) or n >= 0 for n in shape), "an extent is negative")
            if has_layout(value):
                self.expect(_is_layout_for(layout_of(value), shape), "the layout does not suit the shape")
        self.check()
        for condition, message in self.conditions():
            self.expect(condition != 0, message)

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        if self.results:
            printer.print_string(" : " + ", ".join(type_of(result).short() for result in self.results))
        if fields := self.fields():
            listed = ", ".join(f"{key}={text.show(value)}" for key, value in fields.items())
            printer.print_string(f" ({listed})")
        for word, region in zip(self.REGIONS, self.regions, strict=True):
            if word not in ("else", "where") or region.block.first_op:
                printer.print_string(f" {word} " if word else " ")
                for index, argument in enumerate(region.block.args):
                    printer.print_string(", " if index else "with ")
                    printer.print_ssa_value(argument)
                    printer.print_string(f" : {type_of(argument).short()}")
                printer.print_string(" " if region.block.args else "")
                printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, types = syntax.parse_operands(parser), list[ValueType]()
        while parser.parse_optional_punctuation("," if types else ":"):
            types.append(ValueType.parse_short(parser))
        fields = syntax.parse_fields(parser)
        if isinstance(fields, dict):
            renamed = getattr(parser, "renamed_fields", {}).get(cls.name, {})
            fields = {renamed.get(key, key): value for key, value in fields.items()}
        if not isinstance(fields, dict) or fields.keys() - {*cls.FIELDS, "line"}:
            parser.raise_error(f"{cls.name} has the fields {', '.join([*cls.FIELDS, 'line'])}")
        if type(fields.get("line", 0)) is not int:
            parser.raise_error("a line must be a number")
        op = cls(*operands, type=types, **fields)
        for word, region in zip(cls.REGIONS, op.regions, strict=True):
            if not word or parser.parse_optional_keyword(word):
                syntax.parse_region_into(region, parser, ValueType.parse_short)
        return op


AnyOp = TypeVar("AnyOp", bound=Op)
_ANY_FIELD = OptPropertyDef(BaseAttr(FieldAttr))


def op_definition(cls: type[AnyOp]) -> type[AnyOp]:
    """`irdl_op_definition`, with each `Field` declared as a property."""
    found = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    fields = {key: field for key, field in found if isinstance(field, Field)}
    irdl_op_definition(cls).get_irdl_definition().properties |= dict.fromkeys(fields, _ANY_FIELD)
    cls.FIELDS = fields
    return cls


def walk(block: Block) -> Iterator[Op]:
    """Every op in a block, nested ones included, in program order. The current op may be erased."""
    waiting: list[Any] = [block.first_op]
    while waiting:
        op = waiting.pop()
        while op is not None:
            following = op.next_op
            yield op
            if op.regions:
                waiting += [following, *(region.block.first_op for region in reversed(op.regions))]
                break
            op = following


def ops(block: Block) -> list[Op]:
    found: list[Any] = []
    op = block.first_op
    while op is not None:  # twice as fast as xDSL's iterator
        found.append(op)
        op = op.next_op
    return found


def erase(op: Operation) -> None:
    assert op.parent is not None
    op.parent.erase_op(op)


def erase_unused(block: Block) -> None:
    """xDSL's DCE, in one walk from the end, and quickly past the many ops that have no result."""
    for op in reversed(list(walk(block))):
        if op.results and is_trivially_dead(op):
            erase(op)


def expressions_in(value: Any) -> Iterator[Expr]:
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from expressions_in(item)


def _map(value: Any, change: Callable[[Expr], Int]) -> Any:
    if isinstance(value, tuple):
        return tuple(_map(item, change) for item in value)
    return change(value) if isinstance(value, Expr) else value


@lru_cache(maxsize=1 << 14)
def _fits_64_bits(value: Any) -> bool:
    """As a signed number, or as the bits of a mask."""
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    inside = (*parts(value), *polynomial(value).values()) if isinstance(value, Expr) else value
    return not isinstance(inside, tuple) or all(map(_fits_64_bits, inside))


@cache
def _layout_kinds() -> list[Any]:
    return list(get_type_hints(Layout).values())


def _is_layout_for(layout: Layout, shape: Shape) -> bool:
    if not isinstance(layout, Layout) or not all(map(_conforms, layout, _layout_kinds())):
        return False
    return len(layout.strides) == len(shape) and sorted(layout.order) in ([], list(range(len(shape))))


def _conforms(value: Any, kind: Any) -> bool:
    if type(kind) is type:
        return isinstance(value, kind)
    options = get_args(kind)
    if get_origin(kind) is tuple and isinstance(value, tuple):
        kinds = options[:1] * len(value) if options[-1] is ... else options
        numbers_only = not any(isinstance(item, bool) for item in value)  # no list holds flags
        return len(kinds) == len(value) and numbers_only and all(map(_conforms, value, kinds))
    if options:
        return get_origin(kind) is not tuple and any(_conforms(value, option) for option in options)
    return isinstance(value, kind)
