"""Cleaning up when a signal asks the process to end."""

import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def unwinding_on(signals: Collection[int]) -> Iterator[None]:
    """Inside, these signals unwind the stack as Ctrl-C does. The process then dies of the one that came."""
    received: list[int] = []
    report = sys.unraisablehook

    def interrupt(*_: object) -> NoReturn:
        raise KeyboardInterrupt

    def receive(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the clean-up short
            interrupt()

    def dropped(failure: Any) -> None:
        """Python drops an exception that lands in a finaliser, so raise it again a moment later."""
        if received and failure.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            report(failure)

    sys.unraisablehook = dropped
    try:
        for number in signals:
            signal.signal(number, receive)
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        sys.unraisablehook = report
        if received:
            signal.raise_signal(received[0])


def not_ignored(*signals: int) -> list[int]:
    """`nohup`, for one, starts a process with SIGHUP ignored, and that must last."""
    return [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
