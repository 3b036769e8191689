"""What a `range` loop makes of the tensors that it stores to.

An inout is read afresh at the start of each trip, and after the loop. An output keeps count of the slices
that all trips together assign, which must still hold each element once.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

from lark import Token

from ascdsl.analysis.regions import Region, region_of, swept
from ascdsl.dialects import tensor
from ascdsl.dialects.base import type_of
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.tensors import DeviceTensor
from ascdsl.symbolic import expr


@contextmanager
def stores_in_loop(
    b: Emitter, loop: tensor.Loop, tensors: Mapping[str, DeviceTensor], assigned: Iterable[Token]
) -> Iterator[None]:
    """Around building the body, which may assign these names."""
    stored = {at: tensors[at] for at in assigned if at in tensors}
    values = [(each, each.value) for each in tensors.values()]
    before = {at: copy(each) for at, each in stored.items()}
    with b.inside(loop):
        for each in stored.values():
            each.parts, each.in_loops = list(each.parts), list(each.in_loops)
            if each.op.role == "inout":
                _reload(b, each)
        yield
    for each, value in values:  # what the body has read is not there after it
        each.value = value
    for at, each in stored.items():
        old = before[at]
        if each.op.role == "inout":
            _reload(b, each)
        elif each.is_closed and not old.is_closed:
            raise Mistake(
                f"the output '{at}' would be assigned on every trip; assign it after the loop, "
                f"or a slice on each trip, as in {at}[t] = ...",
                at,
            )
        elif new := [*_regions(each.parts[len(old.parts) :]), *each.in_loops[len(old.in_loops) :]]:
            b.require(expr.le(0, loop.trips), f"a range that assigns '{at}' must not start past its end")
            each.value = None
            each.parts, each.in_loops = old.parts, [*old.in_loops, *(_swept(at, r, loop) for r in new)]
            if not each.has_gaps:
                each.parts, each.in_loops = [], [*each.in_loops, *_regions(each.parts)]
                each.reloaded = b.add(tensor.Reload(each.op.result, type=type_of(each.op.result))).result


def _reload(b: Emitter, each: DeviceTensor) -> None:
    """It may then be assigned once more."""
    each.reloaded = b.add(tensor.Reload(each.op.result, type=type_of(each.op.result))).result
    each.parts, each.value, each.is_closed, each.claimed_at = [], None, False, 0
    each.in_segments = []


def _regions(stores: list[tensor.Store]) -> list[Region]:
    return [region_of(store) for store in stores if isinstance(store, tensor.WriteSlice)]


def _swept(at: Token, region: Region, loop: tensor.Loop) -> Region:
    if (found := swept(region, loop.var, loop.trips)) is None:
        raise Mistake(
            f"the trips do not plainly assign different slices of '{at}'; move along one axis, "
            f"as in {at}[t] or {at}[t * C:(t + 1) * C], or declare it inout",
            at,
        )
    return found
