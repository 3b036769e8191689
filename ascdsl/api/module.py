"""Loading a file of kernels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict, Unpack

from ascdsl.api.definition import definitions
from ascdsl.api.kernel import Kernel
from ascdsl.api.values import suggestion
from ascdsl.api.variant import Options
from ascdsl.backends import DEFAULT_BACKEND, level_for
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import Hook
from ascdsl.passes.plugins import PluginSource, load_plugins
from ascdsl.system.files import plain_text, read_source
from ascdsl.targets import soc_name

__all__ = ["Kernel", "Module", "load", "loads"]


class Keywords(TypedDict, total=False):
    soc: str | None
    cores: int | None
    l2_bypass: bool | None
    plugins: Iterable[PluginSource] | None
    after_each: Hook | None


class UnknownKernel(AscError, KeyError):
    """Also a KeyError, so that a module behaves as any other mapping."""


class Module(Mapping[str, Kernel]):
    """The kernels of one file, by name. Each is compiled when it is first used."""

    def __init__(self, text: str, file: str, options: Options) -> None:
        self.file = file
        self.options = options
        self._kernels = {found.name: Kernel(found, options) for found in definitions(text, file)}
        if not self._kernels:
            raise AscError(f"{file} holds no kernel")

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise UnknownKernel(f"{self.file} has no kernel '{name}'{suggestion(name, self)}")
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __repr__(self) -> str:
        return f"<ascdsl.Module {self.file}: {', '.join(self)}>"


def load(
    path: str | os.PathLike[str], backend: str = DEFAULT_BACKEND, **keywords: Unpack[Keywords]
) -> Module:
    """Load `.asc` source, or IR saved from any level. The keywords are those of `loads`."""
    return loads(read_source(path), backend, file=os.fspath(path), **keywords)


def loads(
    text: str,
    backend: str = DEFAULT_BACKEND,
    *,
    file: str = "<string>",
    soc: str | None = None,
    cores: int | None = None,
    l2_bypass: bool | None = None,
    plugins: Iterable[PluginSource] | None = None,
    after_each: Hook | None = None,
) -> Module:
    """Load kernels from text.

    `backend` runs their calls. `soc` is the chip; without it, a call on an NPU takes the card's. `cores`
    is the most cores to use, and `l2_bypass=False` keeps every load in the L2 cache. `plugins` are passes,
    as classes or Python files, and `after_each` is called after each pass with its name and the IR.
    """
    if not isinstance(text, str):
        raise AscError(f"loads takes text, not {type(text).__name__}; load takes a path")
    level_for(backend)
    if isinstance(plugins, str | os.PathLike | type):
        plugins = [plugins]
    chip = None if soc is None else soc_name(str(soc))
    options = Options(backend, chip, cores, l2_bypass, load_plugins(plugins or ()), after_each)
    return Module(plain_text(text), file, options)
