"""Running a built kernel in a child process, so that a crash cannot take the caller down.

Arrays stream through a socket into the child's device memory. That is several times faster than
filling shared memory, whose small pages fault one by one, and needs no third copy.
"""

from __future__ import annotations

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from ascdsl.backends.ascendc.driver.tools import excerpt
from ascdsl.backends.ascendc.interface import Interface, interfaces
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.backends.runner import Array
from ascdsl.backends.strided import memory_of
from ascdsl.dialects import flow
from ascdsl.errors import AscError
from ascdsl.system.files import reporting

DRIVER = Path(__file__).parent
_REFUSED = 3  # the driver's exit status when a requirement is violated
_ADAPTER = """
extern "C" const char* ascdsl_adapted_size(const void* numbers, int64_t* bytes)
{{ (void)numbers; return {interface.workspace}({numbers}bytes); }}
extern "C" const char* ascdsl_adapted_call(char* const* tensors, const void* numbers, void* w, void* stream)
{{ (void)numbers, (void)tensors; return {interface.launch}({arguments}w, stream); }}
"""


@dataclass(frozen=True)
class Build:
    driver: Path  # main.cpp
    library: Path  # the kernel, with its `adapter`
    environment: Mapping[str, str] = field(default_factory=dict)


def adapter(kernel: flow.Kernel) -> str:
    """C++ that gives a kernel's two functions the one signature that the driver calls."""
    (interface,) = interfaces([kernel])
    values = {tensor: f"tensors[{i}]" for i, tensor in enumerate(interface.tensors)}
    values |= {n: f"((const {n.wide_type}*)numbers)[{i}]" for i, n in enumerate(interface.numbers)}
    return _ADAPTER.format(
        interface=interface,
        numbers="".join(f"{values[number]}, " for number in interface.numbers),
        arguments="".join(f"{values[argument]}, " for argument in interface.arguments),
    )


def role_in_memory(tensor: flow.Tensor) -> str:
    """The gaps of a strided output hold something that must stay."""
    return "inout" if tensor.role == "out" and tensor.strides else tensor.role


def pack_numbers(interface: Interface, numbers: Numbers) -> bytes:
    """The numbers as the adapter reads them."""
    values = ((number.c_type == "double", numbers[number.title]) for number in interface.numbers)
    return b"".join(struct.pack("d", n) if is_real else struct.pack("q", int(n)) for is_real, n in values)


def refuse(kernel: flow.Kernel, numbers: Numbers, message: str) -> NoReturn:
    """Raise what the C++ said, with its source line and values where the Python backends give those."""
    with suppress(KeyError):
        TilingFunction(kernel)(numbers)
    raise AscError(message)


class Process:
    """A `Runner`. What the child prints is part of the error if it fails, and otherwise goes to stderr."""

    timed_calls = 0  # if any, each run leaves the measured time of one call in `measured_us`
    most_seconds: float | None = None  # of waiting for the child to answer

    def __init__(self, kernel: flow.Kernel, backend: str, build: Callable[[], Build]):
        self.kernel, self.backend = kernel, backend
        self.interface: Interface = interfaces([kernel])[0]
        self.roles = {op.title: role_in_memory(op) for op in kernel.parameters if isinstance(op, flow.Tensor)}
        self.measured_us: float | None = None
        self.build = build  # asked before every run, since the cache may have been cleared
        build()

    def __call__(self, numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        build = self.build()
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile() as log:
            for end in (ours, theirs):  # on a busy machine, each refill waits for a time slice
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
            ours.settimeout(self.most_seconds)
            with reporting("run", build.driver):
                child = subprocess.Popen(
                    [str(build.driver), str(build.library), str(self.timed_calls)],
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **build.environment},
                )
            theirs.close()
            try:
                complete, status = self._exchange(ours, numbers, tensors), child.wait(self.most_seconds)
            except (TimeoutError, subprocess.TimeoutExpired):
                complete, status = False, None
            finally:
                child.kill()
                child.wait()
            log.seek(0)
            output = log.read().decode(errors="replace")
        if status == 0 and complete:
            sys.stderr.write(output)
            return
        if status == _REFUSED:
            refuse(self.kernel, numbers, excerpt(output))
        cause = "\n".join(filter(None, [self._ending(status), excerpt(output)])) or f"exit status {status}"
        raise AscError(f"'{self.kernel.title}' failed on {self.backend}: {cause}")

    def _ending(self, status: int | None) -> str:
        """What happened to a child that could not say so itself."""
        if status is None:
            return f"the process hangs: no answer after {self.most_seconds:g} s"
        return f"the process died of {signal.Signals(-status).name}" if status < 0 else ""

    def _exchange(self, child: socket.socket, numbers: Numbers, tensors: Mapping[str, Array]) -> bool:
        """False if the child hung up early."""
        header = struct.pack("2Q", len(self.interface.numbers), len(self.roles))
        header += pack_numbers(self.interface, numbers)
        data = {name: memory_of(tensors[name]).view("u1").data for name in self.roles}
        for name, role in self.roles.items():
            header += struct.pack("3Q", len(data[name]), role != "out", role != "in")
        time = memoryview(bytearray(8))
        try:
            for rest in [
                memoryview(header),
                *(data[name] for name, role in self.roles.items() if role != "out"),
            ]:
                while len(rest):  # `sendall` would have to finish within one timeout
                    rest = rest[child.send(rest) :]
            for rest in [*(data[name] for name, role in self.roles.items() if role != "in"), time]:
                while len(rest):
                    if not (received := child.recv_into(rest)):
                        return False
                    rest = rest[received:]
        except ConnectionError:
            return False
        self.measured_us = struct.unpack("d", time)[0] if self.timed_calls else None
        return True
