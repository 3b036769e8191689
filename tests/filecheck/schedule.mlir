// RUN: ascdsl opt %s -p schedule | filecheck %s

// Views become addresses, and axes that are contiguous everywhere become one.
flow.kernel (title="second_half") {
  %x = flow.tensor : f32[2, M, N] (title="x")
  %y = flow.tensor : f32[1, M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %all = tensor.read %x : f32[2, M, N]
  %half = tensor.slice %all : f32[1, M, N] (starts=[1, 0, 0], steps=[1, 1, 1])
  %e = tensor.exp %half : f32[1, M, N]
  tensor.write %y, %e
}
// CHECK-LABEL: title="second_half"
// CHECK:       flow.if (condition=0 < M * N)
// CHECK:       flow.task (title="map"
// CHECK:       tile.load %x : f32[n_count] (offset=M * N + n_start, strides=[1], once=true)
// CHECK-NEXT:  tile.map {{.*}} (function="exp")
// CHECK-NEXT:  tile.store %y, %e (offset=n_start, strides=[1], once=true)
// CHECK-NOT:   flow.task

// A reduction gets a variant for each way to cross its axis.
flow.kernel (title="row_sum") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[M, 1] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %rows = tensor.read %x : f32[M, 64 * N]
  %sum = tensor.reduce %rows : f32[M, 1] (function="sum", axes=[1])
  tensor.write %y, %sum
}
// CHECK-LABEL: title="row_sum"
// CHECK:       flow.task (title="rows"
// CHECK:       tile.reduce {{.*}} : f32[M_count] (function="sum")
// CHECK:       flow.task (title="streamed_rows"
// CHECK:       flow.for {{.*}} : f32 (var="piece"
// CHECK:       flow.yield
// CHECK:       flow.tensor : f32[M, chunks] (title="sum_kept", role="workspace")
// CHECK:       flow.task (title="partial_results"
// CHECK:       flow.task (title="store_totals", variant="rows across cores", launch=1
