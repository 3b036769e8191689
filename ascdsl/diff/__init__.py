"""Differential testing: a kernel on the backends, against what its reference allows.

intervals, bounds   the results that the promised accuracy allows, element by element
narrowing           the same, where a deep chain would widen the intervals to nothing
tally               how many elements were really held to a narrow range
compare             one call on several backends
blame               the first pass after which a call goes wrong
values, domains     inputs of several kinds, made from a seed, and the ranges that a kernel needs them in
requirements        numbers that a kernel accepts
reach, shapes       extents that are awkward, or that run each task
strides             gaps, swapped axes and repeated rows for strided tensors
sweep               the cases that `ascdsl diff` runs by default
workers             variants on several cores
report              the table, and the account of a failure
"""

from ascdsl.diff.blame import blame
from ascdsl.diff.compare import Expectation, Outcome, check
from ascdsl.diff.sweep import sweep
from ascdsl.diff.values import Case

__all__ = ["Case", "Expectation", "Outcome", "blame", "check", "sweep"]
