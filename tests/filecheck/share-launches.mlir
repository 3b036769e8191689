// RUN: ascdsl opt %s -p plan-products,propose-variants,choose,size-tiles,stream,split,share-launches | filecheck %s

// Two nests read the result, so it is stored whole. Their usual variants join the product's launch, after the
// copy that may realign an operand. The others keep launches of their own.
flow.kernel (title="two_readers") {
  %a = flow.tensor : f16[M, 64] (title="a")
  %b = flow.tensor : f16[64, N] (title="b")
  %y = flow.tensor : f32[M] (title="y", role="out")
  %z = flow.tensor : f32[M, N] (title="z", role="out")
  %sums = flow.tensor : f32[M, N] (title="sums", role="workspace")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    nest.iterator (var="k", extent=64, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=64 * m + k)
    %right = nest.load %b : f16[k, n] (at=N * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %sums, %product (at=N * m + n)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="i", extent=M)
    nest.iterator (var="j", extent=N, kind="reducing")
    %sum = nest.load %sums : f32[i, j] (at=N * i + j)
    %top = nest.reduce %sum : f32[i] (function="max")
    nest.store %y, %top (at=i)
  }
  nest.generic (fused=true, launch=1) {
    nest.iterator (var="e", extent=M * N)
    %sum = nest.load %sums : f32[e] (at=e)
    %size = nest.map %sum : f32[e] (function="abs")
    nest.store %z, %size (at=e)
  }
}
// CHECK-LABEL: title="two_readers"
// CHECK: nest.generic (fused=true, launch=1, phase=2, variant="rows"
// CHECK: nest.generic (fused=true, launch=2, variant="streamed rows"
// CHECK: nest.generic (fused=true, launch=1, phase=2, variant="map"
// CHECK: nest.generic (fused=true, launch=1, when=realigns
// CHECK: nest.generic (fused=true, launch=1, phase=1, {{.*}} variant="product"

// A barrier needs both kinds of core, so without vector work the parts of a split are added in a second launch.
flow.kernel (title="cube_only") {
  %a = flow.tensor : f16[16, K] (title="a")
  %b = flow.tensor : f16[K, 16] (title="b")
  %y = flow.tensor : f32[16, 16] (title="y", role="out")
  flow.parameter (var="K")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=16)
    nest.iterator (var="n", extent=16)
    nest.iterator (var="k", extent=K, kind="reducing")
    %left = nest.load %a : f16[k, m] (at=K * m + k)
    %right = nest.load %b : f16[k, n] (at=16 * k + n)
    %product = nest.product %left, %right : f32[m, n] (rows="m", columns="n", along="k")
    nest.store %y, %product (at=16 * m + n)
  }
}
// CHECK-LABEL: title="cube_only"
// CHECK-NOT: phase=
// CHECK:     nest.generic (fused=true, launch=1, why="cube cores share the summed axis
// CHECK-NOT: phase=
