// RUN: ascdsl opt %s -p propose-variants,choose,size-tiles,stream,split,separate-launches | filecheck %s

// A row sum and a copy are independent. Only the sum's usual variant shares the copy's launch.
flow.kernel (title="two_nests") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  %z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=64 * N, kind="reducing")
    %v = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %z, %v (at=n)
  }
}
// CHECK-LABEL: title="two_nests"
// CHECK: nest.generic (fused=true, variant="rows",
// CHECK: nest.generic (fused=true, launch=1, why="only the usual {{.*}}", variant="streamed rows"
// CHECK: nest.generic (fused=true, launch=1, {{.*}}task="partial results"
// CHECK: nest.generic (fused=true, launch=2, {{.*}}task="store totals"
// CHECK: nest.generic (fused=true, variant="map",

// Alone in its launch, a nest's variants exclude each other, and each is an entry anyway.
flow.kernel (title="one_nest") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=64 * N, kind="reducing")
    %v = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}
// CHECK-LABEL: title="one_nest"
// CHECK: nest.generic (fused=true, variant="streamed rows"
