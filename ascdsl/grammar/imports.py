"""A source file's definitions, with the `fn`s of the files that it imports."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from lark import Token

from ascdsl.dtypes import LANGUAGE_TYPES
from ascdsl.grammar import limits, syntax
from ascdsl.grammar.parser import parse_definitions
from ascdsl.grammar.source import Mistake, Source, check_distinct, closest
from ascdsl.system.files import decode_source


class Function(NamedTuple):
    syntax: syntax.Function
    file: File  # that defines it, and whose `fn`s it calls


@dataclass(eq=False)
class File:
    source: Source
    kernels: list[syntax.Kernel] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)  # its own, and those that it imports


def load(source: Source) -> File:
    return _Loader().parse(source)


class _Loader:
    """Files are known by their real paths, so each is read once, however it is reached."""

    def __init__(self) -> None:
        self.done: dict[str, File] = {}
        self.importing: dict[str, str] = {}  # the chain of files under way, each with its name
        self.characters = 0

    def parse(self, source: Source) -> File:
        definitions, file = parse_definitions(source), File(source)
        self.importing[identity := os.path.realpath(source.file)] = source.file
        self.characters += len(source.text)
        try:
            check_distinct(item.at for item in definitions if isinstance(item, syntax.Kernel))
            check_distinct(item.at for item in definitions if isinstance(item, syntax.Function))
            for item in definitions:
                if isinstance(item, syntax.Kernel):
                    file.kernels.append(item)
                elif isinstance(item, syntax.Function):
                    _define(file, item)
                else:
                    self._import(file, item.at)
        except Mistake as mistake:
            assert mistake.at is not None
            raise source.error(mistake.message, mistake.at) from None
        del self.importing[identity]
        self.done[identity] = file
        return file

    def _import(self, file: File, at: Token) -> None:
        if file.kernels or any(function.file is file for function in file.functions.values()):
            raise Mistake("an import goes at the top of the file, before any kernel or fn", at)
        imported = self._read(_path(file.source.file, at), at)
        own = {name: function for name, function in imported.functions.items() if function.file is imported}
        if not own:
            raise Mistake(f"{imported.source.file} defines no fn, and only those can be imported", at)
        for name, function in own.items():
            if (other := file.functions.setdefault(name, function)) is not function:
                raise Mistake(f"'{name}' is defined in both {_where(other)} and {_where(function)}", at)

    def _read(self, path: str, at: Token) -> File:
        if (identity := os.path.realpath(path)) in self.importing:
            cycle = [*self.importing.values(), path][list(self.importing).index(identity) :]
            raise Mistake(
                f"imports go in a circle: {' -> '.join(cycle)}; move what they share to a file of its own", at
            )
        if identity in self.done:
            return self.done[identity]
        if len(self.done) + len(self.importing) > limits.IMPORTS:
            raise Mistake(f"the imports pass the limit of {limits.IMPORTS} files", at)
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            raise Mistake(f"there is no file {path}{_hint(path)}", at)
        try:
            with open(path, "rb") as stream:
                text = decode_source(stream, path)
        except OSError as error:
            raise Mistake(f"cannot read {path}: {error.strerror}", at) from None
        if self.characters + len(text) > limits.CHARACTERS:
            raise Mistake(f"with {path}, the files pass the limit of {limits.CHARACTERS:,} characters", at)
        return self.parse(Source(text, path))


def _define(file: File, function: syntax.Function) -> None:
    check_distinct(formal.at for formal in function.formals)
    if (name := function.at) in LANGUAGE_TYPES:
        raise Mistake(f"'{name}' is a type, and cannot name a fn", name)
    if name in file.functions:
        raise Mistake(f"'{name}' is already imported from {_where(file.functions[name])}; rename one", name)
    file.functions[str(name)] = Function(function, file)


def _path(importer: str, at: Token) -> str:
    """Text that comes from no file has no folder in its name, and so imports from the working directory."""
    written = at[1:-1]
    if os.path.isabs(written) or not written.endswith(".asc") or not written.isprintable():
        raise Mistake('an import names a .asc file by a path relative to this one, as in "lib/norms.asc"', at)
    folder = os.path.dirname(os.path.realpath(importer) if os.path.islink(importer) else importer)
    return os.path.join(folder, written)


def _hint(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        similar = closest(name, (other for other in os.listdir(folder or ".") if other.endswith(".asc")))
    except OSError:
        similar = None
    return f"; did you mean '{similar}'?" if similar not in (None, name) else ""


def _where(function: Function) -> str:
    return f"{function.file.source.file}:{function.syntax.at.line}"
