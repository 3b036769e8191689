"""One walk over a kernel that applies rewrite rules, merges equal ops and drops unused ones."""

from collections.abc import Callable, Hashable, Sequence

from xdsl.ir import SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Op, erase, erase_unused, ops, producer, shape_of
from ascdsl.passes.tensor.simplify.match import kind
from ascdsl.passes.tensor.simplify.ranges import Range, infer
from ascdsl.passes.tensor.simplify.term import Site, Term

COMMUTATIVE = ("add", "mul", "maximum", "minimum", "eq", "ne", "and", "or")

# A rule builds what replaces the op's results, which may be smaller if it broadcasts to them. Or it
# builds nothing and gives None.
Replacement = Term | tuple[Term, ...] | None
Rule = Callable[[Site, tensor.Value], Replacement]


def sweep(kernel: flow.Kernel, *rules: Rule) -> None:
    """Each op is visited once, after its operands. So are the ops that a rule adds."""
    erase_unused(kernel.body)
    seen: dict[Hashable, Op] = {}
    ranges: dict[SSAValue, Range] = {}
    pending = ops(kernel.body)[::-1]
    while pending:
        op = pending.pop()
        if op.parent is None or not isinstance(op, tensor.Value):
            continue
        site, key = Site(op, ranges), _key(op)
        if (twin := seen.get(key)) and twin.parent is not None:
            _replace(op, [site(result) for result in twin.results], site)
        elif new := next(filter(None, (rule(site, op) for rule in rules)), None):
            _replace(op, new if isinstance(new, tuple) else [new], site)
            pending += reversed(site.added)
        else:
            seen[key] = op
            ranges[op.result] = infer(op, ranges)


def _key(op: Op) -> Hashable:
    operands = frozenset(op.operands) if kind(op) in COMMUTATIVE else tuple(op.operands)
    fields = tuple(item for item in op.fields().items() if item[0] != "line")
    return op.name, operands, fields, op.result.type


def _replace(op: Op, terms: Sequence[Term], site: Site) -> None:
    for result, term in zip(op.results, terms, strict=True):
        new = term.broadcast(shape_of(result)).value
        if result.name_hint and producer(new) in site.added:
            new.name_hint = result.name_hint
        result.replace_all_uses_with(new)
    # At once, because rules ask whether a value has other uses.
    unused = [*site.added, op]
    while unused:
        op = unused.pop()
        if op.parent is not None and is_trivially_dead(op):
            unused += map(producer, op.operands)
            erase(op)
