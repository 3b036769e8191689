import ctypes

import pytest
import stand_in_cann
from click.testing import CliRunner

from ascdsl.backends import npu
from ascdsl.cli import main
from ascdsl.passes import pipeline

VERIFIED = {"tests", "lowering", "fuzz", "maths", "saved"}  # the folders that are about the passes


@pytest.fixture(autouse=True)
def verified_passes(request, monkeypatch):
    """Verifying the IR after every pass doubles the time that compiling takes."""
    is_wanted = request.path.parent.name in VERIFIED or request.path.name == "test_mangled_ir.py"
    monkeypatch.setattr(pipeline, "verify_built_in", is_wanted)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Builds go to a folder of this test run, never to the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cli():
    """Runs `ascdsl` in this process. The result has `exit_code`, `stdout` and `stderr`."""

    def run(*words, stdin=None):
        result = CliRunner().invoke(main, list(map(str, words)), input=stdin, catch_exceptions=False)
        assert "internal error" not in result.stderr, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def cann_homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cann")
    library = stand_in_cann.build_library(folder)
    ctypes.CDLL(str(library))  # as torch_npu would have
    return {name: stand_in_cann.install(folder / name, library, name) for name in ("legacy", "asc")}


@pytest.fixture
def cann(cann_homes, monkeypatch, request):
    """Sets up the stand-in for CANN: by default for 8.1, or with the parameter "asc" for a later one."""
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann_homes[getattr(request, "param", "legacy")]))
    npu._card.cache_clear()


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.importorskip("torch")
