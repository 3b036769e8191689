"""The syntax tree. Each node's `at` is the token that an error in it points to."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from lark import Token


class Name(NamedTuple):
    at: Token


class Literal(NamedTuple):
    """A number, `true`, `false`, `inf`, `nan`, `None` or `...`."""

    at: Token


class Unary(NamedTuple):
    at: Token
    operand: Expression


class Binary(NamedTuple):
    at: Token
    left: Expression
    right: Expression


class Application(NamedTuple):
    at: Token
    arguments: list[Expression]
    keywords: list[Keyword]


class Keyword(NamedTuple):
    at: Token
    value: Expression


class Items(NamedTuple):
    """A list or a tuple."""

    at: Token
    items: list[Expression]


class Slice(NamedTuple):
    at: Token
    bounds: list[Expression | None]  # start, stop and step


class Index(NamedTuple):
    at: Token
    value: Expression
    subscripts: list[Expression]


class Assign(NamedTuple):
    at: Token
    target: Expression
    value: Expression


class Require(NamedTuple):
    at: Token
    condition: Expression


class Return(NamedTuple):
    at: Token
    value: Expression


class If(NamedTuple):
    at: Token
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


class For(NamedTuple):
    at: Token
    names: list[Token]
    iterated: Expression
    body: list[Statement]


class Pack(NamedTuple):
    at: Token


class Parameter(NamedTuple):
    at: Token
    modifier: Token | None  # `inout` or `const`
    layout: Token | None  # `nz`
    type: Token
    shape: list[Expression | Pack] | None  # None for a scalar
    default: Expression | None


class TypeVariable(NamedTuple):
    at: Token
    choices: list[Token]


class Kernel(NamedTuple):
    at: Token
    type_variables: list[TypeVariable]
    inputs: list[Parameter]
    outputs: list[Parameter]
    body: list[Statement]


class Formal(NamedTuple):
    at: Token
    default: Expression | None


class Function(NamedTuple):
    at: Token
    formals: list[Formal]
    body: list[Statement]


class Import(NamedTuple):
    at: Token  # the path, with its quotes


Expression: TypeAlias = Name | Literal | Unary | Binary | Application | Items | Slice | Index
Statement: TypeAlias = Assign | Require | Return | If | For
