"""The emitted C++, built by the user's CANN and launched through ACL. It has not yet run on a device."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ascdsl.backends.ascendc.driver.cann import Cann, built_as_asc, find_cann, kernel_project
from ascdsl.backends.ascendc.driver.process import Build, Process, pack_numbers, refuse
from ascdsl.backends.ascendc.driver.tools import run_tools
from ascdsl.backends.ascendc.interface import LAUNCH_FAILED, interfaces
from ascdsl.backends.program import Numbers
from ascdsl.dialects import flow
from ascdsl.errors import AscError

_THREAD_LEVEL = 0  # ACL_RT_THREAD_LEVEL
_unregistered: dict[Path, AscError] = {}  # a library is loaded only once, so its error shows only once


class DeviceProcess(Process):
    timed_calls = 20
    most_seconds = 120  # for any other ACL call that hangs: the driver gives up on a stream sooner


def prepare(kernel: flow.Kernel) -> Process:
    """Each run also times the kernel, and leaves that in `measured_us`."""
    cann, project = Cann(find_cann()), kernel_project(kernel)
    return DeviceProcess(
        kernel, "npu", lambda: Build(cann.driver(), cann.library(project, kernel.title), cann.environment)
    )


def card() -> str:
    """ACL's name for the chip of device 0."""
    return _card(find_cann())


@cache
def _card(home: Path) -> str:
    cann = Cann(home)
    what = f"the npu backend found CANN at {home}, but no usable NPU or driver (see `npu-smi info`)"
    output = run_tools([[str(cann.driver())]], home, what, cann.environment, DeviceProcess.most_seconds)
    # ACL may print its log around the name.
    name = output.partition("card: ")[2].partition("\n")[0]
    if name == "none":
        raise AscError(f"{what}:\naclrtGetSocName names no chip")
    return name


def is_built_as_on_cann_8_1(kernel: flow.Kernel) -> bool:
    """With this machine's CANN: so with a TPipe, and with no load going around L2."""
    return not built_as_asc(_library(kernel))


def launcher(kernel: flow.Kernel) -> Launcher:
    """For a process that has already set up ACL, as torch_npu does."""
    return Launcher(kernel, _library(kernel))


def _library(kernel: flow.Kernel) -> Path:
    return Cann(find_cann()).library(kernel_project(kernel), kernel.title)


class Launcher:
    """A built kernel, loaded into this process. It never waits, copies or allocates."""

    def __init__(self, kernel: flow.Kernel, library: Path) -> None:
        self.kernel, self.interface = kernel, interfaces([kernel])[0]
        try:
            self._acl = ctypes.CDLL("libascendcl.so")
            self._acl.aclrtGetLastError(_THREAD_LEVEL)  # an earlier error is not the library's
            loaded = ctypes.CDLL(str(library))
        except OSError as error:
            raise AscError(f"cannot load '{kernel.title}': {error}; source CANN's set_env.sh first") from None
        self._size, self._call = loaded.ascdsl_adapted_size, loaded.ascdsl_adapted_call
        self._size.restype = self._call.restype = self._acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
        self._call.argtypes = [ctypes.c_void_p] * 4
        # Loading registers the device code. If that fails, CANN 8.1's launches silently do nothing.
        if status := self._acl.aclrtGetLastError(_THREAD_LEVEL):
            _unregistered[library] = self._failure(f"loading the kernel failed with ACL status {status}")
        if library in _unregistered:
            raise _unregistered[library]

    def workspace_bytes(self, numbers: Numbers) -> int:
        size = ctypes.c_int64()
        self._check(self._size(pack_numbers(self.interface, numbers), ctypes.byref(size)), numbers)
        return size.value

    def launch(self, numbers: Numbers, pointers: Mapping[str, int], workspace: int, stream: int) -> None:
        """Queue the kernel on an `aclrtStream`. `pointers` has each tensor's device address."""
        addresses = [pointers[tensor.title] for tensor in self.interface.tensors]
        tensors = (ctypes.c_void_p * len(addresses))(*addresses)
        self._check(self._call(tensors, pack_numbers(self.interface, numbers), workspace, stream), numbers)

    def _check(self, problem: bytes | None, numbers: Numbers) -> None:
        if problem == LAUNCH_FAILED.encode():
            raise self._failure(LAUNCH_FAILED)
        if problem is not None:
            refuse(self.kernel, numbers, problem.decode(errors="replace"))

    def _failure(self, what: str) -> AscError:
        detail = (self._acl.aclGetRecentErrMsg() or b"ACL gives no reason").decode(errors="replace")
        return AscError(f"'{self.kernel.title}' failed on npu: {what}: {detail}")
