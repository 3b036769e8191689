"""`for t in range(L) { }`: the body is built once, and the locals that it assigns are carried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lark import Token
from xdsl.ir import SSAValue

from ascdsl.analysis.regions import count_between
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import dtype_of, shape_of, type_of
from ascdsl.grammar import syntax
from ascdsl.grammar.conversions import as_tensor
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.looped_stores import stores_in_loop
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.values import Scalar, Value, as_integer, describe
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

if TYPE_CHECKING:
    from ascdsl.grammar.evaluator import Evaluator


def run_range(evaluator: Evaluator, statement: syntax.For, call: syntax.Application) -> None:
    b, frame, (name, *others) = evaluator.b, evaluator.frames[-1], statement.names
    if b.rows:
        raise Mistake("a loop over segments cannot hold a range loop; pad the batch, and loop over all of it")
    if others:
        raise Mistake("range gives one number on each trip, so the loop takes one name", others[0])
    if name in frame.fixed or name in frame.tensors:
        raise Mistake(f"'{name}' is part of the kernel's signature; give the loop a new name", name)
    start, step, trips = _trips(evaluator, call)
    evaluator.go_to(statement.at)
    b.require(expr.le(trips, flow.MOST_TRIPS), f"a loop has at most {flow.MOST_TRIPS:,} trips")
    assigned = {str(at): at for at in _assigned_in(statement.body) if at != name}
    before = {local: value for local, value in frame.locals.items() if local != name}
    carried = {
        local: as_tensor(b, value, local)
        for local in assigned
        if isinstance(value := before.get(local), Scalar | SSAValue)
    }
    b.facts.names.add(var := b.facts.fresh(name.strip("_") or "trip"))
    types = [type_of(value) for value in carried.values()]
    loop = b.add(tensor.Loop(*carried.values(), type=types, var=var, trips=trips))
    frame.locals = before | {name: b.scalar("i32", start + step * expr.symbol(var))}
    for local, result in zip(carried, loop.results, strict=True):
        frame.locals[local] = argument = loop.body.insert_arg(result.type, len(loop.body.args))
        argument.name_hint = result.name_hint = local

    with stores_in_loop(b, loop, frame.tensors, assigned.values()):
        if evaluator.run(statement.body):
            raise Mistake("a loop runs all its trips, so it cannot hold a return", statement.at)
        for local in before.keys() & assigned.keys() - carried.keys():
            if frame.locals[local] is not before[local]:
                problem = (
                    f"a loop carries only tensors and numbers, and '{local}' is {describe(before[local])}"
                )
                raise Mistake(f"{problem} before it; use a name for each value", assigned[local])
        following = [_next(b, assigned[n], first, frame.locals[n]) for n, first in carried.items()]
        evaluator.go_to(statement.at)
        if following:
            b.add(flow.Yield(*following))
    frame.ended |= frame.locals.keys() - before.keys()
    frame.locals = before | dict(zip(carried, loop.results, strict=True))


def _trips(evaluator: Evaluator, call: syntax.Application) -> tuple[Int, Int, Int]:
    """The first number, the step, and how many there are, which is negative only if there are none."""
    if call.keywords or not 1 <= len(call.arguments) <= 3:
        raise Mistake("write range(stop), range(start, stop) or range(start, stop, step)", call.at)
    numbers = []
    for argument in call.arguments:
        value = evaluator.evaluate(argument)
        evaluator.go_to(argument.at)
        numbers.append(as_integer(value, "an argument of range"))
    start, stop, step = (*[0] * (len(numbers) == 1), *numbers, 1)[:3]
    if isinstance(step, int) and step < 0:
        return start, step, count_between(stop, start, -step)
    message = f"the step {evaluator.b.show(step)} of range must be positive, or a negative constant"
    evaluator.b.require(expr.lt(0, step), message)
    return start, step, count_between(start, stop, step)


def _assigned_in(block: Sequence[syntax.Statement]) -> Iterator[Token]:
    """The names of what it assigns, whole or in part."""
    for statement in block:
        match statement:
            case syntax.Assign(_, target, _):
                yield from _names_of(target)
            case syntax.If(_, _, then, otherwise):
                yield from _assigned_in([*then, *otherwise])
            case syntax.For(_, _, _, body):
                yield from _assigned_in(body)


def _names_of(target: syntax.Expression) -> Iterator[Token]:
    if isinstance(target, syntax.Items):
        for item in target.items:
            yield from _names_of(item)
    else:
        yield target.value.at if isinstance(target, syntax.Index) else target.at


def _next(b: Emitter, at: Token, first: SSAValue, value: Value) -> SSAValue:
    """What a trip leaves in a carried local, which must be like what the loop started with."""
    rule = f"'{at}' is carried from trip to trip, so it must keep its"
    if not isinstance(value, Scalar | SSAValue):
        raise Mistake(f"{rule} type, {dtype_of(first)}, but it becomes {describe(value)}", at)
    new = as_tensor(b, value, at)
    if shape_of(new) != shape_of(first):
        old, wanted = b.show(shape_of(first)), b.show(shape_of(new))
        grows = tensor.broadcast_shapes([shape_of(first), shape_of(new)]) == shape_of(new)
        hint = f"start from broadcast_to({at}, {wanted})" if grows else "give the new value another name"
        raise Mistake(f"{rule} shape, {old}, but it becomes {wanted}; {hint}", at)
    if dtype_of(new) != dtype_of(first):
        old, wanted = dtype_of(first), dtype_of(new)
        hint = f"start from {wanted}({at}), or cast the new value with {old}(...)"
        raise Mistake(f"{rule} type, {old}, but it becomes {wanted}; {hint}", at)
    return new
