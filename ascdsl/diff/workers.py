"""Running independent jobs on several cores."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_WORKERS = 4  # each may hold a few hundred megabytes
_jobs: list[Callable[[], Any]] = []


def in_parallel(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """The results, in order. Workers are forked, because IR and plug-ins cannot be pickled."""
    workers = min(len(jobs), len(os.sched_getaffinity(0)), _MOST_WORKERS) if sys.platform == "linux" else 1
    if workers < 2:
        yield from (job() for job in jobs)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (jobs,))
    try:
        yield from pool.map(_run, range(len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def _start(jobs: Sequence[Callable[[], Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback
    _jobs.extend(jobs)


def _run(index: int) -> Any:
    return _jobs[index]()
