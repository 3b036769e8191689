"""Constants that name a segment's numbers, which the host cannot compute, as ops that the cores can run.

    tensor.constant : f32 (value=fdiv(1.0, to_real(n)))    =>    1.0 / f32(tensor.integer (value=n))

A core's scalar unit does the arithmetic on integers, and the vector unit all that involves a real.
"""

from collections.abc import Iterable, Set
from functools import partial, reduce

from xdsl.ir import SSAValue

from ascdsl.dialects import tensor
from ascdsl.dialects.base import Op, dtype_of, erase, value_type
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.dialects.segments import Integer
from ascdsl.symbolic.expr import Call, Int, call, calls_in, from_polynomial, polynomial, symbols
from ascdsl.symbolic.functions import FUNCTIONS, takes_reals

_FUNCTIONS = {
    "fmax": "maximum",
    "fmin": "minimum",
    "max": "maximum",
    "min": "minimum",
    "floordiv": "floor_div",
}


def compute_on_cores(candidates: Iterable[Op], names: Set[str]) -> None:
    for op in candidates:
        if isinstance(op, tensor.Constant) and not names.isdisjoint(symbols(op.value)):
            op.result.replace_all_uses_with(_Numbers(op, names).of(op.value, dtype_of(op.result)))
            erase(op)


def has_reals(value: Int, names: Set[str]) -> bool:
    """Whether it computes with reals on any of these names."""
    return any(takes_reals(each.function) and not names.isdisjoint(each.symbols) for each in calls_in(value))


class _Numbers:
    def __init__(self, before: Op, names: Set[str]) -> None:
        self.b, self.names = TensorBuilder(before), names

    def of(self, value: Int, dtype: str) -> SSAValue:
        b = self.b
        if self.names.isdisjoint(symbols(value)):
            return b.constant(call("wrap32", value) if dtype == "i32" else value, dtype)
        if not has_reals(value, self.names):
            return b.cast(b.add(Integer(type=value_type("i32"), value=value)).result, dtype)
        return b.cast(
            self._call(value, dtype) if isinstance(value, Call) else self._terms(value, "i32"), dtype
        )

    def _terms(self, value: Int, dtype: str) -> SSAValue:
        """Factor by factor, since a number of elements may not fit in i32."""
        terms = []
        for atoms, factor in polynomial(value).items():
            own = [atom for atom in atoms if not self.names.isdisjoint(atom.symbols)]
            scale = from_polynomial({tuple(atom for atom in atoms if atom not in own): factor})
            factors = [self.b.cast(self.of(atom, "i32"), dtype) for atom in own]
            factors.append(self.of(call("to_real", scale) if dtype == "f32" else scale, dtype))
            terms.append(reduce(partial(self.b.map, "mul"), factors))
        return reduce(partial(self.b.map, "add"), terms)

    def _call(self, value: Call, dtype: str) -> SSAValue:
        b, (first, *others), function = self.b, value.args, value.function
        match function:
            case "to_real":
                return self._terms(first, "f32")
            case "to_int":
                return b.cast(self.of(first, "f32"), "i32")
            case "round_f32" | "round_f16" | "round_bf16":
                return b.cast(self.of(first, "f32"), function.removeprefix("round_"))
            case "signed" | "wrap32":
                return self.of(first, "i32")
            case "select":
                return b.map("where", self.of(first, "bool"), *(self.of(each, dtype) for each in others))
            case "not":
                return b.map("not", self.of(first, "bool"))
            case "and" | "or":
                return reduce(partial(b.map, function), (self.of(each, "bool") for each in value.args))
            case "shl":
                return b.map("shift_left", *(self.of(each, "i32") for each in value.args))
        assert function in FUNCTIONS
        name = _FUNCTIONS.get(function) or function.removeprefix("f")
        return b.map(name, *(self.of(each, "f32" if takes_reals(function) else "i32") for each in value.args))
