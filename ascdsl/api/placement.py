"""Using the caller's tensors where they lie: the variant that has their strides, and what must be copied.

Axes that follow each other densely stay merged, and a stride of 0 is compiled in as a broadcast. So a view of
a fused row, or of one half of a cache, has a single stride, and one variant serves every such view.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ascdsl.api.variant import Variant
from ascdsl.backends.runner import Array
from ascdsl.dialects import flow
from ascdsl.dialects.base import dtype_of, erase, ops
from ascdsl.dialects.strides import Cut, Runs, cuts_of, declare, runs_of, set_cuts
from ascdsl.dtypes import BYTES, MAX_STRIDE
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import lower
from ascdsl.symbolic.expr import Int, evaluate, product, symbols

_OVERLAP_WORK = 10_000  # solutions that NumPy may try, before it takes two arrays to overlap
# For each tensor, its cuts: the axis, how many parts of a pack lie within, and the unit of the stride.
_Layouts = tuple[tuple[str, tuple[tuple[int, int, int], ...]], ...]


class View(NamedTuple):
    """The caller's axes. Strides are in elements."""

    shape: Sequence[int]
    strides: Sequence[int]

    @staticmethod
    def of(array: Array) -> View:
        return View(array.shape, [stride // array.itemsize for stride in array.strides])

    def offset(self, element: int) -> int:
        """Of the element with this number in row-major order."""
        offset = 0
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            element, at = divmod(element, extent)
            offset += at * stride
        return offset

    @property
    def is_nested(self) -> bool:
        return Runs(tuple(self.shape), tuple(map(abs, self.strides))).are_nested == 1


class Placement(NamedTuple):
    variant: Variant
    numbers: dict[str, int | float]
    copied: set[str]  # the tensors that the caller must make dense


def place(
    variant: Variant, numbers: dict[str, int | float], views: Mapping[str, View], given: Collection[str]
) -> Placement:
    """`views` are of the arguments that are not dense. `numbers` has dense strides, but those `given`."""
    if not views and not variant.strides:
        return Placement(variant, numbers, set())
    breaks = {name: _breaks(variant, name, view) for name, view in views.items()}
    usable = {name: found for name, found in breaks.items() if found is not None}
    while (chosen := _with_breaks(variant, usable, views)) is None:
        parted = (name for name, found in usable.items() if any(period > 1 for _, period in found))
        del usable[max(parted, key=lambda name: variant.tensors[name].role == "inout")]
    placed, periods = chosen
    found = {**numbers, **periods}
    for name, tensor in placed.tensors.items():
        if tensor.strides and tensor.role != "out":
            for stride, value in _strides(tensor, views[name] if name in usable else None, found):
                is_set = stride in given or placed.parameters[stride].fixed is not None
                if value is not None and is_set and found[stride] != value:
                    raise AscError(f"'{name}' has a stride of {value}, but {stride} = {found[stride]}")
                found[stride] = found.get(stride, 0) if value is None else value
    return Placement(placed, found, views.keys() - usable.keys())


def _breaks(variant: Variant, name: str, view: View) -> set[tuple[int, int]] | None:
    """Where the memory does not run on, as the kernel's axis and a period. None if it needs a copy."""
    tensor, (shape, strides) = variant.tensors[name], view
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    if (shape[-1] > 1 and strides[-1] != 1) or not all(0 <= strides[axis] <= MAX_STRIDE for axis in long):
        return None
    if tensor.role == "inout" and not view.is_nested:
        return None
    first = len(shape) if tensor.pack is None else tensor.pack
    after = first + len(shape) - len(variant.declared[name]) + 1  # the caller's first axis after the pack
    found = set()
    for axis, following in zip(long, [*(shape[a] * strides[a] for a in long[1:]), 1], strict=True):
        if strides[axis] != following:
            own = axis if axis < first else max(first, first + axis - after + 1)
            found.add((own, math.prod(shape[axis + 1 : after]) if own == tensor.pack else 1))
    has_them = found <= {(axis, period) for axis, period, _ in tensor.strides}
    return found if has_them or variant.level == "tensor" else None


def _with_breaks(
    variant: Variant, breaks: Mapping[str, set[tuple[int, int]]], views: Mapping[str, View]
) -> tuple[Variant, dict[str, int]] | None:
    """The variant, and the extents of its packs' parts. None if it could not address a store."""
    if variant.level != "tensor" or not breaks:
        return variant, {}
    # Tensors that share a pack share its loops, so all part it alike.
    periods: dict[Int, list[int]] = {}
    for name, found in breaks.items():
        for axis, period in found:
            pack = variant.declared[name][axis]
            periods[pack] = sorted({1, period, *periods.get(pack, ())})
    layouts = []
    for name, found in breaks.items():
        declared, shape = variant.declared[name], _folded(variant, name, views[name])
        wanted = found | {(cut.axis, 1) for cut in cuts_of(variant.tensors[name])}
        wanted |= {(a, each) for a, period in found if period > 1 for each in periods[declared[a]][1:]}
        cuts = []
        for axis, period in sorted(wanted, key=lambda cut: (cut[0], -cut[1])):
            block = period * math.prod(shape[axis + 1 :])
            unit = _unit(variant.tensors[name], views[name].offset(block)) if block < math.prod(shape) else 1
            cuts.append((axis, periods.get(declared[axis], [1]).index(period), unit))
        layouts.append((name, tuple(cuts)))
    placed, parts = variant.derived(key := tuple(layouts), lambda: _with_layouts(variant, key))
    sizes = {name: periods[pack][depth] // periods[pack][depth - 1] for (pack, depth), name in parts.items()}
    return (placed, sizes) if placed else None


def _unit(tensor: flow.Tensor, stride: int) -> int:
    """What is compiled in of a stride: that it is 0, or that pairs of 16-bit elements can move as words."""
    is_even = BYTES[dtype_of(tensor.result)] == 2 and stride % 2 == 0 and not tensor.strides
    return 0 if stride == 0 else 2 if is_even else 1


def _with_layouts(variant: Variant, layouts: _Layouts) -> tuple[Variant | None, dict[tuple[Int, int], str]]:
    """Also gives the name of each part of each pack."""
    ir = variant.ir.clone()
    tensors = {op.title: op for op in ir.parameters if isinstance(op, flow.Tensor)}
    parts: dict[tuple[Int, int], Int] = {}
    for name, layout in layouts:
        tensor, cuts = tensors[name], []
        declared = {cut.axis: cut.stride for cut in cuts_of(tensor)}
        for axis, depth, unit in layout:
            pack = variant.declared[name][axis]
            for part in range(1, depth + 1):
                parts[pack, part] = parts.get((pack, part)) or declare(ir, f"{name}_part{part}", tensor.line)
            stride = 0 if unit == 0 else None if depth else declared.get(axis)
            stride = unit * declare(ir, f"{name}_stride{axis}", tensor.line) if stride is None else stride
            cuts.append(Cut(axis, product(parts[pack, part] for part in range(1, depth + 1)), stride))
        if cuts != cuts_of(tensor):
            set_cuts(tensor, cuts)
            said = "".join(f" {axis}x{unit}" for axis, _, unit in layout)
            ir.bindings = (*(pair for pair in ir.bindings if pair[0] != name), (name, flow.STRIDED + said))
    if ir.bindings == variant.ir.bindings:
        return variant, {}
    for op in ops(ir.body):  # these speak of the declared cuts, and `_breaks` has checked the new ones
        if isinstance(op, flow.Require) and symbols(op.condition) & variant.strides.keys():
            erase(op)
    if parts and not _can_be_indexed(ir):
        return None, {}
    return Variant(ir, variant.bindings, variant.options), {key: str(name) for key, name in parts.items()}


def _can_be_indexed(ir: flow.Kernel) -> bool:
    with suppress(AscError):
        return bool(lower(ir, "index"))
    return False


def _folded(variant: Variant, name: str, view: View) -> tuple[int, ...]:
    if (start := variant.tensors[name].pack) is None:
        return tuple(view.shape)
    after = start + len(view.shape) - len(variant.declared[name]) + 1
    return (*view.shape[:start], math.prod(view.shape[start:after]), *view.shape[after:])


def _strides(
    tensor: flow.Tensor, view: View | None, numbers: Mapping[str, Any]
) -> Iterator[tuple[str, int | None]]:
    """Each stride parameter's value, or None where no step is ever taken. With no view, it is dense."""
    runs = runs_of(tensor)
    counts, _ = Runs(runs.counts, ()).at(numbers)
    for place, stride in enumerate(runs.strides):
        for name in symbols(stride):
            block, unit = math.prod(counts[place + 1 :]), int(evaluate(stride, {name: 1}))
            steps = counts[place] > 1 and 0 not in counts
            yield name, (view.offset(block) if view else block) // unit if steps else None


def check_disjoint(updated: Mapping[str, Array]) -> None:
    """No element may be updated twice."""
    for name, array in updated.items():
        if array.flags.aligned and not array.flags.c_contiguous and not (view := View.of(array)).is_nested:
            steps = (np.arange(extent) * stride for extent, stride in zip(*view, strict=True))
            repeats = any(extent > 1 and not stride for extent, stride in zip(*view, strict=True))
            if repeats or np.unique(sum(np.ix_(*steps))).size < array.size:
                raise AscError(
                    f"'{name}' is updated in place, so its elements must not overlap; copy it first"
                )
    for (first, a), (second, b) in combinations(updated.items(), 2):
        if np.shares_memory(a, b):
            raise AscError(f"'{first}' and '{second}' are both updated in place, so they must not overlap")


def aliases(arrays: Mapping[str, Array], updated: Collection[str]) -> set[str]:
    """The inputs that an update in place would change. Views that only interleave are not among them."""
    return {
        name
        for name, array in arrays.items()
        if name not in updated
        and any(np.may_share_memory(array, arrays[other], _OVERLAP_WORK) for other in updated)  # type: ignore[arg-type]
    }
