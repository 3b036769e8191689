// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-copies | ascdsl opt - | filecheck %s

// CHECK-LABEL: title="bursts"
flow.kernel (title="bursts") {
  %x = flow.tensor : f32[2, 8, 100] (title="x")
  %y = flow.tensor : f32[2, 4, 20] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="p", size=2, whole=true)
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=20, whole=true)
    flow.let (var="p", value=2)
    flow.let (var="m", value=4)
    flow.let (var="n", value=20)

    // A row is a burst, a plane is a call, and planes that do not follow each other take a loop.
    // CHECK:      flow.for (var="p_copy", stop=2, parallel=true) {
    // CHECK-NEXT:   vec.load %a, %x (routine="load_rows", at=[96 * p_copy, 800 * p_copy], bursts=4, length=80, memory_gap=320)
    %a = tile.load %x : f32[p, m, n] (strides=[800, 100, 1])

    // A small stride of an input is read through, as one burst.
    // CHECK:      vec.load %b, %x (length=156, needed=[1, 2])
    %b = tile.load %x : f32[n] (strides=[2])
    %sum = tile.map %a, %b : f32[p, m, n] (function="add")

    // CHECK:      vec.store %y, %sum (bursts=8, length=80, once=true)
    tile.store %y, %sum (strides=[80, 20, 1], once=true)
  }
}

// Rows that the index does not have are filled after all the loads.
// CHECK-LABEL: title="indexed"
// CHECK:      flow.for (var="m_index", stop=4, parallel=true) {
// CHECK-NEXT:   flow.read %index (var="x_row", at=m_index)
// CHECK-NEXT:   flow.if (condition=0 <= signed(x_row) && signed(x_row) < 9) {
// CHECK-NEXT:     vec.load %a, %x (at=[32 * m_index, 32 * x_row], length=32, indexed=true, fresh=true)
// CHECK:      vec.load %b, %x
// CHECK:      flow.if (condition=not(0 <= signed(x_row) && signed(x_row) < 9)) {
// CHECK-NEXT:   vec.Duplicate %a_u16 (at=[16 * m_index], scalar=65535, count=16)
// CHECK:      vec.store %x, {{.*}} indexed=true)
flow.kernel (title="indexed") {
  %x = flow.tensor : i8[9, 32] (title="x", role="inout")
  %index = flow.tensor : i64[4] (title="index")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=32, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="n", value=32)
    %a = tile.load %x, %index : i8[m, n] (strides=[0, 1], rows=9, row_stride=32, index_strides=[1, 0], fill=-1, fresh=true)
    %b = tile.load %x : i8[n] (strides=[1])
    tile.store %x, %a, %index (strides=[0, 1], rows=9, row_stride=32, index_strides=[1, 0])
    tile.store %x, %b (strides=[1])
  }
}

// CHECK-LABEL: title="masks"
flow.kernel (title="masks") {
  %x = flow.tensor : f32[5, 21] (title="x")
  %y = flow.tensor : f32[8, 64] (title="y", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=8, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=8)
    flow.let (var="n", value=64)

    // Rows 1..5 and columns 11..31 are inside. The load pads its bursts to whole blocks with the fill.
    // CHECK:      vec.load %a, %x (at=[72, 0], bursts=5, length=84, chip_gap=5, padding=[3, 0], fill=7.0)
    // CHECK-NEXT: vec.Duplicate %a (scalar=7.0, count=64)
    // CHECK-NEXT: vec.Duplicate %a (at=[384], scalar=7.0, count=128)
    // CHECK-NEXT: flow.for (var="filled", stop=5, parallel=true) {
    // CHECK-NEXT:   vec.Duplicate %a (at=[64 * filled + 64], scalar=7.0, count=8)
    // CHECK:        vec.Duplicate %a (at=[64 * filled + 96], scalar=7.0, count=32)
    %a = tile.load %x : f32[m, n] (offset=-32, strides=[21, 1], masks=[[-1, [1, 0], 5], [-11, [0, 1], 21]], fill=7.0)

    // A mask over two axes, here "on or below the diagonal", takes a copy for each row.
    // CHECK:      flow.for (var="m_index", stop=8, parallel=true) {
    // CHECK:        vec.store %y
    tile.store %y, %a (strides=[64, 1], masks=[[0, [1, -1], 64]])
  }
}

// Bits move as bytes. An i64 is filled with its two words in turn.
// CHECK-LABEL: title="widths"
// CHECK:      vec.load %keep, %bits (at=[0, 2], bursts=4, length=3, memory_gap=7)
// CHECK:      vec.Duplicate %a_fill (scalar=5, mask=8)
// CHECK-NEXT: vec.Duplicate %a_fill (scalar=0, bits=[170, 0])
// CHECK:      vec.Or %a_u16, %a_fill_u16, %a_fill_u16 (at=[288, 0, 0], blocks=[1, 0, 0], strides=[8, 0, 0])
flow.kernel (title="widths") {
  %bits = flow.tensor : u8[4, 10] (title="bits")
  %flags = flow.tensor : bool[4, 20] (title="flags", role="out")
  %x = flow.tensor : i64[4, 20] (title="x", role="inout")
  flow.let (var="m", value=4)
  flow.let (var="n", value=20)
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=20, whole=true)
    %keep = tile.load %bits : bool[m, n] (offset=16, strides=[80, 1], bits="lsb")
    tile.store %flags, %keep (strides=[20, 1])
  }
  flow.task (title="u") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=20, whole=true)
    %a = tile.load %x : i64[m, n] (strides=[20, 1], masks=[[0, [1, 0], 3]], fill=5)
    tile.store %x, %a (strides=[20, 1])
  }
}

// CHECK-LABEL: title="read_once"
// CHECK:      flow.let (var="exceeds_l2", value=201326592 < 8 * N + 4)
// CHECK:      flow.if (condition=exceeds_l2) {
// CHECK-NEXT:   vec.bypass_l2 %x
// CHECK-NEXT: }
flow.kernel (title="read_once") {
  %x = flow.tensor : f32[N] (title="x")
  %w = flow.tensor : f32 (title="w")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = tile.load %x : f32 (once=true)
    %b = tile.load %w : f32
    %p = tile.map %a, %b : f32 (function="mul")
    tile.store %y, %p
  }
}

// The host says whether rows are one burst. Rows too far apart for a gap get tiles of one row, not a loop.
// CHECK-LABEL: title="host_decides"
// CHECK:      flow.define (title="fits", parameters=["rows"], {{.*}}(rows <= 1 || 256 <= 4 * N && 4 * N <= 4294967295)
// CHECK:      flow.let (var="x_m_in_burst", value=N == 64)
// CHECK:      flow.task
// CHECK-NOT:  flow.for
// CHECK:      vec.load %a, %x (bursts=x_bursts, length=x_burst_bytes, memory_gap=x_gap)
flow.kernel (title="host_decides") {
  %x = flow.tensor : f32[M, N] (title="x", role="inout")
  flow.parameter (var="M")
  flow.parameter (var="N")
  flow.define (title="fits", parameters=["rows"], value=1)
  flow.largest (var="rows", low=1, high=M, condition=fits(rows))
  flow.task (title="t", fits="fits") {
    tile.axis (var="m", size=rows)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=min(M, rows))
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, n] (strides=[N, 1])
    tile.store %x, %a (strides=[N, 1])
  }
}
