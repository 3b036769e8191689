// RUN: ascdsl opt %s -p vectorize | filecheck %s
// RUN: ascdsl opt %s -p vectorize | filecheck %s --check-prefix GONE

// GONE-NOT: tile.

// Operands that lie alike take one call over the padding too, in whole repeats.
// CHECK-LABEL: title="alike"
// CHECK:      vec.Exp %e, %a (mask=64, repeats=17)
// CHECK:      vec.Compare %less, %a, %e (mode="LT", mask=64, repeats=17)
// CHECK:      vec.Not %more_u16, %less_u16 (mask=128)
// CHECK:      vec.Select %top, %more, %a, %e (mask=64, repeats=17)
flow.kernel (title="alike") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=10, whole=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="m", value=10)
    flow.let (var="n", value=100)
    %a = tile.load %x : f32[m, n] (strides=[100, 1])
    %e = tile.map %a : f32[m, n] (function="exp")
    %less = tile.map %a, %e : bool[m, n] (function="lt")
    %more = tile.map %less : bool[m, n] (function="not")
    %top = tile.map %more, %a, %e : f32[m, n] (function="where")
    tile.store %y, %top (strides=[100, 1])
  }
}

// One number is one block for the even blocks and one for the odd. Bitwise work runs on 16-bit lanes.
// CHECK-LABEL: title="one_number"
// CHECK:      vec.Duplicate %mask (scalar=255, mask=64)
// CHECK:      flow.for (var="parity", stop=2, parallel=true) {
// CHECK-NEXT:   vec.And %low_u16, %a_u16, %mask_u16 (routine="apply_number", at=[16 * parity, 16 * parity, 16 - 16 * parity], mask=128, repeats=8, blocks=[2, 2, 0], strides=[16, 16, 0])
flow.kernel (title="one_number") {
  %k = flow.tensor : i32[1000] (title="k", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=1000, whole=true)
    flow.let (var="n", value=1000)
    %a = tile.load %k : i32[n] (strides=[1])
    %mask = tile.constant : i32 (value=255)
    %low = tile.map %a, %mask : i32[n] (function="and")
    tile.store %k, %low (strides=[1])
  }
}

// CHECK-LABEL: title="by_strips"
// CHECK:      vec.Brcb %r_blocks, %r (routine="spread_rows", at=[8 * parity, 0], repeats=2, blocks=[2, 1], strides=[16, 1])
// CHECK:      vec.counter (count=640) {
// CHECK-NEXT:   flow.for (var="parity", stop=2, parallel=true) {
// CHECK-NEXT:     flow.for (var="call", stop=8, parallel=true) {
// CHECK-NEXT:       vec.Sub %d, %a, %r_blocks {{.*}} blocks=[2, 2, 0], strides=[128, 128, 2])
flow.kernel (title="by_strips") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=10, whole=true)
    tile.axis (var="n", size=1000, whole=true)
    flow.let (var="m", value=10)
    flow.let (var="n", value=1000)
    %a = tile.load %x : f32[m, n] (strides=[1000, 1])
    %r = tile.load %x : f32[m] (strides=[1])
    %d = tile.map %a, %r : f32[m, n] (function="sub")
    tile.store %y, %d (strides=[1000, 1])
  }
}

// CHECK-LABEL: title="by_blocks"
// CHECK:      vec.counter (count=800) {
// CHECK-NEXT:   flow.for (var="call", stop=3, parallel=true) {
// CHECK-NEXT:     vec.Mul %p, %a, %w (routine="apply_to_rows", at=[8 * call, 8 * call, 8 * call], blocks=[3, 3, 0], strides=[24, 24, 0])
flow.kernel (title="by_blocks") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=100, whole=true)
    tile.axis (var="n", size=24, whole=true)
    flow.let (var="m", value=100)
    flow.let (var="n", value=24)
    %a = tile.load %x : f32[m, n] (strides=[24, 1])
    %w = tile.load %x : f32[n] (strides=[1])
    %p = tile.map %a, %w : f32[m, n] (function="mul")
    tile.store %y, %p (strides=[24, 1])
  }
}

// CHECK-LABEL: title="by_rows"
// CHECK:      vec.counter (count=4096) {
// CHECK-NEXT:   flow.for (var="call", stop=2, parallel=true) {
// CHECK-NEXT:     vec.Mul %p, %a, %w (routine="apply_to_rows", at=[4096 * call, 4096 * call, 0], blocks=[1, 1, 1], strides=[8, 8, 8])
flow.kernel (title="by_rows") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=2, whole=true)
    tile.axis (var="n", size=4096, whole=true)
    flow.let (var="m", value=2)
    flow.let (var="n", value=4096)
    %a = tile.load %x : f32[m, n] (strides=[4096, 1])
    %w = tile.load %x : f32[n] (strides=[1])
    %p = tile.map %a, %w : f32[m, n] (function="mul")
    tile.store %y, %p (strides=[4096, 1])
  }
}

// Forty planes of two rows take two calls, each over one row of every plane.
// CHECK-LABEL: title="few_rows_a_plane"
// CHECK:      vec.counter (count=2560) {
// CHECK-NEXT:   flow.for (var="plane", stop=2, parallel=true) {
// CHECK-NEXT:     vec.Mul %p, %a, %w (routine="apply_to_planes", at=[64 * plane, 64 * plane, 0], blocks=[1, 1, 1], strides=[16, 16, 8])
flow.kernel (title="few_rows_a_plane") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=40, whole=true)
    tile.axis (var="h", size=2, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=40)
    flow.let (var="h", value=2)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, h, n] (strides=[128, 64, 1])
    %w = tile.load %x : f32[m, n] (strides=[64, 1])
    %p = tile.map %a, %w : f32[m, h, n] (function="mul")
    tile.store %y, %p (strides=[128, 64, 1])
  }
}

// CHECK-LABEL: title="contiguous"
flow.kernel (title="contiguous") {
  %x = flow.tensor : f32[100000] (title="x")
  %y = flow.tensor : f32[100000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=64, whole=true, contiguous=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="m", value=64)
    flow.let (var="n", value=100)
    %a = tile.load %x : f32[m, n] (strides=[100, 1])
    %w = tile.load %x : f32[n] (strides=[1])
    %r = tile.load %x : f32[m] (strides=[1])

    // Eight rows, and the eight copies of a shared row, count as one row of whole blocks.
    // CHECK:      vec.Mul %p, %a, %w_copies (routine="apply_to_rows", at=[800 * call, 800 * call, 0]
    %p = tile.map %a, %w : f32[m, n] (function="mul")

    // A number for each row needs masks. Neighbours share a block, so the even rows go first.
    // CHECK:      flow.for (var="round", stop=2) {
    // CHECK-NEXT:   flow.for (var="row", start=round, stop=8, step=2, parallel=true) {
    // CHECK:            vec.Sub %d, %p, %r_blocks {{.*}} repeats={{.*}} blocks=[1, 1, 0], strides=[100, 100, 8])
    %d = tile.map %p, %r : f32[m, n] (function="sub")
    tile.store %y, %d (strides=[100, 1])
  }
}

// Calls cover a full tile, so the host counts their repeats. Only the pieces within an item keep to their count.
// CHECK-LABEL: title="full_tile"
// CHECK:      flow.let (var="m_repeats", value=ceildiv(M, 64))
// CHECK-NEXT: flow.task
// CHECK:        vec.Exp %e, %a (mask=64, repeats=m_repeats)
// CHECK:          flow.let (var="n_repeats", value=ceildiv(n, 64))
// CHECK:          vec.Abs %f, %b (mask=64, repeats=n_repeats)
flow.kernel (title="full_tile") {
  %x = flow.tensor : f32[100000] (title="x", role="inout")
  flow.parameter (var="M")
  flow.task (title="t") {
    tile.axis (var="m", size=M)
    tile.axis (var="n", size=256)
    flow.for (var="item", stop=4) {
      flow.let (var="m", value=min(M, item + 1))
      %a = tile.load %x : f32[m] (strides=[1])
      %e = tile.map %a : f32[m] (function="exp")
      tile.store %x, %e (strides=[1])
      flow.for (var="piece", stop=2) {
        flow.let (var="n", value=256 - 200 * piece)
        %b = tile.load %x : f32[n] (strides=[1])
        %f = tile.map %b : f32[n] (function="abs")
        tile.store %x, %f (strides=[1])
      }
    }
  }
}
