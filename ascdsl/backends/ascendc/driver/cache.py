"""Builds, kept by their content in a folder that only the user can reach."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ascdsl.backends.ascendc.driver.tools import ToolFailure
from ascdsl.errors import AscError
from ascdsl.system.files import reporting

KEPT = 500  # builds and logs; the least recently used go first
_CHECKSUM = ".checksum"


def cached(content: Iterable[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this content. It appears whole or not at all, so runs may race."""
    root = _root()
    entry = root / hashlib.sha256("\0".join(content).encode(errors="replace")).hexdigest()[:32]
    if _is_intact(entry):
        with suppress(FileNotFoundError):
            os.utime(entry)
            return entry
    with reporting("write", root), tempfile.TemporaryDirectory(prefix="building-", dir=root) as scratch:
        _evict(root, Path(scratch))
        (folder := Path(scratch, "entry")).mkdir()
        try:
            build(folder)
        except ToolFailure as failure:
            raise AscError(f"{failure}\n{_keep(failure.log, entry.with_suffix('.log'))}") from None
        (folder / _CHECKSUM).write_bytes(_checksum(folder))
        if os.path.lexists(entry) and not _is_intact(entry):
            with suppress(FileNotFoundError):  # another run is replacing it too
                entry.rename(Path(scratch, "damaged"))
        try:
            folder.rename(entry)
        except OSError:
            if not entry.is_dir():  # otherwise another run was first
                raise
    return entry


def _checksum(folder: Path) -> bytes:
    """Of every file's name, contents and whether it can be run."""
    crc = 0
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM:
            crc = zlib.crc32(f"{path.relative_to(folder)} {os.access(path, os.X_OK)}".encode(), crc)
            crc = zlib.crc32(path.read_bytes(), crc)
    return b"%08x" % crc


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry)
    except OSError:
        return False


def _keep(log: str, path: Path) -> str:
    """Write a failed build's log, and say where it is. A full disk must not hide the build's own error."""
    try:
        path.write_text(log, "utf-8", "replace")
    except OSError as error:
        return f"The whole log could not be written to {path}: {error.strerror}"
    return f"The whole log is in {path}"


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
            entry.rename(scratch / entry.name)  # it goes with `scratch`, and is never seen half deleted
