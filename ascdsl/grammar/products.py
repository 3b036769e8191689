"""Matrix products: `a @ b`, and `einsum`."""

import re
from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dtypes import FLOATS, SUMMED_IN
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import Scalar, Text, Value, describe
from ascdsl.grammar.views import transposed
from ascdsl.symbolic.expr import Int, every, le, product, substitute

MOST_I8_TERMS = 2**17 - 1  # so that no sum of products of -128 by -128 can overflow
_SCALING = "to scale by a number, use '*'"
EINSUM_USAGE = 'einsum takes an equation and two operands, as in einsum("mk,kn->mn", a, b)'
_EQUATION = re.compile(r"((?:\.\.\.)?[a-zA-Z]*),((?:\.\.\.)?[a-zA-Z]*)->((?:\.\.\.)?[a-zA-Z]*)")


def matmul(b: Emitter, left: Value, right: Value) -> SSAValue:
    """As in NumPy: a vector is a row on the left and a column on the right, and loses that axis again."""
    x, y = _operands(b, "'@'", left, right)
    first, second = shape_of(x), shape_of(y)
    if not first or not second:
        raise Mistake(f"'@' takes tensors with at least one axis; {_SCALING}")
    rows, columns = first[-2:-1], second[-1:] * (len(second) > 1)
    where = f"in {b.show(first)} @ {b.show(second)}"
    if first[-1] != (depth := second[-len(columns) - 1]):
        if first[-1] == second[-1]:
            fix = "to sum along the last axis of both, write a @ swapaxes(b, -1, -2)"
        elif rows == (depth,):
            fix = "to sum along the rows of the left one, write swapaxes(a, -1, -2) @ b"
        else:
            fix = _if_equal(b, first[-1], depth)
        raise Mistake(f"{where}, the summed axes {b.show(first[-1])} and {b.show(depth)} differ; {fix}")
    if (batch := tensor.broadcast_shapes([first[:-2], second[:-2]])) is None:
        raise Mistake(
            f"{where}, the batches {b.show(first[:-2])} and {b.show(second[:-2])} do not broadcast; "
            "they are matched from the last and by name, and an axis added with None stretches"
        )
    x = b.reshape(x, (1,) * (len(batch) + 2 - len(first)) + first)
    y = b.reshape(y, ((1,) * (len(batch) + 2) + second + (1,) * (not columns))[-len(batch) - 2 :])
    return b.reshape(_product(b, x, y), batch + rows + columns)


def _if_equal(b: Emitter, one: Int, other: Int) -> str:
    if isinstance(one, int) and isinstance(other, int):
        return "slice or pad one of them"
    return f"if they are always equal, first require {b.show(one)} == {b.show(other)}"


def _operands(b: Emitter, what: str, left: Value, right: Value) -> tuple[SSAValue, SSAValue]:
    if not isinstance(left, SSAValue) or not isinstance(right, SSAValue):
        other = right if isinstance(left, SSAValue) else left
        fix = f"; {_SCALING}" if isinstance(other, Scalar) else ""
        raise Mistake(f"{what} multiplies two tensors, not {describe(other)}{fix}")
    types = dtype_of(left), dtype_of(right)
    if types[0] == types[1] in SUMMED_IN:
        return left, right
    raise Mistake(
        f"the operands of {what} must have one type, of f16, bf16, f32 or i8, not {' and '.join(types)}; "
        + _cast_for(*types)
    )


def _cast_for(left: str, right: str) -> str:
    """The advice. A cast to i8 saturates, so it is never given without a warning."""
    types = {left, right}
    if floats := [each for each in FLOATS if each in types]:
        wanted, note = floats[0], ", as arithmetic on 16-bit floats gives f32" * (floats[1:] == ["f32"])
    elif types <= {"bool", "i8"}:
        wanted, note = "i8", ""
    elif types <= {"bool", "i8", "u8"}:
        wanted, note = "f16", ", which holds every byte exactly"
    else:
        wanted, note = "i8", " if the values fit, or else both with f32()"
    which = "the right one" if left == wanted else "the left one" if right == wanted else "both"
    return f"cast {which} with {wanted}(){note}"


def _product(b: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    (*first, rows, depth), (*second, _, columns) = shape_of(x), shape_of(y)
    if dtype_of(x) == "i8":
        depths = [depth]
        if b.rows and b.rows.limit is not None:  # a segment may have no rows, or all
            depths = [substitute(depth, {b.rows.loop.length: length}) for length in (0, b.rows.limit)]
        b.require(
            every(*(le(each, MOST_I8_TERMS) for each in depths)),
            f"a product of i8 sums at most {MOST_I8_TERMS:,} terms, or i32 might overflow; "
            "add up the products of shorter slices",
        )
    b.check_shape(shape := (*b.common_shape([tuple(first), tuple(second)]), rows, columns))
    return b.add(tensor.Matmul(x, y, type=value_type(SUMMED_IN[dtype_of(x)], shape))).result


def _einsum(emitter: Emitter, equation: Value, a: Value, b: Value) -> Value:
    if not isinstance(equation, Text):
        raise Mistake(EINSUM_USAGE)
    x, y = _operands(emitter, "einsum", a, b)
    first, second, result = _labels(equation.text, len(shape_of(x)), len(shape_of(y)))
    extents: dict[str, Int] = {}
    for label, extent in zip(first + second, shape_of(x) + shape_of(y), strict=True):
        if (known := extents.setdefault(label, extent)) != extent:
            if 1 not in (known, extent) or label not in result:
                axis = f"'{label}'" if label.isalpha() else "of '...'"
                fix = (
                    "a summed axis never stretches"
                    if 1 in (known, extent)
                    else _if_equal(emitter, known, extent)
                )
                raise Mistake(
                    f"the axis {axis} is both {emitter.show(known)} and {emitter.show(extent)}; {fix}"
                )
            extents[label] = known * extent
    # All but the last of an operand's own axes are batches, which the compiler merges where memory allows.
    summed = [label for label in first if label not in result]
    rows = [label for label in result if label not in second][-1:]
    columns = [label for label in result if label not in first][-1:]
    batches = sorted(
        (label for label in result if label not in rows + columns), key=lambda each: each not in second
    )

    def arranged(value: SSAValue, labels: list[str], groups: Sequence[Sequence[str]]) -> SSAValue:
        own = dict(zip(labels, shape_of(value), strict=True))
        order = tuple(labels.index(label) for group in groups for label in group if label in own)
        shape = [product(own.get(label, 1) for label in group) for group in groups]
        return emitter.reshape(transposed(emitter, value, order), shape)

    each = [[label] for label in batches]
    value = _product(
        emitter, arranged(x, first, [*each, rows, summed]), arranged(y, second, [*each, summed, columns])
    )
    kept = batches + rows + columns
    value = emitter.reshape(value, [extents[label] for label in kept])
    return transposed(emitter, value, tuple(map(kept.index, result)))


def _labels(equation: str, *ranks: int) -> list[list[str]]:
    """Those of both operands and of the result. The axes of an ellipsis are numbered from its end."""
    if not (terms := _EQUATION.fullmatch(equation.replace(" ", ""))):
        if "->" not in equation:
            raise Mistake("the equation must name the result's axes after '->', as in \"mk,kn->mn\"")
        if equation.count(",") != 1:
            raise Mistake(EINSUM_USAGE)
        raise Mistake("each axis of an equation is one letter, and '...' stands only in front of a term")
    labels, more = [], 0
    for term, rank in zip(terms.groups(), (*ranks, None), strict=True):
        letters = list(term.lstrip("."))
        count = more if rank is None else rank - len(letters)
        if count < 0 or (count and not term.startswith(".")):
            if rank is None:
                raise Mistake(f"the result must keep the axes of '...'; write '...{term}'")
            raise Mistake(
                f"'{term}' does not fit an operand of {rank} {'axis' if rank == 1 else 'axes'}; "
                "write one letter for each, or '...' for those in front"
            )
        if len(set(letters)) < len(letters):
            raise Mistake(f"'{term}' repeats an axis; einsum takes no diagonals")
        labels.append([*map(str, reversed(range(count))), *letters])
        more = max(more, count)
    for label in dict.fromkeys(labels[2] + labels[0] + labels[1]):
        if sum(label in each for each in labels) < 2:
            fix = (
                "no operand has it"
                if label in labels[2]
                else "to sum along it in one operand, use sum() first"
            )
            raise Mistake(f"the axis '{label}' stands only once in the equation; {fix}")
    return labels


BUILTINS: dict[str, Callable[..., Value]] = {"einsum": _einsum}
