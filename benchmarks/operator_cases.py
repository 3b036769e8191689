"""Cases for the kernels of operators.asc: from a cann-bench cases file, or else our own."""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ascdsl.api.values import type_name
from ascdsl.errors import AscError

KERNELS = Path(__file__).with_name("operators.asc")
Shape = tuple[int, ...]

# Measured cases in which the vendor's time is not that of one kernel doing what ours does, and why. These
# marks are model-labelled, from cann-bench's baseline scripts and the kernels that its notes on each case
# list. None stands for all of an operator's cases. The vendor's two norms also store a statistic or two for
# each row, which is too little to count.
_UNLIKE: list[tuple[str, tuple[int, ...] | None, str]] = [
    ("masked_scale", None, "two multiplications, each a kernel, and in most cases a cast"),
    ("exp", (9, 11, 13, 15), "the multiplications and the addition are kernels of their own"),
    ("swi_glu", (17, 19), "a kernel slices the input first"),
    ("apply_adam_w", None, "it also writes both moments"),
    ("add_rms_norm_dynamic_quant", None, "it is asked for two quantised outputs"),
    ("foreach_norm", (5, 19), "a general norm kernel runs for each tensor"),
    ("foreach_norm", (13,), "one kernel sums and another takes the root"),
    ("foreach_norm", (17,), "two casts, a sum and a root are four kernels"),
    ("apply_rotary_pos_emb", None, "two to six kernels expand the cosines and sines first"),
    ("arg_max", None, "a second kernel casts the indices to i64"),
    ("cummin", None, "a kernel casts the indices to i64, and three more transpose unless the axis is first"),
    ("gather", None, "three kernels transpose the inputs and the result"),
    ("unsorted_segment_sum", None, "other kernels zero the output, and cast or sort the indices"),
    ("cross_entropy_loss", None, "three or four kernels, of which the first writes the whole log softmax"),
    ("grouped_matmul_swiglu_quant", None, "a kernel converts all the weights to FRACTAL_NZ first"),
]


class Input(NamedTuple):
    shape: Shape
    dtype: str
    bounds: Sequence[float] = (0, 0)  # of its values
    values: Sequence[int] = ()  # if they are not drawn


class Call(NamedTuple):
    """What a caller passes to a kernel of operators.asc."""

    kernel: str
    inputs: list[Input | None]
    arguments: dict[str, Any]  # scalars, constants and dims


@dataclass(frozen=True)
class Case:
    operator: str
    number: int
    inputs: list[list[Input | None]]  # for each tensor of the operator's lists; None is an absent input
    attributes: dict[str, Any]
    thresholds: dict[str, float] = field(default_factory=dict)  # the precision standard's overrides
    vendor_us: float | None = None  # only if it is a measurement

    def __str__(self) -> str:
        axis = f" axis {self.attributes['dim']}" if self.attributes.get("dim", -1) != -1 else ""
        count = f"{len(self.inputs)} of " * (len(self.inputs) > 1)
        shape = "x".join(map(str, self.first.shape))
        return f"{self.operator} {self.number}: {count}{self.first.dtype} {shape}{axis}"

    @property
    def first(self) -> Input:
        return next(filter(None, self.inputs[0]))

    @property
    def kernel(self) -> str:
        return self.calls()[0].kernel

    @property
    def unlike(self) -> str:
        """How the vendor's baseline differs from one kernel that does what ours does, if it does."""
        marks = ((numbers, why) for operator, numbers, why in _UNLIKE if operator == self.operator)
        return next((why for numbers, why in marks if numbers is None or self.number in numbers), "")

    @property
    def like_for_like(self) -> bool:
        return self.vendor_us is not None and not self.unlike

    @property
    def left_out(self) -> str:
        """Why operators.asc cannot run it, if it cannot."""
        try:
            self.calls()
        except AscError as why:
            return str(why)
        return ""

    def calls(self) -> list[Call]:
        """One for each tensor of a list."""
        attributes = {key: _number(value) for key, value in self.attributes.items()}
        return [_call(self.operator, inputs, attributes) for inputs in self.inputs]


def _number(value: Any) -> Any:
    return float(value) if value in ("nan", "inf", "-inf") else value


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Folded into the axes before this one, this one, and those after it."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _call(operator: str, inputs: Sequence[Input | None], attributes: dict[str, Any]) -> Call:
    """Fold the shapes, and rename the attributes, as the operator's kernel takes them."""
    given = [each for each in inputs if each]
    x, arguments = (
        given[0],
        {key: value for key, value in attributes.items() if key not in ("dim", "keepdim")},
    )
    before, length, after = _around(x.shape, attributes.get("dim", -1))

    def folded(*shape: int) -> list[Input]:
        return [each._replace(shape=shape) if each.shape == x.shape else each for each in given]

    match operator:
        case "gelu":
            return Call(
                operator, folded(before * length), {"approximate": arguments["approximate"] == "tanh"}
            )
        case "foreach_norm":
            return Call(operator, folded(before * length), {"p": float(arguments["scalar"])})
        case "softmax" | "arg_max" | "cummin":
            return Call(operator, folded(before, length, after), arguments)
        case "top_k":
            arguments["K"] = arguments.pop("k")
            if after == 1:
                return Call("top_k_last", folded(before, length), arguments)
            return Call(operator, folded(before, length, after), arguments)
        case "moe_gating_top_k_softmax":
            finished = [each._replace(shape=(before,)) for each in given[1:]]
            return Call(operator, [x._replace(shape=(before, length)), *finished], {"K": attributes["k"]})
        case "group_norm":
            arguments["G"] = arguments.pop("num_groups")
            return Call(operator, folded(*_around(x.shape, 1)), arguments)
        case "rms_norm" | "dynamic_quant" | "add_rms_norm_dynamic_quant" | "swi_glu":
            return Call(operator, folded(before, length * after), arguments)
        case "maximum" if given[1].shape != x.shape:
            return _broadcast_maximum(*given)
        case "apply_rotary_pos_emb":
            return _rotary(given, attributes["layout"], attributes["rotaryMode"])
        case "cross_entropy_loss":
            return _cross_entropy(*given, **attributes)
        case "dequant_swiglu_quant":
            return _dequant(x, [*inputs, None, None, None][1:4], **attributes)
        case "moe_re_routing":
            return Call(operator, given, {})
        case "transpose":
            return _transpose(x, attributes["perm"])
        case "strided_slice":
            return _strided_slice(x, **attributes)
        case "gather" | "scatter":
            return _along_axis(operator, given, **attributes)
        case "unsorted_segment_sum":
            rows = x.shape[:1] + (math.prod(x.shape[1:]),) * (len(x.shape) > 1)
            kernel = operator if len(rows) > 1 else f"{operator}_1d"
            return Call(kernel, [x._replace(shape=rows), given[1]], {"S": attributes["num_segments"]})
        case "mhc_sinkhorn":
            return Call(operator, given, arguments)
        case "engram_gate_fusion":
            return _engram(given, **attributes)
        case "quant_matmul":
            x1, x2 = (each._replace(shape=(1, *each.shape)[-3:]) for each in given[:2])
            stored = type_name(attributes["output_dtype"])
            return Call(
                operator, [x1, x2, *inputs[2:]], {"T": stored, "per_column": int(given[2].shape != (1,))}
            )
        case "weight_quant_batch_matmul":
            return Call(operator, list(inputs), {"T": x.dtype})
        case "grouped_matmul" | "grouped_matmul_swiglu_quant":
            return _grouped(operator, given, **attributes)
        case "moe_finalize_routing":
            return _finalize(x, given[1], [*inputs, *[None] * 5][2:7], **attributes)
    return Call(operator, folded(before * length), arguments)


def _grouped(operator: str, inputs: list[Input], group_list: list[int], **attributes: Any) -> Call:
    """`split_item` only says how the caller sees the one result."""
    x, weight, *others = inputs
    tensors = [x, weight, Input((len(group_list) + 1,), "i32", values=(0, *group_list)), *others]
    if (is_turned := attributes.get("transpose_weight")) is None:
        return Call(operator, tensors, {})
    return Call(operator, tensors, {"N": weight.shape[1 if is_turned else 2], "transpose_weight": is_turned})


def _broadcast_maximum(*inputs: Input) -> Call:
    small, large = sorted(inputs, key=lambda each: math.prod(each.shape))
    shape = (1,) * (len(large.shape) - len(small.shape)) + small.shape
    spanned = [axis for axis, extent in enumerate(shape) if extent > 1] or [0, -1]
    start, stop = spanned[0], spanned[-1] + 1
    if shape[start:stop] != large.shape[start:stop]:
        raise AscError("operators.asc has no kernel for this broadcast")
    folded = tuple(map(math.prod, (large.shape[:start], large.shape[start:stop], large.shape[stop:])))
    return Call("broadcast_maximum", [large._replace(shape=folded), small._replace(shape=folded[1:2])], {})


def _transpose(x: Input, perm: Sequence[int]) -> Call:
    groups: list[list[int]] = [
        [-1]
    ]  # of axes that stay neighbours, in their new order; the first stays first
    for axis in perm:
        if axis == groups[-1][-1] + 1:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    batch, *moved = (math.prod(x.shape[axis] for axis in group if axis >= 0) for group in sorted(groups))
    if (added := 5 - len(moved)) < 0:
        raise AscError("operators.asc has no kernel for so many axes")
    order = [*range(added), *(added + sorted(groups[1:]).index(group) for group in groups[1:])]
    shape = (batch, *[1] * added, *moved)
    return Call("transpose", [x._replace(shape=shape)], {f"p{k}": axis for k, axis in enumerate(order)})


def _strided_slice(x: Input, begin: list[int], end: list[int], strides: list[int], **masks: int) -> Call:
    """A new axis takes no axis of `x`, and a shrunk one a single position. Neither moves an element."""
    taken = []
    for place, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        flags = {name.removesuffix("_mask") for name, bits in masks.items() if bits >> place & 1}
        if "ellipsis" in flags or step < 0 or len(x.shape) > 2:
            raise AscError("operators.asc has no kernel for this slice")
        if "new_axis" not in flags:
            positions = range(x.shape[len(taken)])
            bounds = slice(None if "begin" in flags else start, None if "end" in flags else stop, step)
            taken.append(positions[start:][:1] if "shrink_axis" in flags else positions[bounds])
    rows, columns = [range(1), *taken, *map(range, x.shape[len(taken) :])][-2:]
    arguments = {"row": rows.start, "column": columns.start, "down": rows.step, "across": columns.step}
    spans = {"R": max(rows.stop - rows.start, 0), "C": max(columns.stop - columns.start, 0)}
    return Call("strided_slice", [x._replace(shape=(1, *x.shape)[-2:])], arguments | spans)


def _along_axis(operator: str, inputs: list[Input], dim: int, reduce: str | None = None) -> Call:
    shapes = [_around(each.shape, dim) for each in inputs]
    first, *others = ((*shape[: dim % len(shape)], *shape[dim % len(shape) + 1 :]) for shape, *_ in inputs)
    free = int(operator == "gather" and dim % len(inputs[0].shape) > 0)  # only its first axis may be shorter
    if any(first[free:] != other[free:] for other in others):
        raise AscError("operators.asc has no kernel for an index that is shorter along this axis")
    rank = 2 if shapes[0][-1] == 1 else 3
    folded = [each._replace(shape=shape[:rank]) for each, shape in zip(inputs, shapes, strict=True)]
    how = {"how": (None, "add", "multiply", "amin", "amax").index(reduce)} if operator == "scatter" else {}
    return Call(operator + "_last" * (rank == 2), folded, how)


def _engram(
    inputs: list[Input], hc_mult: int, hidden_size: int, kernel_size: int, dilation: int, norm_eps: float
) -> Call:
    channels, (taps, *state) = (hc_mult, hidden_size), inputs[6:]
    split = [taps._replace(shape=(*channels, kernel_size))]
    split += [each._replace(shape=(each.shape[0], *channels, each.shape[-1])) for each in state]
    return Call("engram_gate_fusion", inputs[:6] + split, {"K": kernel_size, "R": dilation, "eps": norm_eps})


def _rotary(inputs: list[Input], heads_first: bool, mode: str) -> Call:
    (batch, positions, heads, width), tables = inputs[0].shape, inputs[2].shape
    if heads_first and len(tables) > 2:
        raise AscError("operators.asc has no kernel for heads before positions, with tables by batch")
    if heads_first:
        batch, positions, heads = batch * positions, heads, 1
    elif len(tables) > 2:
        batch, positions = 1, batch * positions
    shapes = [(batch, positions, heads, width)] * 2 + [(positions, width // 2)] * 2
    folded = [each._replace(shape=shape) for each, shape in zip(inputs, shapes, strict=True)]
    return Call("apply_rotary_pos_emb", folded, {"interleaved": mode == "interleaved"})


def _cross_entropy(x: Input, target: Input, reduction: str, ignore_index: int) -> Call:
    if target.shape == x.shape:
        raise AscError("operators.asc has no kernel for targets that are probabilities")
    before, classes, after = _around(x.shape, 1)
    inputs = [x._replace(shape=(before, classes, after)), target._replace(shape=(before, after))]
    if reduction == "none":
        return Call("cross_entropy_loss", inputs, {"ignore_index": ignore_index})
    return Call(
        "reduced_cross_entropy_loss", inputs, {"ignore_index": ignore_index, "average": reduction == "mean"}
    )


def _dequant(x: Input, scales: Sequence[Input | None], activate_left: bool) -> Call:
    rows, width = x.shape
    extents = (width, rows, width // 2)
    flat = [(each or Input((), "f32"))._replace(shape=(n,)) for each, n in zip(scales, extents, strict=True)]
    arguments = {"activate_left": activate_left, "has_quant_scale": scales[-1] is not None}
    return Call("dequant_swiglu_quant", [x, *flat], arguments)


def _finalize(rows: Input, index: Input, optional: Sequence[Input | None], drop_pad_mode: int) -> Call:
    scales, width = optional[3], rows.shape[-1]
    picks = scales.shape if scales else (*index.shape, 1)
    unread = [Input(shape, rows.dtype) for shape in ((picks[0], width), (picks[0], width), (1, width), picks)]
    inputs = [each or blank for each, blank in zip(optional, [*unread, Input(picks, "i32")], strict=True)]
    present = zip(("has_skip1", "has_skip2", "has_bias", "has_scales"), map(bool, optional), strict=False)
    flat = rows._replace(shape=(math.prod(rows.shape[:-1]), width))
    return Call(
        "moe_finalize_routing", [flat, index, *inputs], {"by_token": drop_pad_mode >= 2, **dict(present)}
    )


def read_cases(path: Path, kernels: Collection[str]) -> Iterator[Case]:
    operators = json.loads(path.read_text(encoding="utf-8"))["ops"]
    if skipped := [operator for operator in operators if operator not in kernels]:
        print(f"Skipped, because {KERNELS.name} has no kernel for them: {', '.join(skipped)}.\n")
    for operator, entry in operators.items():
        for case in entry["cases"] if operator in kernels else ():
            lists = zip(*case["shapes"], strict=True) if operator.startswith("foreach") else [case["shapes"]]
            yield Case(
                operator,
                case["id"],
                [list(_inputs(shapes, case["dtypes"], case["value_ranges"])) for shapes in lists],
                entry["attr_defaults"] | case["attrs"],
                {type_name(dtype): value for dtype, value in entry["threshold_overrides"].items()},
                case["baseline_us"] if case["baseline_kind"] == "measured" else None,
            )


def _inputs(shapes: Sequence[Any], dtypes: list[str], ranges: list[Any]) -> Iterator[Input | None]:
    """The file may give one type or one range for all, and may omit the range of an absent input."""
    each_range = filter(None, ranges if isinstance(ranges[0], list) else [ranges] * len(shapes))
    for shape, dtype in zip(shapes, dtypes * len(shapes), strict=False):
        yield Input(tuple(shape), type_name(dtype), [*map(float, next(each_range))]) if shape else None


def own_cases() -> Iterator[Case]:
    """Small and large, aligned and not, with short rows and long."""
    shapes = ((40, 24, 1280), (3, 1500, 778), (16, 768, 5120), (900, 84, 46), (2, 12, 150002))
    for number, (shape, dtype) in enumerate(
        zip(shapes, ("f16", "bf16", "f16", "f32", "f32"), strict=True), 1
    ):
        for operator, inputs, attributes in own_inputs(shape, dtype, is_odd=bool(number % 2)):
            # cann-bench's own overrides for these operators.
            is_loose = operator in (
                "apply_adam_w",
                "group_norm",
                "foreach_addcdiv_scalar",
                "apply_rotary_pos_emb",
            )
            thresholds = {"i8": 1.0} | ({"f32": 0.005} if is_loose else {})
            yield Case(
                operator, number, [inputs] * (1 + operator.startswith("foreach")), attributes, thresholds
            )


def own_inputs(
    shape: Shape, dtype: str, is_odd: bool
) -> list[tuple[str, list[Input | None], dict[str, Any]]]:
    def floats(*shape: int, dtype: str = dtype) -> Input:
        return Input(shape, dtype, (-4, 4))

    batch, channels, width = shape
    x, row, column = floats(*shape), floats(width), floats(channels)
    narrow, narrow_row = (
        floats(*each, dtype="f16" if dtype == "f32" else dtype) for each in (shape, (width,))
    )
    positive, axis = Input(shape, dtype, (0.01, 1)), {"dim": -1 if is_odd else 1}
    adam = {"lr": 0.01, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "epsilon": 1e-8, "step": 3}
    heads, table = floats(batch, channels // 4, 4, width), floats(channels // 4, width // 2)
    rotary = {"layout": 0, "rotaryMode": "half" if is_odd else "interleaved"}
    target, loss = Input((batch, width), "i64", (0, channels - 1)), "mean" if is_odd else "none"
    tokens = batch * channels // 4
    index, expert = Input((4 * tokens,), "i32", (-1, 4 * tokens - 1)), Input((tokens, 4), "i32", (0, 7))
    routed = [x, index, floats(tokens, width), None, floats(8, width), floats(tokens, 4), expert]
    counts, scales = Input((4, 3), "i32" if is_odd else "i64"), [floats(tokens, dtype="f32")] * is_odd
    along = 2 if is_odd else 1
    places = Input(shape, "i32" if is_odd else "i64", (0, shape[along] - 1))
    weights = [floats(*each, dtype="f32") for each in (*[(4, width)] * 3, (4 * width, 1, 4))]
    engram: list[Input | None] = [heads, heads, floats(batch, channels // 4, width), *weights]
    convolution = {"hc_mult": 4, "hidden_size": width, "kernel_size": 4, "dilation": 2, "norm_eps": 1e-5}
    return [
        ("exp", [x], {"base": 2.0, "scale": 0.5, "shift": 1.0}),
        ("gelu", [x], {"approximate": "tanh" if is_odd else "none"}),
        ("mish", [x], {}),
        ("sigmoid", [x], {}),
        ("masked_scale", [x, Input(shape, "u8", (0, 1))], {"scale": 1.25}),
        ("apply_adam_w", [x, x, x, positive], adam | {"maximize": False}),
        ("softmax", [x], axis),
        ("rms_norm", [x, row], {"epsilon": 1e-6}),
        ("group_norm", [x, column, column], {"num_groups": 4, "epsilon": 1e-5}),
        ("dynamic_quant", [narrow], {}),
        ("add_rms_norm_dynamic_quant", [narrow, narrow, narrow_row], {"epsilon": 1e-6}),
        ("swi_glu", [x], {"dim": -1}),
        ("foreach_addcdiv_scalar", [x, x, positive], {"scalar": 0.5}),
        ("foreach_norm", [x], {"scalar": 2.0 if is_odd else 3.0}),
        ("apply_rotary_pos_emb", [heads, heads, table, table], rotary),
        ("arg_max", [x], axis),
        ("cummin", [x], axis),
        ("top_k", [x], axis | {"k": 5, "largest": is_odd}),
        ("moe_gating_top_k_softmax", [x, Input(shape[:2], "bool", (0, 1)) if is_odd else None], {"k": 8}),
        (
            "mhc_sinkhorn",
            [floats(tokens, *[4 + 2 * is_odd] * 2, dtype="f32")],
            {"iter_step": 20, "eps": 1e-6},
        ),
        ("cross_entropy_loss", [x, target], {"reduction": loss, "ignore_index": 0}),
        ("maximum", [x, x if is_odd else row], {}),
        (
            "dequant_swiglu_quant",
            [narrow._replace(shape=(batch * channels, width))],
            {"activate_left": is_odd},
        ),
        ("transpose", [x], {"perm": [2, 1, 0] if is_odd else [0, 2, 1]}),
        (
            "strided_slice",
            [floats(batch * channels, width)],
            {"begin": [1, 0], "end": [-1, 0], "strides": [2, 3] if is_odd else [1, 1], "end_mask": 2},
        ),
        ("gather", [x, places], {"dim": along}),
        ("scatter", [x, places, x], {"dim": along, "reduce": "add" if is_odd else None}),
        (
            "unsorted_segment_sum",
            [floats(tokens, width), Input((tokens,), "i32", (0, 99))],
            {"num_segments": 100},
        ),
        ("engram_gate_fusion", engram + [floats(batch, 4 * width, 6)] * is_odd, convolution),
        ("moe_re_routing", [floats(tokens, width, dtype=narrow.dtype), counts, *scales], {}),
        ("moe_finalize_routing", routed, {"drop_pad_mode": 1 if is_odd else 3}),
        *_own_products(min(batch * channels, 2048), min(width, 4096), 2 * channels, dtype, is_odd),
    ]


def _own_products(
    rows: int, terms: int, columns: int, dtype: str, is_odd: bool
) -> list[tuple[str, list[Input | None], dict[str, Any]]]:
    def integers(*shape: int) -> Input:
        return Input(shape, "i8", (-128, 127))

    def scales(*shape: int, dtype: str = "f32") -> Input:
        return Input(shape, dtype, (0.001, 0.01))

    narrow = "f16" if dtype == "f32" else dtype
    q, weight, groups = integers(rows, terms), integers(terms, columns), [rows // 5, rows // 5, rows]
    by_token = [None, scales(rows), Input((columns,), "i32", (-999, 999))] * is_odd
    shifts = [Input((columns,), each, (-0.1, 0.1)) for each in (narrow, "f32")] * is_odd
    few_rows = Input((min(rows, 16), terms), narrow, (-1, 1))
    experts = (3, columns, terms) if is_odd else (3, terms, columns)
    grouped = [(rows, terms), experts, *[(3, columns)] * is_odd]
    return [
        ("quant_matmul", [q, weight, scales(columns), *by_token], {"output_dtype": narrow}),
        ("weight_quant_batch_matmul", [few_rows, weight, scales(columns, dtype=narrow), *shifts], {}),
        (
            "grouped_matmul",
            [Input(shape, dtype, (-1, 1)) for shape in grouped],
            {"group_list": groups, "transpose_weight": is_odd},
        ),
        (
            "grouped_matmul_swiglu_quant",
            [q, integers(3, terms, columns), scales(3, columns), scales(rows)],
            {"group_list": groups},
        ),
    ]
