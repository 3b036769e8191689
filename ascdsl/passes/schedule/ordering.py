"""The order in which a block's terms are computed.

An instruction waits for the one before it only if it needs its result. So the terms that span a whole
tile go depth first, which keeps few of them alive, and each small term goes as early as it can, where it
shares a wait with something else.
"""

from ascdsl.passes.schedule.terms import Term


def span(term: Term) -> int:
    return len(term.axes.union(*(arg.axes for arg in term.args)))


def in_order(terms: list[Term]) -> list[Term]:
    """`terms` has each after its arguments. The loads come first."""
    widest = max(map(span, terms), default=0)
    step: dict[Term, int] = {}
    last_wide = 0
    for term in terms:
        step[term] = max((step.get(arg, 0) for arg in term.args), default=0)
        if term.kind in ("load", "constant"):
            continue
        step[term] += 1
        if span(term) == widest:
            step[term] = last_wide = max(step[term], last_wide + 1)
    return sorted(terms, key=lambda term: (term.kind != "load", step[term], span(term) == widest))
