"""`import`: which `fn`s a file sees, and where its mistakes are reported."""

import os
from pathlib import Path

import numpy as np
import pytest

import ascdsl
from ascdsl.grammar import limits

X = np.arange(4, dtype=np.float32)
TWICE = "fn twice(x) { return 2 * x }\n"


def kernel(value, *imports):
    lines = [f'import "{path}"\n' for path in imports]
    return "".join(lines) + f"kernel k(x: f32[N]) -> (y: f32[N]) {{\n    y = {value}\n}}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(main, files, name="main.asc", backend="reference"):
        for path, text in {name: main, **files}.items():
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(text)
        return ascdsl.load(name, backend)["k"]

    return load


def test_paths_are_relative_to_the_importer_and_a_diamond_counts_once(load):
    files = {
        "lib/base.asc": TWICE,
        "lib/left.asc": 'import "base.asc"\nfn left(x) { return twice(x) + 1 }',
        "app/right.asc": 'import "../lib/base.asc"; fn right(x) { return twice(x) + 2 }',
    }
    imports = ("../lib/left.asc", "right.asc", "../lib/base.asc", "../app/../lib/base.asc")
    k = load(kernel("left(x) * right(x) + twice(x)", *imports), files, "app/main.asc")
    assert k(X).tolist() == ((2 * X + 1) * (2 * X + 2) + 2 * X).tolist()


def test_an_imported_fn_calls_what_its_own_file_sees(load):
    files = {"base.asc": TWICE, "lib.asc": 'import "base.asc"\nfn f(x) { return abs(twice(-x)) }'}
    own = "fn abs(x) { return 0 * x }\nfn twice(x) { return f(x) + 1 }"
    assert load(kernel("twice(x)", "lib.asc") + own, files)(X).tolist() == (2 * X + 1).tolist()


def test_text_imports_from_the_working_directory_or_from_beside_its_file(load):
    load(kernel("x"), {"f.asc": TWICE, "lib/f.asc": TWICE.replace("2", "3")})
    text = kernel("twice(x)", "f.asc")
    assert ascdsl.loads(text, "reference")["k"](X)[1] == 2
    assert ascdsl.loads(text, "reference", file="lib/generated.asc")["k"](X)[1] == 3


def test_a_link_imports_from_beside_its_target(load):
    load(kernel("twice(x)", "f.asc"), {"lib/f.asc": TWICE}, "lib/main.asc")
    os.symlink("lib/main.asc", "link.asc")
    assert ascdsl.load("link.asc", "reference")["k"](X)[1] == 2


def test_a_changed_import_is_built_again(load):
    for factor in (2, 3):
        k = load(kernel("twice(x)", "f.asc"), {"f.asc": TWICE.replace("2", str(factor))}, backend="cpu")
        assert k(X)[1] == factor


def test_the_new_words_are_still_names():
    text = """
        fn import(import) { return import + 1 }
        kernel import<strided: float>(import: strided[N]) -> (y: f32[N]) { y = import(import) }
    """
    assert ascdsl.loads(text, "reference")["import"](X).tolist() == [1, 2, 3, 4]


def test_a_requirement_of_an_imported_fn_names_both_files(load):
    k = load(kernel("f(x, N)", "f.asc"), {"f.asc": "fn f(x, n) {\n    require n > 8\n    return x\n}"})
    with pytest.raises(ascdsl.AscError) as caught:
        k(X)
    assert str(caught.value).startswith("main.asc:3:5: the kernel requires n > 8, in f at f.asc:2 (N = 4)")


CHAIN = {f"{n}.asc": f'import "{n + 1}.asc"\nfn f{n}(x) {{ return x }}' for n in range(limits.IMPORTS + 1)}
LONG = "#" * (limits.CHARACTERS // 2) + "\nfn {}(x) {{ return x }}"
MISTAKES = [
    (
        kernel("x", "norm.asc"),
        {"norms.asc": TWICE},
        "main.asc:1:8: there is no file norm.asc; did you mean 'norms.asc'?",
    ),
    (kernel("x", "no/f.asc"), {}, "main.asc:1:8: there is no file no/f.asc\n"),
    (kernel("x", "f.txt"), {}, "main.asc:1:8: an import names a .asc file by a path relative to this one"),
    (kernel("x", "/f.asc"), {}, "main.asc:1:8: an import names a .asc file by a path relative to this one"),
    (kernel("x", "main.asc"), {}, "main.asc:1:8: imports go in a circle: main.asc -> main.asc"),
    (
        kernel("x", "a.asc"),
        {"a.asc": 'import "b.asc"', "b.asc": '\nimport "a.asc"'},
        "b.asc:2:8: imports go in a circle: a.asc -> b.asc -> a.asc",
    ),
    (
        kernel("x", "a.asc", "b.asc"),
        {"a.asc": TWICE, "b.asc": TWICE},
        "main.asc:2:8: 'twice' is defined in both a.asc:1 and b.asc:1",
    ),
    (
        kernel("x", "a.asc") + TWICE,
        {"a.asc": TWICE},
        "main.asc:5:4: 'twice' is already imported from a.asc:1; rename one",
    ),
    (kernel("x", "a.asc"), {"a.asc": kernel("x")}, "main.asc:1:8: a.asc defines no fn"),
    (kernel("x") + 'import "a.asc"', {"a.asc": TWICE}, "main.asc:4:8: an import goes at the top of the file"),
    (
        kernel('x\nimport "a.asc"'),
        {},
        'main.asc:3:8: unexpected "a.asc"; an import goes at the top of the file',
    ),
    ("import norms\n" + kernel("x"), {}, "main.asc:1:8: expected a path in double quotes"),
    (
        "from norms import f\n" + kernel("x"),
        {},
        "main.asc:1:1: expected 'kernel' or 'fn', found 'from'; an import goes",
    ),
    (kernel("x", "a.asc"), {"a.asc": "\nfn f(x) { return x + }"}, "a.asc:2:22: expected a value"),
    (
        kernel("twice(x)", "b.asc"),
        {"a.asc": TWICE, "b.asc": 'import "a.asc"\nfn f(x) { return x }'},
        "main.asc:3:9: unknown function 'twice'",
    ),
    (
        kernel("f(x)", "a.asc"),
        {"a.asc": "fn f(x) { return g(x) }\nfn g(x) { return z }"},
        "a.asc:2:18: unknown name 'z' (in g, called on line 1; in f, called on line 3 of main.asc)",
    ),
    (kernel("x", "0.asc"), CHAIN, "63.asc:1:8: the imports pass the limit of 64 files"),
    (
        kernel("x", "a.asc", "b.asc"),
        {f"{n}.asc": LONG.format(n) for n in "ab"},
        "main.asc:2:8: with b.asc, the files pass the limit of 1,000,000",
    ),
]


@pytest.mark.parametrize(("main", "files", "message"), MISTAKES, ids=[case[2][:50] for case in MISTAKES])
def test_a_mistake_is_located(load, main, files, message):
    with pytest.raises(ascdsl.AscError) as caught:
        load(main, files)(X)
    assert str(caught.value).startswith(message)
