"""The emitted C++ itself, built by the host's compiler against our own `kernel_operator.h`.

The runtime and the driver are built once, optimised. A kernel only makes calls into them, so it is
built without optimisation, which is several times quicker.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ascdsl.backends.ascendc import emit
from ascdsl.backends.ascendc.driver.cache import cached
from ascdsl.backends.ascendc.driver.process import DRIVER, Build, Process, adapter
from ascdsl.backends.ascendc.driver.tools import run_tools
from ascdsl.backends.program import Numbers
from ascdsl.backends.runner import Array
from ascdsl.backends.strided import memory_of
from ascdsl.dialects import flow
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory

RUNTIME = DRIVER.parent / "runtime"
# None of these changes a result; contraction would. The runtime reads the same bytes as many types.
RUNTIME_FLAGS = ("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing")
_QUICKLY = (
    "-O0",
    "-pipe",
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
    "-fvisibility-inlines-hidden",
)
_SANITIZE = ("-fsanitize=address", "-g1")
# A kernel finds every symbol in the driver, and linking it to no library saves a third of the build.
_UNLINKED = ("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-nostdlib",)


def prepare(kernel: flow.Kernel, sanitize: bool = False) -> Process:
    """With `sanitize`, the kernel and the runtime are built with AddressSanitizer."""
    compiler = _compiler(os.environ.get("CXX", ""), os.environ.get("PATH", ""))
    files = {"kernel.cpp": emit([kernel]), "adapted.cpp": '#include "kernel.cpp"\n' + adapter(kernel)}
    flags = [*_QUICKLY, "-ffp-contract=off", "-fPIC", "-shared", *(_SANITIZE if sanitize else _UNLINKED)]

    def build_kernel(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        compiler.run([*flags, "adapted.cpp", "-o", "kernel.so"], folder, f"the C++ of '{kernel.title}'")

    def build() -> Build:
        driver = _driver(compiler, sanitize)
        library = cached([driver.name, *flags, *files.values()], build_kernel) / "kernel.so"
        # Leak checks need ptrace, which many containers forbid.
        options = "detect_leaks=0:" + os.environ.get("ASAN_OPTIONS", "")
        return Build(driver / "driver", library, {"ASAN_OPTIONS": options})

    return _HostProcess(kernel, "cpu", build)


class _HostProcess(Process):
    def __call__(self, numbers: Numbers, tensors: Mapping[str, Array]) -> None:
        # The child holds a copy of every tensor, and an output's own pages may be untouched so far.
        copies = sum(memory_of(tensors[n]).nbytes * (1 + (role == "out")) for n, role in self.roles.items())
        require_memory(copies, f"running '{self.kernel.title}' on cpu")
        super().__call__(numbers, tensors)


@dataclass(frozen=True)
class _Compiler:
    command: tuple[str, ...]
    tuning: tuple[str, ...]
    identity: str  # its predefined macros: its version, and the features of this CPU

    def run(self, arguments: list[str], folder: Path, what: str) -> None:
        command = [*self.command, "-std=c++17", f"-I{RUNTIME}", *arguments]
        run_tools([command], folder, f"{self.command[0]} could not build {what}")


@cache
def _compiler(chosen: str, path: str) -> _Compiler:
    try:
        given = shlex.split(chosen)
    except ValueError as error:
        raise AscError(f"CXX is '{chosen}', which is not a command: {str(error).lower()}") from None
    for name, *options in [given] if given else [["c++"], ["g++"], ["clang++"]]:
        if found := shutil.which(name, path=path):
            command = (os.path.abspath(found), *options)
            break
    else:
        raise AscError(
            (f"CXX is '{chosen}', which was not found" if given else "no C++ compiler was found")
            + ", and the cpu backend needs one. Install g++ (`sudo apt install g++` on Debian and Ubuntu, "
            "`sudo dnf install gcc-c++` on Fedora and openEuler), or set CXX; the numpy backend needs none"
        )

    def tuned(*tuning: str) -> _Compiler:
        probe = [*command, "-std=c++17", *tuning, "-dM", "-E", "-x", "c++", os.devnull]
        macros = run_tools([probe], RUNTIME, f"{name} is not a working C++17 compiler")
        return _Compiler(command, tuning, macros)

    try:
        return tuned("-march=native")
    except AscError:
        return tuned()


def runtime_files() -> list[Path]:
    return sorted([*RUNTIME.rglob("*.h"), *RUNTIME.glob("*.cpp")])


@cache
def _sources() -> dict[Path, str]:
    found = [*runtime_files(), DRIVER / "device.h", DRIVER / "main.cpp"]
    return {path: path.read_text(encoding="utf-8") for path in found}


def _driver(compiler: _Compiler, sanitize: bool) -> Path:
    """The folder of the executable that holds the driver and the runtime."""
    flags = [*RUNTIME_FLAGS, "-pthread", *(_SANITIZE if sanitize else ())]
    optimised = ["-O1"] if sanitize else ["-O2", "-ftree-vectorize", *compiler.tuning]
    what = "the host runtime" + (" with AddressSanitizer" if sanitize else "")

    def build(folder: Path) -> None:
        def compile_one(source: Path) -> None:
            level = optimised if source.parent == RUNTIME else ["-O0"]
            compiler.run([*flags, *level, "-c", str(source)], folder, what)

        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_one, [path for path in _sources() if path.suffix == ".cpp"]))
        objects = sorted(map(str, folder.glob("*.o")))
        compiler.run([*flags, *objects, "-rdynamic", "-ldl", "-o", "driver"], folder, what)
        for path in objects:  # every use of an entry reads all its files
            os.remove(path)

    return cached([*compiler.command, compiler.identity, *flags, *optimised, *_sources().values()], build)
