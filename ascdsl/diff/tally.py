"""How much of each result a comparison really held to a narrow range."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

NEARLY_NONE = 0.02


@dataclass(frozen=True)
class Tally:
    """Counts of elements, by the name of the result."""

    elements: Counter[str] = field(default_factory=Counter)
    finite: Counter[str] = field(default_factory=Counter)
    judged: Counter[str] = field(default_factory=Counter)  # finite, and held to a narrow range

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.elements + other.elements, self.finite + other.finite, self.judged + other.judged)

    @property
    def share(self) -> float:
        """That of the result with the least, so that a large result cannot hide a small one."""
        return min((self.judged[name] / count for name, count in self.elements.items() if count), default=0)

    @property
    def doubt(self) -> str | None:
        """Why passing says too little, and what to do about it."""
        if not self.elements.total():
            return "no case computed any element. Give extents that are not 0, and indices that are in range"
        for name, count in self.elements.items():
            if self.judged[name] >= NEARLY_NONE * count:
                continue
            held = f"only {self.judged[name]} of the {count} elements of {name} were held to a narrow range"
            if self.finite[name] < count / 2:
                return f"{held}, as most are NaN or infinite. Give inputs that it has results for, with -i"
            return (
                f"{held}, as rounding alone could change the others. "
                "Give better conditioned inputs with -i, try f32 with -D, or check the kernel in parts"
            )
        return None
