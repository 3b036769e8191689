// RUN: ascdsl opt %s -p plan-products | ascdsl opt - | filecheck %s

// The cube core adds a bias and rounds, so no nest is left for the vector cores. Even the parts of a split
// are added by a product, with a row of ones.
flow.kernel (title="alone") {
  %a = flow.tensor : f16[256, 512] (title="a")
  %b = flow.tensor : f16[512, 256] (title="b")
  %bias = flow.tensor : f32[256] (title="bias")
  %y = flow.tensor : f16[256, 256] (title="y", role="out")
  %sums = flow.tensor : f32[256, 256] (title="sums", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=256)
    nest.iterator (var="n", extent=256)
    nest.iterator (var="k", extent=512, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=512 * m + k)
    %right = nest.load %b : f16[k, n] (at=256 * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %sums, %product (at=256 * m + n)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="i", extent=256)
    nest.iterator (var="j", extent=256)
    %sum = nest.load %sums : f32[i, j] (at=256 * i + j)
    %term = nest.load %bias : f32[j] (at=j)
    %biased = nest.map %sum, %term : f32[i, j] (function="add")
    %rounded = nest.map %biased : f16[i, j] (function="cast")
    nest.store %y, %rounded (at=256 * i + j)
  }
}
// CHECK-LABEL: title="alone"
// CHECK-NOT:  title="sums"
// CHECK:      nest.generic (fused=true, launch=1, {{.*}} when=is_split, {{.*}} variant="sum of parts", {{.*}} crossing="cube"
// CHECK:      %[[PARTS:.*]] = nest.load %partial_sums
// CHECK-NEXT: %[[ONES:.*]] = nest.constant : f32 (value=1.0)
// CHECK-NEXT: nest.product %[[ONES]], %[[PARTS]]
// CHECK:      nest.generic (fused=true, panels="{{.*}}", variant="product", task="product", crossing="cube"
// CHECK:      nest.product
// CHECK-NEXT: nest.load %bias
// CHECK-NEXT: %[[BIASED:.*]] = nest.map {{.*}} (function="add")
// CHECK-NEXT: %[[ROUNDED:.*]] = nest.map %[[BIASED]] : f16[m, n] (function="cast")
// CHECK-NEXT: nest.store %partial_sums, %[[BIASED]] (at=256 * m + n, chunk_stride=65536)
// CHECK-NEXT: nest.store %y, %[[ROUNDED]]
// CHECK-NOT:  nest.generic

// The nest that reads the result gets a copy that works on one panel, in a slot of the ring. Its one
// iterator is cut into rows and columns. The whole tensor has room only when the ring is not used.
flow.kernel (title="result_ring") {
  %a = flow.tensor : f16[4096, 512] (title="a")
  %b = flow.tensor : f16[512, 4096] (title="b")
  %y = flow.tensor : f32[4096, 4096] (title="y", role="out")
  %sums = flow.tensor : f32[4096, 4096] (title="sums", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=4096)
    nest.iterator (var="n", extent=4096)
    nest.iterator (var="k", extent=512, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=512 * m + k)
    %right = nest.load %b : f16[k, n] (at=4096 * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %sums, %product (at=4096 * m + n)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="i", extent=16777216)
    %sum = nest.load %sums : f32[i] (at=i)
    %size = nest.map %sum : f32[i] (function="abs")
    nest.store %y, %size (at=i)
  }
}
// CHECK-LABEL: title="result_ring"
// CHECK:      nest.panels (var="slot", {{.*}} ring="result", slots=3)
// CHECK:      %sums_ring = flow.tensor : f32[select(result_in_ring, 3 * {{blocks[0-9]*}}, 0),
// CHECK:      flow.tensor : f32[not(result_in_ring), 4096, 4096] (title="sums"
// CHECK:      nest.generic (fused=true, launch=2, when=not(result_in_ring))
// CHECK:      nest.generic (fused=true, when=result_in_ring, panels="slot", variant="product with its result in a ring"
// CHECK:      nest.store %sums_ring
// CHECK:      nest.generic (fused=true, when=result_in_ring, panels="slot") {
// CHECK-NEXT: extent=row_count)
// CHECK-NEXT: extent=column_count)
// CHECK-NEXT: nest.load %sums_ring
// CHECK-NEXT: function="abs"
// CHECK-NEXT: nest.store %y, {{.*}} (at=first_column + 4096 * first_row +

// Only 16 rows share the converted weights, so each block converts its own panels of them.
flow.kernel (title="operand_ring") {
  %a = flow.tensor : f16[16, 512] (title="a")
  %b = flow.tensor : i8[512, 4096] (title="b")
  %y = flow.tensor : f32[16, 4096] (title="y", role="out")
  %weights = flow.tensor : f16[512, 4096] (title="weights", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="i", extent=2097152)
    %byte = nest.load %b : i8[i] (at=i)
    %weight = nest.map %byte : f16[i] (function="cast")
    nest.store %weights, %weight (at=i)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="m", extent=16)
    nest.iterator (var="n", extent=4096)
    nest.iterator (var="k", extent=512, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=512 * m + k)
    %right = nest.load %weights : f16[k, n] (at=4096 * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %y, %product (at=4096 * m + n)
  }
}
// CHECK-LABEL: title="operand_ring"
// CHECK:      nest.panels (var="slot", {{.*}} ring="operand", slots=3)
// CHECK:      flow.tensor : f16[0, 512, 4096] (title="weights"
// CHECK:      nest.generic (fused=true, launch=1, panels="slot", variant="product with its operand in a ring"
// CHECK:      nest.load %weights_ring
// CHECK:      nest.generic (fused=true, launch=1, panels="slot") {
// CHECK-NEXT: extent=term_count)
// CHECK-NEXT: extent=column_count)
// CHECK-NEXT: nest.load %b {{.*}} (at=first_column + 4096 * first_term +
// CHECK-NEXT: function="cast"
// CHECK-NEXT: nest.store %weights_ring

// The rows of `a` start at odd places, and many tiles load each. Those of `b` are left where they are.
flow.kernel (title="realigned") {
  %a = flow.tensor : f16[2048, 2047] (title="a")
  %b = flow.tensor : f16[2047, 2048] (title="b")
  %y = flow.tensor : f32[2048, 2048] (title="y", role="out")
  %sums = flow.tensor : f32[2048, 2048] (title="sums", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=2048)
    nest.iterator (var="n", extent=2048)
    nest.iterator (var="k", extent=2047, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=2047 * m + k)
    %right = nest.load %b : f16[k, n] (at=2048 * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %sums, %product (at=2048 * m + n)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="i", extent=4194304)
    %sum = nest.load %sums : f32[i] (at=i)
    %size = nest.map %sum : f32[i] (function="abs")
    nest.store %y, %size (at=i)
  }
}
// CHECK-LABEL: title="realigned"
// CHECK:      %[[ODD:.*]] = nest.load %a {{.*}} (at=k2 + 2047 * m2)
// CHECK-NEXT: nest.store %a_aligned, %[[ODD]] (at=k2 + 2048 * m2)
// CHECK:      nest.generic (fused=true, launch=1, why="it needs its operands copied {{[a-z ]*}}", panels="{{.*}}", variant="realigned product"
// CHECK:      nest.load %a_aligned : f16[k, m] (at=k + 2048 * m)
// CHECK-NEXT: nest.load %b :
// CHECK:      when=0, panels="{{.*}}", variant="product"
