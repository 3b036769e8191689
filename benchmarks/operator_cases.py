"""Cases for the kernels of operators.asc: from a cann-bench cases file, or else our own."""

import json
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascdsl.api.values import type_name

KERNELS = Path(__file__).with_name("operators.asc")
_ELEMENTWISE = {"exp": 1, "gelu": 1, "mish": 1, "sigmoid": 1, "masked_scale": 2, "apply_adam_w": 4}  # inputs
# Measured cases in which the vendor's time is for more work than ours, by cann-bench's notes on its cases and
# its baseline scripts. None stands for all of an operator's cases.
_UNLIKE = {
    "masked_scale": None,  # two or three kernels
    "exp": (9, 11, 13, 15),  # three or four kernels
    "swi_glu": (17, 19),  # Slice runs as well as SwiGlu
    "apply_adam_w": None,  # it also writes both moments
    "add_rms_norm_dynamic_quant": None,  # it is asked for two quantised outputs
}


@dataclass(frozen=True)
class Case:
    operator: str
    number: int
    shapes: list[list[int]]  # of the inputs
    dtypes: list[str]
    ranges: list[list[float]]
    attributes: dict[str, Any]
    thresholds: dict[str, float] = field(default_factory=dict)  # the precision standard's overrides
    vendor_us: float | None = None  # only if it is a measurement

    def __str__(self) -> str:
        axis = f" axis {self.attributes['dim']}" if self.attributes.get("dim", -1) != -1 else ""
        return f"{self.operator} {self.number}: {self.dtypes[0]} {'x'.join(map(str, self.shapes[0]))}{axis}"

    @property
    def like_for_like(self) -> bool:
        """Whether the vendor's time is a measurement of one kernel that does what ours does."""
        unlike = _UNLIKE.get(self.operator, ())
        return self.vendor_us is not None and unlike is not None and self.number not in unlike

    @property
    def elements(self) -> int:
        return math.prod(self.shapes[0])

    @property
    def folded_shapes(self) -> list[tuple[int, ...]]:
        """The inputs' shapes as the kernel takes them."""
        shape, axis = self.shapes[0], self.attributes.get("dim", -1) % len(self.shapes[0])
        before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        if self.operator in _ELEMENTWISE:
            folded: tuple[int, ...] = (self.elements,)
        elif self.operator == "softmax":
            folded = (before, shape[axis], after)
        elif self.operator == "group_norm":
            folded = (*shape[:2], math.prod(shape[2:]))
        else:
            folded = (before, shape[axis] * after)
        return [folded if each == shape else tuple(each) for each in self.shapes]

    @property
    def arguments(self) -> dict[str, Any]:
        """The kernel's scalars, constants and dims."""
        given = {key: value for key, value in self.attributes.items() if key != "dim"}
        if "approximate" in given:
            given["approximate"] = given["approximate"] == "tanh"
        if "num_groups" in given:
            given["G"] = given.pop("num_groups")
        return {key: float(value) if isinstance(value, str) else value for key, value in given.items()}

    @property
    def types(self) -> dict[str, str]:
        return dict(zip("TU" if self.operator == "masked_scale" else "T", self.dtypes, strict=False))


def read_cases(path: Path, kernels: Collection[str]) -> Iterator[Case]:
    operators = json.loads(path.read_text(encoding="utf-8"))["ops"]
    if skipped := [operator for operator in operators if operator not in kernels]:
        print(f"Skipped, because {KERNELS.name} has no kernel for them: {', '.join(skipped)}.\n")
    for operator, entry in operators.items():
        for case in entry["cases"] if operator in kernels else ():
            yield Case(
                operator,
                case["id"],
                case["shapes"],
                [type_name(dtype) for dtype in case["dtypes"]],
                [[float(bound) for bound in bounds] for bounds in case["value_ranges"]],
                entry["attr_defaults"] | case["attrs"],
                {type_name(dtype): value for dtype, value in entry["threshold_overrides"].items()},
                case["baseline_us"] if case["baseline_kind"] == "measured" else None,
            )


def own_cases() -> Iterator[Case]:
    """Small and large, aligned and not, with short rows and long."""
    shapes = ([40, 24, 1280], [3, 1500, 778], [16, 768, 5120], [900, 84, 46], [2, 12, 150002])
    adam = {"lr": 0.01, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "epsilon": 1e-8, "step": 3}
    for number, (shape, dtype) in enumerate(
        zip(shapes, ("f16", "bf16", "f16", "f32", "f32"), strict=True), 1
    ):
        row, channels, half = shape[-1:], shape[1:2], "f16" if dtype == "f32" else dtype
        for operator, inputs, attributes in (
            ("exp", [shape], {"base": 2.0, "scale": 0.5, "shift": 1.0}),
            ("gelu", [shape], {"approximate": "tanh" if number % 2 else "none"}),
            ("mish", [shape], {}),
            ("sigmoid", [shape], {}),
            ("masked_scale", [shape] * 2, {"scale": 1.25}),
            ("apply_adam_w", [shape] * 4, adam | {"maximize": False}),
            ("softmax", [shape], {"dim": -1 if number % 2 else 1}),
            ("rms_norm", [shape, row], {"epsilon": 1e-6}),
            ("group_norm", [shape, channels, channels], {"num_groups": 4, "epsilon": 1e-5}),
            ("dynamic_quant", [shape], {}),
            ("add_rms_norm_dynamic_quant", [shape, shape, row], {"epsilon": 1e-6}),
            ("swi_glu", [shape], {"dim": -1}),
        ):
            dtypes = [half if "quant" in operator else dtype] * len(inputs)
            ranges = [[-4.0, 4.0]] * min(3, len(inputs)) + [[0.0, 1.0]] * (len(inputs) - 3)
            if operator == "masked_scale":
                dtypes[1], ranges[1] = "u8", [0, 1]
            # cann-bench's own overrides for these operators.
            loose = {"f32": 0.005} if operator in ("apply_adam_w", "group_norm") else {}
            yield Case(operator, number, inputs, dtypes, ranges, attributes, {"i8": 1} | loose)
