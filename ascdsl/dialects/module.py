"""Whole modules: as text and back, their level, and verification."""

import re
from collections.abc import Mapping
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ascdsl.dialects import cube, flow, lowered, migration, nest, products, segments, tensor, tile, vec
from ascdsl.dialects.base import Illegal, Op, walk
from ascdsl.dialects.nest_loops import check_nest
from ascdsl.dialects.structure import check_kernel
from ascdsl.dialects.tile_tasks import check_tile_task
from ascdsl.errors import AscError, Place

LEVELS = ("tensor", "nest", "tile", "vec")
MAX_NESTING = 64  # of regions; the compiler's own stay far below this


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, flow.FLOW, tensor.TENSOR, nest.NEST, tile.TILE, vec.VEC):
        context.load_dialect(dialect)
    for op in (*cube.OPS, *lowered.OPS, *products.OPS, *segments.OPS):
        context.load_op(op)
    return context


def level_of(kernel: flow.Kernel) -> str:
    """The highest level of which it has an op."""
    dialects = {op.dialect_name() for op in walk(kernel.body)}
    return next((level for level in LEVELS if level in dialects), "vec")


def to_text(module: ModuleOp | flow.Kernel) -> str:
    stream = StringIO()
    Printer(stream).print_op(module)
    return stream.getvalue() + "\n"


class _PlacingParser(Parser):
    """Notes where each op stands in the text."""

    renamed_fields = migration.RENAMED_FIELDS

    def __init__(self, context: Context, text: str, file: str) -> None:
        super().__init__(context, text, file)
        self.offsets: dict[Operation, int] = {}
        self.depth = 0

    def parse_operation(self) -> Operation:
        start = self.pos
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.raise_error(f"regions nest deeper than the limit of {MAX_NESTING}")
        op = super().parse_operation()
        self.depth -= 1
        self.offsets[op] = start
        return op


def from_text(text: str, file: str = "<ir>") -> ModuleOp:
    """Verified, and in today's format."""

    def place(offset: int) -> Place:
        start = text.rfind("\n", 0, offset) + 1
        return Place(
            file, text.count("\n", 0, start) + 1, offset - start + 1, text[start:].partition("\n")[0]
        )

    newer = re.compile(r"^\s*flow\.kernel\b.*\bversion=(\d{1,9})\b", re.MULTILINE).search(text)
    if newer and int(newer[1]) > flow.FORMAT_VERSION:
        message = f"this IR has format version {newer[1]}, and this ascdsl reads up to {flow.FORMAT_VERSION}"
        raise AscError(message, place(newer.start(1)))
    context = new_context()
    for old in migration.RETIRED_OPS:
        context.load_op(old)
    parser = _PlacingParser(context, text, file)
    try:
        module = parser.parse_module()
    except ParseError as error:
        raise AscError(error.msg, place(error.span.start)) from None
    except (DiagnosticException, ValueError, TypeError, IndexError, AssertionError) as error:
        raise AscError(f"cannot read this as IR: {error}", place(min(parser.pos, len(text)))) from None
    try:
        _verify_ops(module)
        for kernel in flow.kernels(module):
            migration.upgrade(kernel)
        _verify(module)
    except Illegal as error:
        raise AscError(f"illegal IR: {error}", place(_offset_of(error.op, parser.offsets))) from None
    return module


def _offset_of(op: Operation | None, offsets: Mapping[Operation, int]) -> int:
    while op is not None and op not in offsets:
        op = op.parent_op()
    return 0 if op is None else offsets[op]


def verify(module: ModuleOp) -> None:
    """Raise AscError, at the line of the `.asc` file that the op at fault comes from."""
    try:
        _verify(module)
    except Illegal as error:
        inside = error.op.parent_op() is not module or isinstance(error.op, flow.Kernel)
        place = flow.kernel_of(error.op).place(getattr(error.op, "line", 0)) if inside else None
        raise AscError(f"illegal IR: {error}", place) from None


def _verify(module: ModuleOp) -> None:
    _verify_ops(module)
    for kernel in flow.kernels(module):
        check_kernel(kernel)
        for task in kernel.tasks:
            check_tile_task(task)
        for op in walk(kernel.body):
            op.check_in_place()
            if isinstance(op, nest.Generic):
                check_nest(op)


def _verify_ops(module: ModuleOp) -> None:
    for op in module.walk(region_first=True):  # an op's own check takes those inside it to be well formed
        if op is module:
            continue
        if not isinstance(op, Op) or (op.parent_op() is module and not isinstance(op, flow.Kernel)):
            raise Illegal(op, "does not belong here; a module holds flow.kernel ops, which hold ours")
        try:
            op.verify_()
        except Illegal:
            raise
        except DiagnosticException as error:
            raise Illegal(op, str(error)) from None
