// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-copies,lower-indexing | ascdsl opt - | filecheck %s

// Every lane is clamped, padding included, so that Gather stays inside the table.
// CHECK-LABEL: title="gather"
// CHECK:      vec.Maxs %table_offsets, %at (scalar=-1, mask=64, repeats=2)
// CHECK-NEXT: vec.Mins %table_offsets, %table_offsets (scalar=30, mask=64, repeats=2)
// CHECK-NEXT: vec.Muls %table_offsets, %table_offsets (scalar=4, mask=64, repeats=2)
// CHECK-NEXT: vec.Adds %table_offsets, %table_offsets (scalar=4, mask=64, repeats=2)
// CHECK-NEXT: vec.Gather %picked, %table, %table_offsets_u32 (count=128)
flow.kernel (title="gather") {
  %t = flow.tensor : f32[32] (title="t")
  %i = flow.tensor : i32[100] (title="i")
  %y = flow.tensor : f32[100] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="entry", size=32, whole=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="entry", value=32)
    flow.let (var="n", value=100)
    %table = tile.load %t : f32[entry] (strides=[1])
    %at = tile.load %i : i32[n] (strides=[1])
    %picked = tile.gather %table, %at : f32[n]
    tile.store %y, %picked (strides=[1])
  }
}

// Only the positions 40 to 71 reach the scalar loop, which updates the target where it lies.
// CHECK-LABEL: title="scatter"
// CHECK:      vec.Maxs %clamped, %at (scalar=40
// CHECK-NEXT: vec.Mins %clamped, %clamped (scalar=71
// CHECK:      vec.Compare %inside, %clamped, %at (mode="EQ"
// CHECK:      vec.Adds %old_offsets, %at (scalar=-40
// CHECK:      vec.Pack %updates, %at, %inside (count=100)
// CHECK:      vec.Pack %update_offsets, %old_offsets, %inside (count=100)
// CHECK:      vec.Scatter %old, %updates, %update_offsets_u32 (mode="SUM", count=100, typical=9)
flow.kernel (title="scatter") {
  %c = flow.tensor : i32[32] (title="c", role="inout")
  %i = flow.tensor : i32[100] (title="i")
  flow.task (title="t") {
    tile.axis (var="v", size=32, whole=true, lanes=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="v", value=32)
    flow.let (var="n", value=100)
    %old = tile.load %c : i32[v] (strides=[1])
    %at = tile.load %i : i32[n] (strides=[1])
    %new = tile.scatter %old, %at, %at : i32[v] (function="sum", start=40, typical=9)
    tile.store %c, %new (strides=[1])
  }
}

// The indices after this run of 4 are compared with it, and its own rows are stored in order.
// CHECK-LABEL: title="last_wins"
// CHECK:      flow.for (var="later", start=4, stop=100, step=2048
// CHECK:          vec.Compare
// CHECK:      flow.read %last_rows
// CHECK:        vec.store %c
// CHECK-NEXT:   vec.barrier (pipe="MTE3")
flow.kernel (title="last_wins") {
  %c = flow.tensor : f32[9, 8] (title="c", role="inout")
  %i = flow.tensor : i32[100] (title="i")
  %x = flow.tensor : f32[4, 8] (title="x")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=8, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="n", value=8)
    %rows = tile.load %x : f32[m, n] (strides=[8, 1])
    tile.store %c, %rows, %i (strides=[0, 1], rows=9, row_stride=8, index_strides=[1, 0], last_of=100)
  }
}
