"""Builds, kept by their content in a folder that only the user can reach."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ascdsl.errors import AscError
from ascdsl.files import reporting

KEPT = 500  # builds; the least recently used go first


def cached(content: Iterable[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this content. It appears whole or not at all, so runs may race."""
    root = _root()
    entry = root / hashlib.sha256("\0".join(content).encode(errors="replace")).hexdigest()[:32]
    with suppress(FileNotFoundError):
        os.utime(entry)
        return entry
    with reporting("write", root), tempfile.TemporaryDirectory(prefix="building-", dir=root) as scratch:
        (folder := Path(scratch, "entry")).mkdir()
        build(folder)
        try:
            folder.rename(entry)
        except OSError:
            if not entry.is_dir():  # otherwise another run was first
                raise
        _evict(root, Path(scratch))
    return entry


def run_tool(
    command: Sequence[str | Path], folder: Path, what: str, environment: Mapping[str, str] | None = None
) -> str:
    """Run a tool, and return what it prints. `what` starts the message if it fails."""
    with reporting("run", command[0]):
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    if done.returncode:
        raise AscError(f"{what}:\n{excerpt(done.stdout) or f'exit status {done.returncode}'}")
    return done.stdout


def excerpt(output: str, half: int = 15) -> str:
    lines = output.strip().splitlines()
    return "\n".join(lines if len(lines) <= 2 * half else [*lines[:half], "...", *lines[-half:]])


def _root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME", "")
    root = (Path(home) if os.path.isabs(home) else Path.home() / ".cache") / "ascdsl"
    advice = "set XDG_CACHE_HOME to a folder of your own"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.stat().st_uid != os.getuid():
            raise AscError(f"the cache {root} belongs to another user; {advice}")
        (builds := root / "builds").mkdir(mode=0o700, exist_ok=True)
        if builds.stat().st_uid != os.getuid() or builds.stat().st_mode & 0o022:
            raise AscError(f"others can write to the cache {builds}; delete it, or {advice}")
        root.chmod(0o700)
    except OSError as error:
        raise AscError(f"cannot use the cache {root}: {error.strerror}; {advice}") from None
    return builds


def _evict(root: Path, scratch: Path) -> None:
    entries = list(root.iterdir())
    if len(entries) <= KEPT * 1.1:
        return
    with suppress(OSError):  # another run is doing the same
        for entry in sorted(entries, key=os.path.getmtime)[:-KEPT]:
            shutil.rmtree(entry.rename(scratch / entry.name))  # never seen half deleted
