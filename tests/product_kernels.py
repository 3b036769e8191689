"""Small kernels with a matrix product, and extents at which each plan runs."""

from ascdsl.dialects import flow
from ascdsl.dialects.base import walk
from ascdsl.passes.nest.plan_products import SHARED_SUM

SOURCE = """kernel plain(a: f16[B, M, K], b: f16[B, K, N]) -> (y: f16[B, M, N]) { y = a @ b }
kernel scaled(a: i8[B, M, K], b: i8[B, K, N], s: f32[N]) -> (y: f16[B, M, N]) { y = (a @ b) * s }
kernel dequantised(a: f16[B, M, K], b: i8[B, K, N]) -> (y: f16[B, M, N]) { y = a @ f16(b) }
kernel grouped(x: f16[M, K], w: f16[B, K, N], offsets: i32[B + 1], bias: f32[B, N]) -> (y: f16[M, N]) {
    for e, rows in segments(offsets) { y[rows] = x[rows] @ w[e] + bias[e] }
}
kernel gated(x: f16[M, K], w: f16[B, K, N], offsets: i32[B + 1], gate: f32[B, N]) -> (y: f16[M, N]) {
    for e, rows in segments(offsets) { y[rows] = x[rows] @ w[e] * gate[e] }
}
kernel integers(a: i8[M, K], b: i8[K, N]) -> (y: i32[M, N]) { y = a @ b }
"""
# For each plan: the kernel, its vector cores and its extents.
# A batch of small matrices makes the rings and the buffers wrap round.
PLANS = {
    "alone": ("plain", 2, {"B": 3, "M": 20, "K": 1100, "N": 24}),
    "split": ("plain", 4, {"B": 1, "M": 9, "K": 40001, "N": 24}),
    "result ring": ("scaled", 2, {"B": 5, "M": 20, "K": 40, "N": 24}),
    "operand ring": ("dequantised", 2, {"B": 5, "M": 20, "K": 40, "N": 24}),
    "segments": ("grouped", 2, {"B": 7, "M": 90, "K": 40, "N": 24}),
    "result ring, segments": ("gated", 2, {"B": 7, "M": 90, "K": 40, "N": 24}),
}


def plan_of(tasks):
    """A name, as in `PLANS`, for the tasks that a call runs."""
    product = next(task for task in tasks if task.is_cube)
    kinds = [f"{ring} ring" for ring in ("result", "operand") if ring in product.variant]
    kinds += ["realigned"] * ("realigned" in product.variant)
    is_split = any(task.why == SHARED_SUM for task in tasks)
    has_segments = any(isinstance(op, flow.Read) for op in walk(product.body))
    return ", ".join(kinds + ["split"] * is_split + ["segments"] * has_segments) or "alone"
