"""The user's CANN toolkit: finding it, and building the driver and the kernels with it."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ascdsl.backends.ascendc import emit
from ascdsl.backends.ascendc.driver.cache import cached
from ascdsl.backends.ascendc.driver.process import DRIVER, adapter
from ascdsl.backends.ascendc.driver.tools import run_tools
from ascdsl.backends.ascendc.interface import c_header
from ascdsl.dialects import flow
from ascdsl.errors import AscError

_INSTALLED = [
    f"{root}/Ascend/{name}" for root in ("~", "/usr/local") for name in ("cann", "ascend-toolkit/latest")
]
_DRIVER_PROJECT = """\
cmake_minimum_required(VERSION 3.16)
project(ascdsl_driver LANGUAGES CXX)
add_executable(driver main.cpp)
target_compile_features(driver PRIVATE cxx_std_17)
target_include_directories(driver PRIVATE "$ENV{ASCEND_HOME_PATH}/include")
target_link_directories(driver PRIVATE "$ENV{ASCEND_HOME_PATH}/lib64")
target_link_libraries(driver PRIVATE ascendcl ${CMAKE_DL_LIBS})
"""
_KERNEL_PROJECT = """\
cmake_minimum_required(VERSION 3.16)
set(SOC_VERSION {soc})
include(cann.cmake)
project(ascdsl_npu LANGUAGES ${{ASCDSL_LANGUAGES}})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)  # the libraries move into the cache
ascdsl_add_kernels({library} kernel.cpp)
add_library(adapter MODULE adapter.cpp)
target_link_libraries(adapter PRIVATE {library})
if(ASC_FOUND)
    file(TOUCH "${{CMAKE_BINARY_DIR}}/{marker}")
endif()
"""
_ASC_MARKER = "built-as-asc"
_PRODUCTS = ("driver", "*.so", "lib/*.so", _ASC_MARKER)
# CANN 8.1's scripts work with no other generator, whatever $CMAKE_GENERATOR asks for.
_STEPS = (
    ("cmake", "-S", ".", "-B", "build", "-G", "Unix Makefiles", "-DCMAKE_BUILD_TYPE=Release"),
    ("cmake", "--build", "build"),
)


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


def kernel_project(kernel: flow.Kernel) -> dict[str, str]:
    """The files that build `libadapter.so`."""
    source = emit([kernel])
    # One process may load many kernels, and the loader tells libraries apart by name.
    library = "kernel_" + hashlib.sha256(source.encode(errors="replace")).hexdigest()[:16]
    rules = _KERNEL_PROJECT.format(soc=kernel.chip.vendor_name, library=library, marker=_ASC_MARKER)
    return {
        "CMakeLists.txt": rules,
        "cann.cmake": (DRIVER / "cann.cmake").read_text("utf-8"),
        "kernel.cpp": source,
        "kernel.h": c_header([kernel]),
        "adapter.cpp": '#include "kernel.h"\n' + adapter(kernel),
    }


def built_as_asc(library: Path) -> bool:
    """Whether CMake's `ASC` language built it, which CANN has from 8.5 on."""
    return library.with_name(_ASC_MARKER).exists()


class Cann:
    def __init__(self, home: Path) -> None:
        if not shutil.which("cmake"):
            raise AscError("the npu backend builds with CMake 3.16 or later, and cmake was not found")
        self.home = home
        self.versions = [path.read_text(errors="replace") for path in sorted(home.glob("*/version.info"))]
        libraries = filter(None, [os.getenv("LD_LIBRARY_PATH"), str(home / "lib64")])
        self.environment = {
            "ASCEND_HOME_PATH": str(home),
            "LD_LIBRARY_PATH": ":".join(libraries),
            "TMPDIR": tempfile.gettempdir(),  # only a build has a folder of its own
        }

    def driver(self) -> Path:
        files = {name: (DRIVER / name).read_text("utf-8") for name in ("device.h", "main.cpp")}
        return self._build(files | {"CMakeLists.txt": _DRIVER_PROJECT}, "ascdsl's driver") / "driver"

    def library(self, project: Mapping[str, str], title: str) -> Path:
        return self._build(project, f"'{title}'") / "libadapter.so"

    def _build(self, files: Mapping[str, str], what: str) -> Path:
        def build(entry: Path) -> None:
            # Not in the cache, whose path may hold a space: that breaks CANN 8.1's scripts.
            with tempfile.TemporaryDirectory(prefix="ascdsl-") as scratch:
                for name, text in files.items():
                    Path(scratch, name).write_text(text, "utf-8")
                failed = f"CANN at {self.home} could not build {what}"
                run_tools(_STEPS, Path(scratch), failed, self.environment | {"TMPDIR": scratch})
                built = Path(scratch, "build")
                (entry / "lib").mkdir()
                for product in (path for pattern in _PRODUCTS for path in built.glob(pattern)):
                    shutil.copy(product, entry / product.relative_to(built))

        return cached([str(self.home), *self.versions, *files.values()], build)
