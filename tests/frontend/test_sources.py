"""Sources as people bring them, sources past the limits, and mangled sources."""

import random
import re

import pytest
from example_kernels import FILES
from xdsl.dialects.builtin import ModuleOp

from ascdsl.dialects.module import to_text, verify
from ascdsl.errors import AscError
from ascdsl.fuzz import generate
from ascdsl.grammar import limits, parse

SOURCE = (
    "kernel k(x: f32[N], s: f32 = 2) -> (y: f32[N]) {\n    v = exp(x)\n    require N > 0\n    y = v * s\n}\n"
)


def ir(source):
    return to_text(parse(source).build("k"))


def kernel(body, before=""):
    return f"{before}kernel k(x: f32[N]) -> (y: f32[N]) {{\n{body}\n}}"


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + SOURCE,
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", "\r"),
        SOURCE.replace("    ", "\t").replace(" * ", "\t*\t"),
        SOURCE.rstrip(),
        SOURCE.replace("\n", "  # 先求指数\uff0c再乘以系数\u2028 y = 0\n"),
        SOURCE.replace("\n", " # */ int main() { /* \\\n"),
    ],
)
def test_the_same_program_gives_the_same_ir(variant):
    assert ir(variant) == ir(SOURCE)


def test_where_lines_may_break():
    parse("""kernel k<T: float,>(
        x: T[M,
             N,],  # the input
    )
    -> (y: T[M, N],)
    {

        ;; v = (x +
             x); w = v
        if true { y = exp(w,) }

        else
        { y = x }
    };""").build("k", {"T": "f16"})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SOURCE.replace(",", "\uff0c"), "1:19: unexpected full-width comma (U+FF0C); type an ASCII ','"),
        (SOURCE.replace(" * ", "\u00a0* "), "unexpected no-break space (U+00A0); type an ASCII ' '"),
        (SOURCE.replace("v", "值"), "(U+503C); only comments may hold it"),
        (SOURCE.encode("utf-16-le").decode(), "it is binary or UTF-16; save it as UTF-8"),
        ('/* Add. */\n#include "kernel_operator.h"\n', "this file looks like Ascend C"),
        ('extern "C" __global__ __aicore__ void add(GM_ADDR x) {}', "this file looks like Ascend C"),
        ("#" * 1_000_001, "longer than the limit of 1,000,000 characters"),
        (kernel("y = x" + " + x" * 25_000), "longer than the limit of 50,000 tokens"),
        (kernel("y = " + "(" * 5000 + "x" + ")" * 5000), "brackets nest deeper than the limit of 100"),
        (kernel("y = " + "-" * 5000 + "x"), "nest deeper than the limit of 100"),
        (kernel("y = x" + " ** x" * 2000), "nest deeper than the limit of 100"),
        (kernel("y = x" + "[:]" * 2000), "nest deeper than the limit of 100"),
        (kernel("if false { } else " * 2000 + "{ y = x }"), "nest deeper than the limit of 100"),
        (
            kernel("y = g0(x)", "".join(f"fn g{i}(v) {{ return g{i + 1}(v) }}\n" for i in range(500))),
            "nest deeper than the limit of 100",
        ),
        (
            kernel(
                "y = g30(x)",
                "fn g0(v) { return v }"
                + "".join(f"fn g{i + 1}(v) {{ return g{i}(g{i}(v)) }}\n" for i in range(30)),
            ),
            "the kernel passes the limit of 25,000 operations",
        ),
        (kernel("v = x" + "\nv = v[::2]" * 500), "the formula for an extent of this tensor is too long"),
        (kernel("v = x" + "\nv = concat([v, v])" * 500), "does not fit in i64"),
        (kernel("y = " + "9" * 9000), "too large, even for a float"),
        (f"kernel k({''.join(f'inout x{i}: f32[N],' for i in range(257))}) {{}}", "at most 256 parameters"),
        (f"kernel k(inout x: f32[{'+'.join(f'N{i}' for i in range(257))}]) {{}}", "at most 256 extents"),
        (
            f"kernel k(inout x: f32[{'(' * 30}N{' // 3 + 1)' * 30}]) {{}}",
            "formula for this extent is too long",
        ),
        (
            f"kernel k<{''.join(f'T{i}: float,' for i in range(6))}>(inout x: f32[N]) {{}}",
            "the limit of 256 combinations",
        ),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_refusal(source, message):
    with pytest.raises(AscError) as caught:
        ir(source)
    assert message in str(caught.value)
    assert len(str(caught.value)) < 20_000


def test_a_comment_about_ascend_c_does_not_hide_the_real_error():
    with pytest.raises(AscError, match="expected a value"):
        parse("# Like AscendC::Add.\n" + kernel("y = x +"))


def test_long_programs_within_the_limits_build():
    assert ir(kernel("y = x" + " + x" * 2000)).count("tensor.add") == 2000
    depth = limits.NESTING - 2
    assert ir(kernel("y = " + "exp(" * depth + "x" + ")" * depth)).count("tensor.exp") == depth
    chain = "".join(f"fn g{i}(v) {{ return g{i + 1}(v) }}\n" for i in range(depth - 2))
    assert "tensor.exp" in ir(kernel("y = g0(x)", chain + f"fn g{depth - 2}(v) {{ return exp(v) }}"))


def mangled(source, chance):
    tokens = re.findall(r"\w+|\s+|.", re.sub("#.*", "", source))
    strays = [
        "-1",
        "0",
        "1",
        "None",
        "...",
        "true",
        "f16",
        "i64",
        "()",
        "[]",
        "[0]",
        "::2",
        "1e999",
        "_",
        "é",
        "\0",
    ]
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at = chance.choice([index for index, token in enumerate(tokens) if token.strip()])
        alike = [token for token in tokens if token[:1].isalnum() == tokens[at][:1].isalnum()]
        other = chance.choice(alike if chance.random() < 0.6 else strays)
        tokens[at] = chance.choices((other, "", tokens[at] + other), (6, 1, 1))[0]
    return "".join(tokens)


@pytest.mark.slow
def test_a_mangled_source_gives_legal_ir_or_an_asc_error(count=600, seed=0):
    chance, outcomes = random.Random(seed), set()
    sources = [file.read_text() for file in FILES] + [generate(seed + n).source for n in range(count // 25)]
    for _ in range(count):
        source, built = mangled(chance.choice(sources), chance), []
        try:
            program = parse(source)
            for name, declaration in program.kernels.items():
                types = {key: chance.choice(choices) for key, choices in declaration.type_variables.items()}
                built.append(program.build(name, types))
        except AscError as error:
            assert str(error)
        except Exception as error:
            error.add_note(source)
            raise
        verify(ModuleOp(built))
        outcomes.add(bool(built))
    assert outcomes == {True, False}


def test_for_and_in_are_names_outside_the_head_of_a_loop():
    source = "kernel k(inout in: f32[N]) {\n for = in\n for, _ = for + 1, 0\n in = for\n}"
    assert "tensor.write %in" in to_text(ModuleOp([parse(source).build("k")]))
