"""The kernels of `examples/`, each lowered and built once for all the tests."""

from functools import cache
from pathlib import Path

import ascdsl

FILES = sorted((Path(__file__).parent.parent / "examples").glob("*.asc"))
BACKENDS = ("numpy", "cpu")


@cache
def kernels():
    return {name: kernel for file in FILES for name, kernel in ascdsl.load(file).items()}


def run(kernel, backend, **arguments):
    """Every output and inout tensor, by name."""
    call = (kernels()[kernel] if isinstance(kernel, str) else kernel).bind(arguments)
    return call.run(call.variant.runner(backend))
