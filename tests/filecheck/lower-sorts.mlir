// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-sorts | ascdsl opt - | filecheck %s

// 32 runs take three levels, and no merge takes more than 8 records of a run.
// CHECK:      vec.Duplicate %keys {{.*}} at=[992], scalar=-inf, bits=[4294967040, 0])
// CHECK-NEXT: vec.Sort32 %records, %keys, %positions_u32 {{.*}} repeats=32)
// CHECK-NEXT: flow.for (var="level", stop=3) {
// CHECK:        flow.let (var="list_length", value=min(32 * merged_runs, 8))
// CHECK:        vec.MrgSort {{.*}} lengths=[list_length, list_length, list_length, list_length]
// CHECK:        vec.MrgSort {{.*}} lengths=[list_length, in_list, in_list2, in_list3]
// CHECK:      vec.Gather %order, %records_i32, %payload_offsets_u32 (count=8)
// CHECK:      vec.Mins %keys_offsets, %keys_offsets (scalar=999
// CHECK:      vec.Gather %best, %keys
flow.kernel (title="top") {
  %x = flow.tensor : f32[1000] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="k", size=8, whole=true, lanes=true)
    tile.axis (var="n", size=1000, whole=true)
    flow.let (var="k", value=8)
    flow.let (var="n", value=1000)
    %keys = tile.load %x : f32[n] (strides=[1])
    %positions = tile.iota : i32[n]
    %order = tile.rank %keys, %positions : i32[k]
    %best = tile.pick %keys, %order : f32[k]
    tile.store %x, %best (strides=[1])
  }
}
