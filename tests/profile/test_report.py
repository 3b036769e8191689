"""`ascdsl profile` and `kernel.profile` on compiled kernels."""

import json
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from product_kernels import SOURCE as PRODUCTS
from pytest import approx

import ascdsl
from ascdsl.profile import profile
from ascdsl.profile.sampling import Sampler

SOURCE = """kernel scaled_softmax<T: f16 | f32>(x: T[M, N], scale: f32 = 1) -> (y: T[M, N]) {
    z = where(x < 0, 0, x * scale)
    y = softmax(z, axis=-1)
}
"""
SMALL = ("-D", "T=f16", "-D", "M=600", "-D", "N=1000")


@pytest.fixture(scope="module")
def kernel():
    return ascdsl.loads(SOURCE)["scaled_softmax"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "k.asc").write_text(SOURCE)
    return tmp_path / "k.asc"


@pytest.mark.parametrize(("rows", "columns"), [(20011, 1003), (1000003, 9), (130, 151937)])
@pytest.mark.slow
def test_a_sample_of_the_trips_gives_what_all_of_them_do(rows, columns):
    variant = ascdsl.loads(SOURCE, cores=3)["scaled_softmax"].variant({"T": "f32"})
    arguments = variant.lowered(), variant.numbers({"M": rows, "N": columns})
    sampled, whole = profile(*arguments), profile(*arguments, sample=False)
    assert len(sampled.launches[0].core.spans) < len(whole.launches[0].core.spans)
    for figure in ("time_us", "floor_us", "vector_cycles", "busy_us"):
        assert getattr(sampled, figure) == approx(getattr(whole, figure), rel=0.02)


def test_the_work_does_not_grow_with_the_tensors(kernel, monkeypatch):
    visits, visit = [], Sampler.visit
    monkeypatch.setattr(Sampler, "visit", lambda *arguments: visits.append(visit(*arguments)))
    report = kernel.profile(T="f32", M=2**28, N=4096)
    assert len(visits) < 100_000
    assert report.floor_us == approx(2 * 2**42 / 1.425e6, rel=1e-3)


@pytest.mark.parametrize("rows", [1, 7, 4097])
@pytest.mark.parametrize("columns", [1, 100, 4096, 70001])
def test_nothing_beats_the_floor(kernel, rows, columns):
    report = kernel.profile(T="f16", M=rows, N=columns)
    assert 1.24 + rows * columns * 2 / 1.5e6 <= report.floor_us <= report.time_us


def test_cycles_are_charged_to_their_lines(kernel):
    report = kernel.profile(T="f16", M=4800, N=1024)
    assert report.lines[2]["vector"] > 0 < report.lines[3]["vector"]
    assert report.lines[3]["store"] > 0 == report.lines[2]["store"]
    assert sum(line["vector"] for line in report.lines.values()) == approx(report.vector_cycles)


def test_text(cli, source, kernel):
    result = cli("profile", source, *SMALL, "--instructions")
    report = kernel.profile(T="f16", M=600, N=1000)
    assert result.exit_code == 0
    assert result.stdout.startswith(
        f"scaled_softmax(T=f16, M=600, N=1000) on 910b2\nestimated {report.time_us:.2f} us"
    )
    for words in (
        "tile",
        "cores",
        "on chip",
        "\n  cold start  ",
        "3  y = softmax(z, axis=-1)",
        "Exp",
        "load x",
    ):
        assert words in result.stdout


def busy_tracks(trace, time_us):
    """Checks that the trace ends when the kernel does, and that nothing overlaps on a track."""
    events = json.loads(trace.read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert max(event["ts"] + event["dur"] for event in slices) == approx(time_us, abs=0.002)
    slices.sort(key=lambda event: (event["tid"], event["ts"], event["dur"]))
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices) if a["tid"] == b["tid"])
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    return {names[event["tid"]] for event in slices}


def test_json_trace_and_picture(cli, source, tmp_path):
    trace, svg = tmp_path / "t.json", tmp_path / "p.svg"
    found = json.loads(cli("profile", source, *SMALL, "--json", "--trace", trace, "--svg", svg).stdout)
    (launch,) = found["launches"]
    fixed = launch["launch_us"] + launch["cold_start_us"]
    assert found["time_us"] == approx(fixed + max(launch["memory_us"], launch["core_us"]))
    assert found["cold_start_us"] == launch["cold_start_us"] > 0
    assert launch["memory"]["written_bytes"] == 600 * 1000 * 2
    (task,) = launch["tasks"]
    assert max(b["address"] + b["size"] for b in task["buffers"]) <= task["on_chip_bytes"] <= 184 << 10

    assert "vector" in busy_tracks(trace, found["time_us"])

    words = set(ElementTree.parse(svg).getroot().itertext())
    assert {"2: z = where(x < 0, 0, x * scale)", "cold start", f"{found['cold_start_us']:.2f} us"} <= words


CUBE_PIPES = {"cube scalar", "L1 load", "L0 load", "matrix", "fixpipe"}
VECTOR_PIPES = {"scalar", "vector", "load", "store"}


@pytest.mark.parametrize(
    ("name", "extents", "kinds"),
    [
        pytest.param("plain", "B=1 M=600 K=64 N=512", [["cube"]], id="cube only"),
        pytest.param("scaled", "B=9 M=100 K=256 N=128", [["cube", "vector"]], id="mixed"),
        pytest.param("integers", "M=9 K=40960 N=32", [["cube"], ["vector"]], id="two phases"),
    ],
)
def test_a_product_shows_the_cubes_pipes_and_buffers(cli, tmp_path, name, extents, kinds):
    source, trace, svg = tmp_path / "k.asc", tmp_path / "t.json", tmp_path / "p.svg"
    source.write_text(PRODUCTS)
    command = ["profile", source, "-k", name, "--cores", 4, *(f"-D{each}" for each in extents.split())]
    found = json.loads(cli(*command, "--json", "--trace", trace, "--svg", svg).stdout)
    launches, has_vectors, has_phases = found["launches"], kinds != [["cube"]], len(kinds) > 1
    pipes = CUBE_PIPES | (VECTOR_PIPES if has_vectors else set())
    assert [[task["on"] for task in launch["tasks"]] for launch in launches] == kinds
    assert [launch["is_phase"] for launch in launches] == [False, True][: len(kinds)]
    assert found["floor_us"] < found["time_us"] == approx(sum(launch["time_us"] for launch in launches))
    assert {pipe for pipe, us in found["busy_us"].items() if us} == pipes
    assert {each["memory"] for each in launches[0]["tasks"][0]["buffers"]} == {"L1", "L0A", "L0B", "L0C"}
    assert busy_tracks(trace, found["time_us"]) == pipes | {"launch", "memory"}

    words = set(ElementTree.parse(svg).getroot().itertext())
    assert pipes | {"L1", "L0A", "L0B", "L0C"} <= words
    assert ("barrier" in words) == has_phases
    assert any(re.fullmatch(r"Launch 1 of 1, \d cube( and \d vector)? cores?", each) for each in words)

    text = cli(*command, "--instructions").stdout
    columns = text.partition("cycles on the slowest core\n")[2].splitlines()[0]
    assert set(re.split(" {2,}", columns.strip())) == pipes
    assert "cube core" in text and "Mmad" in text and "launch 2" not in text
    assert text.count("launch 1 of 1, after a barrier") == 2 * has_phases
    assert text.count("   cycles  latency") == 1 + has_vectors


@pytest.mark.parametrize(("dtype", "products_a_cycle"), [("f16", 4096), ("f32", 1024), ("i8", 8192)])
def test_the_floor_of_a_product_includes_its_arithmetic(dtype, products_a_cycle):
    sums = "i32" if dtype == "i8" else "f32"
    source = f"kernel k(a: {dtype}[N, N], b: {dtype}[N, N]) -> (y: {sums}[N, N]) {{ y = a @ b }}"
    report = ascdsl.loads(source)["k"].profile(N=16384)
    arithmetic_us = 16384**3 / (24 * products_a_cycle * report.kernel.chip.clock_mhz)
    assert arithmetic_us < report.floor_us < min(arithmetic_us + 20, report.time_us)


def test_arrays_may_give_the_types_and_extents(cli, source, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((5, 70), np.float16))
    result = cli("profile", source, "-i", f"x={tmp_path / 'x.npy'}", "--pessimistic")
    assert result.stdout.startswith("scaled_softmax(T=f16, M=5, N=70) on 910b2, pessimistic\n")


def test_a_second_launch_says_why():
    report = ascdsl.loads("kernel total(x: f32[N]) -> (y: f32[]) { y = sum(x) }")["total"].profile(N=1 << 24)
    first, second = report.launches
    assert second.tasks[0].why
    assert second.tasks[0].why in str(report)
    assert report.time_us == approx(first.time_us + second.time_us)


def test_empty_tensors_take_no_time(kernel):
    report = kernel.profile(T="f16", M=0, N=8)
    assert (report.time_us, report.floor_us, report.vector_cycles) == (0, 0, 0)
    assert "nothing is launched" in str(report)
    assert "nothing is launched" in report.to_svg()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("-D", "M=1", "-D", "N=1"), 1, "needs a type for T: f16 or f32"),
        (("-D", "T=f16", "-D", "M=1"), 1, "needs a value for N"),
        ((*SMALL, "--svg", "same", "--trace", "./same"), 2, "--trace and --svg name the same file"),
    ],
)
def test_errors(cli, source, words, status, message):
    result = cli("profile", source, *words)
    assert result.exit_code == status
    assert message in result.stderr


def test_the_source_is_never_written_over(cli, source):
    assert "will not write" in cli("profile", source, *SMALL, "--svg", source).stderr
    assert source.read_text() == SOURCE


def test_the_benchmarks_run(benchmark, capsys, tmp_path):
    case = {"op": "dropout_byte", "dtype": "f32", "rows": 8, "cols": 64, "cycles_full": 100}
    (cases := tmp_path / "cases.json").write_text(json.dumps({"cases": [case]}))
    benchmark("vendor_library").main([str(cases)])
    assert not benchmark("cann_bench").main(["--only", "sigmoid:1"])
    assert not benchmark("llm_kernels").main(["--only", "swiglu"])
    assert not benchmark("views").main(["--only", "stores", "--types", "f32", "--shapes", "1"])
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("all in f32", "sigmoid 1: f16", "| swiglu", "| x[::2] = v"))


def test_cann_bench_sets_unlike_work_and_unknown_operators_apart(benchmark, capsys, tmp_path):
    case = {"shapes": [[64]], "dtypes": ["float16"], "attrs": {}, "value_ranges": [[0, 1]]}
    cases = [
        case | {"id": number, "baseline_us": time, "baseline_kind": kind}
        for number, time, kind in [(1, 7, "capped"), (3, 10, "measured"), (9, 1000, "measured")]
    ]
    operators = {
        "other": {"cases": [{}]},
        "exp": {"attr_defaults": {}, "threshold_overrides": {}, "cases": cases},
    }
    (file := tmp_path / "cases.json").write_text(json.dumps({"ops": operators}))
    assert not benchmark("cann_bench").main([str(file)])
    printed = capsys.readouterr().out
    ours = ascdsl.load(benchmark("operator_cases").KERNELS)["exp"].profile(T="f16", B=64).time_us
    assert "has no kernel for them: other." in printed
    assert f"Like for like, 1 cases: an estimated speed-up of {10 / ours:.2f}" in printed
    assert f"Both together, 2 cases: {100 / ours:.2f}" in printed


def test_the_report_also_estimates_a_build_with_a_tpipe_and_no_l2_bypass():
    def report(elements, **options):
        source = "kernel twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }"
        return ascdsl.loads(source, **options)["twice"].profile(N=elements)

    large, through_l2, small = report(1 << 25), report(1 << 25, l2_bypass=False), report(1000)
    assert large.deferred_us > 0 == through_l2.deferred_us
    assert f"{large.deferred_us:.2f} us is write-back" in str(large)
    assert large.time_on_cann_8_1_us == approx(through_l2.time_on_cann_8_1_us, rel=0.002)
    assert large.to_json()["time_on_cann_8_1_us"] == large.time_without_bypass_us
    cores = small.launches[0].cores
    assert small.time_on_cann_8_1_us == approx(small.time_us + 0.3 + 4 * (0.06 + 0.004 * cores))
    assert f"estimated {small.time_on_cann_8_1_us:.2f} us on CANN 8.1, which needs a TPipe\n" in str(small)
