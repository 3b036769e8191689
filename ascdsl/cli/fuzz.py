"""`ascdsl fuzz`."""

import secrets
import textwrap
import time
from pathlib import Path

import click

from ascdsl.api.settings import Settings
from ascdsl.cli.diff import backends_option
from ascdsl.cli.options import compiler_options
from ascdsl.system.files import write_files

_QUIET_SECONDS = 10


@click.command("fuzz")
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="S", help="The first program's.  [default: random]"
)
@click.option(
    "--count", type=click.IntRange(min=1), default=100, show_default=True, metavar="N", help="Programs."
)
@backends_option
@click.option(
    "--jobs", "-j", type=click.IntRange(1, 256), default=1, metavar="N", help="Programs to run at once."
)
@click.option("--no-shrink", is_flag=True, help="Report a failing program as it was generated.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="fuzz-failures",
    show_default=True,
    help="The folder for failing programs.",
)
@compiler_options
def command(
    settings: Settings,
    seed: int | None,
    count: int,
    backends: list[str],
    jobs: int,
    no_shrink: bool,
    output: Path,
) -> None:
    """Run random programs through the backends, and shrink any that fails.

    The programs have the seeds S, S + 1, and so on, so `--seed S --count 1` runs one again.
    """
    from ascdsl.fuzz import fuzz

    seed = secrets.randbelow(10**9) if seed is None else seed
    # What would fail every program is no finding: a missing compiler, or a plug-in that does not load.
    probe = settings.loads("kernel copy(x: f32[N]) -> (y: f32[N]) { y = x }")["copy"].variant({})
    for backend in backends:
        probe.runner(backend)
    click.echo(f"Seeds {seed} to {seed + count - 1}, on {', '.join(backends)}.")
    failed, last_output = 0, time.monotonic()
    results = fuzz(seed, count, backends, jobs=jobs, shrinks=not no_shrink, settings=settings)
    for done, failure in enumerate(results, 1):
        if failure:
            failed += 1
            path = _unused(output, f"seed_{failure.seed}")
            reproduce = failure.command(str(path))
            write_files({path: failure.source + f"# {' '.join(reproduce.splitlines())}\n"})
            details = f"{failure.source}{failure.message}\nTo reproduce: {reproduce}"
            click.echo(
                f"\nSeed {failure.seed} fails on {failure.backend}:\n{textwrap.indent(details, '  ')}\n"
            )
        elif time.monotonic() - last_output > _QUIET_SECONDS:
            last_output = time.monotonic()
            click.echo(f"{done} of {count} programs run, {failed} failed", err=True)
    click.echo(f"{count - failed} of {count} programs passed.")
    if failed:
        click.get_current_context().exit(1)


def _unused(folder: Path, stem: str) -> Path:
    """An earlier failure may have been edited since, so it is never replaced."""
    path, copy = folder / f"{stem}.asc", 1
    while path.exists():
        copy += 1
        path = folder / f"{stem}_{copy}.asc"
    return path
