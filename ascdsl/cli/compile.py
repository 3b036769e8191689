"""`ascdsl compile`."""

from pathlib import Path

import click

from ascdsl.api.values import suggestion
from ascdsl.cli.options import Selection, kernel_options, output_option


@click.command("compile")
@output_option
@click.option(
    "--emit", "until", metavar="LEVEL", help="Write IR: at tensor, nest, tile or vec, or after a named pass."
)
@kernel_options
def command(selection: Selection, output: Path | None, until: str | None) -> None:
    """Write Ascend C source for the kernels in FILE.

    A type variable left unbound is compiled for each of its types. A dimension bound with -D is
    specialised.
    """
    from ascdsl.api.kernel import emit
    from ascdsl.api.variant import SIZES
    from ascdsl.dialects.module import LEVELS
    from ascdsl.passes.pipeline import names_in, steps

    known = [*LEVELS, *names_in(steps(selection.settings.plugins))]
    if until is not None and until not in known:
        raise click.UsageError(
            f"--emit: the pipeline has no level or pass '{until}'{suggestion(until, known)}"
        )
    variants = [variant for kernel, given in selection.kernels() for variant in kernel.specialised(given)]
    scalars = {
        name for variant in variants for name, op in variant.parameters.items() if op.kind not in SIZES
    }
    for name in sorted(scalars & selection.defines.keys()):
        click.echo(
            f"note: the scalar {name} stays an argument of the launcher; a `const` is compiled in", err=True
        )
    selection.output(output, lambda: emit(variants, until))
