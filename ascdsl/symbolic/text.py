"""Expressions and op fields as text, and back. The syntax is Python's, but for `&&` and `||`."""

import ast
import json
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Expr, Int, Real, Sum, Symbol

# Binding strengths, loosest first.
OR, AND, COMPARE, ADD, MULTIPLY, ATOM = range(6)

Rendered = tuple[str, int]


class Notation:
    """Prints expressions with the fewest parentheses. Subclasses print other languages."""

    infix: dict[str, Rendered] = {  # noqa: RUF012
        "or": ("||", OR),
        "and": ("&&", AND),
        "le": ("<=", COMPARE),
        "lt": ("<", COMPARE),
        "eq": ("==", COMPARE),
        "floordiv": ("//", MULTIPLY),
        "mod": ("%", MULTIPLY),
    }

    def __call__(self, value: Int, at_least: int = OR) -> str:
        text, strength = self.render(value)
        return text if strength >= at_least else f"({text})"

    def render(self, value: Int) -> Rendered:
        if isinstance(value, Sum):
            return self.sum(value)
        if isinstance(value, Call):
            return self.call(value)
        if isinstance(value, Symbol):
            return self.symbol(value.name), ATOM
        text = self.number(value.value if isinstance(value, Real) else value)
        return text, ADD if text.startswith("-") else ATOM

    def symbol(self, name: str) -> str:
        return name

    def number(self, value: Any) -> str:
        return repr(int(value) if isinstance(value, bool) else value)

    def call(self, value: Call) -> Rendered:
        if value.function in self.infix:
            sign, strength = self.infix[value.function]
            first, *rest = value.args
            operands = [
                self(first, strength + (strength != MULTIPLY)),
                *(self(a, strength + 1) for a in rest),
            ]
            return f" {sign} ".join(operands), strength
        return f"{value.function}({', '.join(map(self, value.args))})", ATOM

    def sum(self, value: Sum) -> Rendered:
        text = ""
        for atoms, factor in sorted(value.terms, key=lambda term: term[1] < 0):
            parts = [self.number(abs(factor))] if abs(factor) != 1 or not atoms else []
            alone = len(parts) + len(atoms) == 1 and (factor > 0 or text != "")
            parts += [self(atom, MULTIPLY if alone else ATOM) for atom in atoms]
            sign = (" - " if factor < 0 else " + ") if text else ("-" if factor < 0 else "")
            text += sign + " * ".join(parts)
        return text, MULTIPLY if len(value.terms) == 1 and value.terms[0][1] > 0 else ADD


_notation = Notation()


def show(value: Any) -> str:
    """The text of an expression, or of any other field: a string, a flag, None or a tuple of these."""
    if isinstance(value, tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "?"}[value]
    return _notation(value)


_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\d[\w.]*(?:[+-]\d+)?|[A-Za-z_]\w*|\?|&&|\|\|')
_SPELLINGS = {"?": "None", "&&": " and ", "||": " or "}
_CONSTANTS = {"true": True, "false": False, "inf": expr.real(math.inf), "nan": expr.real(math.nan)}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: expr.floordiv,
    ast.Mod: expr.mod,
    ast.LtE: expr.le,
    ast.Lt: expr.lt,
    ast.Eq: expr.eq,
    ast.NotEq: expr.ne,
    ast.Gt: lambda a, b: expr.lt(b, a),
    ast.GtE: lambda a, b: expr.le(b, a),
    ast.And: expr.every,
    ast.Or: expr.either,
}


def parse(text: str) -> Any:
    """The inverse of `show`. `(a=1, b=2)` gives a dict. Raises ValueError for anything else."""

    def disguise(match: re.Match[str]) -> str:
        # A user's name may be a Python keyword, so every name gets a prefix.
        token = match[0]
        if token[0] == '"':
            return repr(json.loads(token))
        return _SPELLINGS.get(token) or (token if token[0].isdigit() else "_" + token)

    source = _TOKEN.sub(disguise, text)
    try:
        return _value(ast.parse("_" + source if re.match(r"\(\s*\w+=", source) else source, mode="eval").body)
    except (SyntaxError, TypeError, KeyError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read '{text[:80]}' as an expression") from error


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return expr.real(value) if isinstance(value, float) else value
        case ast.Name(name):
            return _CONSTANTS[name[1:]] if name[1:] in _CONSTANTS else expr.symbol(name[1:])
        case ast.List(items):
            return tuple(map(_value, items))
        case ast.Call(ast.Name("_"), [], fields):
            return {str(field.arg)[1:]: _value(field.value) for field in fields}
        case ast.Call(ast.Name(name), args, []):
            return expr.call(name[1:], *map(_operand, args))
        case ast.UnaryOp(ast.USub(), operand):
            positive = _operand(operand)
            return expr.real(-positive.value) if isinstance(positive, Real) else -positive
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return _OPERATORS[type(sign)](_operand(left), _operand(right))
        case ast.BoolOp(junction, operands):
            return _OPERATORS[type(junction)](*map(_operand, operands))
    raise SyntaxError


def _operand(node: ast.expr) -> Int:
    value = _value(node)
    if not isinstance(value, int | Expr):
        raise SyntaxError
    return value
