"""Runs the `// RUN: ascdsl ... | filecheck %s` lines of the files in `filecheck/`, in this process."""

import re
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

FILES = sorted((Path(__file__).parent / "filecheck").rglob("*.mlir"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_ir(file, cli, tmp_path):
    runs = re.findall(r"^// RUN: (.*)", file.read_text(), re.MULTILINE)
    assert runs, "the file has no RUN line"
    for run in runs:
        *commands, check = (
            [word.replace("%s", str(file)).replace("%S", str(file.parent)) for word in shlex.split(part)]
            for part in run.split(" | ")
        )
        text = None
        for program, *words in commands:
            assert program == "ascdsl"
            result = cli(*words, stdin=text)
            assert result.exit_code == 0, result.stderr
            text = result.stdout
        assert check[0] == "filecheck"
        (output := tmp_path / "output").write_text(text)
        assert Matcher.from_opts(parse_argv_options([*check, "--input-file", str(output)])).run() == 0, text
