// RUN: ascdsl opt %s -p mark-single-reads | filecheck %s

// Each element of x is read once. Every row reads w again, so even a mark that was there goes.
// CHECK-LABEL: title="row_and_weights"
// CHECK:      nest.load %x : f32[m, n] (at=N * m + n, once=true)
// CHECK-NEXT: nest.load %w : f32[n] (at=n)
flow.kernel (title="row_and_weights") {
  %w = flow.tensor : f32[N] (title="w")
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %weight = nest.load %w : f32[n] (at=n, once=true)
    %scaled = nest.map %v, %weight : f32[m, n] (function="mul")
    nest.store %y, %scaled (at=N * m + n)
  }
}

// Slices that lie side by side repeat nothing.
// CHECK-LABEL: title="side_by_side"
// CHECK:      (at=n, once=true)
// CHECK-NEXT: (at=N + n, once=true)
flow.kernel (title="side_by_side") {
  %x = flow.tensor : f32[2 * N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %a = nest.load %x : f32[n] (at=n)
    %b = nest.load %x : f32[n] (at=N + n)
    %sum = nest.map %a, %b : f32[n] (function="add")
    nest.store %y, %sum (at=n)
  }
}

// Those that overlap do.
// CHECK-LABEL: title="overlapping"
// CHECK-NOT:  once
flow.kernel (title="overlapping") {
  %x = flow.tensor : f32[N + 1] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %a = nest.load %x : f32[n] (at=n)
    %b = nest.load %x : f32[n] (at=n + 1)
    %sum = nest.map %a, %b : f32[n] (function="add")
    nest.store %y, %sum (at=n)
  }
}

// So do two nests.
// CHECK-LABEL: title="two_nests"
// CHECK-NOT:  once
flow.kernel (title="two_nests") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  %z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %y, %v (at=n)
  }
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %z, %v (at=n)
  }
}

// An index may repeat a row.
// CHECK-LABEL: title="indexed"
// CHECK-NOT:  once
flow.kernel (title="indexed") {
  %x = flow.tensor : f32[R] (title="x")
  %i = flow.tensor : i32[N] (title="i")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="R")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x, %i : f32[n] (index_at=n, rows=R, row_stride=1)
    nest.store %y, %v (at=n)
  }
}

// Only inputs are marked.
// CHECK-LABEL: title="inout"
// CHECK-NOT:  once
flow.kernel (title="inout") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %y, %v (at=n)
  }
}
