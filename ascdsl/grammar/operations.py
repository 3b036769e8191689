"""The high-level operations, each one op of the tensor dialect."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from ascdsl.builtins.conversions import SUB_RELU_CASTS
from ascdsl.dialects import tensor
from ascdsl.dialects.base import dtype_of, shape_of, value_type
from ascdsl.dtypes import BYTES, FLOATS
from ascdsl.grammar.conversions import as_f32, as_tensor, promote, stored
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.source import Mistake
from ascdsl.grammar.subscripts import sliced
from ascdsl.grammar.values import (
    FALSE,
    LAST,
    Scalar,
    Value,
    as_axes,
    as_constant,
    as_integer,
    as_number,
    as_scalar,
    describe,
    type_of,
)
from ascdsl.symbolic import expr
from ascdsl.symbolic.expr import call, real

_EPS = Scalar("f32", real(1e-5))


def _rows(b: Emitter, x: Value, function: str) -> SSAValue:
    value = as_f32(b, x, f"the first argument of {function}")
    if not shape_of(value):
        raise Mistake(f"{function} needs a tensor with at least one axis")
    return value


def _like(value: SSAValue) -> Any:
    return value.type


def _softmax_axes(value: SSAValue, axis: Value) -> tuple[int, ...]:
    if not (axes := as_axes(axis, len(shape_of(value)))):
        raise Mistake("a softmax needs at least one axis")
    return axes


def _softmax(b: Emitter, x: Value, axis: Value = LAST) -> Value:
    value = _rows(b, x, "softmax")
    return b.add(tensor.Softmax(value, type=_like(value), axes=_softmax_axes(value, axis))).result


def _log_softmax(b: Emitter, x: Value, axis: Value = LAST, base: Value = None) -> Value:
    value = _rows(b, x, "log_softmax")
    radix = None if base is None else as_scalar(base, "base").real
    if radix is not None:
        legal = expr.every(call("flt", real(0), radix), expr.negate(call("feq", radix, real(1))))
        b.require(legal, "the base of a logarithm must be positive, and not 1")
    axes = _softmax_axes(value, axis)
    return b.add(tensor.LogSoftmax(value, type=_like(value), axes=axes, base=radix)).result


def _adjust_softmax_res(b: Emitter, y: Value, max: Value, from_bits: Value, to: Value) -> Value:
    value, peaks = _rows(b, y, "adjust_softmax_res"), as_tensor(b, max, "max")
    rows = shape_of(value)[:-1]
    if dtype_of(peaks) not in FLOATS:
        raise Mistake(f"max must be of a float type, not {dtype_of(peaks)}")
    if shape_of(peaks) not in (rows, (*rows, 1), (*rows, 8), (*rows, 16)):
        forms = ", ".join(b.show(shape) for shape in (rows, (*rows, 1), (*rows, 8)))
        raise Mistake(f"max must be {forms} or {b.show((*rows, 16))}, not {b.show(shape_of(peaks))}")
    if shape_of(peaks) != rows:
        peaks = sliced(b, peaks, [(0, extent, 1) for extent in (*rows, 1)])
    bits = as_integer(from_bits, "from_bits")
    if isinstance(bits, int):
        _check_width(bits, as_scalar(from_bits, "from_bits").hex_digits, dtype_of(peaks))
    types = [_like(value), value_type("bool")]
    operands = (value, b.reshape(peaks, (*rows, 1)))
    op = tensor.AdjustSoftmaxRes(*operands, type=types, from_bits=bits, to=as_scalar(to, "to").real)
    return tuple(b.add(op).results)


def _check_width(bits: int, hex_digits: int, dtype: str) -> None:
    width = 8 * BYTES[dtype]
    # Four digits against f32 would match only a subnormal: that is an f16 pattern, by mistake.
    too_narrow = width == 32 and 0 < bits <= 0xFFFF and hex_digits != 8
    if too_narrow or not -(2 ** (width - 1)) <= bits < 2**width:
        lowest = {"f16": "0xFBFF", "bf16": "0xFF7F", "f32": "0xFF7FFFFF"}[dtype]
        raise Mistake(
            f"max is {dtype}, so from_bits must be a {width}-bit pattern, not 0x{bits % 2**64:X}; "
            f"the lowest finite {dtype} is {lowest}"
        )


def _norm(
    b: Emitter, kind: type[tensor.Norm], operands: list[SSAValue], gamma: Value, beta: Value, eps: Value
) -> tensor.Norm:
    types = [_like(operand) for operand in operands[: 1 + (kind is tensor.Normalize)]]
    for name, given in (("gamma", gamma), ("beta", beta)):
        if given is not None:
            operands.append(as_f32(b, given, name))
            b.check_fits(shape_of(operands[-1]), shape_of(operands[0]), f"as {name} must")
    flags = {"gamma": gamma is not None, "beta": beta is not None}
    return b.add(kind(*operands, type=types, eps=as_scalar(eps, "eps").real, **flags))


def _normalize(
    b: Emitter,
    x: Value,
    mean: Value,
    variance: Value,
    gamma: Value = None,
    beta: Value = None,
    eps: Value = _EPS,
) -> Value:
    operands = [_rows(b, x, "normalize")]
    rows = shape_of(operands[0])[:-1]
    for name, given in (("mean", mean), ("variance", variance)):
        statistic = as_f32(b, given, name)
        b.check_fits(shape_of(statistic), rows, f"one {name} for each row")
        operands.append(b.broadcast(statistic, rows))
    return tuple(_norm(b, tensor.Normalize, operands, gamma, beta, eps).results)


def _layer_norm(b: Emitter, x: Value, gamma: Value = None, beta: Value = None, eps: Value = _EPS) -> Value:
    return _norm(b, tensor.LayerNorm, [_rows(b, x, "layer_norm")], gamma, beta, eps).result


def _rms_norm(b: Emitter, x: Value, gamma: Value = None, eps: Value = _EPS) -> Value:
    return _norm(b, tensor.RmsNorm, [_rows(b, x, "rms_norm")], gamma, None, eps).result


def _dropout(b: Emitter, x: Value, mask: Value, keep_prob: Value) -> Value:
    value, kept = as_f32(b, x, "the first argument of dropout"), as_number(mask, "the mask")
    if type_of(kept) not in ("bool", "u8"):
        raise Mistake(f"the mask must be bool or u8, not {describe(kept)}")
    kept = promote(b, kept, "bool")
    if shape_of(kept)[-1:] not in (shape_of(value)[-1:], (), (1,)) and shape_of(value):
        last = b.show(shape_of(value)[-1])
        raise Mistake(
            f"a mask of {b.show(shape_of(kept))} does not match {b.show(shape_of(value))}; "
            f"a padded mask is mask[..., :{last}], and a bit mask is unpack_bits(mask, {last})"
        )
    value = b.broadcast(value, b.common_shape([shape_of(value), shape_of(kept)]))
    share = as_scalar(keep_prob, "keep_prob").real
    b.require(
        expr.every(call("flt", real(0), share), call("fle", share, real(1))), "keep_prob must be in (0, 1]"
    )
    return b.add(tensor.Dropout(value, kept, type=_like(value), keep_prob=share)).result


def _unpack_bits(b: Emitter, mask: Value, count: Value, msb_first: Value = FALSE) -> Value:
    if not isinstance(mask, SSAValue) or dtype_of(mask) not in ("u8", "i32") or not shape_of(mask):
        raise Mistake(f"unpack_bits takes a tensor of u8 or i32 with at least one axis, not {describe(mask)}")
    *rows, length = shape_of(mask)
    bits = as_integer(count, "the number of bits")
    b.require_extent(bits)
    row = f"{b.show(length)} {'bytes' if dtype_of(mask) == 'u8' else 'words'}"
    b.require(
        expr.le(bits, 8 * BYTES[dtype_of(mask)] * length),
        f"a mask row of {row} must hold {b.show(bits)} bits",
    )
    order = bool(as_constant(msb_first, "bool", "msb_first"))
    return b.add(tensor.UnpackBits(mask, type=value_type("bool", (*rows, bits)), msb_first=order)).result


def _sub_relu_cast(emitter: Emitter, a: Value, b: Value, dtype: Value) -> Value:
    numbers = [as_number(value, "an operand of sub_relu_cast") for value in (a, b)]
    if not isinstance(dtype, str):
        raise Mistake(f"dtype must be an element type, such as i8, not {describe(dtype)}")
    # A scalar takes the type of the other operand.
    sources = [dtype_of(number) for number in numbers if isinstance(number, SSAValue)]
    if not sources:
        sources = ["f32" if dtype == "f16" else "f16" if "f32" in map(type_of, numbers) else "i16"]
    if len(set(sources)) > 1 or (sources[0], dtype) not in SUB_RELU_CASTS:
        found = " and ".join(dict.fromkeys(sources))
        raise Mistake(f"sub_relu_cast converts f32 to f16, f16 to i8 or i16 to i8, not {found} to {dtype}")
    values = [stored(emitter, number, sources[0], "the other operand") for number in numbers]
    shape = emitter.common_shape([shape_of(value) for value in values])
    operands = [emitter.broadcast(value, shape) for value in values]
    return emitter.add(tensor.SubReluCast(*operands, type=value_type(dtype, shape))).result


BUILTINS: dict[str, Callable[..., Value]] = {
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "adjust_softmax_res": _adjust_softmax_res,
    "normalize": _normalize,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "dropout": _dropout,
    "unpack_bits": _unpack_bits,
    "sub_relu_cast": _sub_relu_cast,
}
