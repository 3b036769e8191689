"""A standard output on which a failed write is one plain error.

Python's own drops the rest of a short write under PYTHONUNBUFFERED. Otherwise it tries a failed write again
at exit, and prints that exception.
"""

import io
import sys
from typing import Any

from ascdsl.system.files import reporting

_NAME = "standard output"


def checked_stdout() -> io.TextIOWrapper:
    with reporting("write", _NAME):
        file = io.BufferedWriter(_Descriptor(1, "w", closefd=False))
    return io.TextIOWrapper(file, sys.stdout.encoding, sys.stdout.errors, line_buffering=True)


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        with reporting("write", _NAME):
            try:
                return super().write(data)
            except OSError:
                self.close()  # so that nothing tries again
                raise
