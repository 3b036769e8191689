"""A folder that looks like an installed CANN, with our host runtime behind it.

It shows that the build rules and the driver work as we read the vendor's; it cannot show that we read right.
"""

import shutil
import subprocess
from pathlib import Path

from ascdsl.backends.cpu import RUNTIME, RUNTIME_FLAGS

HERE = Path(__file__).parent


def build_library(folder):
    """The host runtime as libascendcl.so, with the spy of spy.cpp in front of its ACL calls."""
    flags = ["c++", "-std=c++17", "-fPIC", *RUNTIME_FLAGS, f"-I{RUNTIME}"]
    flags += ["-Drun_cores=really_run_cores", "-shared", "-pthread", "-Wl,-soname,libascendcl.so"]
    sources = [path for path in RUNTIME.glob("*.cpp") if path.name != "acl.cpp"]
    library = folder / "libascendcl.so"
    subprocess.run([*flags, HERE / "spy.cpp", *sources, "-o", library], check=True)
    return library


def install(home, library, generation):
    """`generation` is "legacy", for the CMake function of 8.1, or "asc", for the language of later ones."""
    shutil.copytree(RUNTIME, home / "tikcfw", ignore=shutil.ignore_patterns("*.cpp", "acl"))
    shutil.copytree(RUNTIME / "acl", home / "include/acl")
    modules = "compiler/tikcpp/ascendc_kernel_cmake" if generation == "legacy" else "lib64/cmake"
    shutil.copytree(HERE / generation, home / modules)
    (home / "lib64").mkdir(exist_ok=True)
    shutil.copy(library, home / "lib64")
    shutil.copy(HERE / "stub.cpp", home)
    return home
