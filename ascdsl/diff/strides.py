"""Awkward strides for the tensors that take them."""

from collections.abc import Mapping
from itertools import count

from ascdsl.api.variant import Variant
from ascdsl.dialects.strides import Runs, runs_of
from ascdsl.symbolic.expr import Symbol

_WAYS = ("odd gaps", "dense", "aligned gaps", "swapped", "repeated", "one gap", "overlapping")
_LINE = 256  # elements, so that rows of most types start on a line of memory
_MOST_SPAN = 1 << 23  # elements, beyond which the gaps are small


def awkward_strides(variant: Variant, numbers: Mapping[str, int | float], turn: int) -> dict[str, int]:
    """Each tensor lies in another way, and in the next on the next turn. `numbers` needs only the extents."""
    found: dict[str, int] = {}
    strided = (tensor for tensor in variant.tensors.values() if tensor.strides)
    for tensor, step in zip(strided, count(turn), strict=False):
        runs = runs_of(tensor)
        (*counts, length), _ = Runs(runs.counts, ()).at(numbers)
        way = _WAYS[step % len(_WAYS)]
        if way in ("repeated", "overlapping") and tensor.role != "in":
            way = "swapped" if way == "repeated" else "odd gaps"
        strides = _strides(counts, length, way)
        if any(n * stride > _MOST_SPAN for n, stride in zip(counts, strides, strict=True)):
            strides = _strides(counts, length, "one gap")
        found |= {s.name: n for s, n in zip(runs.strides, strides, strict=False) if isinstance(s, Symbol)}
    return found


def _strides(counts: list[int], length: int, way: str) -> list[int]:
    axes = list(range(len(counts)))
    strides, room = [0] * len(counts), length
    for axis in axes if way == "swapped" else reversed(axes):
        match way:
            case "odd gaps":
                room += 3
            case "aligned gaps" if axis == axes[-1]:
                room += _LINE - room % _LINE
            case "swapped" if len(axes) == 1:
                room *= 3
            case "one gap" if axis == 0:
                room += 16
        if way == "repeated" and axis == axes[-1 if length % 2 else 0]:
            continue
        strides[axis] = room // 2 if way == "overlapping" else room
        room *= max(counts[axis], 1)
    return strides
