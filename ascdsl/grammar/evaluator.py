"""Runs statements and expressions while compiling: each `fn` is inlined and each `if` decided."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from lark import Token
from xdsl.ir import SSAValue

from ascdsl.dialects.base import shape_of
from ascdsl.dtypes import LANGUAGE_TYPES
from ascdsl.errors import AscError, RuledOut
from ascdsl.grammar import arithmetic, limits, syntax
from ascdsl.grammar.calls import BUILTINS, call_builtin, hint_for, match_arguments
from ascdsl.grammar.conversions import cast
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.imports import File, Function
from ascdsl.grammar.indexing import indexed, is_indexed
from ascdsl.grammar.loops import run_loop
from ascdsl.grammar.scatters import REDUCERS
from ascdsl.grammar.source import Mistake, Refusal, Source, did_you_mean
from ascdsl.grammar.tensors import DeviceTensor
from ascdsl.grammar.values import FALSE, TRUE, Scalar, Text, Value, as_number, as_scalar, describe
from ascdsl.symbolic.expr import real

_WORDS: dict[str, Value] = {
    "true": TRUE, "false": FALSE, "None": None, "...": ...,
    "inf": Scalar("f32", real(math.inf)), "nan": Scalar("f32", real(math.nan)),
}  # fmt: skip


@dataclass
class Frame:
    """The names of the kernel, or of one call of a `fn`."""

    file: File  # that holds its code
    call: Token | None = None
    fixed: dict[str, Value] = field(default_factory=dict)  # a kernel's types, dimensions and scalars
    tensors: dict[str, DeviceTensor] = field(default_factory=dict)
    locals: dict[str, Value] = field(default_factory=dict)
    result: Value = None
    unbound: set[str] = field(default_factory=set)  # a kernel's names that only absent tensors would give
    ended: set[str] = field(default_factory=set)  # the names that only the body of a loop had


class Evaluator:
    def __init__(self, file: File, b: Emitter, at: Token) -> None:
        self.b = b
        self.frames = [Frame(file)]
        self.depth = 0
        self.go_to(at)

    @property
    def source(self) -> Source:
        return self.frames[-1].file.source

    @property
    def functions(self) -> Mapping[str, Function]:
        return self.frames[-1].file.functions

    def go_to(self, at: Token) -> None:
        """New ops and mistakes belong to this token. The ops of an imported `fn` keep its call's line."""
        self.at, frame = at, self.frames[-1]
        if frame.file is self.frames[0].file:
            self.b.line, self.b.origin = at.line or 0, ""
        else:
            self.b.origin = f", in {frame.call} at {os.path.basename(self.source.file)}:{at.line}"

    def error(self, mistake: Mistake) -> AscError:
        """With the innermost call, and each call that leads into another file."""
        calls = [
            f"in {frame.call}, called on line {frame.call.line}"
            + f" of {caller.file.source.file}" * (caller.file is not frame.file)
            for caller, frame in pairwise(self.frames)
            if frame.call and (frame is self.frames[-1] or caller.file is not frame.file)
        ]
        absent = [f"{name}=None" for name, value in self.frames[0].fixed.items() if value is None]
        notes = [*reversed(calls), *[f"with {', '.join(absent)}"] * bool(absent)]
        context = f" ({'; '.join(notes)})" if notes else ""
        error = self.source.error(mistake.message + context, mistake.at or self.at)
        return RuledOut(error.message, error.place) if isinstance(mistake, Refusal) else error

    def _enter(self, at: Token) -> None:
        self.go_to(at)
        self.b.spend()
        self.depth += 1
        if self.depth > limits.NESTING:
            raise Mistake(f"expressions, blocks and fn calls nest deeper than the limit of {limits.NESTING}")

    def run(self, block: Sequence[syntax.Statement]) -> bool:
        """True if a `return` ended the block."""
        for statement in block:
            if isinstance(statement, syntax.Assign):
                if not self._update_at_indices(statement):
                    self._assign(statement.target, self.evaluate(statement.value))
            elif isinstance(statement, syntax.Require):
                self._require(statement)
            elif isinstance(statement, syntax.Return):
                if not self.frames[-1].call:
                    raise Mistake("a kernel does not return: assign to its outputs", statement.at)
                self.frames[-1].result = self.evaluate(statement.value)
                return True
            elif isinstance(statement, syntax.For):
                self._enter(statement.at)
                run_loop(self, statement)
                self.depth -= 1
            elif self._choose(statement):
                return True
        return False

    def _require(self, statement: syntax.Require) -> None:
        condition = self.evaluate(statement.condition)
        self.go_to(statement.at)
        if (scalar := as_scalar(condition, "a requirement")).kind != "bool":
            raise Mistake(f"a requirement must be a condition, such as N % 8 == 0, not {describe(scalar)}")
        text = self.source.rest_of_statement(statement.at.end_pos or 0)
        if scalar.value == 0:
            raise Refusal(f"the kernel requires {text}")
        self.b.require(scalar.value, f"the kernel requires {text}")

    def _choose(self, statement: syntax.If) -> bool:
        condition = self.evaluate(statement.condition)
        self._enter(statement.at)
        if isinstance(statement.condition, syntax.Name) and (
            condition is None or statement.condition.at in self.frames[-1].tensors
        ):
            raise Mistake(
                f"'if' needs a bool that is known when compiling, not {describe(condition)}; ask for an "
                f"optional tensor with 'if {statement.condition.at} != None', or use where(condition, a, b)"
            )
        if condition not in (TRUE, FALSE):
            raise Mistake(
                f"'if' needs a bool that is known when compiling, not {describe(condition)}; "
                "declare the parameter const, or choose between values with where(condition, a, b)"
            )
        returned = self.run(statement.then if condition == TRUE else statement.otherwise)
        self.depth -= 1
        return returned

    def _assign(self, target: syntax.Expression, value: Value) -> None:
        self.go_to(target.at)
        frame, name = self.frames[-1], str(target.at)
        whole = target.value if isinstance(target, syntax.Index) else target
        if whole.at in frame.fixed and frame.fixed[whole.at] is None:
            raise Mistake(
                f"'{whole.at}' is None, and cannot be assigned; update an optional inout under "
                f"'if {whole.at} != None', and give anything else a new name",
                whole.at,
            )
        if isinstance(target, syntax.Items):
            if not isinstance(value, tuple) or len(value) != len(target.items):
                raise Mistake(f"cannot unpack {describe(value)} into {len(target.items)} names")
            for part, item in zip(target.items, value, strict=True):
                self._assign(part, item)
        elif isinstance(target, syntax.Index):
            self._store_part(target, value)
        elif not isinstance(target, syntax.Name):
            raise Mistake("only a name, or a part of a tensor as in y[:, :H], can be assigned")
        elif name in frame.fixed:
            raise Mistake(
                f"'{name}' is part of the kernel's signature, and cannot be assigned; use a new name"
            )
        elif name != "_":
            if isinstance(value, SSAValue) and not value.name_hint:
                value.name_hint = name
            if name not in frame.tensors:
                frame.locals[name] = value
            elif isinstance(value, tuple):
                raise Mistake(
                    f"'{name}' is one tensor, but there are {len(value)} values; write {name}, _ = ..."
                )
            else:
                frame.tensors[name].write(self.b, as_number(value, f"the value of '{name}'"))

    def _update_at_indices(self, statement: syntax.Assign) -> bool:
        """False unless it is like `c[i] += v`, in which an index counts as often as it comes."""
        target, update = statement.target, statement.value
        if not (
            isinstance(target, syntax.Index) and isinstance(update, syntax.Binary) and update.left is target
        ):
            return False
        stored, subscripts = self._tensor_named(target.value), self._operands(target.at, target.subscripts)
        if stored is None or not is_indexed(subscripts):
            return False
        (value,) = self._operands(statement.at, [update.right])
        if update.at == "-":
            value = arithmetic.unary(self.b, update.at, value)
        elif update.at not in ("+", "*"):
            raise Mistake(f"at indices that are tensors, use +=, -= or *=, not {statement.at}")
        self.go_to(target.value.at)
        stored.update(
            self.b, "prod" if update.at == "*" else "sum", subscripts, as_number(value, "the update")
        )
        return True

    def _store_part(self, target: syntax.Index, value: Value) -> None:
        if (stored := self._tensor_named(target.value)) is None:
            raise Mistake(
                "only a part of an output or an inout can be assigned, in one subscript as in y[:, :H]; "
                "build any other value whole, with concat, pad or where"
            )
        subscripts = self._operands(target.value.at, target.subscripts)
        stored.write_part(self.b, subscripts, as_number(value, "what is stored"))

    def _tensor_named(self, node: syntax.Expression) -> DeviceTensor | None:
        return self.frames[-1].tensors.get(node.at) if isinstance(node, syntax.Name) else None

    def evaluate(self, node: syntax.Expression) -> Value:
        self._enter(node.at)
        value: Value
        match node:
            case syntax.Name(name):
                value = self._look_up(name)
            case syntax.Literal(text) if text.type == "STRING":
                value = Text(text[1:-1])
            case syntax.Literal(text):
                value = _WORDS[text] if text in _WORDS else self._number(text.lower().replace("_", ""))
            case syntax.Binary():
                value = self._chain(node)
            case syntax.Application():
                value = self._call(node)
            case syntax.Unary(sign, operand):
                value = arithmetic.unary(self.b, sign, *self._operands(sign, [operand]))
            case syntax.Items(at, items):
                value = tuple(self._operands(at, items))
            case syntax.Slice(at, bounds):
                value = slice(*self._operands(at, bounds))
            case syntax.Index(at, table, subscripts) if (
                read := self._tensor_named(table)
            ) and read.is_parted:
                value = read.read_part(self.b, self._operands(at, subscripts))
            case syntax.Index(at, table, subscripts):
                whole, *items_ = self._operands(at, [table, *subscripts])
                value = indexed(self.b, whole, items_)
        if isinstance(value, SSAValue) and isinstance(node, syntax.Application | syntax.Index):
            self.b.check_shape(shape_of(value))
        self.depth -= 1
        return value

    def _operands(self, at: Token, nodes: Sequence[syntax.Expression | None]) -> list[Value]:
        values = []
        for node in nodes:
            values.append(None if node is None else self.evaluate(node))
        self.go_to(at)
        return values

    def _chain(self, node: syntax.Expression) -> Value:
        """`a + b + c + ...` is a loop, so that its length is no nesting."""
        chain: list[syntax.Binary] = []
        while isinstance(node, syntax.Binary):
            chain.append(node)
            node = node.left
        self.b.spend(len(chain) - 1)
        value = self.evaluate(node)
        for link in reversed(chain):
            value = arithmetic.binary(self.b, link.at, value, *self._operands(link.at, [link.right]))
        return value

    def _number(self, text: str) -> Scalar:
        if text.startswith("0x"):
            return Scalar("i32", self.b.scalar("i32", int(text, 16)).value, hex_digits=len(text) - 2)
        if text.isdigit():
            return self.b.scalar("i32", int(text.lstrip("0")[:310] or "0"))  # more than any float has
        return Scalar("f32", real(float(text)))

    def _look_up(self, name: str) -> Value:
        frame = self.frames[-1]
        for names in (frame.locals, frame.fixed):
            if name in names:
                return names[name]
        if name in frame.tensors:
            return frame.tensors[name].read(self.b)
        if name in LANGUAGE_TYPES:
            return str(name)
        kernel = self.frames[0]
        if name in frame.unbound:
            raise Mistake(
                f"'{name}' has no value, since only absent tensors give it; use it under their 'if'"
            )
        if name in frame.ended:
            hint = "; it belongs to a loop, so to keep it afterwards, give it a value before the loop"
        elif name in kernel.fixed or name in kernel.tensors or name in kernel.locals:
            hint = "; a fn sees only its own parameters, so pass it as an argument"
        elif name in BUILTINS or name in self.functions:
            hint = f"; to call the function, write {name}(...)"
        else:
            hint = did_you_mean(name, [*_WORDS, *frame.fixed, *frame.tensors, *frame.locals])
        raise Mistake(f"unknown name '{name}'{hint}")

    def _call(self, call: syntax.Application) -> Value:
        frame, name = self.frames[-1], str(call.at)
        dtype = name if name in LANGUAGE_TYPES else frame.locals.get(name) or frame.fixed.get(name)
        if not (isinstance(dtype, str) or name in self.functions or name in BUILTINS):
            if (name in self.frames[0].fixed and frame.call) or name in frame.unbound:
                self._look_up(name)
            hint = hint_for(name, [*LANGUAGE_TYPES, *self.functions])
            raise Mistake(f"unknown function '{name}'{hint}")
        values = [*self._operands(call.at, call.arguments), *map(self._keyword, call.keywords)]
        self.go_to(call.at)
        if isinstance(dtype, str):
            argument = match_arguments(call, values, ["x"], ["x"])["x"]
            return cast(self.b, as_number(argument, f"the argument of {name}"), dtype)
        if name in self.functions:
            return self._inline(self.functions[name], call, values)
        return call_builtin(self.b, call, values)

    def _keyword(self, keyword: syntax.Keyword) -> Value:
        """After `reduce=`, the name of a reduction stands for itself."""
        if keyword.at != "reduce" or not isinstance(keyword.value, syntax.Name):
            return self.evaluate(keyword.value)
        if (word := str(keyword.value.at)) in REDUCERS:
            return word
        if word in self.frames[-1].locals or word in self.frames[-1].fixed:
            return self.evaluate(keyword.value)
        raise Mistake(f"reduce must be sum, prod, max or min, not '{word}'", keyword.value.at)

    def _inline(self, callee: Function, call: syntax.Application, values: Sequence[Value]) -> Value:
        function, file = callee
        if any(frame.call == call.at and frame.file is file for frame in self.frames):
            raise Mistake(f"{call.at} calls itself, but a fn is inlined and cannot recurse")
        self.b.spend(len(function.formals))
        names = [str(formal.at) for formal in function.formals]
        required = {str(formal.at): None for formal in function.formals if formal.default is None}
        frame = Frame(file, call.at, locals=match_arguments(call, values, names, required))
        self.frames.append(frame)
        for formal in function.formals:
            if formal.default is not None and formal.at not in frame.locals:
                frame.locals[formal.at] = self.evaluate(formal.default)
        if not self.run(function.body):
            raise Mistake(f"{function.at} ends without a return", function.at)
        self.frames.pop()
        self.go_to(call.at)
        return frame.result
