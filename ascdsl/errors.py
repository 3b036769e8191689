"""The error that users see."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """A position in a source file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str


class AscError(Exception):
    """Something a user got wrong, or a check that their program failed."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        if (place := self.place) is None:
            return self.message
        indent = "".join(c if c == "\t" else " " for c in place.text[: place.column - 1])
        return f"{place.file}:{place.line}:{place.column}: {self.message}\n    {place.text}\n    {indent}^"


class RuledOut(AscError):
    """The kernel itself refuses this choice of types, constants and optional tensors."""
