// RUN: ascdsl opt %s -p expand-updates | filecheck %s

// A store that combines loads the same place afresh.
// CHECK-LABEL: title="add_rows"
// CHECK:      %[[OLD:.*]] = nest.load %c, %i : f32[m, n] (at=n, index_at=m, rows=R, row_stride=N, fresh=true)
// CHECK-NEXT: %[[NEW:.*]] = nest.map %[[OLD]], %v : f32[m, n] (function="add")
// CHECK-NEXT: nest.store %c, %[[NEW]], %i (at=n, index_at=m, rows=R, row_stride=N)
flow.kernel (title="add_rows") {
  %c = flow.tensor : f32[R, N] (title="c", role="inout")
  %i = flow.tensor : i32[M] (title="i")
  %x = flow.tensor : f32[M, N] (title="x")
  flow.parameter (var="R")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    nest.store %c, %v, %i (at=n, index_at=m, rows=R, row_stride=N, combine="sum")
  }
}

// The iterators that its address lacks are reduced first.
// CHECK-LABEL: title="column_minima"
// CHECK:      %[[LEAST:.*]] = nest.reduce %v : f32[n] (function="min")
// CHECK-NEXT: nest.map {{.*}}, %[[LEAST]] : f32[n] (function="minimum")
flow.kernel (title="column_minima") {
  %c = flow.tensor : f32[N] (title="c", role="inout")
  %x = flow.tensor : f32[M, N] (title="x")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    nest.store %c, %v (at=n, combine="min")
  }
}
