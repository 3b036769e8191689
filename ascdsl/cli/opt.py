"""`ascdsl opt`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ascdsl.api.values import suggestion
from ascdsl.cli.options import Selection, kernel_options, output_option
from ascdsl.errors import AscError

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from ascdsl.passes.pipeline import Step
    from ascdsl.passes.plugins import Plugin


@click.command("opt")
@click.option("-p", "--passes", metavar="PASS,...", multiple=True, help="The passes to run, in this order.")
@output_option
@kernel_options
def command(selection: Selection, passes: tuple[str, ...], output: Path | None) -> None:
    """Run just the named passes on FILE, and print the IR.

    xDSL's own cse and dce may be named too. A pass takes options as in xDSL: -p 'my-pass{factor=2}'.
    """
    from xdsl.dialects.builtin import ModuleOp

    from ascdsl.dialects import flow
    from ascdsl.dialects.module import LEVELS, level_of, to_text, verify
    from ascdsl.passes.pipeline import apply

    chosen = list(_parse(",".join(passes), selection.settings.plugins))
    variants = [variant for kernel, given in selection.kernels() for variant in kernel.specialised(given)]
    module = ModuleOp([variant.ir.clone() for variant in variants])
    for step, instance in chosen:
        for kernel in flow.kernels(module):
            if LEVELS.index(level := level_of(kernel)) < LEVELS.index(step.level):
                raise AscError(
                    f"the pass '{step.name}' needs {step.level} IR, and '{kernel.title}' is "
                    f"{level} IR; `ascdsl passes` lists what comes before it"
                )
        apply(step, module, instance)
        verify(module)
        for kernel in flow.kernels(module):
            selection.settings.print_ir(step.name, kernel)
    selection.output(output, lambda: to_text(module))


def _parse(text: str, plugins: tuple[Plugin, ...]) -> Iterator[tuple[Step, ModulePass]]:
    from xdsl.utils.arg_spec import parse_pipeline
    from xdsl.utils.exceptions import ArgSpecParseError

    from ascdsl.passes.pipeline import BUILT_IN, Step, names_in

    available = [*BUILT_IN, *(Step(p.name, "tensor", plugin=p) for p in (*plugins, *_stock_passes()))]
    known = names_in(available)
    try:
        for spec in parse_pipeline(text.replace(", ", ",")):
            if spec.name not in known:
                raise ValueError(f"the pipeline has no pass '{spec.name}'{suggestion(spec.name, known)}")
            for step in available:
                if spec.name in (step.name, step.group):
                    yield step, step.definition.from_spec(replace(spec, name=step.name))
    except (ArgSpecParseError, ValueError, TypeError) as error:
        raise click.UsageError(f"-p: {error}") from None


def _stock_passes() -> tuple[Plugin, ...]:
    from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
    from xdsl.transforms.dead_code_elimination import DeadCodeElimination

    return CommonSubexpressionElimination, DeadCodeElimination
