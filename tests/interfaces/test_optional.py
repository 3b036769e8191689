"""Optional tensors, through Python and each command."""

import numpy as np
import pytest

import ascdsl
from ascdsl import AscError

SOURCE = """
fn shifted(v, by=None) {
    if by == None { return v }
    return v + by
}
kernel k<T: f16 | f32, U: f16 | f32>(x: T[M, N], bias: U[N] = None, low: T[K] = None,
        inout seen: T[M, N] = None) -> (y: T[M, N]) {
    v = shifted(x, bias)
    if low != None { v = clamp(v, sum(low) / K, None) }
    if seen != None { seen = seen + x }
    y = v
}
"""
EITHER = """
kernel k(x: f32[8], a: f32[8] = None, b: f32[8] = None) -> (y: f32[8]) {
    require (a == None) != (b == None)
    if a != None { y = x + a } else { y = x * b }
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_a_call_chooses_by_its_arguments():
    k, seen = ascdsl.loads(SOURCE, "reference")["k"], X.copy()
    assert k(X).tolist() == k(X, None, seen=None).tolist() == X.tolist()
    assert k(X, X[1].astype(np.float16)).tolist() == (X + X[1]).tolist()
    assert k(X, low=X[1], seen=seen).tolist() == np.maximum(X, 4).tolist()
    assert seen.tolist() == (2 * X).tolist()
    assert k(X, U="f16", K=9).tolist() == X.tolist()  # they have no value, so any will do
    with pytest.raises(AscError, match="'x' must be an array, not None"):
        k(None)


def test_the_launcher_lacks_an_absent_tensor_and_has_another_name(cli):
    words = ("compile", "-", "-D", "T=f32", "-D", "low=None", "-D", "seen=None", "-D", "M=2", "-D", "N=8")
    given = cli(*words, "-D", "U=f16", stdin=SOURCE).stdout
    assert "k_f32_f16_no_low_no_seen_launch(const void* x, const void* bias, void* y, int64_t M," in given
    absent = cli(*words, "-D", "bias=None", stdin=SOURCE).stdout
    assert "k_f32_no_bias_no_low_no_seen_launch(const void* x, void* y, int64_t M," in absent
    assert absent.count('extern "C" const char*') == 2  # one launcher, since U has no value


def test_saved_ir_keeps_the_choice():
    text = ascdsl.loads(SOURCE)["k"].ir("tensor", T="f32", U="f32", low=None, seen=None)
    k = ascdsl.loads(text, "reference")["k"]
    assert k(X, X[0]).tolist() == k(X, X[0], low=None).tolist() == (X + X[0]).tolist()
    with pytest.raises(AscError, match="this IR was saved with low=None"):
        k(X, X[0], low=X[0])


def test_run_and_profile_take_what_is_given(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.asc").write_text(SOURCE)
    np.save("data.npy", X)
    X.tofile("seen.bin")
    assert cli("run", "k.asc", "-i", "data.npy", "-o", "y.npy", "--backend", "reference").exit_code == 0
    assert np.load("y.npy").tolist() == X.tolist()
    cli("run", "k.asc", "-i", "data.npy", "-i", "seen.bin", "-o", "out.npz", "--backend", "reference")
    assert np.load("out.npz")["seen"].tolist() == (2 * X).tolist()
    assert "a=None" in cli("profile", "-", "-D", "a=None", stdin=EITHER).stdout
    assert "requires (a == None) != (b == None)" in cli("profile", "-", stdin=EITHER).stderr


def test_diff_tries_each_choice_that_the_kernel_allows(cli):
    def tried(*words, source=EITHER):
        done = cli("diff", "-", "--backends", "reference", "--values", "normal", *words, stdin=source)
        return [line.split()[1] for line in done.stdout.splitlines() if line.startswith("k ")], done.stderr

    assert tried()[0] == ["a=None", "b=None"]
    assert tried("-D", "a=given")[0] == ["b=None"]
    unguarded = "kernel k(x: f32[8], a: f32[8] = None) -> (y: f32[8]) { y = x + a }"
    assert "not None; use an optional tensor under" in tried(source=unguarded)[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "(x: f32[N], b: f32[N] = None) -> (y: f32[N]) { y = x + b }",
            "1:62: an operand of '+' must be a tensor or a number, not None; "
            "use an optional tensor under 'if NAME != None { }' (with b=None)",
        ),
        ("(inout x: f32[N], b: f32[K] = None) { x = K }", "'K' has no value, since only absent tensors give"),
        ("<U: float>(inout x: f32[N], b: U[N] = None) { x = U(x) }", "'U' has no value"),
        (
            "(b: f32[K] = None) -> (y: f32[K]) { y = 0 }",
            "'K' does not follow from the inputs' shapes; declare 'K: dim' for the caller to give it (with b",
        ),
        (
            "(inout x: f32[N], inout b: f32[N] = None) { x = 0; b[0] = 0 }",
            "'b' is None, and cannot be assigned",
        ),
        ("(inout b: f32[N] = None) { if b != None { b = 0 } }", "k has no result; pass it an inout tensor"),
        (
            "(inout x: f32[N], b: f32[N] = None) { if b { x = b } }",
            "ask for an optional tensor with 'if b !=",
        ),
        ("(inout x: f32[N], b: f32[N] = None) { if b is None { } }", "with '== None' or '!= None'"),
        ("(b: f32[N] = 0) -> (y: f32[N]) { }", "a tensor's only default is None"),
        ("(b: f32 = None) -> (y: f32[]) { }", "only a tensor can be None; give the scalar 'b' a number"),
        ("() -> (b: f32[4] = None) { }", "an output cannot be optional; declare 'inout b'"),
        ("(b: f32[4]) -> (y: f32[4]) { y = b }", "'b' of k cannot be None; an optional tensor is declared"),
    ],
)
def test_a_mistake_names_its_fix(source, message):
    with pytest.raises(AscError) as caught:
        ascdsl.loads("kernel k" + source)["k"].ir("tensor", b=None)
    assert message in str(caught.value)
