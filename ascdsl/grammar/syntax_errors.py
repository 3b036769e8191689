"""Says in the author's terms why a source does not parse."""

import re
import unicodedata

from lark import UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from ascdsl.errors import AscError
from ascdsl.grammar.source import Mistake, Source

_ASCEND_C = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]|^[^#\n]*(?:__aicore__|__global__|AscendC::)', re.M)
_RESERVED = ("if", "else", "require", "return", "true", "false", "inf", "nan", "None")
_COMPARISONS = {"<", "<=", ">", ">=", "==", "!="}
_LOGIC = "the logical operators are '&', '|' and '~'; put each comparison in parentheses"
_CONTINUE = "to continue a statement on the next line, put it in parentheses"
_LOOPS = "a loop is written for t in range(L) { }"
_STRINGS = (
    "there are no strings but an import's \"path\" and einsum's \"equation\", and comments start with '#'"
)
_IMPORTS = 'an import goes at the top of the file, as in import "norms.asc"'
# What people carry over from Python and C++.
_HABITS = {
    ".": "there are no attributes or methods: write exp(x) or transpose(x); the signature names extents",
    "@": "'@' stands only between two operands, as in a = a @ b; there are no decorators",
    "\\": _CONTINUE,
    **dict.fromkeys(("?", "if"), "choose between values with where(condition, a, b)"),
    "is": "ask for an optional tensor with '== None' or '!= None'",
    "elif": "write 'else if'",
    "def": "a definition starts with 'kernel' or 'fn'",
    **dict.fromkeys(("and", "or", "not", "!", "&&", "||"), _LOGIC),
    **dict.fromkeys(("for", "while"), _LOOPS),
    '"': "it is never closed on its line",
    "'": f"use double quotes; {_STRINGS}",
    **dict.fromkeys(("import", "from"), _IMPORTS),
}
_LOOKALIKES = {"\u3002": ".", "\u3001": ",", "\u3010": "[", "\u3011": "]", "\u2212": "-", "\u2013": "-"}
_EXPECTED = {
    "NAME": "a name", "_KERNEL": "'kernel'", "_FN": "'fn'", "COMMA": "','", "COLON": "':'", "EQUAL": "'='",
    "LPAR": "'('", "RPAR": "')'", "RSQB": "']'", "LBRACE": "'{'", "MORETHAN": "'>'", "IF": "'if'",
    "_IN": "'in'", "_END": "the end of the statement",
}  # fmt: skip


def explain(error: UnexpectedInput | Mistake, source: Source) -> AscError:
    if isinstance(error, Mistake):
        message, at = error.message, error.at
    elif isinstance(error, UnexpectedCharacters):
        message, at = _character(error.char), error
    else:
        assert isinstance(error, UnexpectedToken)
        message, at = _token(error), error
    assert at is not None
    if "\0" in source.text:
        message = "the file holds a NUL byte, so it is binary or UTF-16; save it as UTF-8"
    elif _ASCEND_C.search(source.text):
        message = (
            "this file looks like Ascend C, which also uses the extension .asc; "
            "ascdsl compiles its own language to Ascend C, and cannot read C++"
        )
    return source.error(message, at)


def _character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return f"unexpected '{character}'" + (f"; {_HABITS[character]}" if character in _HABITS else "")
    name = unicodedata.name(character, "character").lower().replace("fullwidth", "full-width")
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    fix = (
        f"type an ASCII '{plain}'" if plain.isascii() and plain.isprintable() else "only comments may hold it"
    )
    return f"unexpected {name} (U+{ord(character):04X}); {fix}"


def _token(error: UnexpectedToken) -> str:
    token, accepted = error.token, error.accepts or error.expected
    recent = [at for item in error.state.value_stack if isinstance(at := getattr(item, "at", item), str)]
    before = recent[-1] if recent else ""
    if token in ("//", "/") and ("NUMBER" in accepted or "_KERNEL" in accepted or "NAME" in accepted):
        return f"unexpected '{token}'; comments start with '#'"
    if "STRING" in accepted and before == "import":
        return 'expected a path in double quotes, as in import "norms.asc"'
    if token.type == "STRING":
        return f"unexpected {token[:40]}; {_IMPORTS if before == 'import' else _STRINGS}"
    if token in _RESERVED and "NAME" in accepted:
        return f"'{token}' is a reserved word, and cannot be used here"
    if token in _COMPARISONS and not _COMPARISONS.isdisjoint(recent) and "NAME" not in accepted:
        return "comparisons do not chain, and '&' and '|' bind tighter than they do: write (a < b) & (b < c)"
    found = {"_END": "the end of the statement", "$END": "the end of the file"}.get(
        token.type, f"'{token[:40]}'"
    )
    if "NUMBER" in accepted:
        expected = "a statement" if "REQUIRE" in accepted else "a value"
    else:
        options = [text for name, text in _EXPECTED.items() if name in accepted]
        if "PLUS" in accepted:
            options = ["an operator", *(text for text in options if text not in ("'('", "'>'"))]
        expected = " or ".join(filter(None, (", ".join(options[:-1]), options[-1])))
    if token.startswith("\n") and before in (*"+-*/%&|^=", "//", "<<", ">>"):
        habit: str | None = _CONTINUE
    else:
        word_before = before if before != "if" else ""  # there it was a proper `if`
        habit = _HABITS.get(token) or _HABITS.get(before + token) or _HABITS.get(word_before)
    return f"expected {expected}, found {found}" + (f"; {habit}" if habit else "")
