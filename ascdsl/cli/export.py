"""`ascdsl export`."""

import dataclasses
import shlex
from pathlib import Path

import click

from ascdsl.cli.options import Inputs, Selection, input_option, kernel_options


@click.command("export")
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project's folder.",
)
@input_option
@kernel_options
def command(selection: Selection, inputs: Inputs, folder: Path) -> None:
    """Write a CMake project with the kernels of FILE, a C header and a self-test.

    The self-test runs the -i arrays, or else generated ones. A dimension bound with -D is specialised.
    """
    from ascdsl.export import generated_calls, project_files, write_folder

    if inputs:
        call = selection.call(inputs)
        variants = [call.variant.specialised(selection.defines)]
        calls = [dataclasses.replace(call, variant=variants[0])]
    else:
        chosen = [(v, given) for kernel, given in selection.kernels() for v in kernel.specialised(given)]
        variants = [variant for variant, _ in chosen]
        calls = [call for variant, given in chosen for call in generated_calls(variant, given)]
    write_folder(folder, project_files(variants, calls), selection.sources(inputs))
    where = shlex.quote(str(folder))
    click.echo(f"Wrote {', '.join(map(str, variants))} to {folder}. To build and test:")
    click.echo(f"  cd {where} && cmake -S . -B build && cmake --build build && cd build && ctest -V")
    click.echo("Without CANN, add -DASCDSL_HOST=ON to the first cmake command.")
