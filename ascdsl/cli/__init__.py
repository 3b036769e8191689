"""The `ascdsl` command. Each subcommand is the `command` of the file with its name."""

import atexit
import gc
import importlib
import signal
import sys
from typing import Any

import click

from ascdsl.cli.stdout import checked_stdout
from ascdsl.errors import AscError
from ascdsl.system.signals import not_ignored, unwinding_on

COMMANDS = {
    "compile": "Write Ascend C source, or the IR at a level.",
    "run": "Run a kernel on your arrays.",
    "diff": "Compare the backends with the reference.",
    "profile": "Estimate a kernel's time, and where it goes.",
    "export": "Write a CMake project for a machine with CANN.",
    "opt": "Run passes and print the IR.",
    "passes": "List the passes in the order that they run.",
    "fuzz": "Run random programs through every backend.",
}


class _Commands(click.Group):
    """Imports a command only when it runs, and reports every failure without a traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process."""
        try:
            sys.stdout = checked_stdout()
            with unwinding_on(not_ignored(signal.SIGTERM, signal.SIGHUP)):
                return super().__call__(*args, **kwargs)
        except AscError as error:  # from outside any command, as in printing the help
            sys.exit(_explain(error))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise  # click handles these
        except Exception as error:
            if ctx.params["traceback"]:
                raise
            click.echo(_explain(error), err=True)
            ctx.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, AscError):
        return str(error) if error.place else f"error: {error}"
    if isinstance(error, MemoryError):
        return "error: out of memory"
    if isinstance(error, OSError):
        return f"error: {error}"
    advice = "This is a bug in ascdsl; `ascdsl --traceback COMMAND ...` shows where."
    return f"internal error: {type(error).__name__}: {error}\n{advice}"


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="ascdsl", prog_name="ascdsl")
@click.option("--traceback", is_flag=True, help="Show Python's traceback for an error.")
def main(traceback: bool) -> None:
    """Compile a few lines of NumPy-like maths to Ascend C.

    Exit status: 0 done, 1 the program or a check failed, 2 wrong usage.
    """
    # Compiling makes many small objects that live to the end, so collecting often or at exit finds little.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
