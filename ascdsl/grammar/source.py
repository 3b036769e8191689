"""Source text, and pointing at a mistake in it."""

import re
from collections.abc import Iterable
from typing import Protocol

from lark import Token

from ascdsl.errors import AscError, Place
from ascdsl.grammar import limits
from ascdsl.system.files import plain_text

_SHOWN_COLUMNS = 400


class Position(Protocol):
    @property
    def line(self) -> int | None: ...
    @property
    def column(self) -> int | None: ...


class Mistake(Exception):
    """An error in a program. With no position, it is at whatever was being evaluated."""

    def __init__(self, message: str, at: Position | None = None) -> None:
        self.message, self.at = message, at


class Refusal(Mistake):
    """The program is right, but rules out what it is being compiled for."""


def closest(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name[:100].lower(), spellings, n=1)
    return spellings[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    return f"; did you mean '{close}'?" if (close := closest(name, known)) else ""


def check_distinct(names: Iterable[Token]) -> None:
    seen: dict[str, Token] = {}
    for name in names:
        if name == "_":
            raise Mistake("'_' drops a value, and cannot be declared", name)
        if name in seen:
            raise Mistake(f"'{name}' is already declared on line {seen[name].line}", name)
        seen[name] = name


class Source:
    def __init__(self, text: str, file: str) -> None:
        if len(text) > limits.CHARACTERS:
            raise AscError(f"{file} is longer than the limit of {limits.CHARACTERS:,} characters")
        self.file = file
        self.text = plain_text(text)
        self.lines = self.text.split("\n")

    def error(self, message: str, at: Position) -> AscError:
        line = at.line or 1
        text = "".join(
            c if c.isprintable() or c == "\t" else " " for c in self.lines[line - 1][:_SHOWN_COLUMNS]
        )
        return AscError(message, Place(self.file, line, at.column or 1, text))

    def code(self, line: int) -> str:
        """A line without its comment and with plain spacing, so that neither reaches the output."""
        text = self.lines[line - 1][:_SHOWN_COLUMNS].partition("#")[0].expandtabs(4)
        return " " * (len(text) - len(text.lstrip())) + " ".join(text.split())

    def rest_of_statement(self, offset: int) -> str:
        text, depth = re.sub(r"#.*", "", self.text[offset : offset + _SHOWN_COLUMNS]), 0
        for index, character in enumerate(text):
            depth += (character in "([") - (character in ")]")
            if depth == 0 and character in "\n;}":
                text = text[:index]
                break
        return " ".join(text.split())
