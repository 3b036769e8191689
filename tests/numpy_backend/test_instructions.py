"""What each instruction computes, against plain Python and NumPy."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from vec_programs import execute

from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.errors import AscError
from ascdsl.targets.instructions import CASTS

f16, f32, nan, inf = np.float16, np.float32, math.nan, math.inf
same = np.testing.assert_array_equal


def ramp(size, dtype=f32):
    return np.arange(size).astype(dtype)


def full(size, value=-1, dtype=f32):
    return np.full(size, value, dtype)


def element(lane, repeat, block_stride, stride, each):
    return each * (repeat * stride + lane // each * block_stride) + lane % each


@pytest.mark.parametrize("seed", range(60))
def test_masks_and_strides_follow_the_address_formula(seed):
    rng = random.Random(seed)
    name, to, source = rng.choice([("Sub", "f32", "f32"), ("Sub", "i16", "i16"), ("Cast", "f32", "f16")])
    types = [NUMPY_TYPES[t] for t in ([to, source, source] if name == "Sub" else [to, source])]
    lanes, repeats = 256 // types[0].itemsize, rng.randint(1, 5)
    blocks = [rng.choice([1, 1, 2, 7])] + [rng.choice([0, 1, 1, 3]) for _ in types[1:]]
    strides = [1 if blocks[0] == 7 else 8 * blocks[0]] + [rng.choice([0, 1, 4, 8, 9]) for _ in types[1:]]
    buffers = dict(zip("dab", [ramp(2048, t) * (i + 1) for i, t in enumerate(types)], strict=False))
    call = f"vec.{name} {', '.join('%' + n for n in buffers)} (blocks={blocks}, strides={strides}"
    call += ', mode="NONE"' * (name == "Cast")
    if seed % 3 == 0:
        count = rng.randint(0, repeats * lanes)
        on, call = [divmod(i, lanes) for i in range(count)], f"vec.counter (count={count}) {{ {call}) }}"
    else:
        width = rng.randint(0, lanes)
        bits = rng.getrandbits(width) if seed % 3 == 1 else 2**width - 1
        bits = (2**width - 1) >> seed // 2 << seed // 2 if seed % 6 == 1 else bits  # one range of lanes
        mask = f"bits={[bits % 2**64, bits >> 64]}" if seed % 3 == 1 else f"mask={width}"
        on = [(r, i) for r in range(repeats) for i in range(lanes) if bits >> i & 1]
        call += f", {mask}, repeats={repeats})"
    expected, sources = buffers["d"].copy(), list(buffers.values())[1:]
    for r, i in on:
        at, *read = [
            element(i, r, b, s, 32 // t.itemsize) for b, s, t in zip(blocks, strides, types, strict=True)
        ]
        expected[at] = sources[0][read[0]] - (sources[1][read[1]] if name == "Sub" else 0)
    same(execute(call, **buffers)["d"], expected)


def test_the_count_form_passes_255_repeats_and_stops_at_its_count():
    d = execute("vec.Adds %d, %d (scalar=0.5, count=20001)", d=ramp(20010))["d"]
    same(d, ramp(20010) + 0.5 * (ramp(20010) < 20001))


@pytest.mark.parametrize("width", [1, 5, 64])
@pytest.mark.parametrize("name", ["Add", "Sub", "Max"])
def test_accumulation_goes_repeat_by_repeat(name, width):
    rows = np.random.default_rng(0).standard_normal((40, 64), f32) * 1000
    call = f"vec.{name} %d, %a, %d (mask={width}, repeats=40, strides=[0, 8, 0])"
    expected = full(64)
    for row in rows:
        expected[:width] = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum}[name](row, expected)[:width]
    same(execute(call, d=full(64), a=rows.ravel())["d"], expected)


def test_accumulation_in_counter_mode_has_a_short_last_repeat():
    call = "vec.counter (count=130) { vec.Add %d, %a, %d (strides=[0, 8, 0]) }"
    d = execute(call, d=full(64, 0), a=full(192, 1))["d"]
    same(d, [3, 3] + [2] * 62)


def test_sums_are_trees_rounded_at_each_level():
    a = np.array([2048, 1, 1, 1] + [0] * 124, f16)  # in order: 2048; exactly: 2052 once rounded
    for name in ("BlockReduceSum", "WholeReduceSum"):
        assert execute(f"vec.{name} %d, %a (mask=4)", d=full(16, dtype=f16), a=a)["d"][0] == 2050


def test_a_block_with_no_lane_on_writes_nothing():
    call = f"vec.BlockReduceMax %d, %a (bits=[{0x0300FF}, 0], repeats=2, strides=[2, 8])"
    d = execute(call, d=full(24), a=ramp(128))["d"]
    same(d, [7, -1, 17] + [-1] * 13 + [71, -1, 81] + [-1] * 5)


def test_whole_reductions_give_one_value_a_repeat_and_keep_nan():
    a = ramp(48)
    a[17] = a[11] = nan
    d = execute("vec.WholeReduceMin %d, %a (mask=11, repeats=3, strides=[2, 2])", d=full(8), a=a)["d"]
    same(d, [0, -1, nan, -1, 32, -1, -1, -1])


def test_brcb_writes_whole_repeats():
    d = execute("vec.Brcb %d, %a (repeats=2, blocks=[2, 1], strides=[1, 8])", d=full(128), a=ramp(16))["d"]
    same(d, ramp(16).reshape(2, 8).T.repeat(8))


def test_gather_takes_byte_offsets():
    offsets = (2 * np.arange(200)[::-1]).astype(np.uint32)
    d = execute(
        "vec.Gather %d, %a, %o (at=[0, 16, 0], count=200)", d=full(208, -1, f16), a=ramp(216, f16), o=offsets
    )
    same(d["d"], [*range(215, 15, -1)] + [-1] * 8)


def test_gather_mask_packs_its_lanes():
    d = execute('vec.GatherMask %d, %a (mode="ODD", repeats=2, strides=[8, 9])', d=full(72), a=ramp(136))["d"]
    same(d, [*range(1, 64, 2), *range(73, 136, 2)] + [-1] * 8)


@pytest.mark.parametrize(("dtype", "columns"), [(f16, 16), (f32, 8)])
def test_trans_data_turns_squares_and_a_single_repeat_adds_its_strides(dtype, columns):
    a, blocks = ramp(32 * columns, dtype), f"blocks=[{16 // columns}, 2], strides=[16, 1]"
    turned = a.reshape(16, 2 * columns).T
    both, one = (
        execute(f"vec.TransDataTo5HD %d, %a (repeats={repeats}, {blocks})", d=full(a.size, -1, dtype), a=a)[
            "d"
        ]
        for repeats in (2, 1)
    )
    same(both, turned.ravel())
    same(one, [-1] * 16 * columns + [*turned[columns:].ravel()])


def test_trans_data_takes_bytes_half_a_block_at_a_time():
    a, line = ramp(512, np.uint8), "vec.TransDataTo5HD %d, %a (at=[0, 16], blocks=[1, 1], strides=[0, 0])"
    d = execute(line, d=full(512, 7, np.uint8), a=a)["d"].reshape(16, 32)
    same(d[:, :16], a.reshape(16, 32)[:, 16:].T)
    same(d[:, 16:], 7)


@pytest.mark.parametrize(
    ("operands", "fields", "problem"),
    [
        ("%d, %d", "blocks=[2, 1], strides=[0, 0]", "cannot work in place"),
        ("%d, %a", "blocks=[1, 1], strides=[0, 0]", "with block stride 1"),
        ("%d, %a", "blocks=[2, 1], strides=[1, 0]", "out of bounds"),
        ("%d, %a", "blocks=[2, 1]", "needs 'blocks' and 'strides'"),
    ],
)
def test_an_illegal_trans_data_is_refused(operands, fields, problem):
    with pytest.raises(AscError, match=problem):
        execute(f"vec.TransDataTo5HD {operands} ({fields})", d=full(128), a=ramp(128))


def compared(fields, a):
    bits = execute(f"vec.CompareScalar %d, %a (scalar=1.0, {fields})", d=full(32, 0, np.uint8), a=a)["d"]
    return np.unpackbits(bits, bitorder="little")


def test_compare_ignores_its_mask_and_rounds_its_count_down():
    assert compared('mode="EQ", mask=3', full(128, 1)).sum() == 64
    assert compared('mode="EQ", count=127', full(128, 1)).sum() == 64


def test_not_equal_is_false_for_nan():
    same(compared('mode="NE", count=64', np.array([nan, 1, 2, 0] * 16, f32))[:4], [0, 0, 1, 1])


def test_select_uses_a_full_repeat_of_bits_for_each_repeat():
    bits = np.array([0b101] + [0] * 7 + [0b010] + [0] * 23, np.uint8)
    call = "vec.SelectScalar %d, %m, %a (scalar=9.0, mask=3, repeats=2, strides=[1, 8, 1])"
    d = execute(call, d=full(16), m=bits, a=ramp(16))["d"].reshape(2, 8)
    same(d[:, :4], [[0, 9, 2, -1], [9, 9, 9, -1]])


def test_select_in_the_count_form():
    bits = np.random.default_rng(0).integers(0, 256, 32, np.uint8)
    d = execute("vec.Select %d, %m, %a, %d (count=130)", d=full(130), m=bits, a=ramp(130))["d"]
    same(d, np.where(np.unpackbits(bits, bitorder="little")[:130], ramp(130), -1))


@pytest.mark.parametrize(("name", "power"), [("Reciprocal", -1), ("Rsqrt", -0.5)])
@pytest.mark.parametrize("dtype", [f16, f32])
def test_estimates_have_eight_bits(name, power, dtype):
    a = ramp(256, dtype) + 1
    error = execute(f"vec.{name} %a, %a (count=256)", a=a)["a"] / a.astype(float) ** power - 1
    assert 2**-9 < np.abs(error).max() < 2**-7.8


def test_integers_wrap_and_shifts_keep_or_drop_the_sign():
    a = np.array([2**31 - 1, -8], np.int32)
    same(execute("vec.Adds %a, %a (scalar=1, count=2)", a=a)["a"], [-(2**31), -7])
    same(execute("vec.ShiftRight %a, %a (scalar=32, count=2)", a=a)["a"], [0, -1])
    same(execute("vec.ShiftRight %a, %a (scalar=28, count=2)", a=a.view(np.uint32))["a"], [7, 15])


def test_axpy_rounds_twice():
    x = f32(1 + 2**-12)
    d = execute(f"vec.Axpy %d, %a (scalar={float(x)}, count=1)", d=full(1), a=full(1, x))["d"]
    assert d[0] == 2**-11  # a fused one would add 2**-24


@pytest.mark.parametrize(
    ("source", "to", "a", "b", "expected"),
    [
        (f16, np.int8, [0.5, 1.5, 2.5, inf, nan, -3], 0, [0, 2, 2, 127, 0, 0]),
        (np.int16, np.int8, [32767, -32768], -32768, [127, 0]),
        (f32, f16, [1e6, inf, nan, 2049], 0, [65504, inf, 0, 2048]),
    ],
)
def test_sub_relu_cast(source, to, a, b, expected):
    size = len(a)
    buffers = {"d": full(size, -1, to), "a": np.array(a, source), "b": full(size, b, source)}
    same(execute(f"vec.SubReluCast %d, %a, %b (count={size})", **buffers)["d"], expected)


def rounded(value, to, mode, integral):
    """A cast in exact arithmetic."""
    is_integer = to.kind in "iu"
    limits = np.iinfo(to) if is_integer else None
    if not math.isfinite(value):
        return (
            value if not is_integer else 0 if math.isnan(value) else limits.max if value > 0 else limits.min
        )
    step = Fraction(1)
    if not (is_integer or integral):
        bits, lowest = {"float16": (11, -14), "bfloat16": (8, -126), "float32": (24, -126)}[to.name]
        exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
        step = Fraction(2) ** (max(exponent - 1, lowest) - bits + 1)
    x = Fraction(value) / step
    sign = -1 if x < 0 else 1
    whole = {
        "FLOOR": math.floor(x),
        "CEIL": math.ceil(x),
        "TRUNC": math.trunc(x),
        "ROUND": sign * math.floor(abs(x) + Fraction(1, 2)),
        "ODD": sign * (math.floor(abs(x)) | (x.denominator > 1)),
    }.get(mode, round(x))
    return min(max(whole, limits.min), limits.max) if is_integer else float(whole * step)


@pytest.mark.parametrize(("source", "to"), CASTS)
def test_casts_round_and_saturate(source, to):
    wide, narrow = NUMPY_TYPES[source], NUMPY_TYPES[to]
    if wide.kind in "iu":
        limits = np.iinfo(wide)
        values = [0, 5, 2049, 2051, 40000, 2**24 + 1, 2**24 + 3, 2**31, 2**60 + 2**36, 2**60 + 2**36 + 1]
        values = [
            v
            for v in (*values, *(-v for v in values), limits.min, limits.max)
            if limits.min <= v <= limits.max
        ]
    else:
        values = [
            0,
            0.5,
            0.49999997,
            1.5,
            2.5,
            127.5,
            257,
            300,
            2049,
            2049.5,
            2051,
            40000,
            1e-7,
            1e-9,
            inf,
            nan,
        ]
        values += [2.0**31, 2.0**63, 3e30] * (to != "f16" and source != "f16")
        values += [-v for v in values]
    a = np.array(values, wide)
    for mode in CASTS[source, to]:
        d = execute(f'vec.Cast %d, %a (mode="{mode}", count={a.size})', d=np.zeros(a.size, narrow), a=a)["d"]
        exact = a.tolist() if wide.kind in "iu" else a.astype(float).tolist()
        expected = np.array([rounded(v, narrow, mode, source == to) for v in exact], narrow)
        same(*(x if narrow.kind in "iu" else x.astype(float) for x in (d, expected)), err_msg=mode)


def test_a_scalar_that_does_not_fit_its_type_is_refused():
    with pytest.raises(AscError, match="has scalar = 65536, which does not fit i16"):
        execute("vec.Duplicate %d (scalar=65536, count=1)", d=full(1, dtype=np.int16))


def sorted_runs(keys, then=""):
    buffers = {"runs": full(128), "merged": full(128), "keys": np.array(keys, f32), "at": ramp(64, np.uint32)}
    return execute(f"vec.Sort32 %runs, %keys, %at (repeats=2) vec.barrier {then}", **buffers)


def test_sort32_and_mrgsort_descend_and_keep_ties_in_order():
    keys = [(-inf, 0, 2.5, inf, -1)[i * i % 7 % 5] for i in range(64)]
    found = sorted_runs(
        keys, f"vec.MrgSort %merged{', %runs' * 4} (at=[0, 0, 64, 0, 0], lengths=[32, 32, 0, 0])"
    )
    for name, starts in (("runs", (0, 32)), ("merged", (0,))):
        each = 64 // len(starts)
        order = [i for start in starts for i in sorted(range(start, start + each), key=lambda i: -keys[i])]
        same(found[name][::2], [keys[i] for i in order])
        same(found[name].view(np.uint32)[1::2], order)


@pytest.mark.parametrize("key", [nan, -0.0, 1e-40])
def test_a_key_whose_order_is_not_confirmed_is_refused(key):
    with pytest.raises(AscError, match=r"unsafe key: vec.Sort32 .* NaN, -0 or a subnormal"):
        sorted_runs([1] * 63 + [key])


@pytest.mark.parametrize(
    ("to", "fields", "problem"),
    [
        ("merged", "at=[0, 0, 96, 0, 0], lengths=[48, 16, 0, 0]", "do not descend"),
        ("merged", "lengths=[32, 0, 0, 0]", "needs two lists or more"),
        ("merged", "lengths=[4, 4, 0, 4]", "no empty one before them"),
        ("merged", "lengths=[4096, 4, 0, 0]", "holds 0..4095"),
        ("merged", "at=[0, 0, 1, 0, 0], lengths=[4, 4, 0, 0]", "must start at a multiple of 8"),
        ("merged", "at=[0, 0, 0, 0, 128], lengths=[4, 4, 0, 0]", "points at byte 512"),
        ("runs", "lengths=[4, 4, 0, 0]", "cannot work in place"),
    ],
)
def test_an_illegal_merge_is_refused(to, fields, problem):
    with pytest.raises(AscError, match=problem):
        sorted_runs(range(64), f"vec.MrgSort %{to}{', %runs' * 4} ({fields})")
