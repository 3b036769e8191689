"""A rough count of a variant's work, which is all that choosing cores and tile sizes needs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import reduce

from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.passes.schedule.running import passes_over
from ascdsl.passes.schedule.terms import Access, Axes, Term
from ascdsl.passes.schedule.variants import Variant
from ascdsl.profile import parameters
from ascdsl.symbolic.expr import Int, call, real, total

LATENCY_CYCLES = 24  # of an instruction whose result the next one needs
GATHER_CYCLES = 12


def plus(*values: Int) -> Int:
    return reduce(lambda a, b: call("fadd", a, b), values)


def most(*values: Int) -> Int:
    return reduce(lambda a, b: call("fmax", a, b), values)


def times(a: Int, b: Int | float) -> Int:
    return call("fmul", a, real(b) if isinstance(b, float) else b)


def over(a: Int, b: Int | float) -> Int:
    return call("fdiv", a, real(b) if isinstance(b, float) else b)


def as_real(value: Int) -> Int:
    return call("to_real", value)


@dataclass(frozen=True)
class Effort:
    """Microseconds, were one core to do it all."""

    vector: Int
    load: Int
    store: Int
    memory: Int  # for the whole chip
    vector_latency: float  # paid for each tile, however small
    store_latency: float
    passes: int


def effort_of(variant: Variant, clock_mhz: int) -> Effort:
    nest = variant.nest
    terms, count = nest.terms, nest.graph.count
    passes = 1
    if variant.mode != "resident":
        passes = len(passes_over(nest.graph, [store.value for store in nest.stores]))
        passes += any(store.axes & nest.reduced for store in nest.stores)

    cycles: Counter[Axes] = Counter()  # for every 64 elements
    for term in terms:
        cycles[term.axes.union(*(arg.axes for arg in term.args))] += _cycles(term)
    for access in nest.accesses if variant.packed else ():
        cycles[access.axes] += GATHER_CYCLES * (len(access.axes) > 1)
    steps = sum(4 if term.kind == "reduce" else _cycles(term) > 0 for term in terms)

    def moved(accesses: list[Access]) -> Int:
        return as_real(total(count(a.axes) * BYTES[dtype_of(a.memory)] for a in accesses if not a.bits))

    read = moved([term.data for term in terms if term.kind == "load"])
    vector = as_real(total(count(axes) * number for axes, number in cycles.items()))
    return Effort(
        vector=over(vector, 64.0 * clock_mhz / (1 + passes) * 2),
        load=over(read, parameters.LOAD_RATE / (1 + passes) * 2),
        store=over(moved([store.access for store in nest.stores]), float(parameters.STORE_RATE)),
        memory=over(read, float(parameters.HBM_RATE)),
        vector_latency=round(max(steps, 1) * LATENCY_CYCLES / clock_mhz, 3),
        store_latency=round(len(nest.stores) * parameters.STORE_LATENCY_US, 3),
        passes=passes,
    )


def _cycles(term: Term) -> int:
    if term.kind in ("constant", "load", "part"):
        return 0
    slow = term.kind == "map" and term.data in ("exp", "log", "sqrt", "div")
    return 1 + slow + any(arg.axes and arg.axes < term.axes for arg in term.args)
