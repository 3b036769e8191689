// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-gathers | ascdsl opt - | filecheck %s

// CHECK-LABEL: title="iota"
// CHECK:      vec.Duplicate %positions (routine="count_up", scalar=0, mask=64)
// CHECK-NEXT: vec.Adds %positions, %positions (routine="count_up", scalar=1, bits=[170, 0])
// CHECK-NEXT: vec.Adds %positions, %positions (routine="count_up", scalar=2, bits=[204, 0])
// CHECK-NEXT: vec.Adds %positions, %positions (routine="count_up", scalar=4, bits=[240, 0])
// CHECK-NEXT: flow.for (var="doubling", stop=4) {
// CHECK:        vec.Adds %positions, %positions (routine="count_up", at=[counted, 0], scalar=counted
// CHECK:      vec.Muls %positions, %positions (scalar=-2, count=128)
flow.kernel (title="iota") {
  %k = flow.tensor : i32[100] (title="k", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="n", value=100)
    %steps = tile.iota : i32[n] (stride=-2)
    tile.store %k, %steps (strides=[1])
  }
}

// Position 64 * i + j holds the byte offset 4 * i + 12 * j. Both loads use the one table, made before the loop.
// CHECK-LABEL: title="transposed"
// CHECK:      vec.Muls %index, %index (routine="gather_offsets", scalar=0.015625
// CHECK:      vec.Axpy %position, %index (routine="gather_offsets", scalar=-64.0
// CHECK-NEXT: vec.Axpy %offsets, %index (routine="gather_offsets", scalar=4.0
// CHECK-NEXT: vec.Axpy %offsets, %position (routine="gather_offsets", scalar=12.0
// CHECK-NEXT: vec.Mins %offsets, %offsets (routine="gather_offsets", scalar=1020.0
// CHECK:      flow.for (var="i", stop=4) {
// CHECK-NOT:    vec.Axpy
// CHECK:        vec.Gather %a_gathered, %a, %a_offsets_u32 (count=192)
// CHECK-NOT:    vec.Axpy
// CHECK:        vec.Gather %b_gathered, %b, %a_offsets_u32 (count=192)
flow.kernel (title="transposed") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[10000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=3, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=3)
    flow.let (var="n", value=64)
    flow.for (var="i", stop=4) {
      %a = tile.load %x : f32[m, n] (offset=192 * i, strides=[1, 3])
      %b = tile.load %x : f32[m, n] (offset=192 * i + 1, strides=[1, 3])
      %sum = tile.map %a, %b : f32[m, n] (function="add")
      tile.store %y, %sum (offset=192 * i, strides=[64, 1])
    }
  }
}

// This table changes from trip to trip, and runs backwards, so its padding must be kept from going below 0.
// CHECK-LABEL: title="moving"
// CHECK:      flow.for (var="i", stop=4) {
// CHECK:        flow.let (var="a_first_offset", value=to_real(4 * i + 36))
// CHECK:        vec.Duplicate %offsets (routine="gather_offsets", scalar=a_first_offset
// CHECK-NEXT:   vec.Axpy %offsets, %position (routine="gather_offsets", scalar=-4.0
// CHECK:        vec.Maxs %offsets, %offsets (routine="gather_offsets", scalar=0.0
// CHECK:        vec.Gather
flow.kernel (title="moving") {
  %x = flow.tensor : f32[10000] (title="x")
  %y = flow.tensor : f32[10000] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="d", size=16, whole=true)
    tile.axis (var="n", size=10, whole=true)
    flow.let (var="d", value=16)
    flow.let (var="n", value=10)
    %a = tile.load %x : f32[d] (strides=[1])
    flow.for (var="i", stop=4) {
      %window = tile.reindex %a : f32[n] (offset=9 + i, strides=[-1])
      tile.store %y, %window (offset=10 * i, strides=[1])
    }
  }
}

// An i64 goes as two words. A small source takes several calls.
// CHECK-LABEL: title="words"
// CHECK:      flow.for (var="lane", stop=2048, step=1600, parallel=true) {
// CHECK-NEXT:   vec.Gather %rows_i32, %a_i32, %a_offsets_u32 (routine="gather_in_parts", at=[lane, 0, lane], count=min(2048 - lane, 1600))
flow.kernel (title="words") {
  %w = flow.tensor : i64[10000] (title="w", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=128, whole=true)
    tile.axis (var="n", size=8, whole=true)
    flow.let (var="m", value=128)
    flow.let (var="n", value=8)
    %a = tile.load %w : i64[n] (strides=[1])
    %rows = tile.map %a : i64[m, n] (function="broadcast")
    tile.store %w, %rows (strides=[8, 1])
  }
}
