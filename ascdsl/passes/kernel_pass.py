"""The base of the built-in passes, which all work on one kernel at a time."""

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ascdsl.dialects import flow


class KernelPass(ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in flow.kernels(op):
            self.rewrite(kernel)

    @abstractmethod
    def rewrite(self, kernel: flow.Kernel) -> None: ...
