// RUN: ascdsl opt %s -p vectorize,allocate,fold | filecheck %s

flow.kernel (title="centre") {
  %x = flow.tensor : f16[10, 1000] (title="x")
  %y = flow.tensor : i8[10, 1000] (title="y", role="out")
  flow.task (title="rows") {
    tile.axis (var="rows", size=10, whole=true)
    tile.axis (var="columns", size=1000, whole=true)
    flow.let (var="rows", value=10)
    flow.let (var="columns", value=1000)
    %narrow = tile.load %x : f16[rows, columns] (strides=[1000, 1])
    %wide = tile.map %narrow : f32[rows, columns] (function="cast")
    %top = tile.reduce %wide : f32[rows] (function="max")
    %below = tile.map %wide, %top : f32[rows, columns] (function="sub")
    %whole = tile.map %below : f32[rows, columns] (function="rint")
    %bytes = tile.map %whole : i8[rows, columns] (function="cast")
    tile.store %y, %bytes (strides=[1000, 1])
  }
}
// Rows are padded to 1024 by the copy, and cast in one call.
// CHECK:      vec.load %narrow, %x (bursts=10, length=2000, chip_gap=1)
// CHECK:      vec.Cast %wide, %narrow (mode="NONE", mask=64, repeats=160)

// Only the reduction needs a tail.
// CHECK:      vec.BlockReduceMax %partial, %wide (at=[128 * i, 1024 * i], mask=64, repeats=15
// CHECK:      vec.BlockReduceMax %partial, %wide (at=[120, 960], mask=40, repeats=10

// A row's value is repeated by a zero stride, against blocks of the other parity.
// CHECK:      vec.Brcb %top_spread, %top
// CHECK:      vec.Sub %below, %wide, %top_spread {{.*}} blocks=[2, 2, 0], strides=[128, 128, 2])

// Rounding to odd first leaves the rounding to i8 as the only one.
// CHECK:      vec.Cast {{.*}} (mode="ODD"
// CHECK:      vec.Cast {{.*}} (mode="RINT"
// CHECK-NEXT: vec.store %y, {{.*}} (bursts=10, length=1000)
