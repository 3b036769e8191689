"""The base of the built-in passes, which all work on one kernel at a time."""

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from ascdsl.dialects import flow
from ascdsl.dialects.base import walk


class KernelPass(ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in flow.kernels(op):
            self.rewrite(kernel)

    @abstractmethod
    def rewrite(self, kernel: flow.Kernel) -> None: ...


def erase(op: Operation) -> None:
    assert op.parent is not None
    op.parent.erase_op(op)


def erase_unused(block: Block) -> None:
    """Remove the pure ops whose results nothing uses."""
    for op in reversed(list(walk(block))):
        if op.pure and all(result.first_use is None for result in op.results):
            erase(op)
