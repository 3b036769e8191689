"""Simplification must never change a value, and text must read back as the same expression."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascdsl.symbolic import expr, text
from ascdsl.symbolic.functions import FUNCTIONS

NAMES = ("M", "N", "lambda")
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
CALLS = ("floordiv", "ceildiv", "mod", "align", "min", "max", "le", "lt", "eq")

trees = st.recursive(
    st.sampled_from(NAMES) | st.integers(-9, 17),
    lambda inner: st.tuples(st.sampled_from([*OPERATORS, *CALLS]), inner, inner),
    max_leaves=8,
)
points = st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(1, 40)))
seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def build(tree):
    if not isinstance(tree, tuple):
        return expr.symbol(tree) if isinstance(tree, str) else tree
    name, a, b = tree[0], *map(build, tree[1:])
    return OPERATORS[name](a, b) if name in OPERATORS else expr.call(name, a, b)


def plainly(tree, point):
    """None where it divides by zero, which simplification may assume not to happen."""
    if not isinstance(tree, tuple):
        return point.get(tree, tree)
    name, a, b = tree[0], *(plainly(side, point) for side in tree[1:])
    if a is None or b is None or (b == 0 and name in CALLS[:4]):
        return None
    return int((OPERATORS.get(name) or FUNCTIONS[name].evaluate)(a, b))


@seeded
@given(trees, points)
def test_simplifying_keeps_the_value(tree, point):
    if (expected := plainly(tree, point)) is not None:
        value = build(tree)
        assert expr.evaluate(value, point) == expected
        assert expected >= 0 or not expr.nonnegative(value)


@seeded
@given(trees)
def test_text_reads_back(tree):
    assert text.parse(text.show(build(tree))) == build(tree)


@pytest.mark.parametrize(
    ("written", "simplified"),
    [
        ("(2 * H + 1) // 2", "H"),
        ("(G * K * S) // (K * S)", "G"),
        ("(Q + 2 * K) * D // (Q + 2 * K)", "D"),
        ("min(N, N + 3)", "N"),
        ("align(N, 64) % 8", "0"),
        ("N < 0 || M <= M", "1"),
        ("fmul(2.0, -inf)", "-inf"),
    ],
)
def test_what_is_provable_is_simplified(written, simplified):
    assert text.show(text.parse(written)) == simplified
