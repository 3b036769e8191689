// RUN: ascdsl opt %s -p balance-segments | ascdsl opt - | filecheck %s

// CHECK:      nest.segments {{.*}} chunks="e_chunks", first_chunk="first_chunk")
// Doubling the rows is the same wherever the segments end. Counting them is not.
// CHECK:      nest.generic (fused=true, segments="e", takes="all") {
// CHECK:      nest.generic (fused=true, segments="e") {
// CHECK:        nest.iota
// 2^17 elements are 128 rows.
// CHECK:      nest.generic (fused=true, segments="e", takes="short", chunk_rows=128) {
// CHECK:        nest.reduce
// CHECK:      nest.generic (fused=true, segments="e", takes="long", chunk_rows=128) {
// CHECK:        nest.reduce
flow.kernel (title="k", after="mark-single-reads") {
  %x = flow.tensor : f32[4096, 1024] (title="x")
  %y = flow.tensor : f32[4096, 1024] (title="y", role="inout")
  %places = flow.tensor : i32[4096] (title="places", role="inout")
  %sums = flow.tensor : f32[8, 1024] (title="sums", role="out")
  %bounds = flow.tensor : i32[9] (title="bounds", role="workspace", bounds_of=4096)
  nest.segments %bounds (var="e", start="first", length="n", limit=4096)
  nest.generic (fused=true, segments="e") {
    nest.iterator (var="i", extent=1024 * n)
    %row = nest.load %x : f32[i] (at=1024 * first + i)
    %twice = nest.map %row, %row : f32[i] (function="add")
    nest.store %y, %twice (at=1024 * first + i)
  }
  nest.generic (fused=true, segments="e") {
    nest.iterator (var="r", extent=n)
    %place = nest.iota : i32[r] (at=r)
    nest.store %places, %place (at=first + r)
  }
  nest.generic (fused=true, segments="e") {
    nest.iterator (var="r", extent=n, kind="reducing")
    nest.iterator (var="c", extent=1024)
    %own = nest.load %x : f32[c, r] (at=1024 * first + 1024 * r + c)
    %sum = nest.reduce %own : f32[c] (function="sum")
    nest.store %sums, %sum (at=1024 * e + c)
  }
}
