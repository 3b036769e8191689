"""`for e, rows in segments(offsets) { }`. Its body is built once, with names for what differs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lark import Token
from xdsl.ir import SSAValue

from ascdsl.analysis.regions import Range, Region, apart, region_of, whole, within
from ascdsl.analysis.segments import names_in, over_all_segments, own_range
from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op, dtype_of, producer, shape_of
from ascdsl.dialects.segment_numbers import compute_on_cores, has_reals
from ascdsl.dialects.segments import TensorLoop
from ascdsl.dtypes import INTEGERS, integer_range
from ascdsl.grammar import syntax
from ascdsl.grammar.calls import match_arguments
from ascdsl.grammar.conversions import rounded
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.indexing import is_indexed
from ascdsl.grammar.rows import Rows
from ascdsl.grammar.source import Mistake, check_distinct
from ascdsl.grammar.subscripts import selection, sliced
from ascdsl.grammar.tensors import DeviceTensor
from ascdsl.grammar.values import Number, Scalar, Value, describe
from ascdsl.symbolic import expr

if TYPE_CHECKING:
    from ascdsl.grammar.evaluator import Evaluator

# What the cores can do for one segment at a time.
_IN_SEGMENTS = (
    *(tensor.Constant, tensor.Iota, tensor.Elementwise, tensor.Conversion, tensor.View, tensor.UnpackBits),
    *(tensor.Reduce, tensor.Scan, tensor.Matmul, tensor.OnRows, tensor.Dropout, tensor.Store),
)


def run_segments(evaluator: Evaluator, statement: syntax.For, call: syntax.Application) -> None:
    b, frame = evaluator.b, evaluator.frames[-1]
    if b.rows:
        raise Mistake("a loop over segments cannot hold another; put one after the other")
    if b.loops:
        raise Mistake("a range loop cannot hold a loop over segments; put one after the other")
    if len(statement.names) != 2:
        raise Mistake("segments gives a number and a slice: write for e, rows in segments(offsets)")
    check_distinct([name for name in statement.names if name != "_"])
    for name in statement.names:
        if name in frame.fixed or name in frame.tensors or name in frame.locals:
            raise Mistake(f"'{name}' is already in use; give the loop a new name", name)
    values = [evaluator.evaluate(node) for node in (*call.arguments, *(each.value for each in call.keywords))]
    evaluator.go_to(call.at)
    offsets = _offsets(b, match_arguments(call, values, ["offsets"], ["offsets"])["offsets"])
    body = _Body(evaluator, offsets, *statement.names)
    body.run(statement.body)
    evaluator.go_to(statement.at)
    body.end()


def _offsets(b: Emitter, value: Value) -> SSAValue:
    if not isinstance(value, SSAValue) or dtype_of(value) not in INTEGERS or len(shape_of(value)) != 1:
        shape = f" and shape {b.show(shape_of(value))}" if isinstance(value, SSAValue) else ""
        raise Mistake(
            f"the offsets must be a tensor of integers with one axis, not {describe(value)}{shape}; "
            "for the first n rows, write segments(stack([0, n]))"
        )
    b.require(expr.lt(0, shape_of(value)[0]), "segments needs at least one offset")
    return value if dtype_of(value) == "i64" else b.cast(value, "i32")


class _Body:
    def __init__(self, evaluator: Evaluator, offsets: SSAValue, number: Token, rows: Token) -> None:
        self.evaluator, self.b, self.frame = evaluator, evaluator.b, evaluator.frames[-1]
        var, start, length = map(self.new_name, (number, f"{rows}_start", f"{rows}_length"))
        self.loop = self.b.add(TensorLoop(offsets, var=var, start=start, length=length, limit=0))
        self.rows = self.b.rows = Rows(self.loop, str(rows))
        self.outer = dict(self.frame.locals), dict(self.frame.tensors)
        self.inside: set[Op] = set()  # the ops that differ from segment to segment
        self.first = self.seen = len(self.b.added)
        given: dict[str, Value] = {
            str(number): Scalar("i32", expr.symbol(self.loop.var)),
            str(rows): self.rows,
        }
        self.given = {name: value for name, value in given.items() if name != "_"}
        self.frame.locals |= self.given
        self.stored = {name: _Stored(each, self) for name, each in self.frame.tensors.items()}
        self.frame.tensors |= self.stored

    def new_name(self, wanted: str) -> str:
        self.b.facts.names.add(name := self.b.facts.fresh(wanted.lstrip("_") or "segment"))
        return name

    def run(self, block: Sequence[syntax.Statement]) -> None:
        for statement in block:
            if self.evaluator.run([statement]):
                raise Mistake("a loop over segments cannot return", statement.at)
            self.check_ops()
            for name, value in (*self.outer[0].items(), *self.given.items()):
                if self.frame.locals[name] is not value:
                    raise Mistake(
                        f"segments run at once, so '{name}' cannot pass from one to the next; "
                        "use a new name, or store each segment's result as in y[e] = ..."
                    )

    def check_ops(self) -> None:
        """Those that have been added since the last time."""
        names, added = set(self.loop.names), self.b.added
        for op in (op for op in added[self.seen :] if isinstance(op, Op)):
            if names.isdisjoint(names_in(op)) and self.inside.isdisjoint(map(producer, op.operands)):
                continue
            self.inside.add(op)
            if not isinstance(op, _IN_SEGMENTS):
                raise Mistake(
                    f"{_spelt(op)} cannot run in a loop over segments; "
                    f"apply it to all rows before the loop, and slice its result with [{self.rows.name}]"
                )
            if _is_in_order(op):
                raise Mistake("a product or a running extreme of i64 cannot run over segments; cast to i32")
            numbers = (getattr(op, key) for key, field in op.FIELDS.items() if field.real)
            if isinstance(op, tensor.Constant):
                continue
            if any(self.rows.varies(number) for number in numbers if number is not None):
                raise Mistake(
                    "this argument must be the same for all segments; apply it with where or arithmetic"
                )
            extents = (extent for result in op.results for extent in shape_of(result))
            if any(has_reals(value, names) for value in (*op.expressions(), *extents)):
                raise Mistake("a core works out a segment's extents and positions in integers; use // and %")
        self.seen = len(added)

    def end(self) -> None:
        b, loop, frame = self.b, self.loop, self.frame
        if not any(each.own for each in self.stored.values()):
            raise Mistake(
                f"this loop stores nothing; assign a part of an output, as in y[{self.rows.name}] = ..."
            )
        if (limit := self.rows.limit) is None:
            raise Mistake(
                f"'{self.rows.name}' slices no tensor, so no axis bounds the offsets; "
                "for the lengths alone, write offsets[1:] - offsets[:-1]"
            )
        b.rows, at_longest = None, {loop.length: limit}
        b.requirements = {
            expr.substitute(condition, at_longest): why for condition, why in b.requirements.items()
        }
        b.require(expr.le(limit, integer_range("i32")[1]), f"the {b.show(limit)} rows must fit in i32")
        compute_on_cores([op for op in b.added[self.first :] if isinstance(op, Op)], set(loop.names))
        frame.locals, frame.tensors = self.outer
        for each in self.stored.values():
            each.outer.in_segments += [
                over_all_segments(loop, region, each.shape) for region in each.own.values()
            ]


def _is_in_order(op: Op) -> bool:
    """Whether it takes one position at a time, through a workspace whose size the host must know."""
    if not isinstance(op, tensor.Reduce | tensor.Scan) or dtype_of(op.result) != "i64":
        return False
    return op.function == "prod" or (isinstance(op, tensor.Scan) and op.function != "sum")


def _spelt(op: Op) -> str:
    return tensor.kind(op).removesuffix("_along")


class _Stored(DeviceTensor):
    """A tensor as the body sees it. Each segment may store only to a part of its own."""

    def __init__(self, outer: DeviceTensor, body: _Body) -> None:
        super().__init__(outer.op, outer.shape, parts=list(outer.parts), in_segments=outer.in_segments)
        self.outer, self.body, self.rows = outer, body, body.rows
        self.own: dict[tensor.Store, Region] = {}

    def read(self, b: Emitter) -> SSAValue:
        if self.own:
            raise Mistake(
                f"this loop has stored to '{self.op.title}', so only what it has stored can be read; "
                "read the old values before the store"
            )
        return self.outer.read(b)

    def read_part(self, b: Emitter, subscripts: Sequence[Value]) -> Value:
        if not self.own:
            return self.outer.read_part(b, subscripts)
        if not is_indexed(subscripts):
            region, shape = selection(b, self.shape, subscripts)
            met = [
                store for store, own in self.own.items() if not apart(self._of_all(region), self._of_all(own))
            ]
            if not met:
                return self.outer.read_part(b, subscripts)
            if isinstance(last := met[-1], tensor.WriteSlice) and (
                part := within(region, self.own[last], self.shape)
            ):
                return b.reshape(sliced(b, rounded(b, last.value), part), shape)
        return self.read(b)

    def _of_all(self, region: Region) -> Region:
        return over_all_segments(self.rows.loop, region, self.shape)

    def write(self, b: Emitter, number: Number) -> None:
        self._claim(b)
        raise self._not_own()

    def update(self, b: Emitter, function: str, subscripts: Sequence[Value], number: Number) -> None:
        name = self.op.title
        raise Mistake(
            f"in a loop over segments, '{name}' takes one index, on its first axis, and a plain '='; "
            f"if no index repeats, write {name}[i] = {name}[i] + v"
        )

    def _is_row_index(self, b: Emitter, item: Value) -> bool:
        """A segment's number is a position like any other, and so must lie within the axis."""
        is_own = isinstance(item, Scalar) and own_range(self.rows.loop, Range(item.value, 1)) is not None
        return not is_own and super()._is_row_index(b, item)

    def _claim(self, b: Emitter, alone: bool = True) -> None:
        self.outer._claim(b, alone=False)

    def _add(self, b: Emitter, store: tensor.Store) -> None:
        self.body.check_ops()
        if isinstance(store, tensor.WriteSlice):
            region = region_of(store)
            ragged = [each for each in region if self.rows.varies(*each)]
            if len(ragged) != 1 or (own := own_range(self.rows.loop, ragged[0])) is None:
                raise self._not_own()
            if self.op.role == "out" and ragged[0].count != expr.symbol(self.rows.loop.length):
                self._check_no_gaps(own, ragged[0])
        else:
            assert isinstance(store, tensor.Scatter)
            if shape_of(store.index):
                raise Mistake(
                    "in a loop over segments, a store has one index for each segment; "
                    "store many rows after the loop, with an index of -1 for those to skip"
                )
            if producer(store.index) not in self.body.inside:
                raise self._not_own()
            region = whole(self.shape)
        self.parts.append(b.add(store))
        self.own[store] = region

    def _check_no_gaps(self, own: Range, each: Range) -> None:
        if own.count != each.count * self.rows.loop.count:
            raise Mistake(
                f"the segments' parts of '{self.op.title}' leave gaps; declare it inout to keep those"
            )

    def _not_own(self) -> Mistake:
        name, rows, number = self.op.title, self.rows.name, self.rows.loop.var
        return Mistake(
            f"segments run at once, so each must store to a part of its own: "
            f"{name}[{rows}], {name}[{number}] or {name}[index[{number}]]"
        )
