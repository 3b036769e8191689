"""Finding numbers that a kernel accepts, near the ones that a sweep wants."""

import math
import random
from collections.abc import Iterator, Mapping

from ascdsl.analysis.extents import declared_shapes
from ascdsl.analysis.segments import loops_of_ops, room_for
from ascdsl.api.variant import Variant
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import Shape, ops, shape_of, walk
from ascdsl.dialects.segments import Loop
from ascdsl.dtypes import INTEGERS, integer_range
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int, Sum, evaluate, symbols

Numbers = dict[str, int | float]
_REPAIRS = 12
_SEGMENT_ELEMENTS = 4000  # for which the reference takes as long as for a further segment


class Requirements:
    def __init__(self, variant: Variant) -> None:
        self.kinds = {name: op.kind for name, op in variant.parameters.items() if op.kind != "stride"}
        lets: dict[str, Int] = {}
        shapes = set(declared_shapes(variant.ir).values())
        conditions = [expr.le(0, extent) for shape in sorted(shapes, key=str) for extent in shape]
        loops, trips = loops_of_ops(variant.ir), set[Int]()
        self.products: list[Shape] = []  # the rows, terms and columns of each matrix product
        for op in walk(variant.ir.body) if variant.level == "tensor" else ops(variant.ir.body):
            if isinstance(op, flow.Counted):
                trips.add(expr.product(expr.maximum(loop.trips, 0) for loop in (*flow.loops_around(op), op)))
                lets[op.var] = expr.substitute(op.trips - 1, lets)  # on its last trip
            elif isinstance(op, flow.Let):
                lets[op.var] = expr.substitute(op.value, lets)
            elif isinstance(op, flow.Require):
                conditions.append(op.condition)
            elif isinstance(op, tensor.Value):
                shapes.add(
                    room_for(loops[op], shape_of(op.result)).shape if op in loops else shape_of(op.result)
                )
                if isinstance(op, tensor.Matmul):
                    longest = lets | ({loops[op].length: loops[op].limit} if op in loops else {})
                    sides = (*shape_of(op.left)[-2:], shape_of(op.right)[-1])
                    self.products.append(tuple(expr.substitute(side, longest) for side in sides))
            elif isinstance(op, Loop):
                shapes.add((op.count, _SEGMENT_ELEMENTS))
        whole = expr.substitute(expr.every(*conditions), lets)
        parts = whole.args if isinstance(whole, Call) and whole.function == "and" else (whole,)
        self.conditions = [part for part in parts if symbols(part) and symbols(part) <= self.kinds.keys()]
        self.sizes = {expr.substitute(expr.product(shape), lets) for shape in shapes}
        self.trips = {expr.substitute(count, lets) for count in trips}  # of each loop's body

    def most_trips(self, numbers: Mapping[str, int | float]) -> int:
        return max((int(evaluate(count, numbers)) for count in self.trips), default=0)

    def size(self, numbers: Mapping[str, int | float]) -> int:
        """The elements of the largest value."""
        return max((int(evaluate(size, numbers)) for size in self.sizes), default=0)

    def repaired(self, wanted: Numbers, free: set[str], chooser: random.Random) -> Numbers:
        """Change free numbers, each by as little as it takes, until every requirement holds, or give up."""
        numbers = dict(wanted)
        for _ in range(_REPAIRS):
            broken = next((c for c in self.conditions if not evaluate(c, numbers)), None)
            if broken is None or not (names := sorted(symbols(broken) & free)):
                break
            name = chooser.choice(names)
            others = [c for c in self.conditions if name in symbols(c)]
            mended = [
                n for n in self._candidates(name, others, numbers) if evaluate(broken, numbers | {name: n})
            ]
            best = (n for n in mended if all(evaluate(c, numbers | {name: n}) for c in others))
            numbers[name] = next(best, mended[0] if mended else numbers[name] + 1)
        return numbers

    def _candidates(self, name: str, conditions: list[Int], numbers: Numbers) -> list[int | float]:
        """Values around those that the conditions speak of, the nearest first."""
        now, kind = numbers[name], self.kinds[name]
        seen = {evaluate(part, numbers) for condition in conditions for part in _parts(condition)}
        known = {abs(n) if kind != "f32" else n for n in seen if math.isfinite(n)} - {0}
        found: set[int | float]
        if kind == "bool":
            found = {0, 1}
        elif kind == "f32":
            found = {
                0.0,
                0.5,
                -0.5,
                *(float(n * scale) for n in known for scale in (1, 0.5, 0.99, 1.01, 2, -1)),
            }
        else:
            low, high = integer_range(kind) if kind in INTEGERS else (0, 2**31 - 1)
            whole = {math.ceil(n) for n in known}
            rounded = {-(-now // n) * n + rest for n in whole for rest in (0, *whole) if rest < n}
            combined = {m for a in whole for b in whole for m in (a // b, a * b, a - b, now + a - b)}
            found = {1, *rounded, *(n + step for n in (now, *whole, *combined) for step in (-1, 0, 1))}
            found = {n for n in (*found, *(-n for n in found)) if low <= n <= high}
        # An empty tensor meets most requirements, and tests little.
        return sorted(found, key=lambda n: (n == 0, abs(n - now), n))[:64]


def _parts(value: Int) -> Iterator[Int]:
    yield value
    if isinstance(value, Call):
        for arg in value.args:
            yield from _parts(arg)
    elif isinstance(value, Sum):
        for atoms, factor in value.terms:
            yield from (factor, *(part for atom in atoms for part in _parts(atom)))
