"""The variant of a row store for very many indices, which would take too long to compare in pairs.

Each row of the target has one core as its owner. That core finds the indices that name its rows, and stores
them in order, so the last duplicate wins.
"""

from collections.abc import Iterator

from ascdsl.analysis.nests import Nest
from ascdsl.dialects import nest
from ascdsl.symbolic.expr import every, le

MANY_INDICES = 32768  # below this, comparing them costs less than taking their rows one at a time


def by_owner(general: nest.Generic) -> Iterator[nest.Generic]:
    """For a resident variant that has all the positions of one index, and does not read what it replaces."""
    structure = Nest(general)
    stores = [store for store in structure.stores if store.last_of is not None]
    if (general.arrangement, general.crossing) != ("padded", "resident") or not stores or structure.scatter:
        return
    positions, count = structure.axes_in(stores[0].index_at), stores[0].last_of or 0
    if (
        len({(store.index, store.index_at) for store in stores}) > 1
        or structure.count(positions) != count
        or not positions <= structure.parallel.difference(general.held)
        or not all(positions <= structure.axes(store) for store in structure.stores)
        or any(load.bits or load.tensor in [store.tensor for store in stores] for load in structure.loads)
        or (condition := every(general.condition, le(MANY_INDICES, count))) == 0
    ):
        return
    variant = general.clone()
    variant.variant, variant.condition, variant.owned = f"{general.variant} by owner", condition, True
    variant.single = tuple(sorted(positions))
    yield variant
