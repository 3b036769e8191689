"""Estimated times of kernels with `range` loops, beside the floor.

python benchmarks/loops.py [WORD ...]
"""

import sys
from pathlib import Path
from typing import Any

from tables import print_table, tiling

import ascdsl

EXAMPLES = Path(__file__).parent.parent / "examples"
SOURCE = """
kernel decay(x: f32[B, L, D], a: f32[B, L, D]) -> (y: f32[B, L, D]) {
    h = zeros([B, D])
    for t in range(L) {
        h = a[:, t] * h + x[:, t]
        y[:, t] = h
    }
}

kernel normed_decay(x: f32[B, L, D]) -> (y: f32[B, L, D]) {
    h = zeros([B, D])
    for t in range(L) {
        h = rms_norm(h + x[:, t])
        y[:, t] = h
    }
}
"""
HEADS = {"T": "bf16", "H": 32, "J": 16, "K": 128, "V": 128, "S": 4096, "scale": 1.0, "accepted": None}
CASES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    *(
        ("gated_delta_rule", HEADS, {"U": state, "B": requests, "L": tokens})
        for state in ("bf16", "f32")
        for requests in (32, 256)
        for tokens in (1, 2, 4)
    ),
    *(("decay", {}, {"B": rows, "L": 1024, "D": 4096}) for rows in (1, 8, 64)),
    *(("normed_decay", {}, {"B": 48, "L": 256, "D": width}) for width in (4096, 32768)),
]


def main(words: list[str]) -> None:
    kernels = dict(ascdsl.loads(SOURCE)) | dict(ascdsl.load(EXAMPLES / "gated_delta_rule.asc"))
    rows = []
    for name, common, own in CASES:
        if not words or any(word in name for word in words):
            report, text = (
                kernels[name].profile(**common, **own),
                " ".join(f"{k}={v}" for k, v in own.items()),
            )
            launches, time = sum(launch.times for launch in report.launches), report.time_us
            rows.append(
                (
                    name,
                    text,
                    time,
                    time / report.floor_us,
                    report.limit,
                    launches,
                    report.workspace_bytes,
                    tiling(report),
                )
            )
    print_table(
        [
            "Kernel",
            "Arguments",
            "Estimate us",
            "Over floor",
            "Limit",
            "Launches",
            "Workspace bytes",
            "Tiling",
        ],
        rows,
    )


if __name__ == "__main__":
    main(sys.argv[1:])
