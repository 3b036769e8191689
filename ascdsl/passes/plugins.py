"""Finding users' passes, and looking after what they leave behind."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from itertools import count
from pathlib import Path
from types import ModuleType

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ascdsl.dialects.base import Op
from ascdsl.errors import AscError

ENTRY_POINTS = "ascdsl.passes"

# An xDSL pass with a class attribute `after` or `before` that names another pass.
Plugin = type[ModulePass]
PluginSource = str | os.PathLike[str] | Plugin

_module_numbers = count()


def load_plugins(sources: Iterable[PluginSource] = ()) -> tuple[Plugin, ...]:
    """The passes of installed packages, then those given as classes or as Python files."""
    found = list(_installed())
    for source in dict.fromkeys(sources):
        is_file = isinstance(source, str | os.PathLike)
        found += _passes_in(_run_file(Path(source)) if is_file else source, str(source))  # type: ignore[arg-type]
    return tuple(dict.fromkeys(found))


@cache
def _installed() -> tuple[Plugin, ...]:
    found: list[Plugin] = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        origin = f"{entry.name} ({entry.value})"
        try:
            loaded = entry.load()
        except Exception as error:
            raise AscError(
                f"cannot load the installed plug-in {origin}: {describe_failure(error)}"
            ) from error
        found += _passes_in(loaded, origin)
    return tuple(found)


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"ascdsl_plugin_{next(_module_numbers)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except OSError as error:
        raise AscError(f"cannot load the plug-in {path}: {error}") from error
    except (Exception, SystemExit) as error:
        raise AscError(f"cannot load the plug-in {path}: {describe_failure(error, module)}") from error
    return module


def _passes_in(source: object, origin: str) -> list[Plugin]:
    candidates = [source]
    if isinstance(source, ModuleType):
        candidates = [c for c in vars(source).values() if getattr(c, "__module__", "") == source.__name__]
    found = [
        c for c in candidates if isinstance(c, type) and issubclass(c, ModulePass) and hasattr(c, "name")
    ]
    if not found:
        raise AscError(f"the plug-in {origin} defines no pass: it needs a subclass of ModulePass with a name")
    return found


def describe_failure(error: BaseException, author: type | ModuleType | None = None) -> str:
    """An exception in one line, placed in its author's file if it passed through there."""
    frames = traceback.extract_tb(error.__traceback__)
    file = getattr(inspect.getmodule(author), "__file__", None)
    places = [frame for frame in frames if frame.filename == file] or ([] if author else frames)
    where = f" (at {places[-1].filename}:{places[-1].lineno})" if places else ""
    return f"{type(error).__name__}: {error}{where}"


@contextmanager
def keeping_lines(module: ModuleOp) -> Iterator[None]:
    """Give each op made inside, if it has no source line, that of the op whose place it took."""
    old = {op: op.line for op in module.walk() if isinstance(op, Op)}
    yield
    new = [op for op in module.walk() if isinstance(op, Op)]
    kept = set(new)
    line_in_front: dict[Operation, int] = {}  # for what is inserted in front of each op that was kept
    line = 0
    for op, old_line in old.items():
        if op in kept:
            line_in_front[op], line = line or old_line, 0
        else:
            line = old_line
    for op in reversed(new):
        if op in old:
            line = line_in_front[op]
        elif not op.line:
            op.line = line
