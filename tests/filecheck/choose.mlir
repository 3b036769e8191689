// RUN: ascdsl opt %s -p propose-variants,choose | filecheck %s

// With one variant, the host only asks whether there is work, and whether it fits.
flow.kernel (title="one_variant") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %y, %v (at=n)
  }
}
// CHECK-LABEL: title="one_variant"
// CHECK:      flow.define (title="estimate_us"
// CHECK:      flow.if (condition=0 < N) {
// CHECK:        flow.define (title="fits_map", parameters=["n", "doubled"], value=1)
// CHECK-NEXT:   flow.let (var="map_applies", value=fits_map(min(N, 64), 2))
// CHECK:        flow.require (condition=map_applies, message="too many tensors are live at once to fit on chip")
// CHECK-NEXT:   flow.if (condition=map_applies) {
// CHECK-NEXT:     nest.generic ({{.*}}variant="map"{{.*}}fits="fits_map"

// Rows that fit are never streamed, and short ones never split. The split variant gets its chunks and cores.
flow.kernel (title="row_sum") {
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
// CHECK-LABEL: title="row_sum"
// CHECK:      flow.let (var="long_rows_applies", value={{.*}}897 <= 64 * N && fits_long_rows(1, 2))
// CHECK:      flow.let (var="rows_applies", value=0 < 64 * N && not(long_rows_applies && {{.*}}) && fits_rows(1, 0))
// CHECK:      flow.let (var="streamed_rows_applies", value=not(long_rows_applies || rows_applies) && fits_streamed_rows(
// CHECK:      flow.let (var="chunks", value={{.*}}best_chunks(
// CHECK:      flow.let (var="rows_across_cores_applies", value=not((long_rows_applies || rows_applies) && 64 * N <= 8192) &&
// CHECK:      flow.let (var="best_us", value={{.*}}, rows_us), streamed_rows_us), rows_across_cores_us))
// CHECK:      flow.if (condition=rows_applies && not(flt(best_us, rows_us))) {
// CHECK-NEXT:   nest.generic ({{.*}}variant="rows"
// CHECK:      flow.if (condition=streamed_rows_applies && not(flt(best_us, streamed_rows_us))) {
// CHECK:      flow.if (condition=rows_across_cores_applies) {
// CHECK-NEXT:   nest.generic ({{.*}}crossing="split"{{.*}}chunks=chunks, cores=
