import pytest
from click.testing import CliRunner

from ascdsl.cli import main
from ascdsl.passes import pipeline

pipeline.verify_built_in = True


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


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.importorskip("torch")
