"""Runs the cores of one block together, for the tools that walk a task's code and cannot stop halfway."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Condition
from typing import Any

from ascdsl.errors import AscError
from ascdsl.targets.chip import VECTOR_CORES


class _DeadlockError(AscError):
    pass


class Block:
    """Its members are numbered as in `flow.Task.place_of`. A report may carry something, such as its time."""

    def __init__(self) -> None:
        # By sender, receiver and id.
        self.reports: dict[tuple[int, int, int], deque[Any]] = defaultdict(deque)
        self.changed = Condition()
        self.awaited: dict[int, int | None] = {}  # for each member that has not ended

    def run(self, members: Mapping[int, Callable[[], None]]) -> None:
        self.awaited = dict.fromkeys(members)
        if len(members) == 1:
            self._run(*next(iter(members.items())))
            return
        with ThreadPoolExecutor(len(members)) as pool:
            futures = [pool.submit(self._run, *member) for member in members.items()]
        failures = [failure for future in futures if (failure := future.exception())]
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, _DeadlockError))

    def _run(self, member: int, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self.changed:
                del self.awaited[member]
                self.changed.notify_all()

    def send(self, member: int, id: int, content: Any = None) -> None:
        with self.changed:
            for partner in _partners(member):
                self.reports[member, partner, id].append(content)
            self.changed.notify_all()

    def receive(self, member: int, id: int) -> list[Any]:
        with self.changed:
            self.awaited[member] = id
            self.changed.wait_for(
                lambda: self._may_go_on(member) or not any(map(self._may_go_on, self.awaited))
            )
            if not self._may_go_on(member):
                raise _DeadlockError(
                    f"deadlock: a core waits at cross-core flag {id} for a report that never comes"
                )
            self.awaited[member] = None
            return [self.reports[partner, member, id].popleft() for partner in _partners(member)]

    def _may_go_on(self, member: int) -> bool:
        id = self.awaited[member]
        return id is None or all(self.reports[partner, member, id] for partner in _partners(member))


def _partners(member: int) -> range:
    return range(1) if member else range(1, 1 + VECTOR_CORES)
