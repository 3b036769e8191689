"""The files of an exported project."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from ascdsl.api.invocation import Invocation
from ascdsl.api.variant import Variant
from ascdsl.backends.ascendc.driver.process import DRIVER
from ascdsl.backends.ascendc.file import emit_by_type
from ascdsl.backends.ascendc.interface import c_header, interfaces
from ascdsl.backends.ascendc.names import words
from ascdsl.backends.cpu import RUNTIME, RUNTIME_FLAGS, runtime_files
from ascdsl.export.self_test import case_files

_TEMPLATE = Path(__file__).parent / "template"


def project_files(variants: Sequence[Variant], calls: Sequence[Invocation]) -> dict[str, bytes]:
    """Each file by its path in the project. The self-test makes the `calls`, each of one of the variants."""
    kernels = [variant.lowered() for variant in variants]
    library = words(PurePath(kernels[0].file or kernels[0].title).stem + " kernels")
    copied = {
        "cmake/cann.cmake": DRIVER / "cann.cmake",
        "self_test/device.h": DRIVER / "device.h",
        **{f"self_test/{path.name}": path for path in sorted((_TEMPLATE / "self_test").iterdir())},
        **{f"host/{path.relative_to(RUNTIME)}": path for path in runtime_files()},
    }
    files = {name: path.read_bytes() for name, path in copied.items()}
    texts = emit_by_type(kernels)
    sources = {f"{library}{f'_{type.lower()}' * (len(texts) > 1)}.cpp": text for type, text in texts.items()}
    settings = {
        "SOURCES": " ".join(sources),
        "LIBRARY": library,
        "SOC": kernels[0].chip.vendor_name,
        "RUNTIME_FLAGS": " ".join(RUNTIME_FLAGS),
        # A glob would take brackets in the folder's own path for a pattern.
        "RUNTIME_SOURCES": " ".join(f"host/{path.name}" for path in runtime_files() if path.suffix == ".cpp"),
    }
    for name in ("CMakeLists.txt", "README.md"):
        files[name] = (_TEMPLATE / name).read_bytes()
        for key, value in settings.items():
            files[name] = files[name].replace(f"@{key}@".encode(), value.encode())
    files |= {name: text.encode() for name, text in sources.items()}
    files[f"{library}.h"] = c_header(kernels).encode()
    by_variant = dict(zip(variants, interfaces(kernels), strict=True))
    return files | case_files([(by_variant[call.variant], call) for call in calls], f"{library}.h")
