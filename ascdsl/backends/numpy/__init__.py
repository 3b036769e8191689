"""The `numpy` backend: the finished vec program on a model of the chip's memory, with every check on.

`stream` lists each core's steps. `legality`, `ordering` and `traffic` check them by address alone.
`machine` then moves the data, and `shadow` follows the garbage in it. `simulator` puts these in order.
"""

from ascdsl.backends.numpy.addresses import check_addresses
from ascdsl.backends.numpy.simulator import Simulator
from ascdsl.backends.runner import Runner
from ascdsl.dialects import flow

__all__ = ["check_addresses", "prepare"]


def prepare(kernel: flow.Kernel) -> Runner:
    return Simulator(kernel)
