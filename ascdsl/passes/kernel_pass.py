"""The base of the built-in passes, which all work on one kernel at a time, or on one of its parts."""

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ascdsl.dialects import flow


class KernelPass(ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in flow.kernels(op):
            for each in kernel.parts or [kernel]:
                self.rewrite(each)

    @abstractmethod
    def rewrite(self, kernel: flow.Kernel) -> None: ...
