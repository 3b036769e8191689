"""Everything that runs or prints a program."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ascdsl.errors import AscError

if TYPE_CHECKING:
    from ascdsl.backends.runner import Runner
    from ascdsl.dialects import flow

# Each backend, and the level of IR that it runs.
BACKENDS = {"reference": "tensor", "tiles": "tile", "numpy": "vec", "cpu": "vec", "npu": "vec"}
DEFAULT_BACKEND = "numpy"


def level_for(backend: str) -> str:
    if backend not in BACKENDS:
        raise AscError(f"unknown backend '{backend}'; choose from {', '.join(BACKENDS)}")
    return BACKENDS[backend]


def prepare(backend: str, kernel: flow.Kernel, **options: Any) -> Runner:
    """Ready a kernel that is already at the backend's level."""
    runner: Runner = importlib.import_module(f"{__name__}.{backend}").prepare(kernel, **options)
    return runner
