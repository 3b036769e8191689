"""The whole lowering, in order, and the loop that runs it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ascdsl.dialects import flow, vec
from ascdsl.dialects.base import walk
from ascdsl.dialects.module import LEVELS, level_of, new_context, verify
from ascdsl.errors import AscError
from ascdsl.passes.plugins import Plugin, describe_failure, keeping_lines

# Plug-ins are always verified. The built-in passes are only where this is set, as the tests do.
verify_built_in = False

# Called after each pass, and each group, with its name and the kernel, which later passes go on to change.
Hook = Callable[[str, flow.Kernel], None]


@dataclass(frozen=True)
class Step:
    name: str
    level: str  # of the IR that it takes
    group: str = ""  # a name for it and its neighbours, which works wherever a pass's name does
    plugin: Plugin | None = None

    @property
    def definition(self) -> type[ModulePass]:
        if self.plugin:
            return self.plugin
        module = importlib.import_module(f"ascdsl.passes.{self.level}.{self.name.replace('-', '_')}")
        return getattr(module, self.name.title().replace("-", ""))  # type: ignore[no-any-return]


BUILT_IN = (
    # First, while the author's casts and arithmetic are still there to be recognised.
    Step("fuse-instructions", "tensor"),
    # Before `decompose`, so that the arithmetic that it adds is lowered as the author's is.
    Step("bound-segments", "tensor"),
    # Nothing after this knows which operator it is compiling.
    Step("decompose", "tensor"),
    # Expansions compute with integers too. The group's name stands for "down to primitives".
    Step("split-i64", "tensor", "simplify"),
    # Words are compared, selected and shifted as any i32 is.
    Step("legalize", "tensor", "simplify"),
    # Both repeat each other's work, and every op that is left costs on-chip memory.
    Step("simplify", "tensor", "simplify"),
    # Only primitives show whether a loop fits in one nest. The passes up to `tile` then see no other loop.
    Step("outline-loops", "tensor", "schedule"),
    # After `simplify`, which would cancel its transposes.
    Step("transpose-look-ups", "tensor", "schedule"),
    Step("index-loops", "tensor", "schedule"),
    # Needs primitives, to see the reductions and broadcasts that decide the iteration structure.
    Step("index", "tensor", "schedule"),
    # Before `fuse`, because copying words takes a further iterator.
    Step("lower-i64", "nest", "schedule"),
    # So that `fuse` knows only one way to run in order.
    Step("expand-updates", "nest", "schedule"),
    Step("fuse", "nest", "schedule"),
    # Only `fuse` can tell whether all readers of a row share a nest.
    Step("forward-rows", "nest", "schedule"),
    # After `fuse`, which would otherwise see the pieces of a select as separate values to keep.
    Step("cheapen-conditions", "nest", "schedule"),
    # Iterators can be merged only once it is known which ops share them.
    Step("arrange", "nest", "schedule"),
    # Once a product's batches are merged. It copies nests, which then read their inputs twice.
    Step("plan-products", "nest", "schedule"),
    Step("mark-single-reads", "nest", "schedule"),
    # It may copy a nest, which would look like a second reader of its inputs.
    Step("balance-segments", "nest", "schedule"),
    # The innermost iterator decides which arrangements are worth having.
    Step("propose-variants", "nest", "schedule"),
    Step("choose", "nest", "schedule"),
    # Each variant's sizes are worked out in its own branch of the host code.
    Step("size-tiles", "nest", "schedule"),
    # After the two passes that count a variant's work, so that they see it as it was written.
    Step("stream", "nest", "schedule"),
    # Cores share a row by combining the states of folds.
    Step("split", "nest", "schedule"),
    # Only now are all launches known.
    Step("share-launches", "nest", "schedule"),
    # It sees all that shares a launch.
    Step("separate-launches", "nest", "schedule"),
    # It may add a launch, which delays those of the other nests.
    Step("tile-long-sorts", "nest", "schedule"),
    Step("tile", "nest", "schedule"),
    # Until now, each part's tensors needed roles of their own.
    Step("inline-parts", "tile", "schedule"),
    # First, so that the other passes of the group find nothing to do in a cube task.
    Step("lower-products", "tile", "vectorize"),
    # Keys are made with any arithmetic.
    Step("make-keys", "tile", "vectorize"),
    # Reductions of integers are exact only for as many elements as a tile has.
    Step("lower-integers", "tile", "vectorize"),
    # After the last pass that adds arithmetic, and before buffers are shared by lifetime.
    Step("order-arithmetic", "tile", "vectorize"),
    # Which layouts will do depends on the instruction, so instructions come first.
    Step("select-instructions", "tile", "vectorize"),
    Step("assign-layouts", "tile", "vectorize"),
    # After every op that a load or a store needs is there, and while values can still move freely.
    Step("group-copies", "tile", "vectorize"),
    # A layout gives a buffer its size, and the order of the ops says when one may be overwritten.
    Step("assign-buffers", "tile", "vectorize"),
    Step("lower-copies", "tile", "vectorize"),
    # It makes buffers larger, and Gather's tables stop at a buffer's end.
    Step("lower-transposes", "tile", "vectorize"),
    # Reductions and scans leave gathers and strided copies for the passes that follow.
    Step("lower-reductions", "tile", "vectorize"),
    Step("lower-scans", "tile", "vectorize"),
    Step("lower-gathers", "tile", "vectorize"),
    Step("lower-indexing", "tile", "vectorize"),
    Step("lower-searches", "tile", "vectorize"),
    Step("lower-sorts", "tile", "vectorize"),
    Step("lower-elementwise", "tile", "vectorize"),
    # Only now are all buffers known. Their footprint completes the tiling function.
    Step("allocate", "vec"),
    # Fixed extents can be folded through the tiling only once it is complete.
    Step("fold", "vec"),
    # Hazards follow from addresses, and a branch that was folded away needs no flags.
    # Release 0.1.0 ended with a pass of the group's name, by which plug-ins are still placed.
    Step("synchronize", "vec", "prune-barriers"),
    # A tile's loads can move only together with their flags.
    Step("prefetch", "vec", "prune-barriers"),
    # Last, so that no arithmetic that it adds comes before the first load without need.
    Step("limit-arguments", "vec", "prune-barriers"),
)
_NAMES = [step.name for step in BUILT_IN]
# The pass after which `--emit` prints each level.
_REACHES = {"nest": "mark-single-reads", "tile": "schedule", "vec": _NAMES[-1]}


class PassError(AscError):
    """A pass crashed or left illegal IR."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def steps(plugins: Iterable[Plugin] = ()) -> list[Step]:
    """The built-in passes, with each plug-in where its `after` or `before` says."""
    order, waiting = list(BUILT_IN), list(plugins)
    while waiting:
        taken = names_in(order)
        plugin = next((p for p in waiting if _anchor(p) in taken), None)
        if plugin is None:
            raise AscError(
                f"the plug-in pass '{waiting[0].name}' is placed by '{_anchor(waiting[0])}', "
                f"which is not in the pipeline: {', '.join(taken)}"
            )
        if plugin.name in taken or plugin.name in LEVELS:
            raise AscError(f"the plug-in pass '{plugin.name}' needs a name that is not taken")
        anchor = _span(order, _anchor(plugin))
        index = anchor.stop if hasattr(plugin, "after") else anchor.start
        while hasattr(plugin, "after") and index < len(order) and hasattr(order[index].plugin, "after"):
            index += 1  # keep the order of loading
        order.insert(
            index, Step(plugin.name, order[index].level if index < len(order) else "vec", "", plugin)
        )
        waiting.remove(plugin)
    return order


def names_in(order: Iterable[Step]) -> list[str]:
    """Those of the passes and of their groups."""
    return list(dict.fromkeys(name for step in order for name in (step.group, step.name) if name))


def _span(order: list[Step], name: str) -> range:
    places = [index for index, step in enumerate(order) if name in (step.name, step.group)]
    return range(places[0], places[-1] + 1)


def _anchor(plugin: Plugin) -> str:
    anchors = [getattr(plugin, side) for side in ("after", "before") if hasattr(plugin, side)]
    if len(anchors) != 1:
        raise AscError(
            f"the plug-in pass '{plugin.name}' must say where it goes, "
            'with one class attribute such as after = "simplify" or before = "allocate"'
        )
    return str(anchors[0])


def remaining(kernel: flow.Kernel, order: list[Step]) -> list[Step]:
    """The steps that are still to come for this IR.

    Vec IR whose buffers all have addresses is finished, and its synchronisation its author's, unless it
    says after which pass it was saved.
    """
    level = level_of(kernel)
    if kernel.after:
        if kernel.after not in names_in(BUILT_IN):
            raise AscError(f"'{kernel.title}' was saved after '{kernel.after}', which is not a pass")
        return order[_span(order, kernel.after).stop :]
    if level == "vec" and not any(
        isinstance(op, vec.Buffer) and op.address is None for op in walk(kernel.body)
    ):
        return order[_span(order, _NAMES[-1]).stop :]
    return order[next(index for index, step in enumerate(order) if step.level == level) :]


def lower(
    kernel: flow.Kernel, until: str = "vec", plugins: Iterable[Plugin] = (), after_each: Hook | None = None
) -> flow.Kernel:
    """A copy of the kernel, taken from wherever it is to a level, or to the end of a pass."""
    order = steps(plugins)
    if until not in (known := [*LEVELS, *names_in(order)]):
        raise AscError(f"no level or pass is called '{until}'; choose from {', '.join(known)}")
    end = 0 if until == "tensor" else _span(order, _REACHES.get(until, until)).stop
    reached = order[end - 1].level if until not in LEVELS else until
    while until in _REACHES and end < len(order) and order[end].plugin:
        end += 1
    if LEVELS.index(level := level_of(kernel)) > LEVELS.index(reached):
        raise AscError(f"'{kernel.title}' is {level} IR, which is already past '{until}'")
    module = ModuleOp([kernel.clone()])
    for index in range(len(order) - len(remaining(kernel, order)), end):
        apply(step := order[index], module)
        ends_group = step.group not in ("", step.name) and _span(order, step.group).stop == index + 1
        for name in [step.name, step.group][: 1 + bool(ends_group)] if after_each else ():
            after_each(name, flow.kernels(module)[0])  # type: ignore[misc]
    lowered = flow.kernels(module)[0]
    module.body.block.detach_op(lowered)
    return lowered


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
    for kernel in () if step.plugin else flow.kernels(module):
        kernel.after = step.name if _is_midway(step) else ""
    if step.plugin or verify_built_in:
        try:
            verify(module)
        except Exception as error:
            raise PassError(f"after {who}: {error}", step.name) from error
        if len(flow.kernels(module)) != count:
            raise PassError(f"{who} added or removed a kernel", step.name)


def _is_midway(step: Step) -> bool:
    """Whether the ops alone would not tell which pass is next. Some may safely run again."""
    following = BUILT_IN[_NAMES.index(step.name) + 1 :]
    may_run_again = (step.level == "tensor" and step.name != "index-loops") or step.name == "inline-parts"
    return not may_run_again and bool(following) and following[0].level == step.level
