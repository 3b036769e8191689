"""Source text to a syntax tree, with lark's LALR parser."""

from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from ascdsl.grammar import syntax
from ascdsl.grammar.layout import Layout
from ascdsl.grammar.source import Mistake, Source
from ascdsl.grammar.syntax import Expression
from ascdsl.grammar.syntax_errors import explain


def parse_definitions(source: Source) -> list[syntax.Import | syntax.Kernel | syntax.Function]:
    try:
        definitions: Any = _parser().parse(source.text)
    except (UnexpectedInput, Mistake) as error:
        raise explain(error, source) from None
    return list(definitions)


@cache
def _parser() -> Lark:
    here = Path(__file__).parent
    return Lark(
        (here / "asc.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        postlex=Layout(),
        transformer=_TreeBuilder(),
        # The tables are a pickle. They live with our bytecode, so whoever can change them could already
        # change our code. Where that folder is read-only, they are built on each run.
        cache=str(here / "__pycache__" / "asc.tables"),
    )


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Any]):
    """Runs as each rule is reduced, so a deep tree needs no deep recursion."""

    def start(self, *items: Any) -> list[Any]:
        return list(items)

    type_variables = parameters = result = shape = formals = names = block = start

    def __default__(self, rule: str, children: list[Any], meta: Any) -> Any:
        if (node := _PLAIN_NODES.get(rule)) is not None:
            return node(*children)
        return super().__default__(rule, children, meta)  # type: ignore[no-untyped-call]

    def kernel(self, at: Token, types: Any, inputs: Any, outputs: Any, body: Any) -> syntax.Kernel:
        return syntax.Kernel(at, types or [], inputs, outputs or [], body)

    def type_variable(self, at: Token, *choices: Token) -> syntax.TypeVariable:
        return syntax.TypeVariable(at, list(choices))

    def parameter(self, modifier: Token | None, at: Token, *rest: Any) -> syntax.Parameter:
        return syntax.Parameter(at, modifier, *rest)

    def assign(self, target: Expression, at: Token, value: Expression) -> syntax.Assign:
        return syntax.Assign(at, target, value)

    def update(self, target: Expression, at: Token, value: Expression) -> syntax.Assign:
        return syntax.Assign(at, target, syntax.Binary(at.update(value=at[0]), target, value))

    def choice(self, at: Token, condition: Expression, then: Any, otherwise: Any) -> syntax.If:
        otherwise = [otherwise] if isinstance(otherwise, syntax.If) else otherwise or []
        return syntax.If(at, condition, then, otherwise)

    def bare_tuple(self, first: Expression, comma: Token, *rest: Expression) -> syntax.Items:
        return syntax.Items(first.at, [first, *rest])

    def items(self, at: Token, *items: Expression) -> syntax.Items:
        return syntax.Items(at, list(items))

    def group(self, at: Token, value: Expression) -> Expression:
        return value

    def binary(self, left: Expression, at: Token, right: Expression) -> syntax.Binary:
        return syntax.Binary(at, left, right)

    def index(self, value: Expression, at: Token, *subscripts: Expression) -> syntax.Index:
        return syntax.Index(at, value, list(subscripts))

    def slice(self, start: Any, at: Token, stop: Any, step: Any) -> syntax.Slice:
        return syntax.Slice(at, [start, stop, step])

    def bound(self, value: Expression | None = None) -> Expression | None:
        return value

    def call(self, at: Token, *arguments: Expression | syntax.Keyword) -> syntax.Application:
        call = syntax.Application(at, [], [])
        for argument in arguments:
            if isinstance(argument, syntax.Keyword):
                call.keywords.append(argument)
            elif call.keywords:
                raise Mistake("a positional argument cannot follow a keyword argument", argument.at)
            else:
                call.arguments.append(argument)
        return call


# Rules whose children are exactly the node's fields.
_PLAIN_NODES: dict[str, Any] = {
    "function": syntax.Function, "formal": syntax.Formal, "pack": syntax.Pack, "require": syntax.Require,
    "return_": syntax.Return, "unary": syntax.Unary, "name": syntax.Name, "literal": syntax.Literal,
    "keyword": syntax.Keyword, "import_": syntax.Import, "loop": syntax.For,
}  # fmt: skip
