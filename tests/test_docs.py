"""Runs the code blocks of the README and of each docs page, in a scratch folder that holds `examples/`.

An `asc` block must compile, and a first line `# name.asc` saves it under that name. A `python` block whose
first line is `# name.py` is saved likewise; the others run in one namespace. An `sh` block must exit 0.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import ascdsl

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return [
        (kind, dedent(code))
        for kind, code in BLOCK.findall(page.read_text())
        if kind in ("asc", "python", "sh")
    ]


def case(page):
    marks = [pytest.mark.torch] if any("import torch" in code for _, code in blocks(page)) else []
    return pytest.param(page, id=page.stem, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
@pytest.mark.slow
def test_code_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for kind, code in blocks(page):
        saved = re.match(r"# ([\w-]+\.(?:asc|py))\s", code)
        if saved:
            Path(saved[1]).write_text(code)
        if kind == "asc":
            for kernel in ascdsl.loads(code).values():
                first_types = {name: types[0] for name, types in kernel.definition.type_variables.items()}
                assert "__global__" in kernel.source(**first_types)
        elif kind == "sh":
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        elif not saved:
            exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
