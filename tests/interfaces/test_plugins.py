"""The pipeline, and users' passes in it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

import ascdsl
from ascdsl import AscError
from ascdsl.dialects import vec
from ascdsl.dialects.base import erase, walk
from ascdsl.dialects.module import to_text
from ascdsl.passes.pipeline import BUILT_IN, lower, steps

EXAMPLE = Path(__file__).parents[2] / "examples" / "reduce_first.py"
ONE_LAUNCH = EXAMPLE.with_name("one_launch.py")
RELEASED = Path(__file__).parent / "released" / "reduce_first_0_1_0.py"  # the tutorial as 0.1.0 had it
SOURCE = """kernel confidence(x: f32[M, N]) -> (y: f32[M]) {
    p = sigmoid(x)
    y = max(p, axis=-1)
}
"""
PLUGIN = """
from xdsl.passes import ModulePass
from ascdsl.dialects import tensor, tile, vec

class Mine(ModulePass):
    name = "mine"
    {place}

    def apply(self, ctx, module):
        for op in list(module.walk()):
            {body}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.asc").write_text(SOURCE)


def plugin(place='after = "simplify"', body="pass"):
    Path("mine.py").write_text(PLUGIN.format(place=place, body=body))
    return "mine.py"


def idle(name, **place):
    return type("Idle", (ModulePass,), {"name": name, "apply": lambda *_: None, **place})


def passes_run(kernel, until="vec", plugins=()):
    seen = []
    lower(kernel, until, plugins, lambda name, _: seen.append(name))
    groups = {step.group for step in BUILT_IN} - {step.name for step in BUILT_IN}
    return [name for name in seen if name not in groups]


def test_lowering_starts_where_the_ir_is():
    kernel = ascdsl.loads(SOURCE)["confidence"].variant({}).ir
    text, names = to_text(kernel), [step.name for step in BUILT_IN]
    assert passes_run(kernel) == names
    assert passes_run(kernel, "tensor") == []
    assert passes_run(lower(kernel, "tile")) == names[names.index("tile") + 1 :]
    assert passes_run(lower(kernel, "nest")) == names[names.index("balance-segments") :]
    assert passes_run(lower(kernel, "vectorize")) == names[names.index("allocate") :]
    assert to_text(kernel) == text
    with pytest.raises(AscError, match="'confidence' is tile IR, which is already past 'tensor'"):
        lower(lower(kernel, "tile"), "tensor")
    with pytest.raises(AscError, match="no level or pass is called 'c'"):
        lower(kernel, "c")


def test_finished_ir_is_left_alone_even_if_it_races():
    finished = ascdsl.loads(SOURCE)["confidence"].variant({}).lowered().clone()
    for op in walk(finished.body):
        if isinstance(op, vec.Flag | vec.Barrier):
            erase(op)
    assert to_text(lower(finished)) == to_text(finished)
    plugins = [idle("early", after="allocate"), idle("last", after="prune-barriers")]
    assert passes_run(finished, plugins=plugins) == ["last"]


def test_plugins_go_where_they_say_in_the_order_of_loading():
    plugins = [idle("c", after="b"), idle("a", after="decompose"), idle("b", after="decompose")]
    order = [step.name for step in steps([*plugins, idle("d", before="simplify")])]
    assert order[2:10] == ["decompose", "a", "b", "c", "d", "split-i64", "legalize", "simplify"]


@pytest.mark.parametrize("example", [EXAMPLE, RELEASED], ids=["now", "0.1.0"])
def test_the_example_is_short_right_and_faster(example):
    assert len(example.read_text().splitlines()) < 40
    plain, tuned = (ascdsl.loads(SOURCE, plugins=plugins)["confidence"] for plugins in ([], [example]))
    x = np.random.default_rng(0).normal(size=(5, 100)).astype(np.float32)
    x[0, 3], x[1, 7], x[2] = np.nan, np.inf, -np.inf
    np.testing.assert_allclose(tuned(x), (1 / (1 + np.exp(-x))).max(axis=-1), rtol=1e-5, atol=1e-9)
    assert 2 * tuned.profile(M=4096, N=1024).vector_cycles < plain.profile(M=4096, N=1024).vector_cycles


def test_the_example_leaves_a_value_that_others_need():
    source = "kernel k(x: f32[M, N]) -> (y: f32[M, N]) { p = exp(x); y = p / max(p, axis=-1, keepdims=true) }"
    assert ascdsl.loads(source, plugins=[EXAMPLE])["k"].ir("reduce-first") == ascdsl.loads(source)["k"].ir(
        "tensor"
    )


def test_the_example_passes_a_chain_and_stops_where_order_is_lost():
    source = "kernel k(x: f32[M, N]) -> (y: f32[M]) {\ny = max(tanh(exp(log(x))), axis=-1)\n}"
    kernel = ascdsl.loads(source, plugins=[EXAMPLE])["k"].variant({}).lowered("reduce-first")
    maths = [(op.function, op.line) for op in walk(kernel.body) if hasattr(op, "function")]
    assert maths == [("log", 2), ("max", 2), ("exp", 2), ("tanh", 2)]


@pytest.mark.parametrize("shape", [(2, 400_001), (5, 100)])
def test_the_nest_example_is_right_in_one_launch(shape):
    plain, single = (ascdsl.loads(SOURCE, plugins=plugins)["confidence"] for plugins in ([], [ONE_LAUNCH]))
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    np.testing.assert_allclose(single(x), (1 / (1 + np.exp(-x))).max(axis=-1), rtol=1e-5)
    before, after = (kernel.profile(M=shape[0], N=shape[1]) for kernel in (plain, single))
    assert len(before.launches) == (2 if shape[1] > 100 else 1)
    assert (len(after.launches), after.workspace_bytes) == (1, 0)


@pytest.mark.parametrize("example", [EXAMPLE, ONE_LAUNCH], ids=lambda path: path.stem)
def test_the_docs_show_the_example(example):
    _, code = example.read_text().split("\n\n", 1)
    assert code in (EXAMPLE.parents[1] / "docs" / "passes.md").read_text()


def test_a_plugin_sees_the_authors_maths_or_primitives():
    seen = {}

    def note(self, ctx, module):
        seen[self.name] = {op.name.removeprefix("tensor.") for op in module.walk()}

    plugins = [idle("first", before="decompose", apply=note), idle("last", after="simplify", apply=note)]
    source = "kernel k(x: f32[N], i: i32[N]) -> (y: f32[N]) { y = softmax(sigmoid(x)) * (abs(i) < 3) }"
    ascdsl.loads(source, plugins=plugins)["k"].ir("last")
    assert {"softmax", "sigmoid", "abs", "lt"} <= seen["first"] - seen["last"]


@pytest.mark.parametrize(
    "place",
    ["decompose", "index", "fuse", "propose-variants", "split", "schedule", "vectorize", "prune-barriers"],
)
def test_stock_cse_and_dce_keep_results(place):
    plugins = [
        type(stock.__name__, (stock,), {"after": place})
        for stock in (CommonSubexpressionElimination, DeadCodeElimination)
    ]
    x = np.random.default_rng(0).normal(size=(3, 70000)).astype(np.float32)
    plain, cleaned = (ascdsl.loads(SOURCE, cores=2, plugins=each)["confidence"] for each in ([], plugins))
    np.testing.assert_array_equal(cleaned(x), plain(x))


def test_plugins_are_listed_run_and_printed(cli):
    listed = cli("passes", "--load", EXAMPLE).stdout.splitlines()
    assert listed[2].split()[:5] == ["reduce-first", "tensor", "(plug-in)", "Turn", "max(f(x))"]
    assert len(listed) == len(BUILT_IN) + 1
    alone = cli("opt", "k.asc", "--load", EXAMPLE, "-p", "reduce-first").stdout
    printed = cli("compile", "k.asc", "--load", EXAMPLE, "--print-after", "reduce-first").stderr
    assert printed.startswith("// after reduce-first\n")
    for text in (alone, printed):
        assert text.index("tensor.reduce") < text.index("tensor.sigmoid")


@pytest.mark.parametrize(
    ("place", "body"),
    [
        ('after = "simplify"', "if isinstance(op, tensor.Reduce): op.function = 'min'"),
        ('after = "schedule"', "if isinstance(op, tile.Reduce): op.function = 'min'"),
        ('after = "synchronize"', "if isinstance(op, vec.Barrier): op.parent.erase_op(op)"),
    ],
    ids=["tensor", "tile", "vec"],
)
def test_diff_blames_a_wrong_plugin_by_name(cli, place, body):
    np.save("x.npy", np.random.default_rng(0).normal(size=(5, 100)).astype(np.float32))
    result = cli("diff", "k.asc", "-i", "x=x.npy", "--backends", "numpy", "--load", plugin(place, body))
    assert result.exit_code == 1
    assert "'mine'" in result.output


def test_a_new_op_takes_the_line_of_the_op_that_it_replaces():
    body = """if getattr(op, "function", "") == "sigmoid":
                from xdsl.rewriter import Rewriter
                Rewriter.replace_op(op, tensor.elementwise["tanh"](op.input, type=op.result.type))"""
    text = ascdsl.loads(SOURCE, plugins=plugin('before = "decompose"', body))["confidence"].ir("mine")
    assert next(line for line in text.splitlines() if "tensor.tanh" in line).endswith("(line=2)")


@pytest.mark.parametrize(
    ("place", "body", "message"),
    [
        (
            'after = "simplify"',
            "1 / 0",
            "pass 'mine' crashed: ZeroDivisionError: division by zero (at mine.py:11)",
        ),
        ('after = "simplify"', "raise SystemExit", "the plug-in pass 'mine' crashed: SystemExit"),
        (
            'after = "simplify"',
            "if isinstance(op, tensor.Reduce): op.axes = ()",
            "after the plug-in pass 'mine': k.asc:3",
        ),
        (
            'after = "simplify"',
            "if op.name == 'flow.kernel': op.detach()",
            "'mine' added or removed a kernel",
        ),
        ("", "pass", "the plug-in pass 'mine' must say where it goes"),
        ('after = "simplfy"', "pass", "'mine' is placed by 'simplfy', which is not in the pipeline"),
        ('after = "fold"; name = "simplify"', "pass", "'simplify' needs a name that is not taken"),
        ("del name", "pass", "the plug-in mine.py defines no pass"),
        ("after = (", "pass", "cannot load the plug-in mine.py: SyntaxError"),
        ("import no_such_thing", "pass", "No module named 'no_such_thing' (at mine.py:7)"),
    ],
)
def test_a_broken_plugin_is_reported_by_name(cli, place, body, message):
    result = cli("compile", "k.asc", "--load", plugin(place, body))
    assert result.exit_code == 1
    assert message in result.stderr


def test_an_installed_package_adds_its_pass(tmp_path):
    plugin()
    (record := Path("mine-1.0.dist-info")).mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[ascdsl.passes]\nmine = mine:Mine\n")
    tested = Path(ascdsl.__file__).parents[1]  # another copy may be the installed one
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{tested}"}
    listed = subprocess.check_output([sys.executable, "-m", "ascdsl", "passes"], env=environment, text=True)
    assert listed.splitlines()[6].split()[:3] == ["mine", "tensor", "(plug-in)"]


def test_opt_runs_a_pass_that_has_options_and_no_place(cli):
    Path("rename.py").write_text("""
from __future__ import annotations
from dataclasses import dataclass
from xdsl.passes import ModulePass

@dataclass(frozen=True)
class Rename(ModulePass):
    name = "rename"
    to: str

    def apply(self, ctx, module):
        module.body.block.first_op.title = self.to
""")
    assert (
        'title="other"'
        in cli("opt", "k.asc", "--load", "rename.py", "-p", "rename{to=other},simplify").stdout
    )
