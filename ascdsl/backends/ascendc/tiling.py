"""The tiling struct: the host's values that device code reads."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascdsl.backends.ascendc.names import Names
from ascdsl.backends.ascendc.statements import Statement
from ascdsl.dialects import flow


@dataclass(frozen=True)
class Site:
    """A point of the tiling function, where statements can be added later."""

    branches: dict[flow.If, bool]  # the way taken at each `if` around it
    statements: list[Statement] = field(default_factory=list)

    def excludes(self, other: Site) -> bool:
        """No call reaches both."""
        return any(other.branches.get(choice, way) != way for choice, way in self.branches.items())


@dataclass
class _Field:
    name: str
    hint: str
    c_type: str
    sites: list[Site] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.c_type} {self.name}"


class Tiling:
    def __init__(self, name: str, names: Names) -> None:
        self.name = name
        self.names = names  # a field is also a parameter of the entries, beside the tensors
        self.fields: list[_Field] = []
        self._filled: dict[tuple[int, str, str], str] = {}

    def add(self, hint: str, c_type: str = "int64_t") -> str:
        """A field that the caller fills."""
        self.fields.append(_Field(self.names.new(hint), "", c_type))
        return f"t.{self.fields[-1].name}"

    def carry(self, site: Site, hint: str, value: str, c_type: str = "int64_t") -> str:
        """A field that holds `value`, as computed at `site`. Sites that exclude each other share fields."""
        key = (id(site), hint, value)
        if key not in self._filled:
            alike = (f for f in self.fields if (f.hint, f.c_type) == (hint, c_type))
            chosen = next((f for f in alike if all(map(site.excludes, f.sites))), None)
            if chosen is None:
                self.fields.append(chosen := _Field(self.names.new(hint), hint, c_type))
            chosen.sites.append(site)
            name = self._filled[key] = f"t.{chosen.name}"
            site.statements.append(Statement(f"{name} = {value};", declares=name))
        return self._filled[key]

    def among(self, needed: set[str]) -> list[_Field]:
        found = (f for f in self.fields if f"t.{f.name}" in needed)
        return sorted(found, key=lambda f: (f.c_type == "float", f.name))

    @property
    def definition(self) -> str:
        return "\n".join([f"struct {self.name} {{", *(f"    {f};" for f in self.fields), "};"])
