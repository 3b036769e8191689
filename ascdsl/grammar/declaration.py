"""A kernel's signature, checked before any type variable or constant is bound."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from lark import Token

from ascdsl.dialects.flow import ABSENT, STRIDED
from ascdsl.dtypes import FLOATS, LANGUAGE_TYPES, integer_range
from ascdsl.errors import AscError
from ascdsl.grammar import limits, syntax
from ascdsl.grammar.evaluator import Evaluator
from ascdsl.grammar.source import Mistake, check_distinct, did_you_mean
from ascdsl.grammar.values import Scalar, Value, as_scalar
from ascdsl.symbolic import expr

Constant = bool | int | float
Binding = str | Constant

_SCALAR_KINDS = {
    **dict.fromkeys(FLOATS, "a number"),
    **{dtype: "an integer from {} to {}".format(*integer_range(dtype)) for dtype in ("i8", "u8", "i16")},
    "i32": "a 32-bit integer",
    "i64": "a 64-bit integer",
    "bool": "true or false",
    "dim": "an integer, 0 or more",
}
_OTHER_TYPE_NAMES = {
    "half": "f16", "float16": "f16", "bfloat16": "bf16", "float": "f32", "float32": "f32", "int": "i32",
    "int8": "i8", "uint8": "u8", "int16": "i16", "int32": "i32", "int64": "i64",
}  # fmt: skip


class Declaration:
    def __init__(self, kernel: syntax.Kernel, evaluator: Evaluator) -> None:
        self.syntax = kernel
        self.name = str(kernel.at)
        parameters = [*kernel.inputs, *kernel.outputs]
        if len(parameters) + len(kernel.type_variables) > limits.PARAMETERS:
            raise Mistake(f"a kernel has at most {limits.PARAMETERS} parameters", kernel.at)
        check_distinct([*(variable.at for variable in kernel.type_variables), *(p.at for p in parameters)])
        self.type_variables = {str(variable.at): _choices(variable) for variable in kernel.type_variables}
        if math.prod(map(len, self.type_variables.values())) > limits.TYPE_COMBINATIONS:
            raise Mistake(
                f"the type variables pass the limit of {limits.TYPE_COMBINATIONS} combinations", kernel.at
            )
        for index, parameter in enumerate(parameters):
            self._check(parameter, is_output=index >= len(kernel.inputs))
        if not kernel.outputs and not any(parameter.modifier == "inout" for parameter in kernel.inputs):
            raise Mistake(f"{self.name} has no result: add outputs after '->', or an inout tensor", kernel.at)
        # What a caller passes, in order: a tensor's element type as written, and None for a number.
        self.inputs = {str(p.at): None if p.shape is None else str(p.type) for p in kernel.inputs}
        self.defaults = {
            str(p.at): _default(p, p.default, self.type_variables.get(p.type, (p.type,)), evaluator)
            for p in parameters
            if p.default and p.shape is None
        }
        self.tensors = {
            str(p.at): "out" if p in kernel.outputs else str(p.modifier or "in")
            for p in parameters
            if p.shape is not None
        }
        self.optional = tuple(str(p.at) for p in parameters if p.default and p.shape is not None)
        self.constants: dict[str, Constant | None] = {
            str(p.at): self.defaults.get(p.at) for p in parameters if p.modifier == "const"
        }

    def _check(self, parameter: syntax.Parameter, is_output: bool) -> None:
        name, modifier, layout, dtype = parameter.at, parameter.modifier, parameter.layout, parameter.type
        if modifier not in (None, "inout", "const"):
            raise Mistake(
                f"expected 'inout' or 'const' before a parameter's name, found '{modifier}'", modifier
            )
        if layout in ("inout", "const"):
            raise Mistake(f"'{layout}' goes before the parameter's name: {layout} {name}: ...", layout)
        if layout not in (None, "nz", "strided", "distinct"):
            raise Mistake(f"unknown layout '{layout}'; a tensor is dense, 'strided' or 'nz'", layout)
        if is_output and modifier:
            raise Mistake(f"an output cannot be {modifier}; move '{name}' before the '->'", modifier)
        if parameter.shape is None:
            if is_output or modifier == "inout" or layout:
                raise Mistake(f"'{name}' must be a tensor; one that holds a single value is {dtype}[]", dtype)
            if dtype not in _SCALAR_KINDS and dtype not in self.type_variables:
                raise _unknown_type(dtype, self.type_variables)
            return
        if dtype not in LANGUAGE_TYPES and dtype not in self.type_variables:
            raise _unknown_type(dtype, self.type_variables)
        if modifier == "const":
            raise Mistake("only a scalar can be const", name)
        if parameter.default and is_output:
            raise Mistake(f"an output cannot be optional; declare 'inout {name}' before the '->'", name)
        if parameter.default and not _is_none(parameter.default):
            raise Mistake("a tensor's only default is None, which makes it optional", parameter.default.at)
        packs = [extent for extent in parameter.shape if isinstance(extent, syntax.Pack)]
        if len(packs) > 1:
            raise Mistake("a shape has at most one pack", packs[1].at)
        if layout == "distinct" and (is_output or modifier or dtype not in ("i32", "i64")):
            raise Mistake("only an input of i32 or i64 can be distinct", layout)
        if layout == "strided" and len(parameter.shape) < 2:
            raise Mistake(f"the last axis of a strided tensor is dense, so '{name}' needs another", layout)
        if layout == "nz" and (
            len(parameter.shape) < 2 or any(isinstance(e, syntax.Pack) for e in parameter.shape[-2:])
        ):
            raise Mistake("an nz tensor's shape ends in its rows and columns, as in nz f16[M, N]", layout)

    def only_in(self, absent: Collection[str]) -> set[str]:
        """The type variables and extents that no other parameter names, and that so have no value."""
        parameters = [*self.syntax.inputs, *self.syntax.outputs]
        theirs, others = (
            {str(name) for p in parameters if (p.at in absent) == wanted for name in _names_in(p)}
            for wanted in (True, False)
        )
        return theirs - others - {*absent, *LANGUAGE_TYPES}

    def bind(self, bindings: Mapping[str, Binding]) -> dict[str, Binding]:
        """A checked value for each type variable and constant, and for each absent or strided tensor."""
        known = [*self.type_variables, *self.constants, *self.tensors]
        for name in bindings:
            if name not in known:
                raise AscError(
                    f"{self.name} has no type variable or constant '{name}'{did_you_mean(name, known)}"
                )
        bound: dict[str, Binding] = {}
        idle = self.only_in([name for name in self.optional if bindings.get(name) == ABSENT])
        for name, choices in self.type_variables.items():
            if name in idle:
                continue
            bound[name] = bindings.get(name, choices[0] if len(choices) == 1 else "unbound")
            if bound[name] not in choices:
                raise AscError(
                    f"{name} of {self.name} must be one of {', '.join(choices)}, not {bound[name]}"
                )
        for parameter in self.syntax.inputs:
            if (name := str(parameter.at)) in self.constants:
                if (given := bindings.get(name, self.constants[name])) is None:
                    raise AscError(f"the constant {name} of {self.name} has no default, so it needs a value")
                kind = str(bound.get(parameter.type, parameter.type))
                if (value := of_kind(given, kind)) is None:
                    raise AscError(f"the constant {name} must be {_SCALAR_KINDS[kind]}, not {given}")
                bound[name] = value
        for parameter in (*self.syntax.inputs, *self.syntax.outputs):
            if (name := str(parameter.at)) in self.tensors and name in bindings:
                bound |= self._tensor_binding(parameter, bindings[name])
        return bound

    def _tensor_binding(self, parameter: syntax.Parameter, given: Binding) -> dict[str, Binding]:
        name = str(parameter.at)
        if given == ABSENT and name not in self.optional:
            raise AscError(f"'{name}' of {self.name} cannot be None; an optional tensor is declared '= None'")
        if given not in (ABSENT, STRIDED):
            raise AscError(f"'{name}' of {self.name} is a tensor, which can be bound to None or strided only")
        if given == STRIDED and (parameter.layout == "nz" or len(parameter.shape or ()) < 2):
            raise AscError(f"'{name}' of {self.name} cannot be strided, which needs two axes and no 'nz'")
        return {} if given == parameter.layout else {name: given}


def names_in_shape(axes: Sequence[syntax.Expression | syntax.Pack]) -> Iterator[Token]:
    """From left to right."""
    pending = list(axes)[::-1]
    while pending:
        match pending.pop():
            case syntax.Name(name) | syntax.Pack(name):
                yield name
            case syntax.Binary(_, left, right):
                pending += [right, left]
            case syntax.Unary(_, operand):
                pending.append(operand)
            case syntax.Application(_, arguments, _):
                pending += arguments[::-1]


def _names_in(parameter: syntax.Parameter) -> list[Token]:
    return [parameter.at, parameter.type, *names_in_shape(parameter.shape or [])]


def _is_none(node: syntax.Expression) -> bool:
    return isinstance(node, syntax.Literal) and node.at == "None"


def value_of(binding: Binding) -> Value:
    if isinstance(binding, str):
        return None if binding == ABSENT else binding
    if isinstance(binding, float):
        return Scalar("f32", expr.real(binding))
    return Scalar("bool" if isinstance(binding, bool) else "i32", int(binding))


def _unknown_type(name: Token, variables: Iterable[str] = ()) -> Mistake:
    hint = did_you_mean(_OTHER_TYPE_NAMES.get(name, name), [*LANGUAGE_TYPES, *variables])
    if not hint and name[0].isupper():
        hint = f"; declare a type variable after the kernel's name, as in <{name}: float>"
    return Mistake(f"unknown type '{name}'" + (hint or f"; the types are {', '.join(LANGUAGE_TYPES)}"), name)


def _choices(variable: syntax.TypeVariable) -> tuple[str, ...]:
    if variable.at in (*LANGUAGE_TYPES, "dim"):
        raise Mistake(f"'{variable.at}' is a type, and cannot name a type variable", variable.at)
    choices: list[str] = []
    for choice in variable.choices:
        if choice != "float" and choice not in LANGUAGE_TYPES:
            raise _unknown_type(choice)
        choices += FLOATS if choice == "float" else [str(choice)]
    return tuple(dict.fromkeys(choices))


def _default(
    parameter: syntax.Parameter, default: syntax.Expression, kinds: Sequence[str], evaluator: Evaluator
) -> Constant:
    """It must suit each kind that the scalar may have."""
    if _is_none(default):
        raise Mistake(f"only a tensor can be None; give the scalar '{parameter.at}' a number", default.at)
    scalar = as_scalar(evaluator.evaluate(default), "a default")
    number = expr.constant(scalar.value)
    assert number is not None
    written = bool(number) if scalar.kind == "bool" else number
    for kind in kinds:
        if (value := of_kind(written, kind)) is None:
            raise Mistake(f"the default of '{parameter.at}' must be {_SCALAR_KINDS[kind]}", default.at)
    return value if len(kinds) == 1 and value is not None else written


def of_kind(given: Binding, kind: str) -> Constant | None:
    """A number, or its text, as a scalar of this kind. An i32 may be given as its unsigned bit pattern."""
    if kind == "bool":
        return {"true": True, "1": True, "false": False, "0": False}.get(str(given).lower())
    try:
        if kind in FLOATS:
            return float(str(given))
        number = int(str(given), 0)
    except ValueError:
        return None
    if kind == "i32":
        return expr.constant(expr.call("wrap32", number)) if -(2**31) <= number < 2**32 else None
    low, high = (0, 2**63 - 1) if kind == "dim" else integer_range(kind)
    return number if low <= number <= high else None
