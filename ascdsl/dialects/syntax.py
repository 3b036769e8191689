"""The parts of an op's text that xDSL's parser has no method for."""

import re
from collections.abc import Callable
from typing import Any

from xdsl.ir import Attribute, Region, SSAValue
from xdsl.parser import AttrParser, Parser

from ascdsl.symbolic import text

_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*"|[][()]')
_OPERAND = re.compile(r"%[\w$.#-]++(?!\s*(?:,\s*%[\w$.-]+\s*)*=)")  # and not the result of the next op


def next_is(parser: AttrParser, bracket: str) -> bool:
    return parser.lexer.input.content.startswith(bracket, parser.pos)


def parse_bracketed(parser: AttrParser) -> Any:
    """Read from the current bracket to its match. xDSL's lexer cannot: it takes `//` for a comment."""
    source, start, depth = parser.lexer.input.content, parser.pos, 0
    for match in _BRACKET.finditer(source, start):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth == 0:
            try:
                value = text.parse(source[start : match.end()])
            except ValueError as error:
                parser.raise_error(str(error))
            parser._resume_from(match.end())
            return value
    parser.raise_error("this bracket is never closed")


def parse_fields(parser: AttrParser) -> Any:
    """`(a=1, b=2)` as a dict, which is empty if no bracket follows."""
    return parse_bracketed(parser) if next_is(parser, "(") else {}


def parse_operands(parser: Parser) -> list[SSAValue]:
    """Each must be defined already, which xDSL does not ask."""
    operands: list[SSAValue] = []
    more = bool(_OPERAND.match(parser.lexer.input.content, parser.pos))
    while more:
        operand = parser.parse_unresolved_operand()
        defined = parser.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(defined):
            parser.raise_error(f"%{operand.operand_name} is not defined", operand.span)
        operands.append(defined[operand.index])
        more = bool(parser.parse_optional_punctuation(","))
    return operands


def parse_region_into(region: Region, parser: Parser, parse_type: Callable[[Parser], Attribute]) -> None:
    """`with %a : f32[M], %b : f32 { ... }`, where the arguments are optional."""
    arguments: list[Parser.Argument] = []
    while parser.parse_optional_punctuation(",") if arguments else parser.parse_optional_keyword("with"):
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation(":")
        arguments.append(argument.resolve(parse_type(parser)))
    parsed = parser.parse_region(arguments or None)
    if len(parsed.blocks) > 1:
        parser.raise_error("a region has one block")
    if parsed.blocks:
        region.erase_block(0)
        parsed.move_blocks(region)
