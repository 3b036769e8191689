"""Insert the flags between pipes and the barriers within the vector pipe.

Needs allocated tasks in which each block loads first and stores last. Guarantees that every hazard is
ordered, and that sets and waits alternate on every path, zero-trip loops included. The scalar pipe waits
only around an integer that it reads for an instruction, so it runs ahead and one tile's copies overlap
another's arithmetic.

Before:  flow.for { vec.load %x; vec.Exp %y, %x; vec.store %y }
After:   flow.for { wait V_MTE2; vec.load %x; set and wait MTE2_V; wait MTE3_V; vec.Exp %y, %x;
                    set V_MTE2; set and wait V_MTE3; vec.store %y; set MTE3_V }
"""

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.synchronize.barriers import insert_barriers
from ascdsl.passes.vec.synchronize.flags import insert_flags


class Synchronize(KernelPass):
    name = "synchronize"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            if not any(isinstance(op, vec.Flag) for op in walk(task.body)):
                insert_barriers(task)
                insert_flags(task)
