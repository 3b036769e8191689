"""Reading sources, and writing results whole or not at all, never over what was read."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ascdsl.errors import AscError, Place

FilePath = str | os.PathLike[str]
Content = str | bytes | Callable[[BinaryIO], object]  # or a function that writes it

MAX_FILE_BYTES = 16 << 20  # for saved IR; the parser has a lower limit for `.asc` source


@contextmanager
def reporting(action: str, path: FilePath) -> Iterator[None]:
    """Turn the operating system's refusal into an AscError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AscError(f"cannot {action} {path}: {error.strerror or error}") from None


def read_source(path: FilePath) -> str:
    if not isinstance(path, str | os.PathLike):
        raise AscError(f"expected the path of a file, not {type(path).__name__}")
    if re.search(r"\bkernel\s[^{]*\{", str(path)) and not os.path.exists(path):
        raise AscError("this looks like source text, not a path; ascdsl.loads takes text")
    with reporting("read", path), open(path, "rb") as file:
        return decode_source(file, os.fspath(path))


def decode_source(file: BinaryIO, name: str) -> str:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise AscError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        *above, text = plain_text(error.object[: error.start].decode()).split("\n")
        shown = text if len(text) < 200 and text.expandtabs().isprintable() else ""
        place = Place(name, len(above) + 1, len(text) + 1, shown)
        raise AscError("this file is not UTF-8 text; save it as UTF-8", place) from None


def plain_text(text: str) -> str:
    """With no byte-order mark, and with LF for every kind of line end."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def check_targets(targets: Iterable[FilePath], protected: Iterable[FilePath] = ()) -> None:
    """Refuse targets that `write_files` would refuse. A command calls this before slow work."""
    protected = [path for path in protected if os.path.exists(path)]
    for target in targets:
        if os.path.isdir(target):
            raise AscError(f"cannot write {target}: it is a folder")
        if Path(target).suffix == ".asc" and os.path.exists(target):
            raise AscError(f"will not write over the source file {target}")
        for path in protected:
            if os.path.isfile(target) and os.path.samefile(target, path):
                raise AscError(f"will not write {target}: it is the input {path}")


def write_files(files: Mapping[Path, Content], protected: Iterable[FilePath] = ()) -> None:
    """Write all the files or none, making folders as needed. `protected` are the command's inputs."""
    check_targets(files, protected)
    staged: list[tuple[Path, Path]] = []
    new_folders: list[Path] = []
    try:
        for target, content in files.items():
            with reporting("write", target):
                if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
                    with open(target, "wb") as file:
                        _write(file, content)
                    continue
                real = Path(os.path.realpath(target))
                new_folders += [folder for folder in reversed(real.parents) if not folder.exists()]
                real.parent.mkdir(parents=True, exist_ok=True)
                staged.append((real, temporary := real.with_name(f".ascdsl-{os.urandom(8).hex()}")))
                _stage(temporary, content, like=real)
        for real, temporary in staged:
            with reporting("write", real):
                temporary.replace(real)
    except BaseException:
        for _, temporary in staged:
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(new_folders):
            with suppress(OSError):
                folder.rmdir()
        raise


def _stage(path: Path, content: Content, like: Path) -> None:
    with open(path, "xb") as file:
        if like.exists():
            path.chmod(stat.S_IMODE(like.stat().st_mode))
        _write(file, content)
        file.flush()
        os.fsync(file.fileno())  # some file systems report a full disk only now


def _write(file: BinaryIO, content: Content) -> None:
    if callable(content):
        content(file)
    else:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
