"""An element of a sort, which needs the whole row of its operand."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ascdsl.dialects import nest, tensor
from ascdsl.dialects.base import Shape, dtype_of, shape_of
from ascdsl.dialects.nest import axes_of
from ascdsl.passes.tensor.index.look_ups import LookUps
from ascdsl.passes.tensor.index.requests import Steps, element_at
from ascdsl.symbolic.expr import symbol


def sorted_element(look_ups: LookUps, op: tensor.Sort, at: Shape) -> Steps[SSAValue | None]:
    """None unless one loop runs along all of the result's axis, and along nothing else."""
    build, iterators, count = look_ups.build, look_ups.iterators, shape_of(op.result)[op.axis]
    ranks = [] if count == 1 else [iterators.running_through(at, op.axis, count) or ""]
    if not all(ranks):
        return None
    along = iterators.of_extent(shape_of(op.input)[op.axis], frozenset().union(*map(iterators.used_in, at)))
    request = element_at(op.input, *tensor.with_extent(at, op.axis, symbol(along)))
    words = [(yield from look_ups.in_one_loop(request, along))]
    if dtype_of(op.input) == "i64":
        words = [build.map(word, words[0], dtype="i32") for word in ("low_word", "high_word")]
    words = [build.broadcast(word, frozenset([along])) for word in words]
    axes = axes_of(words[0]).union(ranks) - {along}

    def part(dtype: str, word: int | None) -> SSAValue:
        return build.value(nest.Sort, dtype, axes, *words, along=along, descending=op.descending, word=word)

    if op.gives == "positions":
        return part("i32", None)
    values = [part(dtype_of(word), number) for number, word in enumerate(words)]
    return values[0] if len(values) == 1 else build.map("join_words", *values, dtype="i64")
