"""C++ statements as a tree, printed without the declarations that nothing uses."""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Self

from ascdsl.backends.ascendc.helpers import HELPERS

_WIDTH = 120
_INDENT = "    "
_MENTION = re.compile(r'"[^"]*"|//.*|(?<![\w.])([A-Za-z]\w*)')
_BREAK = re.compile(r'"[^"]*"|//.*|[][(){}]|, | (?=&& |\|\| |[-+?:<] |<= )')
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_BREAK_COSTS = {"<": 1, "+": 2, "-": 2}


@dataclass(eq=False)
class Statement:
    text: str  # whole lines; or, with a body, what stands before the brace
    declares: str = ""  # dropped unless later code mentions this name
    body: list[Statement] | None = None
    otherwise: list[Statement] = field(default_factory=list)
    closing: str = "}"
    source: str = ""  # the comment that says which line of the author's this comes from
    c_type: str = ""  # of what it declares
    routine: str | None = None  # for a call, the sequence that it is part of

    @classmethod
    def of(cls, name: str, c_type: str, value: str) -> Self:
        """A constant's declaration."""
        return cls(f"const {c_type} {name} = {value};", name, c_type=c_type)


def every_statement(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if statement.body is not None:
            yield from every_statement([*statement.body, *statement.otherwise])


def routine_of(statements: Iterable[Statement]) -> str | None:
    """The one that all their calls are part of; "" if there is no such one, and None if they have no call."""
    found = {each.routine for each in every_statement(statements)} - {None}
    return found.pop() if len(found) == 1 else "" if found else None


def mentions(text: str) -> set[str]:
    """The identifiers in some code."""
    return set(_MENTION.findall(text))


def renamed(text: str, names: Mapping[str, str]) -> str:
    return _MENTION.sub(lambda found: names.get(found[1], found[0]), text) if names else text


def prune(statements: list[Statement], live: set[str]) -> list[Statement]:
    """Drop what is not needed. `live` starts as what later code needs, and gains what this code needs."""
    kept = []
    for statement in reversed(statements):
        name = statement.declares
        if name and name not in live:
            continue
        if statement.body is not None:
            statement.otherwise = _prune_scope(statement.otherwise, live)
            statement.body = _prune_scope(statement.body, live)
            if not statement.body and not statement.otherwise:
                continue
        live |= mentions(statement.text)
        live.discard(name)
        kept.append(statement)
    return kept[::-1]


def _prune_scope(statements: list[Statement], live: set[str]) -> list[Statement]:
    # A name declared here means something else in the code after this scope.
    inner = live - {s.declares for s in statements}
    kept = prune(statements, inner)
    live |= inner
    return kept


def function(signature: str, body: list[Statement]) -> str:
    if len(body) == 1 and body[0].body is None and len(line := f"{signature} {{ {body[0].text} }}") <= _WIDTH:
        return line
    lines = [*wrap(signature), "{"]
    _print(body, _INDENT, lines, "")
    return "\n".join([*lines, "}"])


def _print(statements: Iterable[Statement], indent: str, lines: list[str], source: str) -> str:
    """`source` is the last source comment so far, and so is the result."""
    for statement in statements:
        if statement.source not in ("", source):
            source = statement.source
            lines.append(indent + source)
        if statement.body is None:
            for line in statement.text.split("\n"):
                lines += wrap(line, indent)
            continue
        if line := _on_one_line(statement, indent, source):
            lines.append(line)
            continue
        opening = ""
        while True:
            lines += wrap(f"{opening}{statement.text} {{".lstrip(), indent)
            source = _print(statement.body or [], indent + _INDENT, lines, source)
            rest = statement.otherwise
            if len(rest) != 1 or rest[0].body is None or not rest[0].text.startswith("if "):
                break
            statement, opening = rest[0], "} else "
        if rest:
            lines.append(indent + "} else {")
            source = _print(rest, indent + _INDENT, lines, source)
        lines.append(indent + statement.closing)
    return source


def _on_one_line(statement: Statement, indent: str, source: str) -> str:
    """A branch or a loop around one short statement."""
    match statement:
        case Statement(body=[Statement(body=None) as only], otherwise=[], closing="}"):
            line = f"{indent}{statement.text} {only.text}"
            return line if len(line) <= _WIDTH and "\n" not in line and only.source in ("", source) else ""
    return ""


def wrap(text: str, indent: str = "") -> list[str]:
    """Break a long line after commas and before operators, as far outside its brackets as will fit."""
    if len(indent) + len(text) <= _WIDTH:
        return [indent + text]
    breaks, depth = [], 0
    for match in _BREAK.finditer(text):
        if (sign := match[0]) in _NESTING:
            depth += _NESTING[sign]
        elif sign[-1] == " ":
            breaks.append((end := match.end(), 3 * depth + _BREAK_COSTS.get(text[end : end + 1], 0)))
    lines, start, margin = [], 0, indent
    while len(text) - start > (room := _WIDTH - len(margin)):
        first, last = (bisect(breaks, (start + width, math.inf)) for width in (room // 3, room))
        if first == len(breaks):
            break
        end = min(reversed(breaks[first : max(last, first + 1)]), key=itemgetter(1))[0]
        lines.append(margin + text[start:end].rstrip())
        start, margin = end, indent + _INDENT
    return [*lines, margin + text[start:]]


def helpers_for(mentioned: set[str], inline: str) -> list[str]:
    """The definitions of the helpers among these names, and of those that they call."""
    needed = set(mentioned)
    for name in reversed(HELPERS):
        if name in needed:
            needed |= mentions(HELPERS[name])
    return [text.replace("INLINE", inline) for name, text in HELPERS.items() if name in needed]
