"""The order in which a block's terms are computed.

An instruction waits for the one before it only if it needs its result. So the terms that run along
the lanes go depth first, which keeps few of them alive, and each small term goes as early as it can, where it
shares a wait with something else.
"""

from ascdsl.passes.tensor.schedule.terms import Term


def in_order(terms: list[Term], lane: str) -> list[Term]:
    """`terms` has each after its arguments. The loads come first."""

    def is_wide(term: Term) -> bool:
        return any(lane in each.axes for each in (term, *term.args))

    # A reduction needs no room, and once it is done its argument may be overwritten.
    place = {term: 2 * index for index, term in enumerate(terms)}
    place |= {
        t: place.get(t.args[0], -2) + 1 for t in terms if t.kind == "reduce" and t.args[0].kind != "reduce"
    }
    terms = sorted(terms, key=place.__getitem__)
    step: dict[Term, int] = {}
    last_wide = 0
    for term in terms:
        step[term] = max((step.get(arg, 0) for arg in term.args), default=0)
        if term.args:
            step[term] += 1
        if term.kind != "load" and is_wide(term):
            step[term] = last_wide = max(step[term], last_wide + 1)
    return sorted(terms, key=lambda term: (term.kind != "load", step[term], is_wide(term)))
