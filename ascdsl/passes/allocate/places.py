"""Deals buffers into places: stretches of memory that buffers of one size use in turn."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascdsl.passes.allocate.lifetimes import Life, Lifetimes
from ascdsl.symbolic.expr import Int


@dataclass(eq=False)
class Place:
    size: Int
    kind: str
    slots: Int
    lives: list[Life] = field(default_factory=list)
    # Places whose banks must differ form a tree, in which `odd` is relative to the parent until the end.
    parent: Place | None = None
    odd: bool = False

    def root(self) -> tuple[Place, bool]:
        place, odd = self, False
        while place.parent:
            place, odd = place.parent, odd != place.odd
        return place, odd

    def has_room(self, life: Life) -> bool:
        if life.buffer.size != self.size:
            return False
        if life.kind == self.kind:
            fitting = self.slots == _slots(life)
        else:  # a temporary may borrow a copy's buffer, inside the loop whose flags guard it
            fitting = life.kind == "temporary" and any(
                o.loop is life.loop and o.kind == self.kind for o in self.lives
            )
        return fitting and not any(life.clashes(other) for other in reversed(self.lives))


def _slots(life: Life) -> Int:
    return life.loop.slots if life.loop and life.kind in ("in", "out") else 1


def assign_places(lifetimes: Lifetimes) -> list[Place]:
    places: list[Place] = []
    place_of: dict[Life, Place] = {}
    for life in sorted(
        lifetimes.lives.values(), key=lambda life: (life.kind not in ("in", "out"), life.first)
    ):
        neighbours = [place_of[partner] for partner in life.partners if partner in place_of]
        in_place = [place_of.get(source) for source in life.overwrites]

        def preference(place: Place) -> tuple[int, bool, bool]:
            conflicts = sum(place.root() == neighbour.root() for neighbour in neighbours)  # noqa: B023
            return conflicts, place not in in_place, place.kind == "in"  # noqa: B023

        place = min((p for p in places if p.has_room(life)), key=preference, default=None)
        if place is None:
            places.append(place := Place(life.buffer.size, life.kind, _slots(life)))
        place.lives.append(life)
        place_of[life] = place
        for neighbour in neighbours:
            (root, odd), (other, other_odd) = place.root(), neighbour.root()
            if root is not other:
                root.parent, root.odd = other, odd == other_odd
    for place, (_, odd) in [(place, place.root()) for place in places]:
        place.parent, place.odd = None, odd
    return places
