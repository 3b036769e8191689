"""Estimates for every kernel in examples/, at a prefill size and for the few rows of a decoding step.

    python benchmarks/llm_kernels.py [--type f16] [--only KERNEL ...]

Prefill is 4096 tokens of 4096 elements; the kernels over a vocabulary take 512 tokens of 151936. Decoding is
the slowest of 1 to 16 rows of 4096. An index is taken to be in range.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from tables import print_table, tiling

import ascdsl
from ascdsl.profile import Report

EXAMPLES = Path(__file__).parent.parent / "examples"
WIDTH, PREFILL, VOCABULARY_PREFILL = 4096, (4096, 4096), (512, 151936)


def heads(rows: int, width: int) -> dict[str, int]:
    """Of a fused row of queries, keys and values."""
    return {"M": rows, "Q": width // 256, "K": width // 512, "D": 128}


Extents = Callable[[int, int], dict[str, int]]  # for so many rows of so many elements
SPECIAL: dict[str, Extents] = {
    "adamw": lambda m, n: {"N": m * n},
    "apply_token_bitmask_to_rows": lambda m, n: {"M": m, "V": n, "W": n // 32, "R": -(-m // 2)},
    "apply_token_bitmask": lambda m, n: {"M": m, "V": n, "W": n // 32},
    "causal_conv": lambda m, n: {"M": m, "D": n, "B": 8 if m > 32 else m, "S": 1024},
    "check_drafts": lambda m, _: {"B": min(m, 256), "K": 3, "N": 3 * min(m, 256)},
    "grouped_swiglu_quant": lambda m, n: {"M": m, "K": n, "H": n // 2, "E": 8},
    "linear_w8a16": lambda m, n: {"M": m, "G": n // 128, "N": n},
    "lora": lambda m, n: {"M": m, "K": n, "N": n, "R": 16, "L": 8, "B": 8 if m > 32 else m},
    "live_swiglu_quant": lambda m, n: {"M": m, "H": n, "E": 8},
    "moe_router": lambda m, _: {"M": m, "E": 256, "K": 8},
    "top_k_top_p": lambda m, n: {"M": m, "V": n, "K": min(n, 1024)},
    "count_tokens": lambda m, n: {"R": min(m, 32), "B": min(m, 32), "L": WIDTH, "V": n},
    "token_histogram": lambda m, n: {"B": min(m, 32), "L": WIDTH, "V": n},
    "embedding": lambda m, n: {"B": 8 * m if n > WIDTH else m, "V": VOCABULARY_PREFILL[1], "D": WIDTH},
    "gated_delta_rule": lambda m, _: {
        "B": min(m, 256),
        "L": 1,
        "H": 32,
        "J": 16,
        "K": 128,
        "V": 128,
        "S": 1024,
    },
    "gated_rms_norm": lambda m, n: {"M": m, "N": n, "size": math.gcd(n, 128)},
    "gelu": lambda m, n: {"B": m * n},
    "sub_relu_cast": lambda m, n: {"B": m * n},
    "adjust_softmax_res_nz": lambda m, n: {"M": m + -m % 16, "K": n},
    "dropout_padded": lambda m, n: {"M": m, "N": n - 6, "L": n},
    "dropout_bits": lambda m, n: {"M": m, "N": n, "L": n // 8},
    "dropout_bit_stream": lambda m, n: {"M": m, "N": n, "L": m * n // 8},
    "group_norm": lambda m, n: {"B": -(-m // 512), "C": min(m, 512), "S": n, "G": 32 if m > 32 else 1},
    "kv_cache_write": lambda m, n: {"M": m, "H": n // 128, "D": 128, "S": 65536},
    "log_softmax10_padded": lambda m, n: {"M": m, "P": n, "K": n - 6},
    "normalize_padded": lambda m, n: {"A": m, "P": n, "R": n - 6},
    "qkv_split_rotary": lambda m, n: heads(m, n) | {"R": 32, "P": 32768},
    "qkv_split": heads,
    "rotary_in_place": lambda m, n: heads(m, n) | {"R": 64, "P": 32768, "q_stride0": n, "k_stride0": n},
    "rotary_partial": lambda m, n: {"B": m, "S": 1, "H": n // 64, "D": 512, "R": 32, "start": 448},
    "slot_mapping": lambda m, _: {"M": m, "P": m, "R": min(m, 256), "Q": 256, "B": 256, "block_size": 656},
    "rotary": lambda m, n: {"M": m, "H": n // 128, "D": 64, "P": 32768},
}


def prefill_shape(kernel: ascdsl.Kernel) -> tuple[int, int]:
    return VOCABULARY_PREFILL if "V" in kernel.names({}) else PREFILL


def bindings(kernel: ascdsl.Kernel, dtype: str, rows: int, width: int) -> dict[str, str | int]:
    choices = kernel.definition.type_variables.items()
    types = {name: dtype if dtype in legal else legal[0] for name, legal in choices}
    variant = kernel.variant(types)
    if special := next((extents for name, extents in SPECIAL.items() if kernel.name.startswith(name)), None):
        return types | special(rows, width)
    extents = dict.fromkeys("MBA", rows) | dict.fromkeys("NKRHV", width)
    return types | {name: extents[name] for name in extents if name in variant.parameters}


def estimate(kernel: ascdsl.Kernel, dtype: str, rows: int, width: int) -> Report:
    return kernel.profile(**bindings(kernel, dtype, rows, width))


def launches(report: Report) -> int:
    return sum(not launch.is_phase for launch in report.launches)


def row(kernel: ascdsl.Kernel, dtype: str) -> tuple[float, str, int, float, str, float, int, str]:
    prefill = estimate(kernel, dtype, *prefill_shape(kernel))
    decoding = [estimate(kernel, dtype, rows, WIDTH) for rows in range(1, 17)]
    return (
        prefill.time_us / prefill.floor_us,
        kernel.name,
        launches(prefill),
        prefill.time_us,
        prefill.limit,
        max(report.time_us for report in decoding),
        max(map(launches, decoding)),
        tiling(prefill),
    )


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--type", default="bf16", choices=("f16", "bf16", "f32"))
    parser.add_argument("--only", nargs="+", metavar="KERNEL")
    options = parser.parse_args(words)
    kernels = [kernel for file in sorted(EXAMPLES.glob("*.asc")) for kernel in ascdsl.load(file).values()]
    table, failures = [], 0
    for kernel in kernels:
        if kernel.name in (options.only or [kernel.name]):
            try:
                table.append(row(kernel, options.type))
            except ascdsl.AscError as error:
                failures += 1
                print(f"{kernel.name} FAILED: {error.message}")
    header = [
        "Over floor",
        "Kernel",
        "Launches",
        "Prefill us",
        "Limit",
        "Decoding us",
        "Launches",
        "Prefill tiling",
    ]
    print_table(header, sorted(table, reverse=True))
    print(f"{sum(r[0] > 2 for r in table)} of {len(table)} estimates are over 2 times the floor at prefill;")
    print(f"{sum(r[5] >= 10 for r in table)} are 10 us or more when decoding")
    return failures > 0


if __name__ == "__main__":
    raise SystemExit(main())
