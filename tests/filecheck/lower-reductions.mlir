// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-reductions | ascdsl opt - | filecheck %s

// Whole repeats first, then the tail of each row, and last one block of each.
// CHECK-LABEL: title="along_rows"
// CHECK:      vec.BlockReduceMax %top_partial, %a (mask=64, repeats=10, strides=[2, 13], disjoint=1)
// CHECK-NEXT: vec.BlockReduceMax %top_partial, %a (at=[8, 64], mask=36, repeats=10, strides=[2, 13], disjoint=1)
// CHECK:      vec.BlockReduceMax %top, %top_partial (at=[0, 160], bits=[217020518514230019, 0], repeats=2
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

// CHECK-LABEL: title="one_row"
// CHECK:      vec.BlockReduceSum %sum_partial, %a (mask=64, repeats=8, disjoint=1)
// CHECK:      vec.WholeReduceSum %sum, %sum_partial (mask=64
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
// CHECK:      vec.Min %low_halves, %a, %a (at=[0, 0, 192], mask=64, repeats=2, disjoint=1)
// CHECK-NEXT: vec.Or %low_halves_u16, %a_u16, %a_u16 (at=[256, 256, 256], mask=128, disjoint=1)
// CHECK-NEXT: flow.for (var="halving", stop=2) {
// CHECK:        vec.Min %low_halves, %low_halves, %low_halves (at=[0, 0, 64 * ceildiv(rows_left, 2)]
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
// CHECK:      vec.WholeReduceSum %sum, %sum_partial (mask=8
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
    // CHECK-NEXT: flow.for (var="row", stop=min(m, 8), parallel=true) {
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
