"""The options that commands share. Nothing here imports the compiler until a command runs."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ascdsl.api.settings import Settings
from ascdsl.api.values import Value, parse_value, suggestion
from ascdsl.backends import BACKENDS
from ascdsl.errors import AscError
from ascdsl.system.files import Content, check_targets, decode_source, read_source, write_files
from ascdsl.targets import DEFAULT_SOC, soc_name

if TYPE_CHECKING:
    from ascdsl.api.invocation import Invocation
    from ascdsl.api.kernel import Kernel
    from ascdsl.api.module import Module

Command = Callable[..., None]
BACKEND = click.Choice(list(BACKENDS))


@contextmanager
def usage_errors() -> Iterator[None]:
    """Inside, an AscError is the command line's fault, and gives exit status 2."""
    try:
        yield
    except AscError as error:
        raise click.UsageError(str(error)) from None


@dataclass(frozen=True)
class Selection:
    """Which kernels, with what bound: what `kernel_options` gives a command."""

    settings: Settings
    file: str
    kernel_name: str | None
    defines: dict[str, Value]

    @functools.cached_property
    def module(self) -> Module:
        if self.file == "-":
            return self.settings.loads(decode_source(sys.stdin.buffer, "<stdin>"), "<stdin>")
        return self.settings.loads(read_source(self.file), self.file)

    def kernels(self) -> list[tuple[Kernel, dict[str, Value]]]:
        """The kernel asked for or else all of them, each with those `-D` values that it knows."""
        module = self.module
        with usage_errors():
            kernels = list(module.values()) if self.kernel_name is None else [module[self.kernel_name]]
        names = [kernel.names(self.defines) for kernel in kernels]
        known = [name for each in names for name in each]
        for name in self.defines:
            if name not in known:
                owner = f"'{kernels[0].name}'" if len(kernels) == 1 else self.file
                raise click.UsageError(
                    f"-D: {owner} has nothing called '{name}' to bind{suggestion(name, known)}"
                )
        return [
            (kernel, {name: value for name, value in self.defines.items() if name in own})
            for kernel, own in zip(kernels, names, strict=True)
        ]

    def kernel(self) -> Kernel:
        """The kernel asked for, or the file's only one."""
        if self.kernel_name is None and len(self.module) > 1:
            raise click.UsageError(f"choose one with --kernel: {self.file} holds {', '.join(self.module)}")
        return self.kernels()[0][0]

    def call(self, inputs: Inputs) -> Invocation:
        """The one kernel, bound to the arrays in the `-i` files and to the `-D` values."""
        from ascdsl.cli.inputs import read_arguments

        kernel = self.kernel()
        return kernel.bind({**self.defines, **read_arguments(kernel, inputs, self.defines)})

    def sources(self, inputs: Inputs = ()) -> list[str]:
        """Every file that the command reads, and so must not write."""
        return [self.file, *self.settings.plugin_files, *(split_key(text)[0] for _, text in inputs)]

    def write(self, files: Mapping[Path, Content], inputs: Inputs = ()) -> None:
        write_files(files, self.sources(inputs))

    def output(self, path: Path | None, produce: Callable[[], str]) -> None:
        """Write text to the `-o` file, or else to standard output."""
        if path is None or str(path) == "-":
            click.echo(produce().encode(errors="replace"), nl=False)
        else:
            check_targets([path], self.sources())
            self.write({path: produce()})


Inputs = tuple[tuple[str | None, str], ...]  # each `-i`: the tensor's name if one is given, and the file


def _soc(ctx: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    with usage_errors():
        return None if name is None else soc_name(name)


def _defines(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Value]:
    defines: dict[str, Value] = {}
    for pair in pairs:
        name, _, text = (part.strip() for part in pair.partition("="))
        if not name or not text:
            raise click.BadParameter(f"expected NAME=VALUE, not '{pair}'")
        if name in defines:
            raise click.BadParameter(f"'{name}' is given twice")
        defines[name] = parse_value(text)
    return defines


def _inputs(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> Inputs:
    inputs = []
    for pair in pairs:
        name, equals, path = pair.partition("=")
        named = bool(equals) and name.isidentifier()
        text = os.path.expanduser(path) if named else pair
        _FILE.convert(split_key(text)[0], parameter, ctx)
        inputs.append((name if named else None, text))
    return tuple(inputs)


def split_key(text: str) -> tuple[str, str | None]:
    """`FILE:KEY` names one array of a file that holds several."""
    found = re.fullmatch(r"(.*?\.(?:npz|safetensors)):(.+)", text, re.IGNORECASE | re.DOTALL)
    return (found[1], found[2]) if found else (text, None)


_FILE = click.Path(exists=True, dir_okay=False)
_COMPILER_OPTIONS = (
    click.option(
        "--soc",
        metavar="NAME",
        callback=_soc,
        help=f"The chip.  [default: {DEFAULT_SOC}, or on npu the card's]",
    ),
    click.option("--cores", type=click.IntRange(min=1), metavar="N", help="Use at most N vector cores."),
    click.option("--no-l2-bypass", is_flag=True, help="Send every load through the L2 cache."),
    click.option(
        "--load", "plugin_files", type=_FILE, multiple=True, help="A Python file with passes to add."
    ),
    click.option(
        "--print-after",
        metavar="PASS",
        multiple=True,
        help="Print the IR to stderr after this pass, or 'all'.",
    ),
)
_KERNEL_OPTIONS = (
    click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
    click.option("--kernel", "-k", "kernel_name", metavar="NAME", help="Only this kernel of the file."),
    click.option(
        "-D",
        "defines",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_defines,
        help="Bind a type variable, dimension, constant, scalar or stride; or a tensor to None or strided.",
    ),
)

input_option = click.option(
    "-i",
    "--input",
    "inputs",
    metavar="[NAME=]FILE[:KEY]",
    multiple=True,
    callback=_inputs,
    help="A .npy, .npz, .safetensors or raw .bin file. With no NAME, its arrays go by their own names.",
)
output_option = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="The file to write.  [default: standard output]"
)


def _gathering(kind: type, keyword: str, options: tuple[Any, ...], command: Command) -> Command:
    """Add options to a command, which receives their values as one dataclass."""

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        gathered = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
        command(**values, **{keyword: gathered})

    return functools.reduce(lambda inner, option: option(inner), reversed(options), gathered)


def compiler_options(command: Command) -> Command:
    """The chip and plug-in options, passed as `settings: Settings`."""

    @functools.wraps(command)
    def checked(settings: Settings, **values: Any) -> None:
        if settings.print_after:
            _check_passes(settings)
        command(settings=settings, **values)

    return _gathering(Settings, "settings", _COMPILER_OPTIONS, checked)


def _check_passes(settings: Settings) -> None:
    from ascdsl.passes.pipeline import BUILT_IN, names_in

    known = ["all", *names_in(BUILT_IN), *(plugin.name for plugin in settings.plugins)]
    for name in settings.print_after:
        if name not in known:
            raise click.UsageError(
                f"--print-after: the pipeline has no pass '{name}'{suggestion(name, known)}"
            )


def kernel_options(command: Command) -> Command:
    """FILE, `--kernel`, `-D` and the compiler's options, passed as `selection: Selection`."""
    return compiler_options(_gathering(Selection, "selection", _KERNEL_OPTIONS, command))
