import shlex

import pytest

import ascdsl
from ascdsl.api.settings import Settings
from ascdsl.dialects import tensor
from ascdsl.dialects.base import ops
from ascdsl.fuzz import fuzz, generate
from ascdsl.fuzz.case import words
from ascdsl.grammar.calls import BUILTINS

WRONG_PASS = """
from xdsl.passes import ModulePass

from ascdsl.dialects import tensor


class MinimumForMaximum(ModulePass):
    name = "minimum-for-maximum"
    after = "simplify"

    def apply(self, ctx, module):
        for op in module.walk():
            if isinstance(op, tensor.Reduce) and op.function == "max":
                op.function = "min"
"""


@pytest.mark.slow
def test_programs_are_well_typed_and_cover_the_language():
    language = {*BUILTINS, "fn", "if", "const", "require", "inout", "nz", "strided", "dim", "None", "T"}
    language |= {"segments"}
    written, built = set(), set()
    for seed in range(1500):
        if seed >= 400 and language <= written:
            break
        case = generate(seed)
        variant = ascdsl.loads(case.source)["fuzzed"].variant({})
        for sizes in case.sizes:
            variant.shapes(variant.numbers(case.numbers(sizes)))
        written |= words(case.source)
        built |= {type(op) for op in ops(variant.ir.body)}
    assert language <= written
    assert {tensor.Scatter, tensor.Slice, tensor.Transpose, tensor.Broadcast, tensor.WriteSlice} <= built


def test_a_seed_always_gives_the_same_program():
    first, again = generate(7), generate(7)
    assert (first.source, first.sizes) == (again.source, again.sizes)
    assert first.source != generate(8).source


@pytest.mark.slow
def test_a_few_programs_pass_on_every_backend():
    assert list(fuzz(3, 5, ("tiles", "numpy", "cpu"), shrinks=False)) == [None] * 5


def test_a_program_with_a_product_passes_on_every_backend():
    sources = ((seed, generate(seed).source) for seed in range(999))
    seed = next(seed for seed, source in sources if "@" in source and len(source) < 200)
    assert list(fuzz(seed, 1, ("tiles", "numpy", "cpu"), shrinks=False)) == [None]


def test_jobs_run_every_program(cli):
    result = cli("fuzz", "--seed", 20, "--count", 6, "--backends", "tiles", "--jobs", 2)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "6 of 6 programs passed.")


@pytest.mark.slow
def test_a_failure_shrinks_to_a_small_file_that_reproduces_it(cli, tmp_path):
    (plugin := tmp_path / "wrong.py").write_text(WRONG_PASS)
    cases = ((seed, generate(seed)) for seed in range(999))
    long = (
        seed
        for seed, case in cases
        if "= max(" in case.source and "for" not in words(case.source) and len(case.statements) > 6
    )
    settings = Settings(plugin_files=(str(plugin),))
    seed = next(s for s in long if any(fuzz(s, 1, ["tiles"], shrinks=False, settings=settings)))
    result = cli(
        "fuzz", "--seed", seed, "--count", 1, "--backends", "tiles", "--load", plugin, "-o", tmp_path
    )
    assert result.exit_code == 1
    body = (tmp_path / f"seed_{seed}.asc").read_text().partition("{\n")[2].partition("}\n")[0]
    assert sum("require" not in line for line in body.splitlines()) <= 2
    command = shlex.split(result.stdout.partition("To reproduce: ")[2].splitlines()[0])
    again = cli(*command[1:])
    assert again.exit_code == 1
    assert "minimum-for-maximum" in again.stdout
