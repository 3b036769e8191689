"""Terms: the value of one element, as a function of loop axes.

Terms are interned, so equal subexpressions are one object. An axis is a symbol that stands for a loop
counter, and is named after its extent: two outputs indexed apart still share their common terms.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.dialects import flow
from ascdsl.dialects.base import value_type
from ascdsl.passes.scope import Names
from ascdsl.symbolic.expr import Int, divide, product, real, substitute, symbol, symbols, total

Axes = frozenset[str]


def axes_in(address: Int) -> Axes:
    return frozenset(name for name in symbols(address) if name[0] == "@")


@lru_cache(maxsize=4096)
def stride(address: Int, axis: str) -> Int:
    return divide(address, symbol(axis))[0]


def origin(address: Int) -> Int:
    return substitute(address, dict.fromkeys(axes_in(address), 0))


@dataclass(frozen=True)
class RowIndex:
    """A row number that is read from memory."""

    memory: SSAValue
    address: Int
    rows: Int
    row_stride: Int


@dataclass(frozen=True)
class Access:
    memory: SSAValue  # a flow.tensor
    address: Int  # affine in the axes
    index: RowIndex | None = None
    fill: Int = 0
    bits: str = ""  # as for tile.load
    unpacked_by: int = field(default=0, compare=False)

    @property
    def addresses(self) -> list[Int]:
        return [self.address, self.index.address] if self.index else [self.address]

    @property
    def axes(self) -> Axes:
        return frozenset().union(*map(axes_in, self.addresses))

    def moved(self, change: Callable[[Int], Int]) -> Access:
        index = self.index and replace(self.index, address=change(self.index.address))
        return replace(self, address=change(self.address), index=index)


@dataclass(eq=False)
class Term:
    """`data` by kind: constant: its value; iota, and its steps and start in a tile: an address;
    load: its Access; map: the function;
    reduce: (function, axes); broadcast: axes; part: (axis, position); join: axis;
    count (of a tile's elements): axes; state (of a running reduction): (number, axes).
    """

    kind: str
    dtype: str
    data: Any
    args: tuple[Term, ...]
    axes: Axes  # those that the value depends on
    touched: Axes  # those too that are reduced on the way
    depth: int  # of its deepest chain of arguments
    line: int
    hint: str | None

    def is_map(self, function: str) -> bool:
        return self.kind == "map" and self.data == function


Change = Callable[[Term, tuple[Term, ...]], Term | None]


@dataclass(frozen=True)
class Store:
    access: Access
    value: Term
    line: int
    turn: int = 0  # how many writes to the same tensor come before this one

    @property
    def axes(self) -> Axes:
        return self.access.axes | self.value.axes


class Graph:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.extents: dict[str, Int] = {}
        self.workspaces: list[flow.Tensor] = []
        self.line = 0
        self._axes: dict[Int, list[str]] = {}
        self._terms: dict[tuple[Any, ...], Term] = {}

    def axis(self, extent: Int, avoiding: Container[str]) -> str:
        """The first axis of this extent that is free."""
        known = self._axes.setdefault(extent, [])
        if (found := next((axis for axis in known if axis not in avoiding), None)) is None:
            known.append(found := self.new_axis(extent))
        return found

    def new_axis(self, extent: Int) -> str:
        name = f"@{len(self.extents):04}"
        self.extents[name] = extent
        return name

    def count(self, axes: Iterable[str]) -> Int:
        return product(self.extents[axis] for axis in axes)

    def workspace(self, hint: str | None, dtype: str, shape: Iterable[Int]) -> flow.Tensor:
        title = self.names.fresh(f"{hint or 'value'}_spill")
        op = flow.Tensor(type=value_type(dtype, tuple(shape)), title=title, role="workspace")
        op.result.name_hint = title
        return op

    def dense_address(self, axes: Iterable[str]) -> Int:
        address: Int = 0
        for axis in axes:
            address = address * self.extents[axis] + symbol(axis)
        return address

    def term(self, kind: str, dtype: str, data: Any, *args: Term) -> Term:
        key = (kind, dtype, data, args)
        if key not in self._terms:
            added, removed = _own_axes(kind, data)
            axes = added.union(*(arg.axes for arg in args)) - removed
            touched = added.union(removed, *(arg.touched for arg in args))
            depth = 1 + max((arg.depth for arg in args), default=0)
            self._terms[key] = Term(*key, axes, touched, depth, self.line, None)
        return self._terms[key]

    def constant(self, value: Int | float, dtype: str = "f32") -> Term:
        return self.term("constant", dtype, real(value) if isinstance(value, float) else value)

    def map(self, function: str, *args: Term, dtype: str = "") -> Term:
        return self.term("map", dtype or args[-1].dtype, function, *args)

    def cast(self, value: Term, dtype: str) -> Term:
        return value if value.dtype == dtype else self.map("cast", value, dtype=dtype)

    def broadcast(self, value: Term, axes: Axes) -> Term:
        if (
            not axes <= value.axes
            and value.is_map("cast")
            and (value.args[0].dtype == "f32" or value.dtype == "i64")
        ):
            return self.cast(
                self.broadcast(value.args[0], axes), value.dtype
            )  # the chip broadcasts at 32 bits
        return value if axes <= value.axes else self.term("broadcast", value.dtype, axes - value.axes, value)

    def reduce(self, function: str, value: Term, over: Axes) -> Term:
        return (
            self.term("reduce", value.dtype, (function, over), self.broadcast(value, over)) if over else value
        )

    def iota(self, address: Int) -> Term:
        """One term an axis, so that the chip only ever counts along one."""
        first, *others = sorted(axes_in(address)) or [""]
        if not first:
            return self.constant(address, "i32")
        parts = [symbol(axis) * stride(address, axis) for axis in others]
        result = self.term("iota", "i32", address - total(parts))
        for part in parts:
            result = self.map("add", result, self.term("iota", "i32", part))
        return result

    def rewrite(
        self, roots: Iterable[Term], change: Change, stop: Callable[[Term], bool] = lambda _: False
    ) -> list[Term]:
        """Rebuild bottom-up. `change` gets each old term with its new arguments; None keeps the term."""
        roots = list(roots)
        new: dict[Term, Term] = {}
        for term in reachable(roots, stop):
            self.line = term.line
            args = tuple(new.get(arg, arg) for arg in term.args)
            new[term] = change(term, args) or self.term(term.kind, term.dtype, term.data, *args)
            new[term].hint = new[term].hint or term.hint
        return [new[root] for root in roots]

    def replace(self, root: Term, replacements: Mapping[Term, Term]) -> Term:
        return self.rewrite([root], lambda term, _: replacements.get(term), replacements.__contains__)[0]


def _own_axes(kind: str, data: Any) -> tuple[Axes, Axes]:
    """The axes that a term adds to its arguments', and those that it takes away."""
    none: Axes = frozenset()
    match kind:
        case "load":
            return data.axes, none
        case "iota" | "steps":
            return axes_in(data), none
        case "start":
            return none, axes_in(data)
        case "broadcast":
            return data, none
        case "join":
            return frozenset((data,)), none
        case "state":
            return data[1], none
        case "reduce":
            return none, data[1]
        case "count":
            return none, data
        case "part":
            return none, frozenset(data[:1])
    return none, none


def reachable(roots: Iterable[Term], stop: Callable[[Term], bool] = lambda _: False) -> list[Term]:
    """The terms that these need, each after its arguments. A `stop` term is listed but not entered."""
    done: dict[Term, None] = {}
    entered: set[Term] = set()
    stack = list(roots)[::-1]
    while stack:
        term = stack[-1]
        if term not in entered:
            entered.add(term)
            # The deepest argument first, so that the others' values are not kept waiting.
            args = () if stop(term) else sorted(term.args, key=lambda arg: -arg.depth)[::-1]
            stack.extend(arg for arg in args if arg not in entered)
        else:
            done[stack.pop()] = None
    return list(done)


def loads_in(roots: Iterable[Term]) -> list[Term]:
    return [term for term in reachable(roots) if term.kind == "load"]
