"""The table of built-ins, and matching a call's arguments to parameters."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

from ascdsl.grammar import (
    arithmetic,
    indexing,
    operations,
    products,
    reductions,
    scans,
    scatters,
    sorting,
    syntax,
    views,
)
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake, did_you_mean
from ascdsl.grammar.values import Value

BUILTINS: dict[str, Callable[..., Value]] = (
    arithmetic.BUILTINS
    | reductions.BUILTINS
    | scans.BUILTINS
    | views.BUILTINS
    | operations.BUILTINS
    | indexing.BUILTINS
    | scatters.BUILTINS
    | sorting.BUILTINS
    | products.BUILTINS
)
# NumPy's and PyTorch's names, where spelling alone would not find ours.
OTHER_NAMES = {
    "clip": "clamp", "arange": "iota", "cat": "concat", "concatenate": "concat", "round": "rint", "ln": "log",
    "select": "where", "swish": "silu", "float": "f32", "half": "f16", "int": "i32",
    "gather": "take_along_axis", "index_select": "take", "scatter_add": "scatter",
    "permute": "transpose", "expand": "broadcast_to",
}  # fmt: skip
_PRODUCTS = {
    **dict.fromkeys(("matmul", "dot", "mm", "bmm", "mv"), "a matrix product as a @ b"),
    **dict.fromkeys(("tensordot", "inner"), 'such a product as einsum("mk,nk->mn", a, b)'),
    "linear": "x @ transpose(weight) + bias",
    "outer": "a[:, None] * b",
}


def hint_for(name: str, others: Iterable[str]) -> str:
    """The end of the message about an unknown function."""
    if name == "range":
        return "; it stands only in a for loop, and iota(N) is a tensor of the same numbers"
    if name in _PRODUCTS:
        return f"; write {_PRODUCTS[name]}"
    return did_you_mean(OTHER_NAMES.get(name, name), [*BUILTINS, *others])


def call_builtin(b: Emitter, call: syntax.Application, values: Sequence[Value]) -> Value:
    name = str(call.at)
    if name in reductions.BUILTINS and len(call.arguments) > 1:
        pairwise = f"; to compare two values, use {name}imum(x, y)" if name in ("max", "min") else ""
        raise Mistake(
            f"{name} reduces one tensor, and takes its axis by keyword: {name}(x, axis=0){pairwise}"
        )
    if name == "einsum" and len(values) != 3:
        raise Mistake(products.EINSUM_USAGE)
    return BUILTINS[name](b, **match_arguments(call, values, *_parameters(name)))


@cache
def _parameters(name: str) -> tuple[list[str], list[str]]:
    parameters = list(inspect.signature(BUILTINS[name]).parameters.values())[1:]
    return [p.name for p in parameters], [p.name for p in parameters if p.default is p.empty]


def match_arguments(
    call: syntax.Application, values: Sequence[Value], names: Sequence[str], required: Collection[str]
) -> dict[str, Value]:
    """`values` are those of the call's positional arguments, then those of its keywords."""
    usage = f"{call.at}({', '.join(name if name in required else name + '=' for name in names)})"
    count = len(call.arguments)
    if count > len(names):
        raise Mistake(f"too many arguments for {usage}", call.arguments[len(names)].at)
    matched = dict(zip(names, values[:count], strict=False))
    for keyword, value in zip(call.keywords, values[count:], strict=True):
        if keyword.at not in names:
            hint = did_you_mean("axis" if keyword.at == "dim" else keyword.at, names)
            raise Mistake(f"{usage} has no parameter '{keyword.at}'{hint}", keyword.at)
        if keyword.at in matched:
            raise Mistake(f"'{keyword.at}' is given twice", keyword.at)
        matched[str(keyword.at)] = value
    for name in required:
        if name not in matched:
            raise Mistake(f"{usage} needs an argument for '{name}'")
    return matched
