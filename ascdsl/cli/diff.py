"""`ascdsl diff`."""

from dataclasses import replace
from functools import partial

import click

import ascdsl
from ascdsl.cli.options import BACKEND, Inputs, Selection, input_option, kernel_options

_SMALLEST = "kernel copy(x: f32[8]) -> (y: f32[8]) { y = x }"


def _backends(ctx: click.Context, parameter: click.Parameter, names: str) -> list[str]:
    return list(dict.fromkeys(BACKEND.convert(name.strip(), parameter, ctx) for name in names.split(",")))


backends_option = click.option(
    "--backends",
    default="numpy,cpu",
    show_default=True,
    callback=_backends,
    metavar="A,B",
    help="What to run.",
)


@click.command("diff")
@input_option
@backends_option
@click.option(
    "--values",
    metavar="KIND",
    multiple=True,
    help="Generate only these inputs: normal, domain, positive, offset, ties, extreme or special.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Other shapes and inputs.")
@click.option(
    "--specialise", metavar="M,N", default="", help="Compile these extents in, as `compile -D` does."
)
@click.option("--sanitize", is_flag=True, help="Build the cpu backend with AddressSanitizer.")
@click.option("--verbose", "-v", is_flag=True, help="A row for every case; name the tasks that none ran.")
@kernel_options
def command(
    selection: Selection,
    inputs: Inputs,
    backends: list[str],
    values: tuple[str, ...],
    seed: int,
    specialise: str,
    sanitize: bool,
    verbose: bool,
) -> None:
    """Compare the backends with the reference, on the kernels of FILE.

    Without -i, it tries every type, optional tensors given and absent, and awkward shapes, strides and
    values; -D fixes any of them.
    """
    from ascdsl.diff import sweep
    from ascdsl.diff.compare import runner_for
    from ascdsl.diff.report import Session, defines
    from ascdsl.diff.sweep import variants_to_try
    from ascdsl.diff.values import KINDS
    from ascdsl.diff.workers import in_parallel

    if unknown := [kind for kind in values if kind not in KINDS]:
        raise click.UsageError(f"--values: '{unknown[0]}' is not one of {', '.join(KINDS)}")
    if inputs and (values or seed):
        raise click.UsageError("--values and --seed are for generated inputs, so they do not go with -i")
    if sanitize and "cpu" not in backends:
        raise click.UsageError("--sanitize is for the cpu backend, which --backends leaves out")
    names = [name.strip() for name in specialise.split(",") if name]
    if missing := [name for name in names if name not in selection.defines]:
        raise click.UsageError(f"--specialise: give {missing[0]} a value with -D")
    fixed = {name: selection.defines[name] for name in names}
    start = ["ascdsl", "diff", selection.file, *selection.settings.words()]
    if inputs:
        call = selection.call(inputs)
        call = replace(call, variant=call.variant.specialised(fixed).for_backends(backends))
        files = [word for name, file in inputs for word in ("-i", f"{name}={file}" if name else file)]
        session = Session([call.variant], backends, start, sanitize, verbose)
        session.show(session.run(call.variant, [call], files + defines(selection.defines)))
    else:
        chosen = [
            ([v.specialised(fixed).for_backends(backends) for v in variants_to_try(kernel, given)], given)
            for kernel, given in selection.kernels()
        ]
        optional = {name for kernel, _ in selection.kernels() for name in kernel.definition.optional}
        every = [variant for variants, _ in chosen for variant in variants]
        session = Session(every, backends, start, sanitize, verbose, optional)
        jobs = [
            partial(session.sweep, variant, partial(sweep, variant, given, values, seed, part, len(variants)))
            for variants, given in chosen
            for part, variant in enumerate(variants)
        ]
        # Times on a device, and printed IR, must not overlap.
        in_turn = "npu" in backends or selection.settings.print_after
        if "cpu" in backends and len(jobs) > 1:  # or each worker would build the C++ runtime
            runner_for(ascdsl.loads(_SMALLEST)["copy"].variant({}), "cpu", sanitize)
        for summary in (job() for job in jobs) if in_turn else in_parallel(jobs, session.variants):
            session.show(summary)
    if not session.finish():
        click.get_current_context().exit(1)
