"""Writing an export folder. A list of checksums in it tells our files from the user's."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ascdsl.errors import AscError
from ascdsl.system.files import FilePath, reporting, write_files

MANIFEST = ".ascdsl-export.json"


def write_folder(folder: Path, files: Mapping[str, bytes], protected: Iterable[FilePath] = ()) -> None:
    """Write all the files or none, and remove what an earlier export wrote and this one does not."""
    protected = [path for path in protected if os.path.exists(path)]
    with reporting("write", folder):
        ours = _unchanged(folder)
        for name in files:
            if os.path.lexists(folder / name) and name not in ours:
                raise AscError(
                    f"will not write over {folder / name}: it was edited, or not written by `ascdsl export`; "
                    "move it away, or choose another folder"
                )
        sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        contents = {**files, MANIFEST: json.dumps({"sha256": sums}, indent=1).encode() + b"\n"}
        write_files({folder / name: content for name, content in contents.items()}, protected)
        for stale in (folder / name for name in ours - files.keys()):
            if not any(map(stale.samefile, protected)):
                stale.unlink()
                with suppress(OSError):
                    stale.parent.rmdir()


def _unchanged(folder: Path) -> set[str]:
    """The files that an earlier export wrote, and that nobody has changed since."""
    manifest = folder / MANIFEST
    if not os.path.lexists(manifest):
        return set()
    try:
        sums = dict(json.loads(manifest.read_bytes())["sha256"])
    except (ValueError, TypeError, KeyError):
        raise AscError(f"will not write over {manifest}: it was not written by `ascdsl export`") from None
    root = folder.resolve()
    # Resolving changes a path that holds a link or `..`.
    paths = {name: root / name for name in sums if isinstance(name, str) and not os.path.isabs(name)}
    return {
        name
        for name, path in paths.items()
        if path.is_file()
        and path.resolve() == path
        and hashlib.sha256(path.read_bytes()).hexdigest() == sums[name]
    }
