"""Compile a few lines of NumPy-like maths to Ascend C."""

from typing import TYPE_CHECKING

from ascdsl.errors import AscError

if TYPE_CHECKING:
    from ascdsl.api.kernel import Kernel
    from ascdsl.api.module import Module, load, loads

__all__ = ["AscError", "Kernel", "Module", "load", "loads"]


def __getattr__(name: str) -> object:
    """The compiler is imported on first use, so that `ascdsl --help` does not wait for xDSL."""
    if name not in __all__:
        raise AttributeError(f"module 'ascdsl' has no attribute '{name}'")
    from ascdsl.api import module

    return getattr(module, name)
