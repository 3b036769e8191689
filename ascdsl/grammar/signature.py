"""Declares a kernel's parameters in the IR, and gives the body its first names."""

from collections.abc import Mapping

from lark import Token

from ascdsl.analysis import extents
from ascdsl.dialects import flow
from ascdsl.dialects.base import Op, Shape, value_type
from ascdsl.dtypes import FLOATS, INTEGERS, fractal_of
from ascdsl.grammar import limits, syntax
from ascdsl.grammar.conversions import cast_scalar
from ascdsl.grammar.declaration import Binding, Declaration, names_in_shape, of_kind, value_of
from ascdsl.grammar.evaluator import Evaluator
from ascdsl.grammar.source import Mistake, did_you_mean
from ascdsl.grammar.tensors import DeviceTensor
from ascdsl.grammar.values import Scalar, as_integer, as_scalar
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int

_AS_THE_HOST_HAS_THEM = ("f32", "i32", "bool", "dim")  # a scalar of any other type is cast to it


class Signature:
    """`ops` are the parameters in the author's order, and then the extents."""

    def __init__(self, declaration: Declaration, bound: Mapping[str, Binding], evaluator: Evaluator) -> None:
        self.evaluator, self.b, self.frame = evaluator, evaluator.b, evaluator.frames[0]
        self.absent = [name for name in declaration.optional if bound.get(name) == flow.ABSENT]
        self.bound = bound = {name: value for name, value in bound.items() if value != flow.STRIDED}
        self.defaults = declaration.defaults
        kernel, facts, fixed = declaration.syntax, self.b.facts, self.frame.fixed
        parameters = [p for p in (*kernel.inputs, *kernel.outputs) if p.at not in self.absent]
        self.frame.unbound = declaration.only_in(self.absent)
        declared = {*bound, *(str(parameter.at) for parameter in parameters)}
        self.extents: dict[str, Token] = {}
        for parameter in parameters:
            for name in names_in_shape(parameter.shape or []):
                if name not in declared:
                    self.extents.setdefault(str(name), name)
        if len(self.extents) > limits.PARAMETERS:
            raise Mistake(f"a kernel has at most {limits.PARAMETERS} extents", kernel.at)
        self.given = {str(p.at) for p in parameters if p.type == "dim" and p.at not in bound}
        facts.names, facts.dimensions = declared | set(self.extents), self.given | set(self.extents)
        inputs = [p for p in kernel.inputs if p.at not in self.absent]
        self.packs = {e.at for p in inputs for e in p.shape or [] if isinstance(e, syntax.Pack)}

        # Shapes are evaluated in the author's names; the body sees those rewritten.
        fixed.update({name: value_of(binding) for name, binding in bound.items()})
        fixed.update({name: Scalar("i32", expr.symbol(name)) for name in sorted(facts.dimensions)})
        self.ops: list[Op] = []
        for parameter in parameters:
            if parameter.shape is not None:
                self.ops.append(self._tensor(parameter, parameter.shape, declaration.tensors[parameter.at]))
                continue
            kind = str(bound.get(parameter.type, parameter.type))
            if parameter.at not in bound:
                self.ops.append(self._scalar(parameter, kind))
            if kind not in _AS_THE_HOST_HAS_THEM:
                fixed[parameter.at] = cast_scalar(self.b, as_scalar(fixed[parameter.at], parameter.at), kind)
        self.ops += [flow.Parameter(var=name, line=at.line) for name, at in self.extents.items()]
        fixed.update({name: Scalar("i32", facts.rewritten(expr.symbol(name))) for name in facts.dimensions})

    def _scalar(self, parameter: syntax.Parameter, kind: str) -> flow.Parameter:
        name, default = str(parameter.at), None
        if kind in INTEGERS:
            self.frame.fixed[name] = Scalar("i32", expr.call("signed", expr.symbol(name)))
            self.b.facts.integers[name] = kind
        elif kind != "dim":
            self.frame.fixed[name] = Scalar("f32" if kind in FLOATS else kind, expr.symbol(name))
        if name in self.defaults and (number := of_kind(self.defaults[name], kind)) is not None:
            default = as_scalar(value_of(number), name).value
        kind = "f32" if kind in FLOATS else kind
        return flow.Parameter(var=name, kind=kind, default=default, line=parameter.at.line)

    def _tensor(
        self, parameter: syntax.Parameter, axes: list[syntax.Expression | syntax.Pack], role: str
    ) -> flow.Tensor:
        b, name = self.b, str(parameter.at)
        authored = tuple(map(self._extent, axes))
        self.evaluator.go_to(parameter.at)
        b.check_shape(authored)
        dtype = str(self.bound.get(parameter.type, parameter.type))
        is_nz = parameter.layout == "nz"
        written = self._fractals(authored, dtype, name, role) if is_nz else authored
        shape = tuple(map(b.facts.rewritten, written))
        op = flow.Tensor(
            type=value_type(dtype, shape),
            title=name,
            role=role,
            pack=next((axis for axis, item in enumerate(axes) if isinstance(item, syntax.Pack)), None),
            written=None if shape == written else written,
            matrix=authored[-2:] if is_nz else None,
            distinct=parameter.layout == "distinct",
            line=b.line,
        )
        op.result.name_hint = name
        self.frame.tensors[name] = DeviceTensor(op, tuple(map(b.facts.rewritten, authored)))
        return op

    def _extent(self, axis: syntax.Expression | syntax.Pack) -> Int:
        if isinstance(axis, syntax.Pack):
            if axis.at not in self.extents or axis.at not in self.packs:
                raise Mistake(
                    f"the pack *{axis.at} must take its axes from a pack in an input's shape", axis.at
                )
            return expr.symbol(str(axis.at))
        for name in names_in_shape([axis]):
            if name in self.absent or (name not in self.b.facts.dimensions and name not in self.bound):
                raise Mistake(
                    f"'{name}' cannot be part of a shape; an integer that can is declared 'dim'", name
                )
        extent = as_integer(self.evaluator.evaluate(axis), "an extent")
        if not expr.symbols(extent) <= self.b.facts.dimensions:
            raise Mistake("the formula for this extent is too long")
        self.b.require_extent(self.b.facts.rewritten(extent))
        return extent

    def _fractals(self, shape: Shape, dtype: str, name: str, role: str) -> Shape:
        """The shape of a FRACTAL_NZ tensor as it is stored."""

        def count(extent: Int, side: int) -> Int:
            if role == "out" or expr.symbols(extent) <= self.given:
                return expr.ceildiv(extent, side)
            message = f"{extent} must be a multiple of {side} in the nz tensor {name}, unless it is a dim"
            self.b.require(expr.eq(self.b.facts.rewritten(extent) % side, 0), message)
            self.b.requirements.setdefault(expr.eq(extent % side, 0), (message, self.b.line))
            return extent // side

        *batch, rows, columns = shape
        height, width = fractal_of(dtype)
        return (*batch, count(columns, width), count(rows, height), height, width)

    def check_extents(self, kernel: flow.Kernel) -> None:
        """Every extent must follow from the inputs' shapes."""
        inputs = [name for name, tensor in self.frame.tensors.items() if tensor.op.role != "out"]
        known = self.given | {
            equation.unknown for equation in extents.solving_order(kernel, inputs, self.given)
        }
        for name, at in self.extents.items():
            if name not in known:
                hint = (
                    "" if self.absent else did_you_mean(name, known)
                ) or f"; declare '{name}: dim' for the caller to give it"
                raise Mistake(f"the extent '{name}' does not follow from the inputs' shapes{hint}", at)
