// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-searches | ascdsl opt - | filecheck %s

// A table of 100 has 101 places, which take seven halvings. A value that is no larger than the entry stays.
// CHECK-LABEL: title="one_word"
// CHECK:      flow.for (var="halving", stop=7) {
// CHECK:        vec.Gather %places_entry, %table
// CHECK-NEXT:   vec.Min %places_entry, %places_entry, %values
// CHECK-NEXT:   vec.Compare %places_bits, %places_entry, %values
// CHECK-NEXT:   vec.Select %places_found, %places_bits, %places_found, %places_probe
flow.kernel (title="one_word") {
  %a = flow.tensor : i32[100] (title="a")
  %v = flow.tensor : i32[64] (title="v", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=100, whole=true)
    tile.axis (var="m", size=64, whole=true)
    flow.let (var="n", value=100)
    flow.let (var="m", value=64)
    %table = tile.load %a : i32[n] (strides=[1])
    %values = tile.load %v : i32[m] (strides=[1])
    %places = tile.search %table, %values : i32[m]
    tile.store %v, %places (strides=[1])
  }
}

// CHECK-LABEL: title="two_words"
// CHECK:      vec.Gather %places_entry, %lows
// CHECK:      vec.Select %places_by_low, %places_bits, %places_probe, %places_found
// CHECK-NEXT: vec.Gather %places_entry, %highs
// CHECK:      vec.Select %places_found, %places_ties, %places_by_low, %places_found
flow.kernel (title="two_words") {
  %a = flow.tensor : i32[200] (title="a")
  %v = flow.tensor : i32[128] (title="v", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=100, whole=true)
    tile.axis (var="m", size=64, whole=true)
    flow.let (var="n", value=100)
    flow.let (var="m", value=64)
    %lows = tile.load %a : i32[n] (strides=[1])
    %highs = tile.load %a : i32[n] (offset=100, strides=[1])
    %low = tile.load %v : i32[m] (strides=[1])
    %high = tile.load %v : i32[m] (offset=64, strides=[1])
    %places = tile.search %lows, %low, %highs, %high : i32[m] (right=true)
    tile.store %v, %places (strides=[1])
  }
}
