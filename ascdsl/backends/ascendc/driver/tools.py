"""Running a compiler or another tool, and explaining its failure."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ascdsl.errors import AscError
from ascdsl.system.files import reporting

# The lines in which compilers, linkers, CMake, shells and Python scripts name a cause.
_CAUSE = re.compile(
    r"\berror( \w+)?:|\w(Error|Exception):|^CMake Error|\[ERROR\]|undefined reference|: cannot "
    r"|: (command )?not found|: No such file|: Permission denied|No rule to make"
)
_WARNING = re.compile(r"\bwarning\b", re.IGNORECASE)
_BEFORE, _AFTER = 3, 15  # lines shown around the first cause


class ToolFailure(AscError):
    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log  # every command, and all that it printed


def run_tools(
    commands: Sequence[Sequence[str]],
    folder: Path,
    what: str,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> str:
    """Run the commands in turn, and return what the last prints. `what` starts the message if one fails.

    Their temporary files go in `folder`, which is deleted even after a signal. A killed g++ deletes none.
    """
    log = ""
    for command in commands:
        try:
            with reporting("run", command[0]):
                done = subprocess.run(
                    command,
                    cwd=folder,
                    env={**os.environ, "TMPDIR": str(folder), **(environment or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    errors="replace",
                    timeout=seconds,
                )
        except subprocess.TimeoutExpired:
            raise AscError(f"{what}:\nno answer after {seconds:g} s") from None
        log += f"$ {shlex.join(command)}\n{done.stdout}"
        if done.returncode:
            cause = first_error(done.stdout) or f"exit status {done.returncode}"
            raise ToolFailure(f"{what}:\n{cause}", log)
    return done.stdout


def first_error(output: str) -> str:
    """The lines around the first cause. What follows is mostly its echo, through each level of `make`."""
    lines = output.strip().splitlines()
    for number, line in enumerate(lines):
        if (cause := _CAUSE.search(line)) and not _WARNING.search(line, 0, cause.start()):
            return "\n".join(lines[max(number - _BEFORE, 0) : number + _AFTER])
    return excerpt(output)


def excerpt(output: str, half: int = 15) -> str:
    lines = output.strip().splitlines()
    return "\n".join(lines if len(lines) <= 2 * half else [*lines[:half], "...", *lines[-half:]])
