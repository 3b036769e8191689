"""Symbolic expressions.

An `Int` is a Python int or an `Expr`. Expressions are interned and integer polynomials are kept in a
normal form, so `==` means "provably equal" and anything constant collapses to a plain int.
Conditions are the integers 0 and 1. A bare symbol in integer arithmetic is never negative; a value that
may be is written `signed(n)`. Real arithmetic is `call("fadd", a, b)` and so on, and is never reordered.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import TypeAlias
from weakref import WeakValueDictionary

from ascdsl.symbolic.functions import FUNCTIONS

_interned: WeakValueDictionary[object, Expr] = WeakValueDictionary()
_interning = threading.Lock()
os.register_at_fork(  # a child must not inherit the lock held
    before=_interning.acquire, after_in_parent=_interning.release, after_in_child=_interning.release
)


class Expr:
    __slots__ = ("__weakref__", "nonnegative", "rank", "symbols")
    symbols: frozenset[str]
    nonnegative: bool
    rank: tuple[int, str]  # orders operands, the same in every run

    def __add__(self, other: Int) -> Int:
        return self if other == 0 else _add(self, other)

    __radd__ = __add__

    def __mul__(self, other: Int) -> Int:
        return self if other == 1 else _multiply(self, other)

    __rmul__ = __mul__

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self + -other

    def __rsub__(self, other: Int) -> Int:
        return -self + other

    def __floordiv__(self, other: Int) -> Int:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return floordiv(other, self)

    def __mod__(self, other: Int) -> Int:
        return mod(self, other)

    def __rmod__(self, other: Int) -> Int:
        return mod(other, self)

    def __repr__(self) -> str:
        from ascdsl.symbolic.text import show

        return show(self)


Int: TypeAlias = int | Expr
Monomial: TypeAlias = tuple[Expr, ...]
Polynomial: TypeAlias = dict[Monomial, int]


class Symbol(Expr):
    __slots__ = ("name",)
    name: str


class Real(Expr):
    """A floating-point constant."""

    __slots__ = ("value",)
    value: float


class Sum(Expr):
    """A polynomial: (monomial, coefficient) pairs, the constant term last."""

    __slots__ = ("terms",)
    terms: tuple[tuple[Monomial, int], ...]


class Call(Expr):
    """One of `FUNCTIONS`, or else a function that the kernel defines with `flow.define`."""

    __slots__ = ("args", "function")
    function: str
    args: tuple[Int, ...]


def _rank(value: Int) -> tuple[int, str]:
    return (9, str(value)) if isinstance(value, int) else value.rank


def _intern(key: object, new: Expr, rank: tuple[int, str], parts: Iterable[Int], positive: bool) -> Expr:
    new.symbols = frozenset([new.name] if isinstance(new, Symbol) else []).union(*map(symbols, parts))
    # A bounded key: shared subexpressions would otherwise make it grow exponentially.
    new.rank = (rank[0], rank[1][:200])
    new.nonnegative = positive
    with _interning:  # if another thread was first, its object is the one
        return _interned.setdefault(key, new)


def symbol(name: str) -> Expr:
    if (found := _interned.get(name)) is None:
        new = Symbol()
        new.name = name
        found = _intern(name, new, (0, name), (), True)
    return found


def real(value: float) -> Expr:
    key = ("real", repr(float(value)))
    if (found := _interned.get(key)) is None:
        new = Real()
        new.value = float(value)
        found = _intern(key, new, (8, key[1]), (), False)
    return found


def _call(function: str, *args: Int) -> Expr:
    key = (function, args)
    if (found := _interned.get(key)) is None:
        new = Call()
        new.function, new.args = function, args
        rank = (1, function + "(" + ",".join(_rank(a)[1] for a in args) + ")")
        found = _intern(key, new, rank, args, _call_is_nonnegative(function, args))
    return found


def _call_is_nonnegative(function: str, args: tuple[Int, ...]) -> bool:
    if function == "max":
        return any(map(nonnegative, args))
    if function in ("min", "floordiv", "ceildiv", "align", "shl"):
        return all(map(nonnegative, args))
    if function in ("select", "mod"):
        return all(map(nonnegative, args[1:]))
    return function not in FUNCTIONS or FUNCTIONS[function].result in ("bool", "index")


def symbols(value: Int) -> frozenset[str]:
    return frozenset() if isinstance(value, int) else value.symbols


def nonnegative(value: Int) -> bool:
    """True only if the value is provably at least zero."""
    return value >= 0 if isinstance(value, int) else value.nonnegative


def polynomial(value: Int) -> Polynomial:
    if isinstance(value, int):
        return {(): value} if value else {}
    return dict(value.terms) if isinstance(value, Sum) else {(value,): 1}


def from_polynomial(terms: Polynomial) -> Int:
    kept = [(monomial, factor) for monomial, factor in terms.items() if factor]
    if not kept:
        return 0
    if len(kept) == 1:
        monomial, factor = kept[0]
        if not monomial:
            return factor
        if len(monomial) == 1 and factor == 1:
            return monomial[0]
    kept.sort(key=lambda term: (not term[0], term[1] < 0, -len(term[0]), [atom.rank for atom in term[0]]))
    key = tuple(kept)
    if (found := _interned.get(key)) is None:
        new = Sum()
        new.terms = key
        atoms = [atom for monomial, _ in key for atom in monomial]
        positive = all(factor > 0 for _, factor in key) and all(atom.nonnegative for atom in atoms)
        rank = "+".join(f"{factor}*{'*'.join(a.rank[1] for a in monomial)}" for monomial, factor in key)
        found = _intern(key, new, (2, rank), atoms, positive)
    return found


@lru_cache(maxsize=1 << 14)
def _add(a: Int, b: Int) -> Int:
    return total((a, b))


@lru_cache(maxsize=1 << 14)
def _multiply(a: Int, b: Int) -> Int:
    result: Polynomial = {}
    for left, factor in polynomial(a).items():
        for right, other in polynomial(b).items():
            monomial = tuple(sorted(left + right, key=_rank)) if left and right else left or right
            result[monomial] = result.get(monomial, 0) + factor * other
    return from_polynomial(result)


def total(values: Iterable[Int]) -> Int:
    result: Polynomial = {}
    for value in values:
        for monomial, factor in polynomial(value).items():
            result[monomial] = result.get(monomial, 0) + factor
    return from_polynomial(result)


def product(values: Iterable[Int]) -> Int:
    result: Int = 1
    for value in values:
        result = result * value
    return result


@lru_cache(maxsize=1 << 14)
def divide(value: Int, divisor: Int) -> tuple[Int, Int]:
    """Split `value` as `quotient * divisor + rest`, taking the terms that `divisor` provably divides."""
    by = polynomial(divisor)
    if len(by) != 1:
        return _divide_by_sum(value, divisor) if by else (0, value)
    ((atoms, scale),) = by.items()
    quotient: Polynomial = {}
    rest: Polynomial = {}
    for monomial, factor in polynomial(value).items():
        left = _without(monomial, atoms)
        if left is not None and factor % scale == 0:
            quotient[left] = factor // scale
        else:
            rest[monomial] = factor
    return from_polynomial(quotient), from_polynomial(rest)


def _divide_by_sum(value: Int, divisor: Int) -> tuple[Int, Int]:
    """Long division, accepted only where it is exact."""

    def leading(of: Int) -> Int:
        terms = polynomial(of)
        monomial = min(terms, key=lambda m: (-len(m), [atom.rank for atom in m]))
        return from_polynomial({monomial: terms[monomial]})

    quotient: Int = 0
    rest = value
    while rest != 0:
        step, left = divide(leading(rest), leading(divisor))
        if left != 0:
            return 0, value
        quotient, rest = quotient + step, rest - step * divisor
    return quotient, 0


def _without(monomial: Monomial, atoms: Monomial) -> Monomial | None:
    left = list(monomial)
    for atom in atoms:
        if atom not in left:
            return None
        left.remove(atom)
    return tuple(left)


def multiple_of(value: Int, unit: int) -> bool:
    """True only if `unit` provably divides the value."""
    return _known_factor(value) % unit == 0


def _known_factor(value: Int) -> int:
    if isinstance(value, int):
        return value
    if isinstance(value, Sum):
        return math.gcd(*(factor * math.prod(map(_known_factor, atoms)) for atoms, factor in value.terms))
    if isinstance(value, Call) and value.function == "align":
        return _known_factor(value.args[1])
    if isinstance(value, Call) and value.function in ("min", "max", "select"):
        return math.gcd(*map(_known_factor, value.args[-2:]))
    return 1


def floordiv(value: Int, divisor: Int) -> Int:
    if isinstance(value, int) and isinstance(divisor, int):
        return int(FUNCTIONS["floordiv"].evaluate(value, divisor))
    quotient, rest = divide(value, divisor)
    if isinstance(rest, int) and isinstance(divisor, int):
        return quotient + floordiv(rest, divisor)
    if rest == 0:
        return quotient
    return (
        quotient + _call("floordiv", rest, divisor)
        if nonnegative(rest)
        else _call("floordiv", value, divisor)
    )


def mod(value: Int, divisor: Int) -> Int:
    if isinstance(divisor, int) and divisor and multiple_of(value, divisor):
        return 0
    rest = divide(value, divisor)[1]
    if isinstance(rest, int) and isinstance(divisor, int):
        return int(FUNCTIONS["mod"].evaluate(rest, divisor))
    return 0 if rest == 0 else _call("mod", rest if nonnegative(rest) else value, divisor)


def ceildiv(value: Int, divisor: Int) -> Int:
    quotient, rest = divide(value, divisor)
    if isinstance(rest, int) and isinstance(divisor, int):
        return quotient - floordiv(-rest, divisor)
    if isinstance(divisor, int) and divisor and multiple_of(value, divisor):
        return floordiv(value, divisor)
    return quotient if rest == 0 else _call("ceildiv", value, divisor)


def align(value: Int, unit: Int) -> Int:
    """Round up to a multiple of `unit`."""
    if isinstance(value, int) and isinstance(unit, int):
        return ceildiv(value, unit) * unit
    return (
        value if isinstance(unit, int) and unit and multiple_of(value, unit) else _call("align", value, unit)
    )


def minimum(*values: Int) -> Int:
    def pair(a: Int, b: Int) -> Int:
        if nonnegative(b - a):
            return a
        return b if nonnegative(a - b) else _call("min", *sorted((a, b), key=_rank))

    return reduce(pair, values)


def maximum(*values: Int) -> Int:
    def pair(a: Int, b: Int) -> Int:
        if nonnegative(a - b):
            return a
        return b if nonnegative(b - a) else _call("max", *sorted((a, b), key=_rank))

    return reduce(pair, values)


def le(a: Int, b: Int) -> Int:
    gap = b - a
    return 1 if nonnegative(gap) else 0 if nonnegative(-1 - gap) else _call("le", a, b)


def lt(a: Int, b: Int) -> Int:
    gap = b - a
    return 1 if nonnegative(gap - 1) else 0 if nonnegative(-gap) else _call("lt", a, b)


def eq(a: Int, b: Int) -> Int:
    gap = a - b
    if gap == 0:
        return 1
    return 0 if nonnegative(gap - 1) or nonnegative(-1 - gap) else _call("eq", *sorted((a, b), key=_rank))


def ne(a: Int, b: Int) -> Int:
    return negate(eq(a, b))


def negate(condition: Int) -> Int:
    if isinstance(condition, int):
        return int(not condition)
    if isinstance(condition, Call) and condition.function == "not":
        return condition.args[0]
    if isinstance(condition, Call) and condition.function in ("le", "lt"):
        return (lt if condition.function == "le" else le)(*reversed(condition.args))
    return _call("not", condition)


def _junction(function: str, conditions: Iterable[Int], decisive: int) -> Int:
    open_: dict[Int, None] = {}
    for condition in conditions:
        if isinstance(condition, Call) and condition.function == function:
            open_.update(dict.fromkeys(condition.args))
        elif not isinstance(condition, int):
            open_[condition] = None
        elif bool(condition) == decisive:
            return decisive
    return _call(function, *open_) if len(open_) > 1 else next(iter(open_), 1 - decisive)


def every(*conditions: Int) -> Int:
    return _junction("and", conditions, 0)


def either(*conditions: Int) -> Int:
    return _junction("or", conditions, 1)


def select(condition: Int, then: Int, otherwise: Int) -> Int:
    if isinstance(condition, int):
        return then if condition else otherwise
    return then if then == otherwise else _call("select", condition, then, otherwise)


_SIMPLIFIERS = {
    "floordiv": floordiv, "mod": mod, "ceildiv": ceildiv, "align": align, "min": minimum, "max": maximum,
    "le": le, "lt": lt, "eq": eq, "not": negate, "and": every, "or": either, "select": select,
}  # fmt: skip


def call(function: str, *args: Int) -> Int:
    """Apply any function by name, simplifying, and folding constants."""
    if simplify := _SIMPLIFIERS.get(function):
        result: Int = simplify(*args)  # type: ignore[operator]
        return result
    if function == "fmin" and len(args) == 2 and INFINITY in args and int not in map(type, args):
        return args[args[0] == INFINITY]
    if function == "flt" and len(args) == 2 and args[0] in (args[1], INFINITY):
        return 0
    known = [a if isinstance(a, int) else a.value for a in args if isinstance(a, int | Real)]
    if args and len(known) == len(args) and function in FUNCTIONS:
        value = FUNCTIONS[function].evaluate(*known)
        return real(value) if FUNCTIONS[function].result == "real" else int(value)
    return _call(function, *args)


INFINITY = real(math.inf)
CORE = _call("core")  # the index of the core that runs a task


def substitute(value: Int, bindings: Mapping[str, Int], done: dict[Expr, Int] | None = None) -> Int:
    """Replace symbols, simplifying on the way. `done` may be shared by calls with equal bindings."""
    if isinstance(value, int) or not any(name in bindings for name in value.symbols):
        return value
    if isinstance(value, Symbol):
        return bindings[value.name]
    done = {} if done is None else done
    if value not in done:
        if isinstance(value, Sum):
            done[value] = total(
                factor * product(substitute(atom, bindings, done) for atom in atoms)
                for atoms, factor in value.terms
            )
        elif isinstance(value, Call):
            done[value] = call(value.function, *(substitute(arg, bindings, done) for arg in value.args))
    return done[value]


def parts(value: Int) -> Sequence[Int]:
    """A call's arguments, or the factors of a sum's terms."""
    if isinstance(value, Sum):
        return [atom for atoms, _ in value.terms for atom in atoms]
    return value.args if isinstance(value, Call) else ()


def map_parts(value: Int, change: Callable[[Int], Int]) -> Int:
    """The same call or sum, of other parts."""
    new = {part: change(part) for part in parts(value)}
    if all(old == changed for old, changed in new.items()):
        return value
    if isinstance(value, Sum):
        return total(factor * product(new[atom] for atom in atoms) for atoms, factor in value.terms)
    assert isinstance(value, Call)
    return call(value.function, *(new[arg] for arg in value.args))


@lru_cache(maxsize=1 << 14)
def calls_in(value: Int) -> frozenset[Call]:
    if isinstance(value, Sum):
        return frozenset().union(*(calls_in(atom) for atoms, _ in value.terms for atom in atoms))
    return frozenset((value,)).union(*map(calls_in, value.args)) if isinstance(value, Call) else frozenset()


def constant(value: Int) -> int | float | None:
    """The Python number that an expression is, if it is one."""
    return value if isinstance(value, int) else value.value if isinstance(value, Real) else None


def evaluate(value: Int, numbers: Mapping[str, int | float]) -> int | float:
    bindings = {
        n: real(v) if isinstance(v, float) else int(v) for n, v in numbers.items() if n in symbols(value)
    }
    result = constant(substitute(value, bindings))
    if result is None:
        raise KeyError(f"{value} has unbound symbols")
    return result
