"""Which barriers lie between each pair of instructions that would race on one pipe."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from ascdsl.backends.access import Call
from ascdsl.dialects import vec

# An MTE3 barrier orders writes to device memory, whose addresses may come from a tensor.
PRUNED_PIPES = ("V", "MTE2")


class Since(NamedTuple):
    """What has happened, along one path, since some instructions started."""

    pipe: str  # theirs
    barriers: frozenset[vec.Barrier] = frozenset()  # passed on that pipe
    knowing: frozenset[str] = frozenset()  # the other pipes, and the raised flags, that saw them finish


# The instructions that nothing but a barrier has ordered before what follows. Paths join by union.
Pending: TypeAlias = frozenset[tuple[Since, frozenset[Call]]]
Groups: TypeAlias = dict[Since, frozenset[Call]]


def merged(groups: list[tuple[Since, frozenset[Call]]]) -> Groups:
    result: Groups = {}
    for since, calls in groups:
        result[since] = result[since] | calls if since in result else calls
    return result


class Hazards:
    def __init__(self) -> None:
        self.needs: set[frozenset[vec.Barrier]] = set()  # of each, one barrier at least must stay
        self.apart: dict[Call, set[Call]] = defaultdict(set)

    def start(self, groups: Groups, call: Call) -> Groups:
        if call.pipe not in PRUNED_PIPES or not call.operands:
            return groups
        for since, calls in sorted(groups.items(), key=lambda group: len(group[0].barriers)):
            if since.pipe == call.pipe and since.barriers and since in groups and self._meets(call, calls):
                self.needs.add(since.barriers)
                # One of these barriers stays, so whatever came before them all is settled.
                groups = {s: older for s, older in groups.items() if not since.barriers <= s.barriers}
        now = Since(call.pipe)
        return groups | {now: groups.get(now, frozenset()) | {call}}

    def _meets(self, call: Call, others: frozenset[Call]) -> bool:
        apart = self.apart[call]
        if any(call.conflict(other) for other in others - apart):
            return True
        apart |= others
        return False

    def barrier(self, groups: Groups, op: vec.Barrier) -> Groups:
        if op.pipe == "ALL":
            return {}
        return merged(
            [
                (since._replace(barriers=since.barriers | {op}) if since.pipe == op.pipe else since, calls)
                for since, calls in groups.items()
            ]
        )

    def flag(self, groups: Groups, op: vec.Flag, id: int) -> Groups:
        (source, target), flag = op.event.split("_"), f"{op.event} {id}"
        after = []
        for since, calls in groups.items():
            knowing = since.knowing
            if isinstance(op, vec.SetFlag) and (source == since.pipe or source in knowing):
                knowing |= {flag}
            elif isinstance(op, vec.WaitFlag) and flag in knowing:
                if target in (since.pipe, "S"):
                    continue
                knowing = knowing - {flag} | {target}
            after.append((since._replace(knowing=knowing), calls))
        return merged(after)
