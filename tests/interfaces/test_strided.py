"""Strided tensors: declared for C, and found in the arrays of a Python call."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import ascdsl
from ascdsl import AscError, diff
from ascdsl.backends.numpy.addresses import check_addresses
from ascdsl.dialects.module import to_text

SOURCE = """
kernel add(x: f32[*B, N], inout total: f32[*B, N]) { total = total + x }
kernel double(x: f32[*B]) -> (y: f32[*B]) { y = 2 * x }
kernel tail(inout x: f32[*B, N]) { x[1:] = 0 }
kernel flat(x: f32[M, N]) -> (y: f32[M * N - 1]) { y = reshape(x, [M * N])[1:] }
kernel write(inout cache: f32[S, H, D], slot: i32[M], rows: f32[M, H, D]) { cache[slot] = rows }
kernel by_slot(inout cache: f32[*S, D], slot: i32[M], rows: f32[M, D]) -> (old: f32[M, D]) {
    old = cache[slot]
    cache[slot] = rows
}
kernel by_page(inout cache: f32[P, S + 1, D], page: i32[M], at: i32[M], rows: f32[M, D]) -> (old: f32[M, D]) {
    old = cache[page, at]
    cache[page, at] = rows
}
kernel declared(x: strided f32[M, H, 8], inout total: strided f32[M, H, 8]) -> (y: strided f32[M, H, 8]) {
    y = x
    total = total + x
}
"""
COPY = "kernel k(x: f32[4, 8]) -> (y: strided f32[4, 8]) { y = x }"


@pytest.fixture(scope="module")
def module():
    return ascdsl.loads(SOURCE)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def is_used_where_it_lies(kernel, **arguments):
    call = kernel.bind(arguments)
    return all(np.shares_memory(call.inputs[name], array) for name, array in arguments.items())


VIEWS = {
    "part of each row": lambda x: x[..., 3:8],
    "packs that do not merge": lambda x: x[:, :3, :, :5],
    "swapped": lambda x: x.transpose(2, 0, 1, 3),
    "steps that are not nested": lambda x: x[:, ::2, 0],
    "one column": lambda x: x[..., :1],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_used_where_they_lie(module, view):
    whole, x = counting(3, 5, 2, 9), view(-counting(3, 5, 2, 9) * 3)
    expected = whole.copy()
    view(expected)[...] += x
    assert is_used_where_it_lies(module["add"], x=x, total=view(whole))
    module["add"](x, view(whole))
    assert np.array_equal(whole, expected)


def test_expanded_and_overlapping_inputs_are_not_copied(module):
    row = counting(40)
    for x in (np.broadcast_to(row, (3, 2, 40)), as_strided(row, (3, 5, 7), (4, 4, 4)), counting(4, 9)[:, :5]):
        assert is_used_where_it_lies(module["double"], x=x)
        assert np.array_equal(module["double"](x), 2 * x)


def test_a_sum_down_an_expanded_axis_keeps_its_accuracy():
    total = ascdsl.loads("kernel k(x: f32[M, N]) -> (y: f32[N]) { y = sum(x, axis=0) }", cores=1)["k"]
    row = np.array([0.1, 1.7, 2.3, 1e-3], np.float32)
    np.testing.assert_allclose(total(np.broadcast_to(row, (3000, 4))), 3000 * row.astype(float), rtol=1e-6)


def test_what_no_address_can_express_is_still_right(module):
    whole = counting(3, 5, 8)
    assert np.array_equal(module["flat"](whole[:, 1, :5]), whole[:, 1, :5].ravel()[1:])
    for view in (lambda x: x[:, :2], lambda x: x[::-1, 0], lambda x: x[:, 0, ::2]):
        got, expected = whole.copy(), whole.copy()
        view(expected)[...] = 0
        first = (0,) * (view(whole).ndim - 1)
        view(expected)[first] = view(whole)[first]
        module["tail"](view(got))
        assert np.array_equal(got, expected)


def test_one_token_of_a_strided_cache_is_written_with_no_copy(module):
    both = np.zeros((4096, 2, 8, 64), np.float32)
    slot, rows = np.array([77], np.int32), counting(1, 8, 64)
    module["write"](both[:, 0], slot, -rows)
    tracemalloc.start()
    module["write"](both[:, 1], slot, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < both.nbytes // 8
    assert np.array_equal(both[77], [-rows[0], rows[0]]) and np.count_nonzero(both) == 2 * 511


@pytest.mark.parametrize("backend", ["reference", "tiles", "numpy"])
def test_rows_of_a_paged_cache_are_read_and_written_where_they_lie(module, backend):
    page, at, rows = np.array([4, 0, 9], np.int32), np.array([1, 2, 0], np.int32), -counting(3, 8)
    for name, indices in (("by_slot", {"slot": 3 * page + at}), ("by_page", {"page": page, "at": at})):
        both, expected = counting(5, 2, 3, 8), counting(5, 2, 3, 8)
        call = module[name].bind({"cache": both[:, 1], "rows": rows, **indices})
        old = call.update(call.variant.runner(backend))["old"]
        assert np.array_equal(old, [expected[4, 1, 1], expected[0, 1, 2], np.zeros(8)])
        expected[[4, 0], 1, [1, 2]] = rows[:2]
        assert np.array_equal(both, expected)
        assert "cache_kept" not in to_text(call.variant.lowered())


def test_aliases(module):
    whole = counting(4, 16)
    assert is_used_where_it_lies(module["add"], x=whole[:, :8], total=whole[:, 8:])
    module["add"](whole[:-1, :8], whole[1:, :8])
    assert np.array_equal(whole[1:, :8], counting(4, 16)[1:, :8] + counting(4, 16)[:-1, :8])
    for strides in ((0, 4), (8, 4)):
        with pytest.raises(AscError, match="'total' is updated in place, so its elements must not overlap"):
            module["add"](whole[:, :8], as_strided(counting(64), (4, 8), strides))
    woven = as_strided(memory := counting(32), (2, 3, 1), (12, 8, 4))  # they interleave, but never meet
    module["add"](np.ones((2, 3, 1), np.float32), woven)
    assert np.flatnonzero(memory - counting(32)).tolist() == [0, 2, 3, 4, 5, 7]


def test_a_failed_run_leaves_an_inout_as_it_was(module, monkeypatch):
    def fail(self):
        assert whole.any()
        raise KeyboardInterrupt

    monkeypatch.setattr("ascdsl.backends.numpy.traffic.Traffic.check_outputs", fail)
    whole = np.zeros((3, 9), np.float32)
    with pytest.raises(KeyboardInterrupt):
        module["add"](counting(3, 5), whole[:, 3:8])
    assert not whole.any()


def test_the_launcher_takes_the_strides_last_and_refuses_overlap(module):
    declared = module["declared"]
    source = " ".join(declared.source().split())
    assert "int64_t H, int64_t x_stride0, int64_t x_stride1, int64_t total_stride0," in source
    assert "total is written, so its strides must not make its rows overlap" in source
    for strides in ({"total_stride1": 7}, {"total_stride0": 8, "total_stride1": 8}, {"total_stride0": 15}):
        with pytest.raises(AscError, match="must not make its rows overlap"):
            declared.profile(M=2, H=2, **strides)
    with pytest.raises(AscError, match="'x' has a stride of 16, but x_stride0 = 32"):
        declared(counting(2, 2, 8), counting(2, 2, 8), x_stride0=32)


@pytest.mark.parametrize("backend", ["reference", "tiles", "numpy", "cpu"])
def test_declared_strides_on_each_backend(module, backend):
    variant = module["declared"].variant({})
    cases = diff.sweep(variant, {"M": 5, "H": 3}, ["normal"])
    assert {0} < {case.numbers["x_stride1"] for case in cases} | {case.numbers["x_stride0"] for case in cases}
    assert [diff.check(case.call(), [backend])[0].failure for case in cases] == [None] * len(cases)


def test_lowered_ir_takes_views_by_its_own_strides(module):
    declared, whole = ascdsl.loads(module["declared"].ir())["declared"], counting(3, 2, 24)
    assert is_used_where_it_lies(declared, x=whole[..., :8], total=whole[..., 8:16])
    assert np.array_equal(declared(whole[..., :8], whole[..., 8:16]), whole[..., :8])
    assert np.array_equal(whole[..., 8:16], counting(3, 2, 24)[..., :16].reshape(3, 2, 2, 8).sum(axis=2))


def test_strides_beyond_the_fields_of_a_copy(module):
    variant = module["declared"].variant({})
    for far in (2**30 - 1, 2**30 + 9, 2**33):
        strides = {f"{name}_stride{axis}": far * (7, 1)[axis] for name in ("x", "y") for axis in (0, 1)}
        check_addresses(variant.lowered(), variant.numbers({"M": 300, "H": 7, **strides}), trips=None)


@pytest.mark.parametrize("backend", ["tiles", "numpy", "cpu"])
def test_a_store_into_a_gap_is_found(backend):
    level = "tile" if backend == "tiles" else "vec"
    good = ascdsl.loads(COPY)["k"].ir(level)
    head, declaration, code = good.rpartition('kind="stride"')
    wrong = ascdsl.loads(head + declaration + code.replace("y_stride0", "(y_stride0 - 1)"))["k"].variant({})
    call = diff.Case(wrong, wrong.numbers({"y_stride0": 11})).call()
    with pytest.raises(AscError, match=r"gap modified: .* between its rows"):
        call.run(wrong.runner(backend))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("(inout x: strided f32[N]) { }", "the last axis of a strided tensor is dense, so 'x' needs another"),
        ("(inout x: f32[4], s: strided f32) { }", "'s' must be a tensor"),
        ("(inout x: nz f32[16, 16]) { x = 0 }", "'x' of k cannot be strided"),
    ],
)
def test_a_mistake_names_its_fix(source, message):
    with pytest.raises(AscError, match=message):
        ascdsl.loads("kernel k" + source)["k"].ir("tensor", x="strided")
