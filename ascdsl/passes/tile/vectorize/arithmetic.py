"""Picks the instructions for each element-wise function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xdsl.ir import SSAValue

from ascdsl.dialects import flow, tile
from ascdsl.dialects.base import Op, Shape, dtype_of, producer, shape_of
from ascdsl.dtypes import F32_MIN_NORMAL, FLOATS
from ascdsl.passes.tile.vectorize.casts import cast, compare, expand, logic, select
from ascdsl.passes.tile.vectorize.elementwise import elementwise
from ascdsl.passes.tile.vectorize.emitter import Emitter, Local, Scalar, Value
from ascdsl.passes.tile.vectorize.moves import dense
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import Int, call, real

UNARY = {"exp": "Exp", "log": "Ln", "sqrt": "Sqrt", "abs": "Abs", "relu": "Relu"}
BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "true_div": "Div",
    "maximum": "Max",
    "minimum": "Min",
}
ROUNDING = {"floor": "FLOOR", "ceil": "CEIL", "rint": "RINT", "trunc": "TRUNC"}
MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq"}


def constant(emitter: Emitter, value: Int, dtype: str) -> Scalar:
    return Scalar(emitter.scope.let(emitter.hint or "scalar", value), dtype)


def apply(emitter: Emitter, op: tile.Map, values: Mapping[SSAValue, Value]) -> Value:
    function, axes, dtype = op.function, shape_of(op.result), dtype_of(op.result)
    args = [values[operand] for operand in op.operands]
    first = args[0]

    def full(value: Value) -> Local:
        return expand(emitter, value, axes)

    def full_or_scalar(value: Value) -> Value:
        return value if isinstance(value, Scalar) else full(value)

    if _is_absorbed(op):
        return first  # a placeholder: its user takes this op's operands
    match function:
        case "cast" if isinstance(first, Scalar) and first.dtype == dtype:
            return first
        case "sub" if dtype == "i32" and isinstance(first, Scalar) and isinstance(args[1], Scalar):
            return constant(emitter, call("wrap32", first.value - args[1].value), dtype)
        case "add" if args[1] == Scalar(0, "i32"):
            return first
        case "broadcast":
            return full(first)
        case "cast":
            source = producer(op.operands[0])
            rounding = (
                ROUNDING[source.function]
                if isinstance(source, tile.Map) and _is_absorbed(source)
                else "TRUNC"
            )
            return cast(emitter, full(first), dtype, rounding)
        case "bitcast":
            local = full(first)
            return replace(local, buffer=emitter.view(local.buffer, dtype), dtype=dtype)
        case "where":
            return select(emitter, full(first), full(args[1]), full_or_scalar(args[2]))
        case "and" | "or" | "not" if dtype == "bool":
            return logic(emitter, function.title(), *map(full, args))
        case "lt" | "le" | "gt" | "ge" | "eq":
            if isinstance(first, Scalar):
                function, args = MIRRORED[function], args[::-1]
            return compare(emitter, function.upper(), full(args[0]), full_or_scalar(args[1]))
        case "add" if scaled := _scaled_operand(op):
            return _axpy(emitter, values[op.operands[op.operands[0] is scaled.result]], scaled, values)

    result = _variable_for(op, values) or emitter.buffer(dtype, axes)
    locals_ = [arg for arg in args if isinstance(arg, Local)]
    if function in BINARY and len(locals_) == 2:
        elementwise(emitter, BINARY[function], result, *locals_)
    elif function in BINARY:
        _with_scalar(emitter, function, result, *args)
    elif function == "sub_relu_cast":
        emitter.flat("SubReluCast", result, *map(full, args))
    elif function in ("and", "or", "not"):
        elementwise(
            emitter, function.title(), result, *(_on_chip(emitter, arg, axes) for arg in args), as_type="u16"
        )
    elif function in ("shift_left", "shift_right"):
        assert isinstance(args[1], Scalar)
        name, as_type = ("ShiftLeft", "u32") if function == "shift_left" else ("ShiftRight", "")
        elementwise(
            emitter, name, result, _on_chip(emitter, first, axes), as_type=as_type, scalar=args[1].value
        )
    elif function in ROUNDING:
        emitter.flat("Cast", result, full(first), mode=ROUNDING[function])
    else:
        elementwise(emitter, UNARY[function], result, _on_chip(emitter, first, axes))
    return result


def _variable_for(op: tile.Map, values: Mapping[SSAValue, Value]) -> Local | None:
    """The variable that this value is assigned to, if nothing after this op reads its old value."""
    use = next((use for use in op.result.uses if isinstance(use.operation, flow.Yield)), None)
    assign = use.operation if use else None
    if assign is None or op.function not in ("add", "maximum", "minimum") or assign.parent is not op.parent:
        return None
    assert use and op.parent
    variable, later = op.parent.args[use.index], op.next_op
    while later and (later is assign or variable not in later.operands):
        later = later.next_op
    found = values[variable]
    return found if later is None and isinstance(found, Local) else None


def _on_chip(emitter: Emitter, value: Value, axes: Shape) -> Local:
    return value if isinstance(value, Local) else dense(emitter, value, axes)


def _with_scalar(emitter: Emitter, function: str, result: Local, left: Value, right: Value) -> None:
    """The chip has no instruction that subtracts or divides with a scalar."""
    minus_one = real(-1) if result.dtype == "f32" else -1

    def emit(name: str, source: Local, scalar: Int) -> None:
        elementwise(emitter, name, result, source, scalar=emitter.scope.let("scalar", scalar))

    if isinstance(right, Local):
        assert isinstance(left, Scalar)
        if BINARY[function] == "Div":
            elementwise(emitter, "Div", result, dense(emitter, left, result.axes), right)
        elif function == "sub":
            emit("Muls", right, minus_one)
            emit("Adds", result, left.value)
        else:
            emit(BINARY[function] + "s", right, left.value)
        return
    source, scalar = _on_chip(emitter, left, result.axes), right.value
    if function == "sub":
        emit(
            "Adds",
            source,
            call("fmul", scalar, minus_one) if result.dtype == "f32" else call("wrap32", -scalar),
        )
    elif function == "true_div" or (function == "div" and not emitter.scope.on_host(scalar)):
        elementwise(emitter, "Div", result, source, dense(emitter, right, result.axes))
    elif function == "div":
        # The reciprocal of a subnormal overflows, so that case takes two steps.
        scalar = call("round_f32", scalar)
        tiny = emitter.scope.let("tiny_divisor", call("flt", call("fabs", scalar), real(F32_MIN_NORMAL)))
        emit("Muls", source, call("fdiv", expr.select(tiny, real(2.0**-64), real(1)), scalar))
        if tiny != 0:
            with emitter.scope.when(tiny):
                emit("Muls", result, real(2.0**64))
    else:
        emit(BINARY[function] + "s", source, scalar)


def _only_user(value: SSAValue) -> Op | None:
    """The one op that uses a value, once, in the block that makes it."""
    if (
        not value.has_one_use()
        or (user := next(iter(value.uses)).operation).parent is not producer(value).parent
    ):
        return None
    assert isinstance(user, Op)
    return user


def _scaled_operand(add: tile.Map) -> tile.Map | None:
    """In `a + x * scalar`, the product, if Axpy can add it to `a` in place."""
    for a, scaled in (add.operands, add.operands[::-1]):
        product = producer(scaled)
        if (
            isinstance(product, tile.Map)
            and product.function == "mul"
            and dtype_of(scaled) == "f32"
            and sum(isinstance(producer(factor), tile.Constant) for factor in product.operands) == 1
            and a.type == scaled.type
            and _only_user(scaled) is _only_user(a) is add
            and isinstance(source := producer(a), tile.Map)
            and source.function in (*BINARY, *UNARY, "cast")
        ):
            return product
    return None


def _is_absorbed(op: tile.Map) -> bool:
    """Whether the instruction of this op's user does its work too."""
    if not isinstance(user := _only_user(op.result), tile.Map):
        return False
    if op.function in ROUNDING:
        return user.function == "cast" and dtype_of(user.result) not in (*FLOATS, "bool")
    return op.function == "mul" and user.function == "add" and _scaled_operand(user) is op


def _axpy(emitter: Emitter, total: Value, product: tile.Map, values: Mapping[SSAValue, Value]) -> Local:
    source, scalar = sorted(
        (values[operand] for operand in product.operands), key=lambda v: isinstance(v, Scalar)
    )
    assert isinstance(total, Local) and isinstance(source, Local) and isinstance(scalar, Scalar)
    elementwise(emitter, "Axpy", total, source, scalar=scalar.value)
    return total
