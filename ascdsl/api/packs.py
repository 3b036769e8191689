"""Packs: the caller's `[2, 3, N]` is the kernel's `[B, N]`, and comes back as `[2, 3, N]`."""

import math

from ascdsl.api.variant import Shapes, Variant
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Int

Packs = dict[Int, tuple[int, ...]]  # the caller's axes, for each pack's extent


def fold(variant: Variant, shapes: Shapes) -> tuple[dict[str, tuple[int, ...]], Packs]:
    """The shapes with each pack as one axis, and what the packs stood for."""
    folded: dict[str, tuple[int, ...]] = {}
    packs: Packs = {}
    owners: dict[Int, str] = {}
    for name, shape in shapes.items():
        tensor = variant.tensors[name]
        declared, start = variant.declared[name], tensor.pack
        width = len(shape) - len(declared) + 1
        if width != 1 if start is None else width < 0:
            axes = ", ".join("*" * (axis == start) + str(extent) for axis, extent in enumerate(declared))
            raise AscError(
                f"'{name}' must have the shape [{axes}], but it has {len(shape)} "
                f"{'axis' if len(shape) == 1 else 'axes'}: {list(shape)}",
                variant.ir.place(tensor.line),
            )
        if start is None:
            folded[name] = tuple(shape)
            continue
        pack, stretch = declared[start], tuple(shape[start : start + width])
        owner = owners.setdefault(pack, name)
        if packs.setdefault(pack, stretch) != stretch:
            raise AscError(
                f"*{pack} is {list(packs[pack])} in '{owner}', but {list(stretch)} in '{name}'",
                variant.ir.place(tensor.line),
            )
        folded[name] = (*shape[:start], math.prod(stretch), *shape[start + width :])
    return folded, packs


def unfold(variant: Variant, name: str, shape: tuple[int, ...], packs: Packs) -> tuple[int, ...]:
    if (axis := variant.tensors[name].pack) is None:
        return shape
    stretch = packs.get(variant.declared[name][axis], (shape[axis],))
    return (*shape[:axis], *stretch, *shape[axis + 1 :])
