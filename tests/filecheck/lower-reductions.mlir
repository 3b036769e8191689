// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-reductions | ascdsl opt - | filecheck %s

// Whole repeats first, then the tail of each row. That leaves 13 partial results, filled up to 16, and then 2.
// CHECK-LABEL: title="along_rows"
// CHECK:      vec.Duplicate %top_partial (at=[80], scalar=-inf, mask=64, repeats=3)
// CHECK-NEXT: vec.BlockReduceMax %top_partial, %a (routine="reduce_blocks", at=[80, 0], mask=64, repeats=10, strides=[2, 13], disjoint=1)
// CHECK-NEXT: vec.BlockReduceMax %top_partial, %a (routine="reduce_blocks", at=[88, 64], mask=36, repeats=10, strides=[2, 13], disjoint=1)
// CHECK-NEXT: vec.BlockReduceMax %top_partial, %top_partial (routine="reduce_partials", at=[0, 80], mask=64, repeats=10, strides=[1, 2])
// CHECK-NEXT: vec.BlockReduceMax %top, %top_partial (routine="reduce_partials", bits=[217020518514230019, 0], repeats=2
flow.kernel (title="along_rows") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[1000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=10, whole=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="m", value=10)
    flow.let (var="n", value=100)
    %a = tile.load %x : f32[m, n] (strides=[100, 1])
    %top = tile.reduce %a : f32[m] (function="max")
    tile.store %y, %top (strides=[1])
  }
}

// Too many rows for one call: two batches of 255 go first.
// CHECK-LABEL: title="many_rows"
// CHECK:      flow.for (var="call", stop=2, parallel=true) {
// CHECK-NEXT:   vec.BlockReduceSum %sum_partial, %a {{.*}} at=[2040 * call, 6120 * call], mask=20, repeats=255
// CHECK:      vec.BlockReduceSum %sum_partial, %a {{.*}} at=[4080, 12240], mask=20, repeats=90
flow.kernel (title="many_rows") {
  %x = flow.tensor : f32[12000] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=600, whole=true)
    tile.axis (var="n", size=20, whole=true)
    flow.let (var="m", value=600)
    flow.let (var="n", value=20)
    %a = tile.load %x : f32[m, n] (strides=[20, 1])
    %sum = tile.reduce %a : f32[m] (function="sum")
    tile.store %x, %sum (strides=[1])
  }
}

// CHECK-LABEL: title="one_row"
// CHECK-NOT:  vec.Duplicate
// CHECK:      vec.BlockReduceSum %sum_partial, %a {{.*}} mask=64, repeats=8, disjoint=1)
// CHECK-NEXT: vec.BlockReduceSum %sum_partial, %sum_partial
// CHECK-NEXT: vec.BlockReduceSum %sum, %sum_partial
flow.kernel (title="one_row") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[1000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=512, whole=true)
    flow.let (var="n", value=512)
    %a = tile.load %x : f32[n] (strides=[1])
    %sum = tile.reduce %a : f32 (function="sum")
    tile.store %y, %sum
  }
}

// Rows 0 and 1 meet rows 3 and 4, and row 2 waits.
// CHECK-LABEL: title="across_rows"
// CHECK:      vec.Min %low_halves, %a, %a (routine="reduce_across_rows", at=[0, 0, 192], mask=64, repeats=2, disjoint=1)
// CHECK-NEXT: vec.Muls %low_halves, %a (routine="reduce_across_rows", at=[128, 128], scalar=1.0, mask=64, disjoint=1)
// CHECK-NEXT: flow.for (var="halving", stop=2) {
// CHECK:        vec.Min %low_halves, %low_halves, %low_halves {{.*}} at=[0, 0, 64 * ceildiv(rows_left, 2)]
// CHECK:      tile.relayout_into {{.*}} (by="copy")
flow.kernel (title="across_rows") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[1000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=5, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=5)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, n] (strides=[64, 1])
    %low = tile.reduce %a : f32[n] (function="min")
    tile.store %y, %low (strides=[1])
  }
}

// Rows are combined once each has shrunk to a block.
// CHECK-LABEL: title="last_two_axes"
// CHECK:      vec.BlockReduceSum %sum_partial, %a
// CHECK:      flow.for (var="halving", stop=2) {
// CHECK:        vec.Add %sum_partial, %sum_partial, %sum_partial
// CHECK:      vec.BlockReduceSum %sum, %sum_partial
flow.kernel (title="last_two_axes") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[1000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, n] (strides=[64, 1])
    %sum = tile.reduce %a : f32 (function="sum")
    tile.store %y, %sum
  }
}

// CHECK-LABEL: title="contiguous"
flow.kernel (title="contiguous") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[1000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=64, contiguous=true)
    tile.axis (var="n", size=5, whole=true)
    flow.let (var="m", value=64)
    flow.let (var="n", value=5)
    %a = tile.load %x : f32[m, n] (strides=[5, 1])

    // One call takes every eighth row, and masks off its neighbours.
    // CHECK:      vec.Duplicate %top_partial (scalar=-inf
    // CHECK-NEXT: flow.for (var="row", stop=8, parallel=true) {
    // CHECK:          vec.BlockReduceMax %top_partial, %a {{.*}} bits=[lane_range({{.*}} strides=[8, 5])
    %top = tile.reduce %a : f32[m] (function="max")
    tile.store %y, %top (strides=[1])

    // Groups of eight rows are halved, and the last eight are gathered into padded rows.
    // CHECK:      vec.Add %a_halves, %a, %a
    // CHECK:      tile.view %a_padded : f32[last_rows, n] layout(strides=[8, 1], elements=64, pitch=8)
    // CHECK:      tile.relayout_into {{.*}} (by="gather")
    // CHECK:      vec.Add %sum_halves, %a_padded, %a_padded
    %sum = tile.reduce %a : f32[n] (function="sum")
    tile.store %y, %sum (offset=64, strides=[1])
  }
}
