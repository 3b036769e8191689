"""The tiling struct: the values that the tiling function leaves for the launches."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascdsl.backends.ascendc.names import Names
from ascdsl.backends.ascendc.statements import Statement, wrap
from ascdsl.dialects import flow


@dataclass(frozen=True)
class Branches:
    """The way taken at each `if` around a point of the tiling function."""

    ways: dict[flow.If, bool] = field(default_factory=dict)

    def taking(self, choice: flow.If, way: bool) -> Branches:
        return Branches(self.ways | {choice: way})

    def excludes(self, other: Branches) -> bool:
        """No call reaches both."""
        return any(other.ways.get(choice, way) != way for choice, way in self.ways.items())


@dataclass(eq=False)
class Constant(Statement):
    """A value that the host names. It is a local, unless a launch needs it: then it is a `field`."""

    branches: Branches = field(default_factory=Branches)
    field: str = ""


@dataclass
class _Field:
    name: str
    fillers: list[Constant]


class Tiling:
    def __init__(self, name: str) -> None:
        self.name, self.names = name, Names()
        self.fields: dict[tuple[str, str], list[_Field]] = {}  # by type, and by the name that they stand for

    def keep(self, constant: Constant, shares: bool = True) -> str:
        """How the launcher reads it. Namesakes in branches that exclude each other share a field."""
        if not constant.field:
            alike = self.fields.setdefault((constant.c_type, constant.declares), [])
            apart = (f for f in alike if all(constant.branches.excludes(c.branches) for c in f.fillers))
            if not shares or (chosen := next(apart, None)) is None:
                alike.append(chosen := _Field(self.names.new(constant.declares), []))
            chosen.fillers.append(constant)
            constant.field = f"t.{chosen.name}"
        return constant.field

    @property
    def definition(self) -> str:
        lines = []
        for c_type in sorted({c_type for c_type, _ in self.fields}):
            names = (f.name for (kind, _), alike in self.fields.items() if kind == c_type for f in alike)
            lines += wrap(f"{c_type} {', '.join(names)};", "    ")
        return "\n".join([f"struct {self.name} {{", *lines, "};"])
