"""Random well-typed programs through the backends, with each failure shrunk.

case                      a program that can be shrunk, and its text
draft, maths, movement    random statements
views                     transposes, steps, pads and stores to slices
integers                  division, shifts and i64
parameters                optional and strided tensors
sizes, generate           a whole program from a seed, with sizes to run it at
trial, shrink             running one, and making a failure small
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ascdsl.api.settings import Settings
from ascdsl.diff.compare import DEFAULT_BACKENDS
from ascdsl.diff.workers import in_parallel
from ascdsl.fuzz.generate import generate
from ascdsl.fuzz.trial import Failure, run_seed

__all__ = ["Failure", "fuzz", "generate"]


def fuzz(
    seed: int,
    count: int,
    backends: Sequence[str] = DEFAULT_BACKENDS,
    *,
    jobs: int = 1,
    shrinks: bool = True,
    settings: Settings | None = None,
) -> Iterator[Failure | None]:
    """For each of the seeds `seed`, `seed + 1`, ..., its program's failure, or None if it passes."""
    settings = settings or Settings()
    trial = partial(run_seed, backends=backends, settings=settings, shrinks=shrinks)
    seeds = range(seed, seed + count)
    if jobs == 1:
        return map(trial, seeds)
    return in_parallel([partial(trial, seed) for seed in seeds], [f"seed {seed}" for seed in seeds], jobs)
