"""The time and peak memory of a command, for the benchmarks that run whole processes."""

import compileall
import subprocess
import sys
from dataclasses import dataclass

import ascdsl

# A child's peak memory counts its parent's, so a small process starts it.
_STARTER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float  # with those of the processes that it waited for
    megabytes: float  # the peak of its largest process
    output: str


def measure(*words: object) -> Cost:
    command = list(map(str, words))
    done = subprocess.run([sys.executable, "-S", "-c", _STARTER, *command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    seconds, megabytes = map(float, done.stderr.split()[-2:])
    return Cost(seconds, megabytes, done.stdout)


def compile_bytecode() -> None:
    """An installed copy has bytecode, and a checkout may have none."""
    compileall.compile_dir(ascdsl.__path__[0], quiet=1)
