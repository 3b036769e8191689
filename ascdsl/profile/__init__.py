"""Estimates how long a finished vec program takes, without data. docs/profiling.md has the model.

`traffic` counts what every core copies, `chip` prices that against L2 and HBM, and `pipes` times the
slowest cores. `estimate` joins them into a `Report`, which `text`, `trace` and `svg` present.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ascdsl.profile.estimate import Report, profile

__all__ = ["Report", "profile"]


def __getattr__(name: str) -> object:
    """The model is imported on first use, so that the compiler can read `parameters` alone."""
    if name not in __all__:
        raise AttributeError(f"module 'ascdsl.profile' has no attribute '{name}'")
    from ascdsl.profile import estimate

    return getattr(estimate, name)
