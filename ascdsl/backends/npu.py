"""The emitted C++, built by the user's CANN and launched through ACL. It has not yet run on a device."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ascdsl.backends.ascendc import emit
from ascdsl.backends.ascendc.driver.cache import cached
from ascdsl.backends.ascendc.driver.process import DRIVER, Build, Process, adapter, pack_numbers, refuse
from ascdsl.backends.ascendc.driver.tools import run_tools
from ascdsl.backends.ascendc.interface import c_header, interfaces
from ascdsl.backends.program import Numbers
from ascdsl.dialects import flow
from ascdsl.errors import AscError

TIMED_CALLS = 20
_INSTALLED = [
    f"{root}/Ascend/{name}" for root in ("~", "/usr/local") for name in ("cann", "ascend-toolkit/latest")
]
_PROJECT = """\
cmake_minimum_required(VERSION 3.16)
set(SOC_VERSION {soc})
include(cann.cmake)
project(ascdsl_npu LANGUAGES ${{ASCDSL_LANGUAGES}})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)  # the folder moves into the cache
ascdsl_add_kernels({library} kernel.cpp)
add_library(adapter MODULE adapter.cpp)
target_link_libraries(adapter PRIVATE {library})
add_executable(driver main.cpp)
target_compile_features(driver PRIVATE cxx_std_17)
target_link_libraries(driver PRIVATE {library} ${{CMAKE_DL_LIBS}})
"""


def prepare(kernel: flow.Kernel) -> Process:
    """Each run also times the kernel, and leaves that in `measured_us`."""
    project = _Project(kernel)
    project.require_card()
    return Process(kernel, "npu", project.build, TIMED_CALLS)


def launcher(kernel: flow.Kernel) -> Launcher:
    """For a process that has already set up ACL, as torch_npu does."""
    return Launcher(kernel, _Project(kernel).build().library)


class Launcher:
    """A built kernel, loaded into this process. It never waits, copies or allocates."""

    def __init__(self, kernel: flow.Kernel, library: Path) -> None:
        self.kernel, self.interface = kernel, interfaces([kernel])[0]
        try:
            loaded = ctypes.CDLL(str(library))
        except OSError as error:
            raise AscError(f"cannot load '{kernel.title}': {error}; source CANN's set_env.sh first") from None
        self._size, self._call = loaded.ascdsl_adapted_size, loaded.ascdsl_adapted_call
        self._size.restype = self._call.restype = ctypes.c_char_p
        self._call.argtypes = [ctypes.c_void_p] * 4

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
        if problem is not None:
            refuse(self.kernel, numbers, problem.decode(errors="replace"))


def find_cann() -> Path:
    chosen = [
        (name, os.environ[name]) for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME") if os.getenv(name)
    ]
    for place in [chosen[0][1]] if chosen else map(os.path.expanduser, _INSTALLED):
        if Path(place, "include/acl/acl.h").is_file():
            return Path(place).resolve()
    where = (
        "{} is {}, which has no include/acl/acl.h".format(*chosen[0])
        if chosen
        else "ASCEND_HOME_PATH is not set"
    )
    raise AscError(
        f"the npu backend needs Huawei's CANN toolkit, and none was found ({where}). "
        "Install it and source its set_env.sh; without an NPU, the cpu backend runs the same C++"
    )


class _Project:
    def __init__(self, kernel: flow.Kernel) -> None:
        self.title, self.cann = kernel.title, find_cann()
        if not shutil.which("cmake"):
            raise AscError("the npu backend builds with CMake 3.16 or later, and cmake was not found")
        source = emit([kernel])
        # One process may load many kernels, and the loader tells libraries apart by name.
        library = "kernel_" + hashlib.sha256(source.encode(errors="replace")).hexdigest()[:16]
        self.files = {
            "CMakeLists.txt": _PROJECT.format(soc=kernel.chip.vendor_name, library=library),
            "kernel.cpp": source,
            "kernel.h": c_header([kernel]),
            "adapter.cpp": '#include "kernel.h"\n' + adapter(kernel),
            **{name: (DRIVER / name).read_text("utf-8") for name in ("cann.cmake", "device.h", "main.cpp")},
        }
        self.versions = [
            path.read_text(errors="replace") for path in sorted(self.cann.glob("*/version.info"))
        ]
        libraries = filter(None, [os.getenv("LD_LIBRARY_PATH"), str(self.cann / "lib64")])
        self.environment = {"ASCEND_HOME_PATH": str(self.cann), "LD_LIBRARY_PATH": ":".join(libraries)}

    def build(self) -> Build:
        folder = cached([str(self.cann), *self.versions, *self.files.values()], self._build) / "build"
        return Build(folder / "driver", folder / "libadapter.so", self.environment)

    def _build(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).write_text(text, "utf-8")
        steps = [
            ["cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"],
            ["cmake", "--build", "build"],
        ]
        run_tools(steps, folder, f"CANN at {self.cann} could not build '{self.title}'", self.environment)

    def require_card(self) -> None:
        if self.cann not in _with_card:
            what = (
                f"the npu backend found CANN at {self.cann}, but no usable NPU or driver (see `npu-smi info`)"
            )
            run_tools([[str(self.build().driver)]], self.cann, what, self.environment)
            _with_card.add(self.cann)


_with_card: set[Path] = set()
