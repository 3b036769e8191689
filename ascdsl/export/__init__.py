"""A CMake project that needs no Python: the kernels, a C header, and a self-test with its data.

project     the project's files; the fixed ones are in `template/`
self_test   which calls are stored, and their data
folder      writing the files, never over one that is not ours
"""

from ascdsl.export.folder import write_folder
from ascdsl.export.project import project_files
from ascdsl.export.self_test import generated_calls

__all__ = ["generated_calls", "project_files", "write_folder"]
