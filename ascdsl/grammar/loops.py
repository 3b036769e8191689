"""`for` statements. What is iterated, such as `range(L)`, picks the code that builds the loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ascdsl.grammar import syntax
from ascdsl.grammar.ranges import run_range
from ascdsl.grammar.segments import run_segments
from ascdsl.grammar.source import Mistake

if TYPE_CHECKING:
    from ascdsl.grammar.evaluator import Evaluator

ITERATED: dict[str, Callable[[Evaluator, syntax.For, syntax.Application], None]] = {
    "range": run_range,
    "segments": run_segments,
}


def run_loop(evaluator: Evaluator, loop: syntax.For) -> None:
    call = loop.iterated
    if not isinstance(call, syntax.Application) or call.at not in ITERATED:
        raise Mistake("a loop runs over range(L) or segments(offsets); pick each part with x[t]", call.at)
    ITERATED[call.at](evaluator, loop, call)
