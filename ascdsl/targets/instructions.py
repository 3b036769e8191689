"""The vector instructions: one record each, read by the verifier, printer, interpreter and cost model.

Only the C++ host runtime is written apart from this table, so that two backends cannot agree by
sharing a mistake.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

LIST_START = 8  # where the elements of a list begin: its length fills the first block
RECORD = 2  # words that Sort32 and MrgSort move together: a key, and then a payload
RUN = 32  # the records that one repeat of Sort32 sorts
LISTS, LONGEST_LIST = 4, 4095  # that MrgSort merges, and the records in each


class Form(Enum):
    """An argument list. The value names the buffer operands, destination first."""

    UNARY = "dst src"
    BINARY = "dst src0 src1"
    SCALAR = "dst src +scalar"
    CAST = "dst src +mode"
    DUPLICATE = "dst +scalar"
    COPY = "dst src +copy"
    BRCB = "dst src +brcb"
    GATHER = "dst src offsets"
    GATHER_MASK = "dst src +pattern"
    TRANSPOSE = "dst src +square"
    PACK = "dst src bits"
    SCATTER = "dst src offsets +lists"
    SORT = "dst src payloads"
    MERGE = "dst src0 src1 src2 src3"
    COMPARE = "bits src0 src1"
    COMPARE_SCALAR = "bits src +scalar"
    SELECT = "dst bits src0 src1"
    SELECT_SCALAR = "dst bits src0 +scalar"
    BLOCK_REDUCE = "dst src +block"
    WHOLE_REDUCE = "dst src +whole"

    @property
    def roles(self) -> list[str]:
        return [role for role in self.value.split() if role[0] != "+"]

    @property
    def takes_scalar(self) -> bool:
        return "+scalar" in self.value

    @property
    def is_lanewise(self) -> bool:
        """Each lane of the destination comes from that lane of the sources, and each operand has strides."""
        return self in (Form.UNARY, Form.BINARY, Form.SCALAR, Form.CAST, Form.DUPLICATE)

    @property
    def is_sequence(self) -> bool:
        """It is a helper function of ours, on lists: a block that holds a length, and then the elements."""
        return self in (Form.PACK, Form.SCATTER)

    @property
    def makes_records(self) -> bool:
        return self in (Form.SORT, Form.MERGE)

    @property
    def has_count_form(self) -> bool:
        return self.is_masked and self not in (Form.COPY, Form.BLOCK_REDUCE, Form.WHOLE_REDUCE)

    @property
    def is_masked(self) -> bool:
        """If not, it has only a number of repeats, or the lengths of lists."""
        return self not in (Form.BRCB, Form.GATHER_MASK, Form.TRANSPOSE, Form.SORT, Form.MERGE)

    @property
    def stride_limits(self) -> tuple[int, int]:
        """The largest block stride and the largest repeat stride that the fields hold."""
        return _STRIDE_LIMITS.get(self, (255, 255))


_STRIDE_LIMITS = {
    **dict.fromkeys((Form.UNARY, Form.SCALAR, Form.CAST, Form.DUPLICATE, Form.COMPARE_SCALAR), (65535, 255)),
    **dict.fromkeys((Form.BLOCK_REDUCE, Form.WHOLE_REDUCE, Form.GATHER, Form.TRANSPOSE), (65535, 65535)),
    Form.COPY: (65535, 4095),
    Form.GATHER_MASK: (255, 65535),
}

# (source type, destination type) -> the legal modes; "" stands for no mode.
Types = Mapping[tuple[str, str], tuple[str, ...]]


@dataclass(frozen=True)
class Instruction:
    name: str  # `vec.<name>`
    form: Form
    types: Types = field(hash=False)
    meaning: str  # the function that the interpreter applies
    latency: int  # cycles added when the result is waited for
    rate: tuple[float, float] = (1, 1)  # cycles a repeat, for 32-bit and for 16-bit lanes
    call: str = ""  # the vendor's name, where it differs
    reads_destination: bool = False
    may_accumulate: bool = False  # dst may overlap src1 across repeats, when either has repeat stride 0


def _same(names: str, modes: tuple[str, ...] = ("",)) -> Types:
    return {(name, name): modes for name in names.split()}


_FLOAT = _same("f16 f32")
_NUMBER = _same("f16 f32 i16 i32")
_BITS16 = _same("i16 u16")
_SHIFTED = _same("i16 u16 i32 u32")
_MOVED = "f16 bf16 f32 i16 u16 i32 u32"
_ORDERED = ("LT", "GT", "LE", "GE", "EQ", "NE")
_COMPARED: Types = {("f16", "u8"): _ORDERED, ("f32", "u8"): _ORDERED, ("i32", "u8"): ("EQ",)}
_FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
_NONE = ("NONE",)
CASTS: Types = {
    ("f32", "f16"): (*_FIVE, "NONE", "ODD"),
    **{("f32", to): _FIVE for to in ("bf16", "i16", "i32", "i64", "f32")},
    **{("f16", to): _FIVE for to in ("i16", "i32")},
    **{("f16", to): _FIVE + _NONE for to in ("i8", "u8")},
    **{(source, "f32"): _NONE for source in ("f16", "bf16", "i16")},
    **{(source, "f16"): _NONE for source in ("i8", "u8")},
    ("bf16", "i32"): _FIVE,
    ("i32", "f32"): _FIVE + _NONE,
    ("i32", "i16"): _NONE,
    ("i32", "i64"): _NONE,
    ("i16", "f16"): _FIVE + _NONE,
    ("i64", "f32"): _FIVE,
    ("i64", "i32"): _NONE,
}
_TURNED = _same("i8 u8 f16 i16 u16 f32 i32 u32")
_SCATTERED = _same("f32 i32", ("LAST", "SUM", "PROD", "MAX", "MIN"))
_NARROWED: Types = {("f32", "f16"): ("",), ("f16", "i8"): ("",), ("i16", "i8"): ("",)}

INSTRUCTIONS = {
    instruction.name: instruction
    for instruction in (
        Instruction("Add", Form.BINARY, _NUMBER, "add", 22, may_accumulate=True),
        Instruction("Sub", Form.BINARY, _NUMBER, "sub", 22, may_accumulate=True),
        Instruction("Mul", Form.BINARY, _NUMBER, "mul", 23, may_accumulate=True),
        Instruction("Div", Form.BINARY, _FLOAT, "div", 29, (2, 4)),
        Instruction("Max", Form.BINARY, _NUMBER, "maximum", 20, may_accumulate=True),
        Instruction("Min", Form.BINARY, _NUMBER, "minimum", 20, may_accumulate=True),
        Instruction("And", Form.BINARY, _BITS16, "and", 22),
        Instruction("Or", Form.BINARY, _BITS16, "or", 22),
        Instruction("SubReluCast", Form.BINARY, _NARROWED, "sub_relu_cast", 22),
        Instruction("Not", Form.UNARY, _BITS16, "not", 20),
        Instruction("Exp", Form.UNARY, _FLOAT, "exp", 28, (2, 4)),
        Instruction("Ln", Form.UNARY, _FLOAT, "log", 30, (2, 4)),
        Instruction("Sqrt", Form.UNARY, _FLOAT, "sqrt", 29, (2, 4)),
        Instruction("Abs", Form.UNARY, _FLOAT, "abs", 20),
        Instruction("Relu", Form.UNARY, _same("f16 f32 i32"), "relu", 20),
        # Estimates good to 8 bits. The compiler never emits them.
        Instruction("Reciprocal", Form.UNARY, _FLOAT, "reciprocal_estimate", 21),
        Instruction("Rsqrt", Form.UNARY, _FLOAT, "rsqrt_estimate", 21),
        Instruction("Adds", Form.SCALAR, _NUMBER, "add", 22),
        Instruction("Muls", Form.SCALAR, _NUMBER, "mul", 23),
        Instruction("Maxs", Form.SCALAR, _NUMBER, "maximum", 20),
        Instruction("Mins", Form.SCALAR, _NUMBER, "minimum", 20),
        Instruction("ShiftLeft", Form.SCALAR, _same("u16 u32"), "shift_left", 22),
        Instruction("ShiftRight", Form.SCALAR, _SHIFTED, "shift_right", 22),
        # dst += src * scalar, rounded twice.
        Instruction("Axpy", Form.SCALAR, _FLOAT, "axpy", 23, reads_destination=True),
        Instruction("Cast", Form.CAST, CASTS, "cast", 20),
        Instruction("Duplicate", Form.DUPLICATE, _same(_MOVED), "fill", 17),
        Instruction("Copy", Form.COPY, _same(_MOVED), "copy", 13),
        Instruction("Brcb", Form.BRCB, _same(_MOVED), "copy", 13),
        Instruction("Gather", Form.GATHER, _same(_MOVED), "copy", 15, (12, 24)),
        Instruction("GatherMask", Form.GATHER_MASK, _same(_MOVED, ("EVEN", "ODD")), "copy", 14, (2, 2)),
        # Our helper function makes its two lists of 16 addresses, each from a start and a pitch.
        Instruction("TransDataTo5HD", Form.TRANSPOSE, _TURNED, "copy", 15, (2, 2), "transpose_squares"),
        # GatherMask by a mask of bits, and a Duplicate of the number that it kept.
        Instruction("Pack", Form.PACK, _same("i32"), "pack", 17, (14, 14), call="pack"),
        # A loop on the scalar unit, between two flags. The chip has no instruction for it.
        Instruction("Scatter", Form.SCATTER, _SCATTERED, "scatter", 0, (0, 0), "scatter", True),
        # Their rate is for 32 records. The vendor states 16; this is fitted to a published top-k.
        Instruction("Sort32", Form.SORT, _same("f32"), "sort", 20, (34, 34)),
        Instruction("MrgSort", Form.MERGE, _same("f32"), "merge", 20, (34, 34), call="merge_lists"),
        Instruction("Compare", Form.COMPARE, _COMPARED, "compare", 21),
        Instruction("CompareScalar", Form.COMPARE_SCALAR, _COMPARED, "compare", 22),
        Instruction("Select", Form.SELECT, _FLOAT, "select", 44),
        Instruction("SelectScalar", Form.SELECT_SCALAR, _FLOAT, "select", 44, call="Select"),
        Instruction("BlockReduceSum", Form.BLOCK_REDUCE, _FLOAT, "add", 24, (1, 7)),
        Instruction("BlockReduceMax", Form.BLOCK_REDUCE, _FLOAT, "maximum", 17, (1, 7)),
        Instruction("BlockReduceMin", Form.BLOCK_REDUCE, _FLOAT, "minimum", 17, (1, 7)),
        # Max and Min write only the value (ORDER_ONLY_VALUE).
        Instruction("WholeReduceSum", Form.WHOLE_REDUCE, _FLOAT, "add", 32, (7, 7)),
        Instruction("WholeReduceMax", Form.WHOLE_REDUCE, _FLOAT, "maximum", 20, (7, 7)),
        Instruction("WholeReduceMin", Form.WHOLE_REDUCE, _FLOAT, "minimum", 20, (7, 7)),
    )
}
