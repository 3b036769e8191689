"""`ascdsl profile`."""

import json
from pathlib import Path

import click

from ascdsl.cli.options import Inputs, Selection, input_option, kernel_options

_TARGET = click.Path(path_type=Path)


@click.command("profile")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--instructions", is_flag=True, help="Also list every instruction's cycles and conflicts.")
@click.option("--trace", type=_TARGET, help="Write a trace that ui.perfetto.dev opens.")
@click.option("--svg", type=_TARGET, help="Write a picture of the pipes' timeline and the buffers.")
@click.option("--pessimistic", is_flag=True, help="Every write reaches HBM, and cold starts cost more.")
@click.option(
    "--offsets", metavar="0,N,..|FILE", help="Those of the kernel's segments, which are otherwise even."
)
@input_option
@kernel_options
def command(
    selection: Selection,
    inputs: Inputs,
    as_json: bool,
    instructions: bool,
    trace: Path | None,
    svg: Path | None,
    pessimistic: bool,
    offsets: str | None,
) -> None:
    """Estimate a kernel's time on the chip, and where it goes.

    Give each type variable and extent with -D, or let -i arrays give them. Nothing is run: the figures
    come from a model of the chip.
    """
    from ascdsl.profile import profile, text
    from ascdsl.profile.assumptions import PESSIMISTIC, USUAL

    if trace and svg and trace.resolve() == svg.resolve():
        raise click.UsageError("--trace and --svg name the same file")
    if inputs:
        call = selection.call(inputs)
        variant, numbers = call.variant, call.numbers
    else:
        variant = selection.kernel().variant(selection.defines)
        numbers = variant.numbers(selection.defines)
    expected = None if offsets is None else _offsets(offsets)
    report = profile(variant.lowered(), numbers, PESSIMISTIC if pessimistic else USUAL, offsets=expected)
    files = {trace: json.dumps(report.to_trace())} if trace else {}
    selection.write(files | ({svg: report.to_svg()} if svg else {}), inputs)
    parts = [str(report), *[text.instructions(report)] * instructions]
    selection.output(
        None, lambda: (json.dumps(report.to_json(), indent=2) if as_json else "\n".join(parts)) + "\n"
    )


def _offsets(text: str) -> list[int]:
    """A list with commas, or a file with one array."""
    from ascdsl.api.values import as_offsets, parse_value
    from ascdsl.cli.arrays import format_of, read_file

    if not format_of(text).isalpha():
        return as_offsets([parse_value(item.strip()) for item in text.split(",")])
    arrays = list(read_file(text).values())
    return as_offsets(arrays[0] if len(arrays) == 1 else None)
