"""Running independent jobs on several cores, in processes that end when this one does.

The standard pools will not do: their workers outlive a killed parent, and they do not say why one died.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from ascdsl.errors import AscError
from ascdsl.system.signals import not_ignored, unwinding_on

T = TypeVar("T")
Jobs = Sequence[Callable[[], T]]
Outcome = tuple[Any, Exception | None]  # a job's result, or what it raised

_MOST_WORKERS = 4  # each may hold a few hundred megabytes
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FORK = multiprocessing.get_context("fork")  # because IR and plug-ins cannot be pickled


def in_parallel(jobs: Jobs[T], names: Sequence[object], workers: int | None = None) -> Iterator[T]:
    """The results, in order. `names` say which job it was, if a worker dies."""
    if workers is None:
        workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if sys.platform == "linux" else 1
    if (workers := min(workers, len(jobs))) < 2:
        yield from (job() for job in jobs)
        return
    pool: dict[Connection, BaseProcess] = {}
    running: dict[Any, int] = {}  # the job at the far end of each pipe
    waiting = iter(range(len(jobs)))
    outcomes: dict[int, Outcome] = {}

    def hand_out(pipe: Connection) -> None:
        if (job := next(waiting, None)) is not None:
            running[pipe] = job
            with suppress(ConnectionError):  # reading finds that the worker has died
                pipe.send(job)

    def collect(pipe: Any) -> None:
        job = running.pop(pipe)
        try:
            outcomes[job] = pipe.recv()
        except (EOFError, OSError):
            outcomes[job] = None, AscError(f"the process that ran {names[job]} {_fate(pool[pipe])}")
        else:
            hand_out(pipe)

    try:
        for _ in range(workers):
            pipe, process = _start(jobs)
            pool[pipe] = process
            hand_out(pipe)
        for job in range(len(jobs)):
            while job not in outcomes:
                collect(wait(running)[0])
            result, error = outcomes.pop(job)
            if error:
                raise error
            yield result
    finally:
        for process in pool.values():
            process.terminate()
        for pipe, process in pool.items():
            process.join()
            pipe.close()


def _fate(process: BaseProcess) -> str:
    process.join()
    if (status := process.exitcode or 0) >= 0:
        return f"ended early, with exit status {status}"
    if status == -signal.SIGKILL:
        return "was killed (SIGKILL), most likely because the machine ran out of memory"
    return f"died of signal {-status} ({signal.strsignal(-status)})"


def _start(jobs: Jobs[Any]) -> tuple[Connection, BaseProcess]:
    ours, theirs = _FORK.Pipe()
    process = _FORK.Process(target=_serve, args=(jobs, theirs), daemon=True)
    # A signal that came before the worker had its handlers would be lost.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        process.start()
    finally:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ours, process


def _serve(jobs: Jobs[Any], pipe: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with unwinding_on({signal.SIGTERM, *not_ignored(*_STOPS)}):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        while True:
            job = jobs[pipe.recv()]
            try:
                pipe.send((job(), None))
            except Exception as error:
                error.add_note(f"In the worker: {traceback.format_exc()}")
                pipe.send((None, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
