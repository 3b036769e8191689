// RUN: ascdsl opt %s -p lower-integers | filecheck %s

// A sum is four sums of bytes, each exact in f32, shifted back into place.
// CHECK-LABEL: title="sum"
// CHECK:      tile.constant : i32 (value=255)
// CHECK:      tile.reduce {{.*}} : f32[m] (function="sum")
// CHECK:      tile.constant : i32 (value=8)
// CHECK:      tile.reduce {{.*}} : f32[m] (function="sum")
// CHECK:      tile.constant : i32 (value=16)
// CHECK:      tile.reduce {{.*}} : f32[m] (function="sum")
// CHECK:      tile.constant : i32 (value=24)
// CHECK:      tile.reduce {{.*}} : f32[m] (function="sum")
// CHECK:      function="shift_left"
// CHECK:      %r = tile.map {{.*}} : i32[m] (function="add")
// CHECK-NEXT: tile.store %y, %r
flow.kernel (title="sum") {
  %x = flow.tensor : i32[2, 64] (title="x")
  %y = flow.tensor : i32[2] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=2, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=2)
    flow.let (var="n", value=64)
    %v = tile.load %x : i32[m, n] (strides=[64, 1])
    %r = tile.reduce %v : i32[m] (function="sum")
    tile.store %y, %r (strides=[1])
  }
}

// A minimum finds the least high half, and then the least low half among those that have it.
// CHECK-LABEL: title="minimum"
// CHECK:      %[[BEST:.*]] = tile.reduce %[[HIGH:.*]] : f32[m] (function="min")
// CHECK-NEXT: tile.map %[[HIGH]], %[[BEST]] : bool[m, n] (function="eq")
// CHECK:      tile.constant : f32 (value=65535.0)
// CHECK-NEXT: %[[LOW:.*]] = tile.map {{.*}} (function="where")
// CHECK:      tile.reduce %[[LOW]] : f32[m] (function="min")
flow.kernel (title="minimum") {
  %x = flow.tensor : i32[2, 64] (title="x")
  %y = flow.tensor : i32[2] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=2, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=2)
    flow.let (var="n", value=64)
    %v = tile.load %x : i32[m, n] (strides=[64, 1])
    %r = tile.reduce %v : i32[m] (function="min")
    tile.store %y, %r (strides=[1])
  }
}

// Widened bytes are exact in f32 as they are.
// CHECK-LABEL: title="bytes"
// CHECK:      %v = tile.load
// CHECK-NEXT: %[[EXACT:.*]] = tile.map %v : f32[n] (function="cast")
// CHECK-NEXT: %[[SUM:.*]] = tile.reduce %[[EXACT]] : f32 (function="sum")
// CHECK-NEXT: %r = tile.map %[[SUM]] : i32 (function="cast")
flow.kernel (title="bytes") {
  %x = flow.tensor : u8[64] (title="x")
  %y = flow.tensor : i32 (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : u8[n] (strides=[1])
    %wide = tile.map %v : i32[n] (function="cast")
    %r = tile.reduce %wide : i32 (function="sum")
    tile.store %y, %r
  }
}

// Across rows, and along a lone one, Add takes the integers as they are.
// CHECK-LABEL: title="columns"
// CHECK:      %v = tile.load
// CHECK-NEXT: %r = tile.reduce %v : i32[n] (function="sum")
// CHECK-NEXT: %all = tile.reduce %r : i32 (function="sum")
flow.kernel (title="columns") {
  %x = flow.tensor : i32[4, 64] (title="x")
  %y = flow.tensor : i32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="n", value=64)
    %v = tile.load %x : i32[m, n] (strides=[64, 1])
    %r = tile.reduce %v : i32[n] (function="sum")
    %all = tile.reduce %r : i32 (function="sum")
    tile.store %y, %all
  }
}

// The tile's start moves from the positions to the labels, of which there are fewer.
// CHECK-LABEL: title="label_for_each_row"
// CHECK-NOT:  function="add"
// CHECK:      %[[MOVED:.*]] = tile.map %label, %start : i32[m] (function="sub")
// CHECK-NEXT: %gap = tile.map %count, %[[MOVED]] : i32[m, n] (function="sub")
// CHECK:      %hit = tile.map %gap, %zero
flow.kernel (title="label_for_each_row") {
  %labels = flow.tensor : i32[4] (title="labels")
  %y = flow.tensor : bool[4, 64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    flow.let (var="m", value=4)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %label = tile.load %labels : i32[m] (strides=[1])
    %count = tile.iota : i32[n]
    %start = tile.constant : i32 (value=128)
    %position = tile.map %count, %start : i32[n] (function="add")
    %gap = tile.map %position, %label : i32[m, n] (function="sub")
    %zero = tile.constant : i32 (value=0)
    %hit = tile.map %gap, %zero : bool[m, n] (function="eq")
    tile.store %y, %hit (strides=[64, 1])
  }
}

// With one label, the positions are compared with it directly.
// CHECK-LABEL: title="one_label"
// CHECK:      %[[MOVED:.*]] = tile.map %label, %start : i32 (function="sub")
// CHECK-NEXT: %hit = tile.map %count, %[[MOVED]] : bool[n] (function="eq")
flow.kernel (title="one_label") {
  %labels = flow.tensor : i32 (title="labels")
  %y = flow.tensor : bool[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %label = tile.load %labels : i32
    %count = tile.iota : i32[n]
    %start = tile.constant : i32 (value=128)
    %position = tile.map %count, %start : i32[n] (function="add")
    %gap = tile.map %position, %label : i32[n] (function="sub")
    %zero = tile.constant : i32 (value=0)
    %hit = tile.map %gap, %zero : bool[n] (function="eq")
    tile.store %y, %hit (strides=[1])
  }
}

// The sums of a word's halves are made of the sums of its bytes.
// CHECK-LABEL: title="halves"
// CHECK-COUNT-4: tile.reduce
// CHECK-NOT:  tile.reduce
flow.kernel (title="halves") {
  %x = flow.tensor : i32[64] (title="x")
  %y = flow.tensor : i32[2] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : i32[n] (strides=[1])
    %whole = tile.reduce %v : i32 (function="sum")
    %sixteen = tile.constant : i32 (value=16)
    %upper = tile.map %v, %sixteen : i32[n] (function="shift_right")
    %half = tile.reduce %upper : i32 (function="sum")
    tile.store %y, %whole
    tile.store %y, %half (offset=1)
  }
}
