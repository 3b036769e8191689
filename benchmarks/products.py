"""Estimates for matrix products, and how long the numpy backend takes to check one.

python benchmarks/products.py
"""

import time

import numpy as np
from tables import print_table

import ascdsl

SOURCE = """
kernel plain<T: float>(a: T[M, K], b: T[K, N]) -> (y: T[M, N]) { y = a @ b }
kernel transposed<T: float>(a: T[M, K], b: T[N, K]) -> (y: T[M, N]) { y = a @ swapaxes(b, 0, 1) }
kernel batched<T: float>(a: T[B, M, K], b: T[B, K, N]) -> (y: T[B, M, N]) { y = a @ b }
kernel rectified<T: float>(a: T[M, K], b: T[K, N]) -> (y: T[M, N]) { y = relu(a @ b) }
kernel softmax_of<T: float>(a: T[M, K], b: T[K, N]) -> (y: T[M, N]) { y = softmax(a @ b) }
"""
CASES = [
    ("plain", "f16", {"M": 6144, "K": 6144, "N": 6144}),
    ("transposed", "bf16", {"M": 4096, "K": 4096, "N": 14336}),
    ("plain", "f32", {"M": 2048, "K": 2048, "N": 2048}),
    ("plain", "f16", {"M": 1024, "K": 1024, "N": 1024}),
    ("plain", "f16", {"M": 1023, "K": 1023, "N": 1023}),
    ("rectified", "f16", {"M": 1023, "K": 1023, "N": 1023}),
    ("transposed", "f16", {"M": 1, "K": 4096, "N": 151936}),
    ("plain", "f16", {"M": 64, "K": 1 << 20, "N": 64}),
    ("batched", "f16", {"B": 256, "M": 128, "K": 128, "N": 512}),
    ("softmax_of", "f16", {"M": 16384, "K": 1024, "N": 512}),
]


def main() -> None:
    module, rows = ascdsl.loads(SOURCE), []
    for name, dtype, extents in CASES:
        report = module[name].profile(T=dtype, **extents)
        chip, sizes = (
            report.kernel.chip,
            " x ".join(f"{extents[axis]:,}" for axis in "BMNK" if axis in extents),
        )
        peak = chip.cores // 2 * chip.clock_mhz * (1024 if dtype == "f32" else 4096)  # products a microsecond
        share = np.prod(list(extents.values()), dtype=float) / peak / report.time_us
        rows.append(
            (
                f"{name}, {dtype}",
                sizes,
                report.time_us,
                f"{share:.0%}",
                report.time_us / report.floor_us,
                report.limit,
            )
        )
    print("All times are estimates from a model of a 910B2.\n")
    print_table(["Kernel", "[B x] M x N x K", "Time us", "Of peak", "Over floor", "Limit"], rows)

    a = np.random.default_rng(0).standard_normal((1024, 1024), np.float32).astype(np.float16)
    start = time.process_time()
    ascdsl.loads(SOURCE)["plain"](a, a)
    print(f"Compiling f16 1024 cubed and running it on numpy: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
