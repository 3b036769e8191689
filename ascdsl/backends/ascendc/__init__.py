"""Finished vec programs as Ascend C, and what it takes to run that C++.

`emit` prints the file and needs no NumPy. `runtime/` is our own `kernel_operator.h`, for the host's
compiler. `driver/` runs a built kernel, for the `cpu` and `npu` backends.
"""

from ascdsl.backends.ascendc.file import emit

__all__ = ["emit"]
