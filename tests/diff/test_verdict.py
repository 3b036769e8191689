"""That a pass means something: planted faults fail, and a kernel that nothing was held to does not pass."""

import numpy as np
import pytest
from planted import FAILED, FAULTS, HARMLESS, LoseLastTerm, outcome

import ascdsl
from ascdsl.diff import Case, Expectation, check, sweep

SOURCE = """
kernel entropy(p: f32[M, N], t: f32[M, N]) -> (y: f32[M]) {
    y = -mean(t * log(p) + (1 - t) * log(1 - p), axis=1)
}
fn balance(m) {
    rows = m / sum(m, axis=-1, keepdims=true)
    return rows / sum(rows, axis=-2, keepdims=true)
}
fn five(m) { return balance(balance(balance(balance(balance(m))))) }
kernel sinkhorn(x: f32[B, 4, 4]) -> (y: f32[B, 4, 4]) { y = five(five(exp(x))) }
fn two(x) { return layer_norm(layer_norm(x)) }
kernel norms(x: f32[M, N]) -> (y: f32[M, N]) { y = two(two(two(two(two(two(two(x))))))) }
kernel sorted_norms(x: f32[M, N]) -> (y: f32[M, N]) {
    require N % 8 == 0
    y = sort(two(two(two(two(two(two(two(x))))))))
}
kernel product(a: f16[M, K], b: f16[K, N]) -> (y: f16[M, N]) { y = a @ b }
kernel total(x: f32[M, N]) -> (y: f32[M]) { y = sum(x, axis=1) }
kernel hidden(x: f32[N]) -> (y: f32[N], z: f32[]) { y = x; z = log(-1 - sum(x * x)) }
kernel noise(x: f32[N]) -> (y: f32[N]) { y = exp(x) * exp(-x) - 1 }
kernel levels(x: f32[N]) -> (q: i32[N]) { q = i32(exp(log(x))) }
kernel unwritten(inout c: f32[S, N], i: i32[M], r: f32[M, N]) { c[i] = log(-1 - abs(r)) }
"""


@pytest.fixture
def diff(cli, tmp_path):
    (tmp_path / "k.asc").write_text(SOURCE)
    return lambda kernel, *words: cli("diff", tmp_path / "k.asc", "-k", kernel, "--backends", "numpy", *words)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_planted_fault_fails(fault):
    assert outcome(SOURCE, "entropy", fault, M=9, N=1000) == FAILED


def test_a_planted_fault_in_a_product_fails():
    assert outcome(SOURCE, "product", "scale by 1.001", M=9, K=100, N=30) == FAILED


def test_one_lost_term_of_a_long_product_fails():
    variant = ascdsl.loads(SOURCE, plugins=[LoseLastTerm])["product"].variant({})
    long = [case for case in sweep(variant) if case.numbers["K"] > 65535]
    assert not all(check(case.call(), ["numpy"])[0].ok for case in long)


def test_a_fault_that_changes_nothing_is_told_apart():
    assert outcome(SOURCE, "total", "swap two rows", M=1, N=9) == HARMLESS


@pytest.mark.parametrize(("kernel", "numbers"), [("sinkhorn", {"B": 50}), ("norms", {"M": 5, "N": 1000})])
def test_a_deep_chain_is_held_to_a_narrow_range(kernel, numbers):
    expectation = Expectation(Case(ascdsl.loads(SOURCE)[kernel].variant({}), numbers).call())
    right = expectation.results["y"]
    assert expectation.tally.share > 0.8
    assert expectation.judge({"y": right * np.float32(1 + 1e-6)})[1] is None
    assert expectation.judge({"y": right * np.float32(1.001)})[1]


@pytest.mark.slow
def test_a_deep_chain_may_be_sorted_along_a_required_multiple(diff):
    assert diff("sorted_norms", "-D", "M=2", "-D", "N=64", "--values", "normal").exception is None


def test_a_deep_chain_passes():
    variant = ascdsl.loads(SOURCE)["norms"].variant({}).specialised({"M": 5, "N": 1000})
    for values in ("normal", "offset", "ties"):
        (found,) = check(Case(variant, {"M": 5, "N": 1000}, values).call(), ["numpy"])
        assert found.ok, found.failure


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("total", "-D", "N=0"), "no case computed any element. Give extents that are not 0"),
        (("total", "-D", "M=0"), "no case computed any element"),
        (("hidden", "-D", "N=100"), "elements of z were held to a narrow range, as most are NaN or infinite"),
        (("noise", "-D", "N=1000", "--values", "normal"), "as rounding alone could change the others"),
        (("unwritten", "-D", "S=90", "-D", "M=3", "-D", "N=8"), "only 0 of the"),
    ],
)
def test_what_was_not_judged_does_not_pass(diff, words, reason):
    result = diff(*words)
    assert result.exit_code == 1
    assert f"Could not judge {words[0]}: " in result.stdout
    assert reason in result.stdout
    assert "No difference" not in result.stdout


def test_the_share_is_shown(diff):
    result = diff("entropy", "-D", "M=4", "-D", "N=1000", "--values", "domain")
    assert (result.exit_code, result.stdout.splitlines()[1].split()[4]) == (0, "100%")


def test_integers_that_a_tie_excuses_are_counted(diff, tmp_path):
    x = np.arange(1, 200, dtype=np.float32)
    np.save(tmp_path / "x.npy", np.concatenate([x, x / 7 + 0.01]))
    call = ascdsl.loads(SOURCE)["levels"].bind({"x": np.load(tmp_path / "x.npy")})
    ours, right = (call.run(call.variant.runner(backend))["q"] for backend in ("numpy", "reference"))
    result = diff("levels", "-i", tmp_path / "x.npy")
    assert result.exit_code == 0
    assert f"No wrong result in 1 case. {np.sum(ours != right)} integers or bools differ" in result.stdout


def test_extents_can_be_compiled_in(diff):
    result = diff("total", "-D", "M=3", "-D", "N=64", "--specialise", "N", "--print-after", "fold")
    assert result.exit_code == 0
    assert 'var="N", fixed=64' in result.stderr
    assert 'var="M", fixed' not in result.stderr
