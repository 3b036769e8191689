"""The range analysis is sound on random expressions, and tight where its users need that."""

import math
import random

import pytest

from ascdsl.analysis.ranges import I32, Range, range_of
from ascdsl.symbolic import expr, text
from ascdsl.symbolic.functions import FUNCTIONS

inf = math.inf
BINARY = ("floordiv", "ceildiv", "mod", "align", "min", "max", "le", "lt", "eq")
FORMS = (
    *(f"{name}(E, E)" for name in BINARY),
    *["(E + E)", "(E - E)", "(E * E)"] * 2,
    *("select(E < E, E, E)", "shl(E, E)", "log2ceil(E)", "wrap32(E * 100000000)", "not(E == E)"),
    *("(E < E && E <= E)", "(E < E || E <= E)"),
)


def expression(chooser, depth):
    if depth == 0 or chooser.random() < 0.2:
        return chooser.choice(("M", "N", "signed(n)", "signed(n)", f"({chooser.randint(-9, 17)})"))
    return "".join(expression(chooser, depth - 1) if c == "E" else c for c in chooser.choice(FORMS))


def plainly(value, point):
    """With no simplification on the way, which could assume that a divisor is not 0."""
    if isinstance(value, expr.Sum):
        return sum(factor * math.prod(plainly(a, point) for a in atoms) for atoms, factor in value.terms)
    if isinstance(value, expr.Call):
        return int(FUNCTIONS[value.function].evaluate(*(plainly(a, point) for a in value.args)))
    return point[value.name] if isinstance(value, expr.Symbol) else value


def test_every_value_lies_in_the_range():
    chooser = random.Random(0)
    for _ in range(3000):
        value = text.parse(expression(chooser, 3))
        ends = {name: sorted(chooser.choices(range(-12 * (name == "n"), 13), k=2)) for name in "MNn"}
        known = {
            name: Range(chooser.choice((low, low, -inf)), chooser.choice((high, high, inf)))
            for name, (low, high) in ends.items()
        }
        low, high = range_of(value, known, trust_signs=chooser.random() < 0.5)
        for _ in range(8):
            point = {name: chooser.choice((*pair, chooser.randint(*pair))) for name, pair in ends.items()}
            assert low <= plainly(value, point) <= high, (value, known, point)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("min(N, 64) // 8 + i", (0, 11)),
        ("N", (0, inf)),
        ("signed(n)", I32),
        ("signed(unknown)", (-inf, inf)),
        ("i - 2 * i * i", (-18, 3)),
        ("N % 2", (0, 1)),
        ("i % 4", (0, 3)),
        ("ceildiv(N + 1, M + 1)", (1, inf)),
        ("align(i + 1, 8)", (8, 8)),
        ("shl(8, i)", (8, 64)),
        ("i < 4", (1, 1)),
        ("i == 7 || 9 <= i", (0, 0)),
        ("select(i < 4, i, N)", (0, 3)),
        ("wrap32(N)", I32),
        ("flt(1.0, to_real(N))", (0, 1)),
        ("fadd(1.0, to_real(i))", (-inf, inf)),
        (f"{10**400} * N + 1", (1, inf)),
    ],
)
def test_ranges(written, expected):
    assert range_of(text.parse(written), {"i": Range(0, 3), "n": I32}) == expected


def test_a_tensors_size_limits_a_product_of_its_extents():
    m, n = expr.symbol("M"), expr.symbol("N")
    extents = dict.fromkeys("MN", Range(0, 2**62))
    assert range_of(2 * m * n, extents).high == 2**125
    assert range_of(2 * m * n, extents, sizes=[(m, n)]).high == 2**57
    assert (
        range_of(m + n, extents, sizes=[(m, n)]).high
        == range_of(m, extents, sizes=[(m, n)]).high * 2
        == 2**57
    )
    assert range_of(m * m * n, extents, sizes=[(m, n)]).high == 2**112


def test_a_name_that_was_bound_to_a_negative_number_keeps_it():
    value, names = text.parse("wrap32(offset)"), {"offset": Range(-64, 0)}
    assert range_of(value, names) == (-64, 0)
    assert range_of(value, names, trust_signs=True) == (0, 0)
    assert range_of(text.parse("signed(offset)"), names, trust_signs=True) == (-64, 0)


def test_a_shared_part_is_visited_once():
    value = expr.symbol("i")
    for divisor in range(2, 80):
        value = value // divisor + value % divisor
    assert range_of(value, {"i": Range(0, 1)}).within(Range(0, 3))
