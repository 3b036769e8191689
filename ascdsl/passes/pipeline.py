"""The whole lowering, in order, and the loop that runs it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.dialects.module import LEVELS, level_of, new_context, verify
from ascdsl.errors import AscError
from ascdsl.passes.plugins import Plugin, describe_failure, keeping_lines

# Plug-ins are always verified. The built-in passes are only where this is set, as the tests do.
verify_built_in = False

# Called after each pass with its name and the kernel, which later passes go on to change.
Hook = Callable[[str, flow.Kernel], None]


class Stage(IntEnum):
    """How far a kernel has come. The vec level has two stages: without addresses, and with."""

    TENSOR, TILE, UNALLOCATED, FINISHED = range(4)

    @property
    def level(self) -> str:
        return LEVELS[min(self, Stage.UNALLOCATED)]


@dataclass(frozen=True)
class Step:
    name: str
    stage: Stage  # a kernel that arrives at a later stage skips this step
    plugin: Plugin | None = None

    @property
    def definition(self) -> type[ModulePass]:
        if self.plugin:
            return self.plugin
        module = importlib.import_module("ascdsl.passes." + self.name.replace("-", "_"))
        return getattr(module, self.name.title().replace("-", ""))  # type: ignore[no-any-return]


BUILT_IN = (
    # First, while the author's casts and arithmetic are still there to be recognised.
    Step("fuse-instructions", Stage.TENSOR),
    # Nothing after this knows which operator it is compiling.
    Step("decompose", Stage.TENSOR),
    # Expansions repeat each other's work, and every op that is left costs on-chip memory.
    Step("simplify", Stage.TENSOR),
    # Needs primitives, to see the reductions and broadcasts that decide the iteration structure.
    Step("schedule", Stage.TENSOR),
    # Needs tiles, to know each value's layout, masks and tails.
    Step("vectorize", Stage.TILE),
    # Only now are all buffers known. Their footprint completes the tiling function.
    Step("allocate", Stage.UNALLOCATED),
    # Fixed extents can be folded through the tiling only once it is complete.
    Step("fold", Stage.UNALLOCATED),
    # Hazards follow from addresses, and a branch that was folded away needs no flags.
    Step("synchronize", Stage.UNALLOCATED),
    # Last, because whether a barrier is needed depends on every flag around it.
    Step("prune-barriers", Stage.UNALLOCATED),
)


class PassError(AscError):
    """A pass crashed or left illegal IR."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def stage_of(kernel: flow.Kernel) -> Stage:
    """Vec IR whose buffers all have addresses is finished: its synchronisation is its author's."""
    level = level_of(kernel)
    if level != "vec":
        return Stage(LEVELS.index(level))
    unallocated = any(isinstance(op, vec.Buffer) and op.address is None for op in walk(kernel.body))
    return Stage.UNALLOCATED if unallocated else Stage.FINISHED


def steps(plugins: Iterable[Plugin] = ()) -> list[Step]:
    """The built-in passes, with each plug-in where its `after` or `before` says."""
    order, waiting = list(BUILT_IN), list(plugins)
    while waiting:
        names = [step.name for step in order]
        plugin = next((p for p in waiting if _anchor(p) in names), None)
        if plugin is None:
            raise AscError(
                f"the plug-in pass '{waiting[0].name}' is placed by '{_anchor(waiting[0])}', "
                f"which is not in the pipeline: {', '.join(names)}"
            )
        if plugin.name in names or plugin.name in LEVELS:
            raise AscError(f"the plug-in pass '{plugin.name}' needs a name that is not taken")
        index = names.index(_anchor(plugin))
        if hasattr(plugin, "after"):
            index += 1
            while index < len(order) and hasattr(order[index].plugin, "after"):  # keep the order of loading
                index += 1
        stage = order[index].stage if index < len(order) else Stage.FINISHED
        order.insert(index, Step(plugin.name, stage, plugin))
        waiting.remove(plugin)
    return order


def _anchor(plugin: Plugin) -> str:
    anchors = [getattr(plugin, side) for side in ("after", "before") if hasattr(plugin, side)]
    if len(anchors) != 1:
        raise AscError(
            f"the plug-in pass '{plugin.name}' must say where it goes, "
            'with one class attribute such as after = "simplify" or before = "allocate"'
        )
    return str(anchors[0])


def lower(
    kernel: flow.Kernel, until: str = "vec", plugins: Iterable[Plugin] = (), after_each: Hook | None = None
) -> flow.Kernel:
    """A copy of the kernel, taken from whatever stage it is at to a level, or to the end of a pass."""
    order, start = steps(plugins), stage_of(kernel)
    names = [step.name for step in order]
    if until in names:
        order, reached = order[: names.index(until) + 1], order[names.index(until)].stage
    elif until in LEVELS:
        reached = Stage.FINISHED if until == "vec" else Stage(LEVELS.index(until))
        order = [] if until == "tensor" else [step for step in order if _precedes(step, reached)]
    else:
        raise AscError(f"no level or pass is called '{until}'; choose from {', '.join([*LEVELS, *names])}")
    if LEVELS.index(start.level) > LEVELS.index(reached.level):
        raise AscError(f"'{kernel.title}' is {start.level} IR, which is already past '{until}'")
    module = ModuleOp([kernel.clone()])
    for step in order:
        if step.stage >= start:
            apply(step, module)
            if after_each:
                after_each(step.name, flow.kernels(module)[0])
    lowered = flow.kernels(module)[0]
    module.body.block.detach_op(lowered)
    return lowered


def _precedes(step: Step, stage: Stage) -> bool:
    return step.stage < stage or (step.stage == stage and step.plugin is not None)


def apply(step: Step, module: ModuleOp, instance: ModulePass | None = None) -> None:
    """Run one pass, in place. `instance` is the pass with options other than its defaults."""
    who = f"the {'plug-in ' if step.plugin else ''}pass '{step.name}'"
    count = len(flow.kernels(module))
    try:
        run = (instance or step.definition()).apply
        if step.plugin:
            with keeping_lines(module):
                run(new_context(), module)
        else:
            run(new_context(), module)
    except AscError as error:
        if not step.plugin:
            raise
        raise AscError(f"{who}: {error.message}", error.place) from error
    except (Exception, SystemExit) as error:
        raise PassError(f"{who} crashed: {describe_failure(error, step.plugin)}", step.name) from error
    if step.plugin or verify_built_in:
        try:
            verify(module)
        except Exception as error:
            raise PassError(f"after {who}: {error}", step.name) from error
        if len(flow.kernels(module)) != count:
            raise PassError(f"{who} added or removed a kernel", step.name)
