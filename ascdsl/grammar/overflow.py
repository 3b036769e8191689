"""Keeps the host's integers from wrapping.

The front end computes with unbounded integers, and C++ with 64 bits. Where the two could differ, an integer
that only becomes a float is computed in double, and any other gets a requirement that it fits.

    to_real(n * n * n)    =>    fmul(fmul(to_real(n), to_real(n)), to_real(n))
    n * n * n % 7         =>    require that n * n * n fits in i64; n * n * n % 7
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from ascdsl.analysis.ranges import Range, range_of
from ascdsl.dialects import flow
from ascdsl.dialects.base import Op, shape_of, walk
from ascdsl.dialects.builder import Builder
from ascdsl.dialects.segments import loops_by_name
from ascdsl.dtypes import INTEGERS, MAX_EXTENT, integer_range
from ascdsl.errors import AscError
from ascdsl.grammar import limits
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.trips import repeated
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int, Sum, Symbol, call, real

_I64 = 2**63
_PARAMETERS = {"extent": Range(0, MAX_EXTENT), "dim": Range(0, MAX_EXTENT), "bool": Range(0, 1)}
_PARAMETERS |= {dtype: Range(*integer_range(dtype)) for dtype in INTEGERS}
_IN_DOUBLE = {"min": "fmin", "max": "fmax"}


def prevent_overflow(kernel: flow.Kernel, b: Emitter) -> None:
    integers = _HostIntegers(kernel)
    for op in list(walk(kernel.body)):
        op.map_expressions(integers.with_doubles)
        if isinstance(op, flow.Counted):
            integers.ranges[op.var] = Range(0, min(max(integers.range_of(op.trips).high, 0), flow.MOST_TRIPS))
        if isinstance(op, flow.Let) and integers.bind(op.var, op.value):
            twin = flow.Let(var=b.facts.fresh(f"{op.var}_in_double"), value=integers.in_double(op.value))
            integers.twins[op.var] = expr.symbol(Builder(op).add(twin).var)
    _erase_unread_lets(kernel)
    checked: set[Int] = set()
    for op in list(walk(kernel.body)):
        for value in (part for field in _fields(op) for part in _polynomials(field)):
            if value not in checked and not isinstance(op, flow.Tensor) and integers.wraps(value):
                checked.add(value)
                if any(abs(factor) >= _I64 for factor in expr.polynomial(value).values()):
                    raise AscError(limits.TOO_LARGE_FOR_I64, kernel.place(op.line))
                loops, message = flow.loops_around(op), f"{b.show(value)} must fit in i64"
                fits = integers.fits(expr.substitute(value, integers.largest), loops)
                check = flow.Require(condition=fits, message=message, line=op.line)
                Builder([*loops, op][0]).add(repeated(check, loops))


class _HostIntegers:
    def __init__(self, kernel: flow.Kernel) -> None:
        numbers = [op for op in kernel.parameters if isinstance(op, flow.Parameter)]
        self.ranges = {op.var: _PARAMETERS[op.kind] for op in numbers if op.kind in _PARAMETERS}
        # No name of a loop over segments exceeds its rows and its segments together.
        self.largest = {name: loop.limit + loop.count for name, loop in loops_by_name(kernel).items()}
        self.ranges |= dict.fromkeys(self.largest, Range(0, MAX_EXTENT))
        tensors = [op for op in kernel.parameters if isinstance(op, flow.Tensor)]
        shapes = [shape for op in tensors for shape in (shape_of(op.result), op.written or ())]
        self.sizes = [
            size for shape in dict.fromkeys(shapes) for size in expr.polynomial(expr.product(shape))
        ]
        self.twins: dict[str, Int] = {}  # for a name that may overflow, that of its value in double
        self.rewritten: dict[Int, Int] = {}

    def range_of(self, value: Int) -> Range:
        return range_of(value, self.ranges, sizes=self.sizes)

    def bind(self, name: str, value: Int) -> bool:
        """True if the value may overflow. Wherever the name is read as an integer, it is required to fit."""
        low, high = self.range_of(value)
        self.ranges[name] = Range(min(max(low, -_I64), _I64), max(min(high, _I64), -_I64))
        return self.overflows(value)

    def wraps(self, value: Int) -> bool:
        """Whether a factor of a polynomial, a term, or a sum of some of its terms may not fit."""
        terms = expr.polynomial(value)
        ranges = [self.range_of(expr.from_polynomial({atoms: factor})) for atoms, factor in terms.items()]
        above, below = sum(max(high, 0) for _, high in ranges), sum(max(-low, 0) for low, _ in ranges)
        return max(above, below, *map(abs, terms.values())) >= _I64

    def overflows(self, value: Int) -> bool:
        """Whether it may wrap, or is a sum of, or a choice among, values that may."""
        match value:
            case Symbol():
                return value.name in self.twins
            case Call(function="min" | "max" | "select" | "signed"):
                return any(map(self.overflows, value.args[-2:]))
            case int() | Sum():
                return self.wraps(value) or any(map(self.overflows, expr.parts(value)))
        return False

    def with_doubles(self, value: Int) -> Int:
        """The expression with each conversion to a real made before anything can overflow."""
        if value not in self.rewritten:
            if isinstance(value, Call) and value.function == "to_real":
                self.rewritten[value] = self.in_double(self.with_doubles(value.args[0]))
            else:
                self.rewritten[value] = expr.map_parts(value, self.with_doubles)
        return self.rewritten[value]

    def in_double(self, value: Int) -> Int:
        if isinstance(value, int) or not self.overflows(value):
            return call("to_real", value)
        if isinstance(value, Symbol):
            return self.twins[value.name]
        if isinstance(value, Sum):
            return reduce(partial(call, "fadd"), self._terms_in_double(value))
        assert isinstance(value, Call)
        if value.function == "select":
            return expr.select(value.args[0], *map(self.in_double, value.args[1:]))
        if value.function == "signed":
            return self.in_double(value.args[0])
        return call(_IN_DOUBLE[value.function], *map(self.in_double, value.args))

    def _terms_in_double(self, value: Int) -> Iterator[Int]:
        for atoms, factor in expr.polynomial(value).items():
            factors: tuple[Int, ...] = (*atoms, factor) if factor != 1 or not atoms else atoms
            yield reduce(partial(call, "fmul"), map(self.in_double, factors))

    def fits(self, value: Int, loops: Sequence[flow.Counted]) -> Int:
        """True only if every term and every partial sum fits. A term is largest on a loop's last trip."""
        size = reduce(partial(call, "fadd"), (call("fabs", term) for term in self._terms_in_double(value)))
        for loop in reversed(loops):
            if not any(loop.var in called.symbols for called in expr.calls_in(value)):
                size = expr.substitute(size, {loop.var: expr.maximum(loop.trips - 1, 0)})
        return call("flt", size, real(_I64))


def _fields(op: Op) -> list[Int]:
    numbers = [value for value in op.fields().values() if isinstance(value, int)]
    return [*numbers, *op.expressions(), *(extent for result in op.results for extent in shape_of(result))]


def _polynomials(value: Int) -> Iterator[Int]:
    """The constants and sums in an expression, innermost first."""
    for part in expr.parts(value):
        yield from _polynomials(part)
    if isinstance(value, int | Sum):
        yield value


def _erase_unread_lets(kernel: flow.Kernel) -> None:
    read = {name for op in kernel.parameters for field in _fields(op) for name in expr.symbols(field)}
    for op in reversed(list(walk(kernel.body))):
        if isinstance(op, flow.Let) and op.var not in read:
            kernel.body.erase_op(op)
        else:
            read.update(*map(expr.symbols, _fields(op)))
