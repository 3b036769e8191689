"""Whole modules: as text and back, their level, and verification."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError, VerifyException

from ascdsl.dialects import flow, tensor, tile, vec
from ascdsl.dialects.base import Op, walk
from ascdsl.errors import AscError, Place

LEVELS = ("tensor", "tile", "vec")


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, flow.FLOW, tensor.TENSOR, tile.TILE, vec.VEC):
        context.load_dialect(dialect)
    return context


def level_of(kernel: flow.Kernel) -> str:
    dialects = {op.dialect_name() for op in walk(kernel.body)}
    return "tensor" if "tensor" in dialects else "tile" if "tile" in dialects else "vec"


def to_text(module: ModuleOp | flow.Kernel) -> str:
    stream = StringIO()
    Printer(stream).print_op(module)
    return stream.getvalue() + "\n"


def from_text(text: str, file: str = "<ir>") -> ModuleOp:
    try:
        module = Parser(new_context(), text, file).parse_module()
    except ParseError as error:
        before = text[: error.span.start].split("\n")
        line = text.split("\n")[len(before) - 1]
        raise AscError(error.msg, Place(file, len(before), len(before[-1]) + 1, line)) from None
    verify(module)
    return module


def verify(module: ModuleOp) -> None:
    for op in walk(module.body.block):
        if not isinstance(op, Op) or isinstance(op, flow.Kernel) != (op.parent_op() is module):
            raise AscError(f"illegal IR: {op.name} does not belong here; a module holds flow.kernel ops")
    # Innermost first: a kernel's own check takes its ops to be well formed.
    for op in sorted(walk(module.body.block), key=lambda op: isinstance(op, flow.Kernel)):
        try:
            op.verify_()
        except VerifyException as error:
            raise AscError(f"illegal IR: {error}", flow.kernel_of(op).place(op.line)) from None
