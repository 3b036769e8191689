"""The range of an integer tensor's elements, from those of its operands."""

from collections.abc import Callable, Sequence
from itertools import product

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.builtins import ELEMENTWISE
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, shape_of
from ascdsl.dtypes import BYTES, FLOATS, integer_range

Ends = tuple[int, int]

# Each element of the result is one of an operand.
_PICKING = ("reshape", "slice", "transpose", "broadcast", "concat", "max", "min")
# Their extremes lie where each operand is at one of its ends.
_AT_THE_ENDS: dict[str, Callable[..., int]] = {
    **{function: ELEMENTWISE[function].meaning for function in ("add", "sub", "mul", "neg", "not")},
    "maximum": max,
    "minimum": min,
    "relu": lambda x: max(x, 0),
    "sign": lambda x: min(max(x, -1), 1),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "high_word": lambda x: x >> 32,
    "low_word": lambda x: x,
}


def range_of_elements(op: tensor.Value, operands: Sequence[Ends]) -> Ends:
    """What may have wrapped has the whole range of its type. A float operand's ends are not looked at."""
    whole = integer_range(dtype_of(op.result))
    found = _unbounded(op, operands)
    return (int(found.low), int(found.high)) if found.within(Range(*whole)) else whole


def _unbounded(op: tensor.Value, operands: Sequence[Ends]) -> Range:
    function, dtype = tensor.kind(op), dtype_of(op.result)
    lowest, highest = integer_range(dtype)
    if isinstance(op, tensor.Constant):
        return range_of(op.value, {})
    match function, operands:
        case "iota", _:
            return Range(0, max(min(range_of(shape_of(op.result)[0], {}).high, highest) - 1, 0))
        case "sort", [x] if isinstance(op, tensor.Sort):
            return Range(0, highest - 1) if op.gives == "positions" else _hull(*x)
        case "cast", [x] if dtype_of(op.input) not in FLOATS:
            return _hull(*(min(max(end, lowest), highest) for end in x))
        case "where", [_, a, b]:
            return _hull(*a, *b)
        case "abs", [(low, high)]:
            return Range(max(low, -high, 0), max(-low, high))
        case (("and" | "or" | "xor"), [a, b]):
            return _bitwise(function, a, b)
        case (("shift_left" | "shift_right"), [x, count]):
            return _shifted(function, x, count, 8 * BYTES[dtype])
        case "floor_div", [a, (low, high)]:
            divisors = [d for d in (low, high, -1, 0, 1) if low <= d <= high]
            return _hull(*(end // d if d else 0 for end in a for d in divisors))
        case "mod", [a, (low, high)]:
            return Range(min(low + 1, 0), max(min(high - 1, a[1] if a[0] >= 0 else high), 0))
        case "join_words", [low, high]:
            unsigned = [end % 2**32 for end in low] if low[0] >= 0 or low[1] < 0 else [0, 2**32 - 1]
            return Range(high[0] * 2**32 + unsigned[0], high[1] * 2**32 + unsigned[1])
    if function in _PICKING or (isinstance(op, tensor.Scan) and op.function in _PICKING):
        return _hull(*(end for operand in operands for end in operand))
    if function in _AT_THE_ENDS:
        return _hull(*(_AT_THE_ENDS[function](*corner) for corner in product(*operands)))
    return Range()


def _hull(*ends: int) -> Range:
    return Range(min(ends), max(ends))


def _bitwise(function: str, a: Ends, b: Ends) -> Range:
    masks = [high for low, high in (a, b) if low >= 0]
    if function == "and" and masks:
        return Range(0, min(masks))
    limit = 2 ** max((end if end >= 0 else ~end).bit_length() for end in (*a, *b))
    return Range(0 if len(masks) == 2 else -limit, limit - 1)


def _shifted(function: str, x: Ends, count: Ends, bits: int) -> Range:
    """A count outside `0..bits-1` moves every bit out."""
    counts = [min(max(end, 0), bits - 1) for end in count]
    results = [ELEMENTWISE[function].meaning(end, each) for end in x for each in counts]
    if count[0] < 0 or count[1] >= bits:
        results += [0] if function == "shift_left" else [end >> bits for end in x]
    return _hull(*results)
