"""Deals buffers into places: stretches of memory that buffers use in turn."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascdsl.passes.vec.allocate.banks import Banks
from ascdsl.passes.vec.allocate.lifetimes import Life, Lifetimes
from ascdsl.symbolic.expr import Int, maximum, nonnegative

# Reusing a place at once costs a barrier. After this many statements there has been one anyway.
REST = 12


@dataclass(eq=False)
class Place:
    size: Int
    kind: str
    slots: Int
    lives: list[Life] = field(default_factory=list)
    pinned: list[Life] = field(default_factory=list)  # those that a copy fills or drains

    @property
    def neighbours(self) -> list[Life]:
        """The only lives that a new one can meet, since temporaries arrive in order of birth."""
        return self.pinned + self.lives[-1:]

    def has_room(self, life: Life, banks: Banks) -> bool:
        if life.kind == self.kind:
            fitting = self.slots == _slots(life)
        else:  # a temporary may borrow a copy's buffer, inside the loop whose flags guard it
            fitting = life.kind == "temporary" and any(other.loop is life.loop for other in self.pinned)
        # The prologue runs once, so its places may as well grow to hold whatever comes.
        if not fitting or not (self.kind == "prologue" or nonnegative(self.size - life.buffer.size)):
            return False
        for other in self.neighbours:
            if life.clashes(other) or (life.touches(other) and not banks.may_share(life, other)):
                return False
            if life.buffer.small and life.kind == "temporary" and 0 < life.first - other.last < REST:
                return False
        return True


def _slots(life: Life) -> Int:
    return {"in": life.loop.load_slots, "out": life.loop.slots}.get(life.kind, 1) if life.loop else 1


def assign_places(lifetimes: Lifetimes, banks: Banks) -> list[Place]:
    places: list[Place] = []
    for life in sorted(
        lifetimes.lives.values(), key=lambda life: (life.kind not in ("in", "out"), life.first)
    ):

        def preference(place: Place, life: Life = life) -> tuple[bool, ...]:
            in_place = any(life.touches(other) for other in place.neighbours)
            return not in_place, place.kind == "in", place.size != life.buffer.size

        place = min((p for p in places if p.has_room(life, banks)), key=preference, default=None)
        if place is None:
            places.append(place := Place(life.buffer.size, life.kind, _slots(life)))
        for other in place.neighbours:
            if life.touches(other):
                banks.relate(life, other, differ=False)
        place.size = maximum(place.size, life.buffer.size)
        place.lives.append(life)
        if life.kind in ("in", "out"):
            place.pinned.append(life)
    return places
