import random

import pytest
from mutants import Mutant
from vec_programs import flag, kernel

from ascdsl.backends.numpy import check_addresses
from ascdsl.dialects import vec
from ascdsl.dialects.base import walk
from ascdsl.errors import AscError
from ascdsl.passes.vec.prune_barriers import PruneBarriers
from ascdsl.passes.vec.prune_barriers.spans import Span, Values
from ascdsl.symbolic import text
from ascdsl.symbolic.expr import evaluate, symbol


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["i", "i", str(rng.randint(0, 40))])
    a, b, n = expression(rng, depth - 1), expression(rng, depth - 1), rng.randint(1, 9)
    return rng.choice(
        [
            *(f"({a} {sign} {b})" for sign in ("+", "-", "*", "<", "<=", "==")),
            *(f"({a} {sign} {n})" for sign in ("//", "%", "*")),
            *(f"{name}({a}, {n})" for name in ("ceildiv", "align")),
            *(f"{name}({a}, {b})" for name in ("min", "max")),
            f"select({a} < {n} || {b} == {n}, {a}, {b})",
        ]
    )


def test_a_span_holds_every_value_of_its_expression():
    rng = random.Random(0)
    for _ in range(1500):
        value, first = text.parse(expression(rng, rng.randint(1, 3))), rng.randint(0, 30)
        trips = range(first, first + 100, rng.choice([1, 2, 6, 8]))[: rng.randint(2, 5)]
        found = Values({symbol("i"): Span(trips[0], trips[-1], trips.step)})(value)
        allowed = range(found.low, found.high + 1, found.step) if isinstance(found, Span) else [found]
        assert all(evaluate(value, {"i": i}) in allowed for i in trips), (value, trips, found)


def statements(rng, names):
    """Every instruction has a barrier in front, so the program starts out safe."""
    lines = []
    for _ in range(rng.randint(2, 4)):
        name, other, kind = rng.choice(names), f"i{len(names)}", rng.random()
        if kind < 0.25 and len(names) < 3:
            loop = f'flow.for (var="{other}", stop={rng.choice([0, 1, 2, 5, 23])})'
            lines.append(f"{loop} {{ {statements(rng, [*names, other])} }}")
        elif kind < 0.4 and len(names) < 3:
            lines.append(
                f"flow.if (condition={name} == {rng.randint(0, 12)}) {{ {statements(rng, [*names, '0'])} }}"
            )
        elif kind < 0.5:
            lines.append(flag("V_MTE2") + flag("MTE2_V"))
        else:
            at = rng.choice(
                [rng.randint(0, 12), f"({' + '.join(names)}) % 2", f"{name} // 5", f"min({name}, 11)", name]
            )
            lines.append(
                f"vec.barrier\nvec.Abs %a, %a (at=[8 * ({at}), 8 * ({at})], count={rng.randint(0, 12)})"
            )
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(80))
def test_what_is_left_is_safe_and_every_barrier_in_it_is_needed(seed):
    body = statements(random.Random(seed), ["core()"])
    program = kernel(
        f'flow.task (title="t", cores=2) {{ %a = vec.buffer : f32 (size=1024, address=0)\n{body} }}'
    )
    PruneBarriers().rewrite(program)
    check_addresses(program, {}, trips=None)
    for barrier in [op for op in walk(program.body) if isinstance(op, vec.Barrier)]:
        with Mutant(barrier).applied(), pytest.raises(AscError, match="no V barrier lies between them"):
            check_addresses(program, {}, trips=None)
