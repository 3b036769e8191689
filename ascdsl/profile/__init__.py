"""Estimates how long a finished vec program takes, without data. docs/profiling.md has the model.

`traffic` counts what every core copies, `chip` prices that against L2 and HBM, `code` sizes the scalar
unit's work, and `pipes` times the slowest cores. `estimate` joins them into a `Report`, which `text`, `trace`
and `svg` present.
"""

from ascdsl.profile.estimate import Report, profile

__all__ = ["Report", "profile"]
