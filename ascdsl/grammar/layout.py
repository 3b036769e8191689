"""Between the lexer and the parser: matches brackets and finds where each statement ends."""

from collections.abc import Iterator

from lark import Token
from lark.lark import PostLex

from ascdsl.grammar import limits
from ascdsl.grammar.source import Mistake

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DEFINITIONS = {"kernel": "_KERNEL", "fn": "_FN", "import": "_IMPORT"}


class Layout(PostLex):
    """A line break or `;` counts only directly inside `{}`, and every statement gets one `_END`."""

    always_accept = ("BREAK",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        previous = "}"
        line_break: Token | None = None
        for count, token in enumerate(_with_loop_words(stream)):
            if count == limits.TOKENS:
                raise Mistake(f"the source is longer than the limit of {limits.TOKENS:,} tokens", token)
            if token.type == "BREAK":
                if line_break is None and opened and opened[-1] == "{":
                    line_break = token
                continue
            if not opened and previous[-1] in '}"' and token in _DEFINITIONS:
                token = token.update(_DEFINITIONS[token])
            _track_brackets(opened, token)
            if (line_break or token == "}") and previous != "{" and token not in ("else", "{"):
                yield (line_break or token).update("_END")
            previous, line_break = token, None
            yield token
        if opened:
            raise Mistake(f"this '{opened[-1]}' is never closed", opened[-1])


def _with_loop_words(stream: Iterator[Token]) -> Iterator[Token]:
    """`for` is a keyword only before a name, and `in` only after the names that follow it."""
    previous, in_header = "", False
    for token in stream:
        while token == "for" and (following := next(stream, None)) is not None:
            in_header |= (is_keyword := following.type == "NAME" and not in_header)
            yield token.update("FOR") if is_keyword else token
            previous, token = "FOR" if is_keyword else token.type, following
        if in_header and previous == "NAME" and token != ",":
            token, in_header = token.update("_IN") if token == "in" else token, False
        previous = token.type
        yield token


def _track_brackets(opened: list[Token], token: Token) -> None:
    if token in _CLOSERS:
        opened.append(token)
        if len(opened) > limits.NESTING:
            raise Mistake(f"brackets nest deeper than the limit of {limits.NESTING}", token)
    elif token in (")", "]", "}"):
        if not opened:
            raise Mistake(f"this '{token}' closes nothing", token)
        if token != _CLOSERS[last := opened.pop()]:
            raise Mistake(f"this '{last}' is closed by the '{token}' on line {token.line}", last)
