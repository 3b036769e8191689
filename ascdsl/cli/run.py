"""`ascdsl run`."""

from collections.abc import Sequence
from pathlib import Path

import click

from ascdsl.backends import DEFAULT_BACKEND
from ascdsl.cli.options import BACKEND, Inputs, Selection, input_option, kernel_options, split_key
from ascdsl.errors import AscError
from ascdsl.system.files import check_targets

FORMATS = ("npy", "npz", "safetensors", "bin")


@click.command("run")
@input_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="A folder, which gets a file for each result; or one array file, for all of them.",
)
@click.option(
    "--format", type=click.Choice(FORMATS), help="Of the files in the folder.  [default: the first input's]"
)
@click.option(
    "--backend", type=BACKEND, default=DEFAULT_BACKEND, show_default=True, help="What runs the kernel."
)
@kernel_options
def command(selection: Selection, inputs: Inputs, output: Path, format: str | None, backend: str) -> None:
    """Run a kernel of FILE on your arrays, and write its outputs and updated inouts."""
    from ascdsl.api.conversion import element_type
    from ascdsl.cli.arrays import array_files, format_of

    if str(output) == "-":
        raise click.UsageError("arrays do not go to standard output; give -o a folder or a file")
    call = selection.call(inputs)
    names = [name for name, tensor in call.variant.tensors.items() if tensor.role != "in"]
    if format_of(output) in FORMATS and not output.is_dir():
        format, targets = _one_file(output, format_of(output), format, names)
    else:
        format = format or (format_of(split_key(inputs[0][1])[0]) if inputs else "npy")
        targets = {_file_for(output, name, format): [name] for name in names}
    check_targets(targets, selection.sources(inputs))
    results = call.run(call.variant.runner(backend))
    files = {
        path: array_files({name: results[name] for name in held}, format) for path, held in targets.items()
    }
    selection.write(files, inputs)
    for path, held in targets.items():
        for name in held:
            dtype = element_type(results[name].dtype)
            widened = " (saved as f32)" if dtype == "bf16" and format in ("npy", "npz") else ""
            click.echo(f"{name}: {dtype}{list(results[name].shape)} -> {path}{widened}")


def _one_file(
    path: Path, format: str, asked: str | None, names: Sequence[str]
) -> tuple[str, dict[Path, list[str]]]:
    if asked not in (None, format):
        raise click.UsageError(f"--format {asked} does not match -o {path}")
    if format in ("npy", "bin") and len(names) != 1:
        raise click.UsageError(
            f"a .{format} file holds one array, and the results are {', '.join(names)}; "
            "give -o a folder, a .npz or a .safetensors file"
        )
    return format, {path: list(names)}


def _file_for(folder: Path, name: str, format: str) -> Path:
    if not name.isidentifier():  # hand-written IR may title a tensor anything
        raise AscError(f"the tensor '{name}' cannot name a file; give -o a .npz or .safetensors file")
    return folder / f"{name}.{format}"
