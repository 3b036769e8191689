"""What makes a whole kernel legal, beyond each op alone: where ops stand, and what their names mean.

xDSL's verifier checks none of this. It even accepts a use before its definition.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import Block, Operation, SSAValue

from ascdsl.dialects import flow, nest, tensor
from ascdsl.dialects.base import Op, Within, expressions_in, ops, producer, shape_of, type_of, walk
from ascdsl.symbolic.expr import CORE, Call, Int, Real, Symbol, parts
from ascdsl.symbolic.functions import FUNCTIONS, takes_reals

_PLACES = {
    Within.KERNEL: "in a kernel's host code",
    Within.HOST_BRANCH: "in a branch of the host code",
    Within.NEST: "in a nest",
    Within.TASK: "in a task",
}


@dataclass
class _Visible:
    within: Within
    is_real: dict[str, bool]  # for each bound name
    functions: dict[str, tuple[int, bool]]  # each `flow.define`: how many arguments, and whether it is real
    values: set[SSAValue]

    def inside(self, op: Op) -> _Visible:
        within = Within.HOST_BRANCH if self.within in Within.HOST else self.within
        within = Within.KERNEL if isinstance(op, flow.Kernel | tensor.Loop) else within
        within = Within.TASK if isinstance(op, flow.Task) else within
        within = Within.NEST if isinstance(op, nest.Generic) else within
        values = set() if isinstance(op, flow.Kernel) else set(self.values)
        return _Visible(within, dict(self.is_real), dict(self.functions), values)

    def with_integers(self, *names: str) -> _Visible:
        return replace(self, is_real=self.is_real | dict.fromkeys(names, False)) if names else self


# Passes that lower only some of a level's ops, and leave the rest to the next pass.
_PARTLY_LOWERED = {"index-loops": "tensor", "tile-long-sorts": "nest"}


def check_kernel(kernel: flow.Kernel) -> None:
    """Each op must have passed its own verifier."""
    parameters = {op.var: op.kind == "f32" for op in kernel.parameters if isinstance(op, flow.Parameter)}
    visible = _Visible(Within.KERNEL, parameters, {}, set())
    _check_block(kernel.body, visible)
    for op in kernel.parameters:  # their shapes may use names that are bound further down
        for extent in (extent for result in op.results for extent in shape_of(result)):
            op.expect(not _is_real(extent, op, visible, {}), "an extent must be an integer")
    levels = {op.dialect_name() for op in walk(kernel.body)} - {"flow"}
    levels.discard(_PARTLY_LOWERED.get(kernel.after, ""))
    kernel.expect(len(levels) < 2 or levels == {"tile", "vec"}, f"mixes {' and '.join(sorted(levels))} ops")
    kernel.expect(not (kernel.tasks and levels & {"tensor", "nest"}), "has tasks, and ops from above them")
    if "tensor" in levels:
        stored = (producer(op.operands[0]) for op in walk(kernel.body) if isinstance(op, tensor.Store))
        written = {op.title for op in stored if isinstance(op, flow.Tensor)}
        for op in (op for op in kernel.parameters if isinstance(op, flow.Tensor)):
            op.expect(op.role != "out" or op.title in written, "is never written")
    if inner := [op for op in walk(kernel.body) if isinstance(op, flow.Kernel)]:
        _check_parts(kernel, inner)


def _check_parts(kernel: flow.Kernel, inner: list[flow.Kernel]) -> None:
    parts = set(kernel.parts)
    for part in inner:
        part.expect(part in parts, "a part stands only in a kernel's body, a flow.repeat or a flow.attempt")
        outer = tensors_around(part)
        for op in part.parameters:
            whole = outer.get(op.title) if isinstance(op, flow.Tensor) else None
            is_same = (
                whole
                and whole.result.type == op.result.type
                and (whole.role != "in" or flow.role_of(op.result) == "in")
            )
            op.expect(is_same, "a part declares only the tensors around it, with their titles and types")
    for work in (op for op in walk(kernel.body) if op.dialect_name() != "flow" or isinstance(op, flow.Task)):
        work.expect(flow.kernel_of(work) is not kernel, "must be in one of the kernel's parts")


def tensors_around(part: flow.Kernel) -> dict[str, flow.Tensor]:
    """Those that are declared on the way to it, by their titles."""
    found: dict[str, flow.Tensor] = {}
    op: Operation | None = part
    while op := op and (op.prev_op or op.parent_op()):
        if isinstance(op, flow.Tensor):
            found.setdefault(op.title, op)
    return found


def _check_block(block: Block, visible: _Visible) -> None:
    visible.values.update(block.args)
    for op in ops(block):
        op.expect(visible.within & op.WITHIN, f"cannot stand {_PLACES[visible.within]}")
        op.expect(visible.values.issuperset(op.operands), "an operand is used before it is defined")
        if isinstance(op, flow.Binding | flow.Define):
            _check_name(op, visible)
        if isinstance(op, flow.Define):
            _check_block(op.body, local := visible.inside(op).with_integers(*op.parameters))
            visible.functions[op.title] = len(op.parameters), _check_fields(op, local)
            continue
        own = [op.var] if isinstance(op, flow.Largest | flow.For | flow.Counted | nest.Fold) else []
        real = _check_fields(op, visible if isinstance(op, flow.Counted) else visible.with_integers(*own))
        for region in op.regions:
            takes_arguments = isinstance(op, flow.For | tensor.Loop) or op.dialect_name() == "nest"
            op.expect(takes_arguments or not region.block.args, "its region takes no arguments")
            _check_block(region.block, visible.inside(op).with_integers(*own))
        if isinstance(op, flow.Binding) and not (op.regions or isinstance(op, flow.Parameter)):
            visible.is_real |= dict.fromkeys(op.names, real)
        visible.values.update(op.results)


def _check_name(op: flow.Binding | flow.Define, visible: _Visible) -> None:
    own = [op.title] if isinstance(op, flow.Define) else op.names
    names = [*own, *getattr(op, "parameters", ())]
    op.expect(all(name.isascii() and name.isidentifier() for name in names), "a name must be an identifier")
    taken = (*FUNCTIONS, *visible.functions) if isinstance(op, flow.Define) else visible.is_real
    for name in own:
        op.expect(isinstance(op, flow.Parameter) or name not in taken, f"'{name}' is already defined")


def _check_fields(op: Op, visible: _Visible) -> bool:
    """True if a field holds a real."""
    known: dict[Int, bool] = {}
    any_real = False
    for key in op.properties:
        for value in expressions_in(getattr(op, key)):
            real = _is_real(value, op, visible, known)
            op.expect(op.FIELDS[key].real or not real, f"'{key}' must be an integer")
            any_real |= real
    if not isinstance(op, flow.Tensor) or op.role == "workspace":
        for extent in (extent for result in op.results for extent in expressions_in(type_of(result).data)):
            op.expect(not _is_real(extent, op, visible, known), "an extent must be an integer")
    op.expect(op.wants_real() or not any_real, "a real is given where the element type is an integer")
    return any_real


def _is_real(value: Int, op: Op, visible: _Visible, known: dict[Int, bool]) -> bool:
    if isinstance(value, int | Real):
        return isinstance(value, Real)
    if isinstance(value, Symbol):
        op.expect(value.name in visible.is_real, f"'{value.name}' is not defined here")
        return visible.is_real[value.name]
    if value not in known:
        known[value] = _gives_real(
            value, [_is_real(part, op, visible, known) for part in parts(value)], op, visible
        )
    return known[value]


def _gives_real(value: Int, reals: list[bool], op: Op, visible: _Visible) -> bool:
    if not isinstance(value, Call):
        op.expect(not any(reals), "'+' and '*' take integers; reals have fadd and fmul")
        return False
    name, function = value.function, FUNCTIONS.get(value.function)
    count, real = (
        (function.arity, function.result == "real") if function else visible.functions.get(name, (-2, False))
    )
    op.expect(count in (-1, len(reals)), f"no function '{name}' takes these arguments")
    op.expect(value is not CORE or visible.within is Within.TASK, "core() has a value only inside a task")
    op.expect(
        takes_reals(name) or not any(reals[: 1 if name == "select" else None]), f"'{name}' takes integers"
    )
    return any(reals[1:]) if name == "select" else real
