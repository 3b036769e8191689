"""Finds a kernel's run-time extents from the shapes of its tensors."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ascdsl.dialects import flow
from ascdsl.dialects.base import Shape, dtype_of, shape_of
from ascdsl.errors import AscError
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Call, Int
from ascdsl.symbolic.text import show


class Equation(NamedTuple):
    """`scale` times the extent of a tensor's axis is `factor * unknown + rest`."""

    unknown: str
    tensor: str
    axis: int
    scale: Int
    factor: Int
    rest: Int


Order = Callable[[tuple[str, ...], tuple[str, ...]], list[Equation]]


def declared_shapes(kernel: flow.Kernel) -> dict[str, Shape]:
    """Each tensor's stored shape, in the names of the kernel's parameters."""
    tensors = (op for op in kernel.parameters if isinstance(op, flow.Tensor))
    return {op.title: op.written or shape_of(op.result) for op in tensors}


def solving_order(kernel: flow.Kernel, tensors: Iterable[str], known: Collection[str]) -> list[Equation]:
    """The extents that follow from these tensors' shapes, each using only those before it."""
    shapes = declared_shapes(kernel)
    conditions = [op.condition for op in kernel.body.ops if isinstance(op, flow.Require)]
    conditions += [part for c in conditions if isinstance(c, Call) and c.function == "and" for part in c.args]
    candidates: list[Equation] = []
    for name in tensors:
        for axis, extent in enumerate(shapes[name]):
            scale: Int = 1
            match extent:
                # A quotient tells its dividend only if a requirement rules out a remainder.
                case Call(function="floordiv", args=(top, bottom)) if expr.eq(top % bottom, 0) in conditions:
                    extent, scale = top, bottom
            for unknown in sorted(expr.symbols(extent)):
                factor, rest = expr.divide(extent, expr.symbol(unknown))
                if unknown not in expr.symbols(factor) | expr.symbols(rest) | expr.symbols(scale):
                    candidates.append(Equation(unknown, name, axis, scale, factor, rest))
    # A factor that is not constant may be zero, and then tells nothing.
    candidates.sort(key=lambda equation: (not isinstance(equation.factor, int), equation.scale != 1))
    order: list[Equation] = []
    found = set(known)
    while ready := next((equation for equation in candidates if _is_ready(equation, found)), None):
        order.append(ready)
        found.add(ready.unknown)
    return order


def _is_ready(equation: Equation, found: set[str]) -> bool:
    known = (equation.scale, equation.factor, equation.rest)
    return equation.unknown not in found and all(expr.symbols(part) <= found for part in known)


def _nz_advice(kernel: flow.Kernel, name: str, axis: int) -> str:
    """What may explain a wrong extent on this axis, counted from the end, if the tensor is `nz`."""
    (tensor,) = (op for op in kernel.parameters if isinstance(op, flow.Tensor) and op.title == name)
    if tensor.matrix is None or axis < -4:
        return ""
    if axis < -2:
        return "; an nz tensor can have padding only along a 'dim'"
    return "; a fractal of {} is {} x {}".format(dtype_of(tensor.result), *shape_of(tensor.result)[-2:])


def solve(
    kernel: flow.Kernel,
    shapes: Mapping[str, Sequence[int]],
    given: Mapping[str, int | float],
    order_of: Order | None = None,
) -> dict[str, int]:
    """The value of every extent and `dim`.

    `shapes` are those of any of the tensors, with packs folded into one axis. Each is checked against its
    declaration. Other entries of `given` than extents and dims are ignored. `order_of` is the kernel's
    `solving_order`, for a caller that caches it.
    """
    dimensions = [
        p for p in kernel.parameters if isinstance(p, flow.Parameter) and p.kind in ("extent", "dim")
    ]
    declared = declared_shapes(kernel)
    for name, shape in shapes.items():
        if len(shape) != len(declared[name]):
            raise AscError(f"{name} has shape {list(shape)}, but is declared as {show(declared[name])}")
    numbers: dict[str, int] = {}
    origins: dict[str, str] = {}
    for parameter in dimensions:
        name = parameter.var
        choices = {
            "as given": given.get(name),
            "as compiled": parameter.fixed,
            "by default": parameter.default,
        }
        if origin := next((origin for origin, value in choices.items() if value is not None), None):
            if not isinstance(value := choices[origin], int) or value < 0:
                raise AscError(f"the dimension {name} must be an integer, 0 or more, not {value}")
            numbers[name], origins[name] = value, origin

    def evaluate(value: Int) -> int:
        return int(expr.evaluate(value, numbers))

    def mismatch(name: str, axis: int, problem: str) -> AscError:
        extent = declared[name][axis]
        sources = [f"{n} = {numbers[n]} {origins[n]}" for n in sorted(expr.symbols(extent) & numbers.keys())]
        return AscError(
            f"{name} has extent {shapes[name][axis]} on axis {axis}, but its shape {show(declared[name])} "
            f"needs {problem}"
            + (f" ({', '.join(sources)})" if sources else "")
            + _nz_advice(kernel, name, axis - len(declared[name]))
        )

    # The fixed extents come first, because a wrong one makes nonsense of what is solved from the others.
    for name, shape in shapes.items():
        for axis, extent in enumerate(declared[name]):
            if isinstance(extent, int) and shape[axis] != extent:
                raise mismatch(name, axis, str(extent))
    order = (order_of or partial(solving_order, kernel))(tuple(shapes), tuple(numbers))
    for unknown, name, axis, scale, coefficient, rest in order:
        factor, multiple = evaluate(coefficient), shapes[name][axis] * evaluate(scale) - evaluate(rest)
        if factor and (multiple % factor or multiple // factor < 0):
            raise mismatch(name, axis, f"{declared[name][axis]} for a whole {unknown}")
        numbers[unknown], origins[unknown] = multiple // factor if factor else 0, f"from {name}"
    if missing := [parameter.var for parameter in dimensions if parameter.var not in numbers]:
        raise AscError(f"{kernel.title} needs a value for {', '.join(missing)}")
    for name, shape in shapes.items():
        for axis, extent in enumerate(declared[name]):
            if shape[axis] != evaluate(extent):
                raise mismatch(name, axis, str(evaluate(extent)))
    return numbers
