"""Integer expansions against NumPy, on a chip whose Div is far worse than we take it to be."""

import re

import numpy as np
import pytest
from maths.chip import Chip, variant_of

from ascdsl.api.invocation import Invocation
from ascdsl.backends.reference import prepare
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects import lowered, tensor
from ascdsl.dialects.base import ops, walk
from ascdsl.errors import AscError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NUMPY = {name: getattr(np, name) for name in ("maximum", "minimum", "abs", "where", "sign")}
NUMPY |= {"i64": np.int64, "relu": lambda x: np.maximum(x, 0)}


class RoughChip(Chip):
    def map(self, function, *values):
        result = super().map(function, *values)
        if function == "div":
            return result * np.float32(1 + np.random.default_rng(0).choice([-8, 8], result.shape) * 2.0**-23)
        return result


def samples(dtype, seed, count=6000):
    """Of every length, with the neighbours of each power of two."""
    random, limits = np.random.default_rng(seed), np.iinfo(NUMPY_TYPES[dtype])
    x = random.integers(limits.min, limits.max, count, endpoint=True) >> random.integers(
        0, limits.bits, count
    )
    powers = random.choice([-1, 1], count) << random.integers(0, limits.bits, count)
    edges = random.choice([limits.min, limits.max, -1, 0, 1], count)
    picks = [x, x, powers + random.integers(-2, 3, count), edges]
    return np.choose(random.integers(4, size=count), picks).astype(limits.dtype)


def operands(first, second):
    """In a third of the pairs the first is next to a multiple of the second, and in a third next to it."""
    a, b = samples(first, 0), samples(second, 1)
    near = np.random.default_rng(2).integers(-1, 2, a.size)
    a[::3] = (a // b * b + near)[::3]
    a[1::3] = (b + (near << np.iinfo(a.dtype).bits // 2 - 1))[1::3]
    return a, b


def computed(formula, result, inputs, **arrays):
    variant = variant_of(formula, inputs, result)
    scalars = {name: value for name, value in arrays.items() if isinstance(value, int)}
    arrays = {name: value for name, value in arrays.items() if name not in scalars}
    call = Invocation(
        variant, variant.numbers(scalars, {name: a.shape for name, a in arrays.items()}), arrays
    )
    return call.run(prepare(variant.lowered("simplify"), RoughChip))["y"]


def check(formula, first, second, wide):
    a, b = operands(first, second)
    expected = eval(formula, NUMPY | {"a": a.astype(wide), "b": b.astype(wide)})
    result = "bool" if expected.dtype == bool else f"i{8 * expected.itemsize}"
    got = computed(formula, f"{result}[N]", f"a: {first}[N], b: {second}[N]", a=a, b=b)
    np.testing.assert_array_equal(got, expected)


def rows(table):
    return [formula.strip() for line in table.strip().splitlines() for formula in line.split(";")]


OF_BOTH_WIDTHS = rows("""
    a // b; a % b; a // 7; a % -7; a // 1024; a % 1024; a // 100003; a % 2147483647; a // -1; 1000 // b
    a ^ b; a << b; a >> b; a << (b & 63); a >> (b & 63); a >> (b & 31); 1 << (b % 32); a << 5; a >> 31
    (a & 131071) // b; (a >> 50) % b; (a & 1048575) // 3; a // ((b & 255) + 1); a + b << 2 ^ b & a >> 1 | 1
    a >> 70
""")
OF_I64 = rows("""
    a + b; a - b; a * b; -a; ~a; abs(a); sign(a); relu(a); a & b; a | b; maximum(a, b); minimum(a, b); a ** 3
    a < b; a <= b; a > b; a >= b; a == b; a != b; a < 5; a + 1 < 0; a == 2147483647; a >= -4294967296
    where(a < b, a, 5000000000); a * 1000; a * 4096; a * -6364136223846793005 + 1; a << 32; a << 45
    a // 10000000019; a % -10000000019; a % 4294967296; a // 1099511627776; maximum(a, -9223372036854775808)
    (a & 65535) * (b & 65535); (a & 255) - (b >> 60); a % 1000 // 10; (a >> 33) * b; a >> 32; a ** 3
""")


@pytest.mark.parametrize("formula", OF_BOTH_WIDTHS)
def test_i32(formula):
    check(formula, "i32", "i32", np.int32)


@pytest.mark.parametrize("formula", OF_BOTH_WIDTHS + OF_I64)
def test_i64(formula):
    check(formula, "i64", "i64", np.int64)


@pytest.mark.parametrize(
    "formula", ["a // b", "a % b", "b // a", "a * b", "b - a", "b << a", "a < b", "a == b"]
)
@pytest.mark.parametrize(("first", "second"), [("i64", "i32"), ("i16", "i8")])
def test_mixed_widths(formula, first, second):
    check(formula, first, second, np.int64 if first == "i64" else np.int32)


@pytest.mark.parametrize("dtype", ["i32", "i64"])
@pytest.mark.parametrize("n", [1, -1, 3, -7, 656, 2**31 - 1, -(2**31)])
def test_a_scalar_divisor(dtype, n):
    a = samples(dtype, 0, 3000)
    got = computed("stack([a // n, a % n])", f"{dtype}[2, N]", f"a: {dtype}[N], n: i32", a=a, n=n)
    np.testing.assert_array_equal(got, divmod(a, a.dtype.type(n)))


@pytest.mark.parametrize("function", ["sum", "max", "min", "argmax", "argmin", "any", "all"])
def test_reductions_of_i64(function):
    a = samples("i64", 0, 6000).reshape(-1, 3)
    a[::2] = a[::2, :1] + samples("i32", 1, 3000).reshape(-1, 3)  # so that high words tie
    expected = getattr(a, function)(axis=1)
    result = "bool[M]" if expected.dtype == bool else "i64[M]"
    np.testing.assert_array_equal(computed(f"{function}(a, axis=1)", result, "a: i64[M, N]", a=a), expected)


@pytest.mark.parametrize(
    "formula",
    ["(p * 31 + q) & 65535", "p % 128", "i64(i) // 7", "minimum(i64(i), 5) % 3", "p < 100", "p == iota(N)"],
)
def test_what_needs_no_high_word_reads_and_makes_none(formula):
    kernel = variant_of(f"i32({formula})", "p: i64[N], q: i64[N], i: i32[N]", "i32[N]").lowered("simplify")
    assert not {tensor.kind(op) for op in ops(kernel.body)} & {"high_word", "join_words"}


# Vector instructions on whole tiles, as docs/maths.md quotes them.
COSTS = """
    a // 8 = 1; a % 8 = 2; (a >> 11) // 7 = 5; (a >> 11) % 7 = 7; a // 2049 = 7; a % 2049 = 8; a // 7 = 13
    a % 7 = 13; a // n = 14; a % n = 15; a // b = 20; a % b = 22; a << b = 11; a >> b = 17
    p + q = 9; p * q = 30; p < q = 11; maximum(p, q) = 18; p < 100 = 4; p << q = 59; p << 5 = 6
    p // 7 = 57; p // q = 108; f32(~p) = 27
"""


@pytest.mark.parametrize(("formula", "cost"), [row.split(" = ") for row in rows(COSTS)])
def test_instructions(formula, cost):
    result = "f32" if "f32" in formula else "bool" if " < " in formula else "i64" if "p" in formula else "i32"
    inputs = "a: i32[4096], b: i32[4096], p: i64[4096], q: i64[4096], n: i32"
    storing = 3 * (result == "bool")
    task = variant_of(formula, inputs, f"{result}[4096]").lowered("select-instructions").tasks[0]
    assert sum(isinstance(op, lowered.Instruction) for op in walk(task.body)) == int(cost) + storing


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("n << 33 >> 31", 20),
        ("-n >> 1", -3),
        ("1 << n + 1 ^ 3", 67),
        ("n << n * 8 >> 38", 20),
        ("(a + 2147483647) * i64(n)", 5 * (2**31 - 1)),
        ("i64(a) + 0x9E3779B97F4A7C15", 0x9E3779B97F4A7C15 - 2**64),
        ("~(u8(a) ^ 15)", 240),
        ("(a < 1) ^ (n < 1)", 1),
    ],
)
def test_operators_on_scalars_and_types(formula, expected):
    assert computed(formula, "i64[1]", "a: i32[1], n: i32", a=np.zeros(1, np.int32), n=5).item() == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x // 2", "2:7: '//' takes integers, not floats; write floor(a / b), or cast with i32(a)"),
        ("a % 0.5", "2:7: '%' takes integers, not floats; write a - b * floor(a / b)"),
        ("x << 1", "2:7: '<<' takes integers, not floats; write a * exp2(n)"),
        ("a >> x", "2:7: '>>' takes integers, not floats; write a * exp2(-n)"),
        ("a // 0", "2:7: the divisor 0 must not be zero"),
        ("a % n", "the divisor n must not be zero"),
        ("1 << -1", "2:7: the shift -1 must not be negative"),
        ("1 << n + 63", "the shift n + 63 must be at most 62"),
        ("a + i64((n + 4) << n + 62)", "must fit in i64"),
        ("a // 2**32", "4294967296 must fit in i32; for 64-bit arithmetic, cast an operand with i64()"),
        ("i64(a) < 2**63", "2:12: this integer does not fit in i64"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(AscError, match=re.escape(message)):
        computed(
            formula, "f32[1]", "a: i32[1], x: f32[1], n: i32", a=np.ones(1, "i4"), x=np.ones(1, "f4"), n=0
        )
