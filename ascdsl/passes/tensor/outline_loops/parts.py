"""Copying some of a kernel's work into a kernel of its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from xdsl.ir import Block, SSAValue

from ascdsl.analysis.nests import inputs_of, needed_for
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, erase, erase_unused, ops, producer, type_of, walk
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.segments import TensorLoop

Places = Mapping[SSAValue, flow.Tensor]  # for each value, the tensor that holds it


def stores_of(op: Op) -> list[tensor.Store]:
    return [each for each in op.walk() if isinstance(each, tensor.Store)]


def effects_in(block: Block) -> list[Op]:
    """Its stores, its loops that store, and what binds the names of their segments."""
    return [op for op in ops(block) if stores_of(op) or isinstance(op, TensorLoop)]


def targets_of(effects: Iterable[Op]) -> set[SSAValue]:
    return {store.operands[0] for op in effects for store in stores_of(op)}


def values_for(effects: Iterable[Op]) -> list[SSAValue]:
    """Those that they use, but do not compute."""
    return [value for op in effects for value in inputs_of(op) if not flow.role_of(value)]


def behind(roots: Iterable[SSAValue], is_given: Callable[[SSAValue], bool]) -> list[SSAValue]:
    """The roots and all that they need, down to the values that are given."""
    return needed_for(roots, lambda value: () if is_given(value) else values_for([producer(value)]))


def part_of(
    source: flow.Kernel,
    effects: Sequence[Op],
    reads: Places | None = None,
    writes: Sequence[tuple[flow.Tensor, SSAValue]] = (),
) -> flow.Kernel:
    """It has these effects, then `writes` some values, and `reads` others instead of computing them."""
    reads = reads or {}
    needed = behind([*values_for(effects), *(value for _, value in writes)], reads.__contains__)
    chosen = {*effects, *(producer(value) for value in needed if value not in reads)}
    copied = [op for op in walk(source.body) if op in chosen]
    loaded = [value for value in needed if value in reads]
    tensors = [
        *(value for op in copied for each in op.walk() for value in each.operands if flow.role_of(value)),
        *(reads[value].result for value in loaded),
        *(target.result for target, _ in writes),
    ]
    fields = {key: value for key, value in source.fields().items() if key not in ("bindings", "version")}
    build, values = Builder((part := flow.Kernel(**fields)).body), dict[SSAValue, SSAValue]()
    for each in dict.fromkeys(tensors):
        build.add(producer(each).clone(values))
    for value in loaded:
        read = tensor.Read(values[reads[value].result], type=type_of(value), line=producer(value).line)
        values[value] = build.add(read).result
        read.result.name_hint = value.name_hint
    for op in copied:
        build.add(op.clone(values))
    for target, value in writes:
        build.add(tensor.Write(values[target.result], values[value], line=producer(value).line))
    _read_at_start(part)
    _assign_roles(part)
    return part


def _read_at_start(part: flow.Kernel) -> None:
    """What it reads of a tensor before any store to that, it reads before anything else."""
    erase_unused(part.body)
    stored: set[SSAValue] = set()
    first: dict[SSAValue, SSAValue] = {}
    declared = [op for op in ops(part.body) if isinstance(op, flow.Tensor)]
    for top in ops(part.body):
        stored |= targets_of([top])
        for op in list(top.walk()):
            if isinstance(op, tensor.Read) or (isinstance(op, tensor.Reload) and op.input not in stored):
                if op.input not in first:
                    read = tensor.Read(op.input, type=type_of(op.result), line=op.line)
                    part.body.insert_op_after(read, declared[-1])
                    first[op.input], read.result.name_hint = read.result, op.result.name_hint
                op.result.replace_all_uses_with(first[op.input])
                erase(op)


def _assign_roles(part: flow.Kernel) -> None:
    """The slices of an output are known to differ, which a loop relies on. Alone, they may not cover it."""
    has_loop = any(isinstance(op, tensor.Loop) for op in ops(part.body))
    for op in ops(part.body):
        if isinstance(op, flow.Tensor):
            users = [use.operation for use in op.result.uses]
            stores = [user for user in users if isinstance(user, tensor.Store)]
            is_filled = has_loop or all(isinstance(store, tensor.Write) for store in stores)
            is_new = op.role in ("out", "workspace") and stores == users and is_filled
            op.role = "in" if not stores else "out" if is_new else "inout"
