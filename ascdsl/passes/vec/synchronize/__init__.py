"""Insert the flags between pipes, and the barriers within them.

Needs allocated tasks. One that has a flag already is its author's, and is left alone. Guarantees that any
two ops that may touch one byte, which either writes, run in program order, and that sets and waits
alternate on every path, zero-trip loops included. It takes the ops at their word: a load that is not `fresh`
needs nothing that an earlier trip stored, a store that says `once` overlaps no other store, and ops with one
`disjoint` label do not conflict within a trip.

It works from the ops' effects and the core's description alone, so it suits any set of pipes:

    channels   a buffer that several pipes use is handed from one to the next, and back for a later trip
    hazards    any other conflict gets a barrier if it is within a pipe, or else a handshake

Before:  flow.for { vec.load %x; vec.Exp %y, %x; vec.store %y }
After:   flow.for { wait V_MTE2; vec.load %x; set MTE2_V;
                    wait MTE2_V; wait MTE3_V; vec.Exp %y, %x; set V_MTE2; set V_MTE3;
                    wait V_MTE3; vec.store %y; set MTE3_V }
"""

from ascdsl.analysis.effects import Effects
from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.passes.kernel_pass import KernelPass
from ascdsl.passes.vec.synchronize.channels import Channels
from ascdsl.passes.vec.synchronize.hazards import Hazards
from ascdsl.targets.chip import Core, Geometry


class Synchronize(KernelPass):
    name = "synchronize"

    def rewrite(self, kernel: flow.Kernel) -> None:
        for task in kernel.tasks:
            if not any(type(op) in (vec.SetFlag, vec.WaitFlag) for op in walk(task.body)):
                synchronize(task, task.core, kernel.chip.geometry)


def synchronize(task: flow.Task, core: Core, geometry: Geometry) -> None:
    effects = Effects(task, geometry)
    channels = Channels(task, effects, core)
    channels.insert_flags()
    Hazards(task, effects, core, channels).order_all()
    channels.return_early()
