// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-scans | ascdsl opt - | filecheck %s

// Rows of 100 are padded to 7 spans. The totals of a row's first 6 spans take 3 doublings.
// CHECK-LABEL: title="along_rows"
// CHECK:      vec.TransDataTo5HD %sums_planes_u32, %a_u32 {{.*}} repeats=5, blocks=[18, 2], strides=[2, 32]
// CHECK:      flow.for (var="plane", stop=15) {
// CHECK:        vec.Add %sums_planes, %sums_planes, %sums_planes
// CHECK:      flow.for (var="doubling", stop=3) {
// CHECK-NEXT:   vec.Gather %sums_shifted, %sums_totals
// CHECK:      vec.Add %sums_planes, %sums_planes, %sums_totals {{.*}} repeats=16, strides=[18, 18, 0]
// CHECK:      vec.TransDataTo5HD %sums_u32, %sums_planes_u32 {{.*}} repeats=10, blocks=[2, 18], strides=[16, 1]
flow.kernel (title="along_rows") {
  %x = flow.tensor : f32[1000] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=10, whole=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="m", value=10)
    flow.let (var="n", value=100)
    %a = tile.load %x : f32[m, n] (strides=[100, 1])
    %sums = tile.scan %a : f32[m, n] (function="sum", axis=1)
    tile.store %x, %sums (strides=[100, 1])
  }
}

// A lone row needs Gather only for distances within a block.
// CHECK-LABEL: title="one_row"
// CHECK:      flow.for (var="doubling", stop=3) {
// CHECK-NEXT:   vec.Gather
// CHECK:      flow.for (var="doubling", stop=5) {
// CHECK:        vec.Min %least_totals, %least_totals, %least_totals
flow.kernel (title="one_row") {
  %x = flow.tensor : i32[4096] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=4096, whole=true)
    flow.let (var="n", value=4096)
    %a = tile.load %x : i32[n] (strides=[1])
    %least = tile.scan %a : i32[n] (function="min", axis=0)
    tile.store %x, %least (strides=[1])
  }
}

// Ten rows go in turn. A hundred take six sweeps up and six down.
// CHECK-LABEL: title="across_rows"
// CHECK:      vec.Muls %products, %a
// CHECK:      flow.for (var="row", stop=9) {
// CHECK:        vec.Mul %products, %a, %products
// CHECK:      flow.for (var="sweep", stop=12) {
// CHECK:        vec.Max %peaks, %peaks, %peaks
flow.kernel (title="across_rows") {
  %x = flow.tensor : f32[640] (title="x", role="inout")
  %y = flow.tensor : f32[6400] (title="y", role="inout")
  flow.task (title="t") {
    tile.axis (var="k", size=100, whole=true)
    tile.axis (var="m", size=10, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="k", value=100)
    flow.let (var="m", value=10)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, n] (strides=[64, 1])
    %products = tile.scan %a : f32[m, n] (function="prod", axis=0)
    tile.store %x, %products (strides=[64, 1])
    %b = tile.load %y : f32[k, n] (strides=[64, 1])
    %peaks = tile.scan %b : f32[k, n] (function="max", axis=0)
    tile.store %y, %peaks (strides=[64, 1])
  }
}
