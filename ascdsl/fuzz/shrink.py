"""Makes a failing program smaller for as long as it fails in the same way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from ascdsl.dtypes import FLOATS
from ascdsl.fuzz.case import Case, Statement, Value, words
from ascdsl.fuzz.sizes import is_legal

_MOST_TRIALS = 150


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """`case` has one set of sizes. A candidate that is not even a legal program just fails differently."""
    tried: set[object] = set()
    while True:
        for candidate in map(Case.pruned, _candidates(case)):
            key = (
                candidate.source,
                candidate.cores,
                candidate.fixed,
                *candidate.numbers(candidate.sizes[0]).items(),
            )
            if key in tried or not is_legal(candidate, candidate.sizes[0]):
                continue
            tried.add(key)
            if len(tried) > _MOST_TRIALS:
                return case
            if still_fails(candidate):
                case = candidate
                break
        else:
            return case


def _candidates(case: Case) -> Iterator[Case]:
    """The largest cuts come first."""
    statements = case.statements
    stores = [statement for statement in statements if statement.stores]
    if len(stores) > 1:
        yield from (_without(case, statement) for statement in stores)
    for index, statement in enumerate(statements):
        if not statement.stores and (index < len(statements) - 2 or len(stores) > 1):
            yield replace(case, statements=(*statements[: index + 1], _output(statement.results[0])))
    for statement in reversed(statements):
        if not statement.stores:
            yield _without(case, statement)
            yield from _bypassed(case, statement)
    if case.generic or case.pack:
        yield replace(case, generic="", pack="")
    for value in case.inputs:
        if value.nz or (value.dtype in FLOATS and value.dtype != "f32"):
            plain = replace(value, nz=False) if value.nz else replace(value, dtype="f32")
            yield replace(case, inputs=tuple(plain if other is value else other for other in case.inputs))
    yield from (replace(case, strided=case.strided - {name}) for name in sorted(case.strided))
    if case.fixed:
        yield replace(case, fixed=frozenset())
    if case.cores:
        yield replace(case, cores=None)
    (sizes,) = case.sizes
    if any(size > 1 for size in sizes.values()):
        yield replace(case, sizes=(dict.fromkeys(sizes, 1),))
    for name, size in sorted(sizes.items(), key=lambda item: -item[1]):
        for smaller in (1, 2, 8, size // 8, size // 2, size * 7 // 8):
            if 0 < smaller < size:
                yield replace(case, sizes=({**sizes, name: smaller},))


def _without(case: Case, dropped: Statement) -> Case:
    """What the statement computed becomes an input."""
    new = [result for result in dropped.results if result not in case.inputs]
    return replace(
        case, inputs=(*case.inputs, *new), statements=tuple(s for s in case.statements if s is not dropped)
    )


def _output(value: Value) -> Statement:
    return Statement((replace(value, name="y"),), f"y = {value.name}", stores=True)


def _bypassed(case: Case, statement: Statement) -> Iterator[Case]:
    """The statement's users read one of its operands instead."""
    result = statement.results[0]
    for operand in case.values:
        if (
            operand not in statement.results
            and operand.name in words(statement.text)
            and operand.shape == result.shape
        ):
            others = [other for other in case.statements if other is not statement]
            renamed = (replace(s, text=re.sub(rf"\b{result.name}\b", operand.name, s.text)) for s in others)
            yield replace(case, statements=tuple(renamed))
